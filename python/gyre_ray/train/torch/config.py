import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from ..backend import BackendConfig, Worker
from .train_loop_utils import get_device


@dataclass
class TorchConfig(BackendConfig):
    """The arguments of init_process_group. The default backend is NCCL with GPUs and Gloo without."""

    backend: str | None = None
    init_method: str = "env"
    timeout_s: int = 1800

    def __post_init__(self) -> None:
        if self.init_method not in ("env", "tcp"):
            raise ValueError(f"init_method is 'env' or 'tcp', not {self.init_method!r}")

    @contextmanager
    def running(self, worker: Worker) -> Iterator[None]:
        import torch
        import torch.distributed as dist

        device = get_device()
        if worker.use_gpu:
            if not torch.cuda.is_available():
                raise RuntimeError(f"use_gpu is set, but PyTorch {torch.__version__} finds no GPU on {worker.host}")
            torch.cuda.set_device(device)
        os.environ["ACCELERATE_TORCH_DEVICE"] = str(device)
        host, port = worker.all_gather((worker.host, worker.free_port()))[0]
        os.environ.update(MASTER_ADDR=host, MASTER_PORT=str(port))
        # Both values of init_method mean a TCP store on rank 0.
        dist.init_process_group(
            self.backend or ("nccl" if worker.use_gpu else "gloo"),
            rank=worker.rank,
            world_size=worker.world_size,
            timeout=timedelta(seconds=self.timeout_s),
        )
        worker.device = get_device
        worker.collectives = _collectives
        yield
        # After an exception the group stays, because destroying it can wait for a collective that never ends.
        worker.collectives = None
        if dist.is_initialized():
            dist.destroy_process_group()


def _collectives() -> int:
    import torch.distributed as dist

    group = dist.group.WORLD
    try:
        return int(group._get_sequence_number_for_group()) if group else 0  # type: ignore[attr-defined]
    except RuntimeError:  # a backend that does not count
        return 0
