"""PyTorch FSDP on CPU. Each rank saves and reports its own shard, so the ranks need no shared disk.

gyre job submit --workers 2 --working-dir examples/scripts -- python fsdp.py
"""

import argparse
import hashlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def report(**values: object) -> None:
    if pipe := os.environ.get("GYRE_REPORT"):
        with open(pipe, "a") as f:
            print(json.dumps(values), file=f)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    # A reported folder must never change, so each attempt writes to folders of its own.
    output = Path("checkpoints", f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}")

    torch.manual_seed(0)
    inputs = torch.randn(1024, 16)
    data = TensorDataset(inputs, (inputs @ torch.randn(16, 4)).argmax(dim=1))
    sampler = DistributedSampler[tuple[torch.Tensor, ...]](data)
    loader = DataLoader(data, batch_size=32, sampler=sampler)
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4))
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    done = 0
    if checkpoint := os.environ.get("GYRE_CHECKPOINT"):
        shards, moments = get_state_dict(model, optimizer)
        progress = {"epoch": 0}
        load({"model": shards, "optimizer": moments, "progress": progress}, checkpoint_id=checkpoint)
        set_state_dict(model, optimizer, model_state_dict=shards, optim_state_dict=moments)
        done = progress["epoch"]

    for epoch in range(done + 1, epochs + 1):
        sampler.set_epoch(epoch)
        mean = torch.zeros(())
        for x, y in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            mean += loss.detach() / (len(loader) * dist.get_world_size())
        dist.all_reduce(mean)
        folder = output / f"epoch-{epoch}"
        shards, moments = get_state_dict(model, optimizer)
        save({"model": shards, "optimizer": moments, "progress": {"epoch": epoch}}, checkpoint_id=folder)
        report(step=epoch * len(loader), epoch=epoch, loss=mean.item(), checkpoint=str(folder), sharded=True)

    # Gathering is a collective: every rank must take part.
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    if dist.get_rank() == 0:
        print("weights", hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in whole)).hexdigest())


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()
