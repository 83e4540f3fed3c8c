"""gloo.py WORKERS SECONDS BYTES...: prints the median microseconds of an all-reduce of each size, as JSON."""

import json
import statistics
import sys
import time

import torch
import torch.distributed as dist
from ddp import spawn


def measure(rank: int, rendezvous: str) -> None:
    workers, turn = int(sys.argv[1]), float(sys.argv[2])
    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=workers)
    group = dist.group.WORLD
    assert group is not None

    def timed(values: torch.Tensor) -> float:
        began = time.perf_counter()
        group.allreduce([values]).wait()  # which skips the checks of dist.all_reduce
        return time.perf_counter() - began

    micros = []
    for size in map(int, sys.argv[3:]):
        values = torch.ones(size // 4)
        timed(values)
        assert bool((values == workers).all())
        repeats = torch.tensor(min(max(int(turn / timed(values.zero_())), 3), 10_000))
        dist.broadcast(repeats, 0)
        micros.append(1e6 * statistics.median(timed(values) for _ in range(int(repeats))))
    if rank == 0:
        print(json.dumps(micros), flush=True)
    dist.barrier()


if __name__ == "__main__":
    spawn(measure, int(sys.argv[1]))
