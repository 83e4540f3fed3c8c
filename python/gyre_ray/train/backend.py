"""What a framework needs to set itself up in a worker."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Worker:
    """One process of a training run."""

    rank: int
    world_size: int
    local_rank: int
    local_world_size: int
    node_rank: int
    host: str  # the address at which the other ranks reach this one
    use_gpu: bool
    gpus: float  # how many it asked for
    # Every rank gives a value, and gets all of them in the order of the ranks.
    all_gather: Callable[[Any], list[Any]]
    # A backend may set these. device is where batches go by default. collectives counts the collective operations that
    # this rank has begun, which shows that it has gone past a report at which the others wait. Another thread calls it.
    device: Callable[[], Any] | None = None
    collectives: Callable[[], int] | None = None

    def free_port(self) -> int:
        with socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET) as probe:
            probe.bind(("", 0))
            return int(probe.getsockname()[1])


class BackendConfig:
    """The settings of a framework. This one sets nothing up."""

    @contextmanager
    def running(self, worker: Worker) -> Iterator[None]:
        """Is entered by each worker, around the training function."""
        yield


current: Worker | None = None


def worker() -> Worker:
    if current is None:
        raise RuntimeError("this can be called only inside the training function of a trainer")
    return current
