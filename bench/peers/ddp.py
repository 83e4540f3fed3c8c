"""Trains one of the benchmark's models with PyTorch DDP or FSDP on gloo, and prints one JSON line of results.

The rows are standardized and in memory before the clock starts. One worker trains the bare
module, which is faster than DDP around it.
"""

import argparse
import contextlib
import itertools
import json
import os
import tempfile
import time
import traceback
from collections.abc import Callable

import networks
import torch
import torch.distributed as dist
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


def load_bytes(path: str, rows: int, shape: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """Reads images in CIFAR-10's layout, as rows by height by width by channels, or text if there are no channels."""
    side, _, channels = shape
    content = torch.from_file(path, size=os.path.getsize(path), dtype=torch.uint8)
    if not channels:
        return content[:-1].view(rows, side).long(), content[1:].view(rows, side).long()
    records = content.view(rows, -1)
    x = records[:, 1:].view(rows, channels, side, side).permute(0, 2, 3, 1).contiguous().float()
    return x.sub_(x.mean()).div_(x.std()), records[:, 0].long()


def shard(net: nn.Module, workers: int) -> None:
    """Makes a unit of each of an MLP's layers, or of each of a GPT's blocks, and of the rest."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (workers,))
    blocks = [module for name, module in net.named_modules() if name.split(".")[-2:-1] == ["h"]]
    for unit in blocks or [module for module in net.children() if isinstance(module, nn.Linear)]:
        fully_shard(unit, mesh=mesh)
    fully_shard(net, mesh=mesh)


def prepare(args: argparse.Namespace) -> nn.Module:
    """Needs the process group, if there are several workers."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    net = networks.build(args.model, args.widths, classes=10) if args.model else network(args.widths)
    net.to(args.device)
    if args.fsdp:
        shard(net, args.workers)
    elif args.workers > 1:
        net = nn.parallel.DistributedDataParallel(
            net, gradient_as_bucket_view=True, static_graph=not args.compile, broadcast_buffers=False
        )
    return net


def fit(
    net: nn.Module, x: torch.Tensor, y: torch.Tensor, args: argparse.Namespace, rank: int, shares: int
) -> dict[str, str | float]:
    """Trains on one of some shares of each batch, and returns the last event."""
    optimizer = torch.optim.Adam(net.parameters(), lr=0.001, fused=True)

    x, y = x.to(args.device), y.to(args.device)

    def now() -> float:
        if args.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def forward(own: torch.Tensor) -> torch.Tensor:
        inputs, targets = x.index_select(0, own), y.index_select(0, own)
        if inputs.dim() == 4:
            inputs = inputs.permute(0, 3, 1, 2)  # which is channels-last
        if targets.dim() == 2:
            return nn.functional.cross_entropy(net(inputs).flatten(0, 1), targets.flatten())
        return nn.functional.cross_entropy(net(inputs), targets)

    loss_of = torch.compile(forward) if args.compile else forward
    began, first_step, timed_rows = 0.0, 0.0, 0
    losses: list[torch.Tensor] = []
    for _ in range(args.epochs):
        losses = []
        for batch in torch.randperm(len(x), device=args.device).split(args.batch):
            optimizer.zero_grad()
            with torch.autocast(args.device, torch.bfloat16) if args.bf16 else contextlib.nullcontext():
                loss = loss_of(batch.tensor_split(shares)[rank])
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.detach())
            if began:
                timed_rows += len(batch)
            else:
                began, first_step = now(), time.time()  # as Gyre does, from the first finished step
    rate = timed_rows / (now() - began)

    mean = torch.stack(losses).mean()
    if args.workers > 1:
        dist.all_reduce(mean)
    return {"event": "done", "rows_per_s": rate, "loss": mean.item() / args.workers, "first_step": first_step}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", help="by default an MLP")
    parser.add_argument("--widths", type=lambda text: [int(n) for n in text.split(",")], help="or a row's shape")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--fsdp", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--gpu", dest="device", action="store_const", const="cuda", default="cpu")
    for name in ("rows", "batch", "epochs", "workers"):
        parser.add_argument(f"--{name}", type=int, required=True)
    return parser.parse_args()


def train(rank: int, rendezvous: str) -> None:
    args = parse()
    x, y = load_bytes(args.data, args.rows, args.widths) if args.model else load(args.data, args.rows, args.widths[0])
    if args.workers > 1:
        dist.init_process_group("gloo", rendezvous, rank=rank, world_size=args.workers)
    outcome = fit(prepare(args), x, y, args, rank, args.workers)
    if rank == 0:
        print(json.dumps(outcome), flush=True)
    if args.workers > 1:
        dist.barrier()


def spawn(work: Callable[[int, str], None], workers: int) -> None:
    """Runs a process for each rank. None has done any work before the fork, so there are no threads to lose."""
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(workers):
            if os.fork() == 0:
                try:
                    work(rank, f"file://{folder}/ranks")
                except Exception:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)  # tearing the process group down sometimes never ends
        for _ in range(workers):
            if os.wait()[1]:
                raise SystemExit("a rank failed")


if __name__ == "__main__":
    spawn(train, parse().workers)
