"""PyTorch DistributedDataParallel on CPU. A resumed run ends with the same weights as an unbroken one.

gyre job submit --workers 2 --working-dir examples/scripts -- python ddp.py
"""

import argparse
import hashlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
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
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    done = 0
    if checkpoint := os.environ.get("GYRE_CHECKPOINT"):
        state = torch.load(Path(checkpoint, "state.pt"))
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["epoch"]
    # Without this flag DDP reorders its buckets after the first step, so on three or more ranks
    # the first step after a resume would round differently.
    ddp = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    for epoch in range(done + 1, epochs + 1):
        sampler.set_epoch(epoch)
        mean = torch.zeros(())
        for x, y in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(ddp(x), y)
            loss.backward()
            optimizer.step()
            mean += loss.detach() / (len(loader) * dist.get_world_size())
        dist.all_reduce(mean)
        if dist.get_rank() == 0:
            folder = output / f"epoch-{epoch}"
            folder.mkdir(parents=True, exist_ok=True)
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
            torch.save(state, folder / "state.pt")
            report(step=epoch * len(loader), epoch=epoch, loss=mean.item(), checkpoint=str(folder))

    if dist.get_rank() == 0:
        weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
        print("weights", hashlib.sha256(weights).hexdigest())


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    # Gloo can hang if a model outlives the process group, so this waits until main has returned.
    dist.destroy_process_group()
