"""Trains the benchmark's MLP with PyTorch DDP on gloo, and prints one JSON line of results.

The rows are standardized and in memory before the clock starts. One worker trains the bare
module, which is faster than DDP around it.
"""

import argparse
import itertools
import json
import os
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


def network(widths: list[int]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def load(path: str, rows: int, inputs: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Reads rows of float32 features, each followed by its class."""
    table = torch.from_file(path, size=rows * (inputs + 1)).view(rows, inputs + 1)
    x = table[:, :inputs]
    return ((x - x.mean(0)) / x.std(0)).contiguous(), table[:, inputs].long()


def train(rank: int, args: argparse.Namespace, rendezvous: str) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    widths = [int(width) for width in args.widths.split(",")]
    x, y = load(args.data, args.rows, widths[0])
    net = network(widths)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.001, fused=True)
    if args.workers > 1:
        dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=args.workers)
        net = nn.parallel.DistributedDataParallel(
            net, gradient_as_bucket_view=True, static_graph=True, broadcast_buffers=False
        )

    began, timed_rows = 0.0, 0
    losses: list[torch.Tensor] = []
    for _ in range(args.epochs):
        losses = []
        for batch in torch.randperm(args.rows).split(args.batch):
            own = batch.tensor_split(args.workers)[rank]
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(x.index_select(0, own)), y.index_select(0, own))
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.detach())
            if began:
                timed_rows += len(batch)
            else:
                began = time.perf_counter()  # as Gyre does, from the first finished step
    seconds = time.perf_counter() - began

    mean = torch.stack(losses).mean()
    if args.workers > 1:
        dist.all_reduce(mean)
    if rank == 0:
        result = {"event": "done", "rows_per_s": timed_rows / seconds, "loss": mean.item() / args.workers}
        print(json.dumps(result), flush=True)
    if args.workers > 1:
        dist.barrier()
    os._exit(0)  # tearing the process group down sometimes never ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--widths", required=True)
    for name in ("rows", "batch", "epochs", "workers"):
        parser.add_argument(f"--{name}", type=int, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        context = mp.get_context("spawn")
        ranks = [context.Process(target=train, args=(r, args, f"{folder}/ranks")) for r in range(args.workers)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
            if rank.exitcode:
                raise SystemExit(f"a rank exited with {rank.exitcode}")


if __name__ == "__main__":
    main()
