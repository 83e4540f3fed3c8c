"""What a training function calls."""

from __future__ import annotations

import math
import os
import random
from typing import TYPE_CHECKING, Any, TypeVar

from .. import backend

if TYPE_CHECKING:
    import torch
    from torch.utils.data import DataLoader

T = TypeVar("T")


def get_devices() -> list[torch.device]:
    """Returns this worker's GPUs, or the CPU if it has none."""
    import torch

    worker = backend.worker()
    if not worker.use_gpu:
        return [torch.device("cpu")]
    if worker.gpus == 1:  # only then does a rank see the GPUs of the node's other ranks
        return [torch.device("cuda", worker.local_rank)]
    return [torch.device("cuda", index) for index in range(math.ceil(worker.gpus))]


def get_device() -> torch.device:
    """Returns the first of get_devices()."""
    return get_devices()[0]


def prepare_model(
    model: torch.nn.Module,
    move_to_device: bool | torch.device = True,
    parallel_strategy: str | None = "ddp",
    parallel_strategy_kwargs: dict[str, Any] | None = None,
) -> torch.nn.Module:
    """Moves the model to this worker's device and, if there are several workers, wraps it in DDP or FSDP."""
    import torch

    if parallel_strategy and parallel_strategy not in ("ddp", "fsdp"):
        raise ValueError(f"parallel_strategy is 'ddp', 'fsdp' or None, not {parallel_strategy!r}")
    device = move_to_device if isinstance(move_to_device, torch.device) else get_device()
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if move_to_device:
        model = model.to(device)
    if not parallel_strategy or backend.worker().world_size == 1:
        return model
    options = parallel_strategy_kwargs or {}
    if parallel_strategy == "ddp":
        if device.type == "cuda":
            options = {"device_ids": [device], "output_device": device} | options
        return torch.nn.parallel.DistributedDataParallel(model, **options)
    if device.type == "cpu":
        raise RuntimeError("parallel_strategy='fsdp' needs GPUs: set use_gpu=True in ScalingConfig, or use 'ddp'")
    from torch.distributed.fsdp import FullyShardedDataParallel

    return FullyShardedDataParallel(model, **options)


def prepare_data_loader(
    data_loader: DataLoader[T], add_dist_sampler: bool = True, move_to_device: bool = True, auto_transfer: bool = True
) -> DataLoader[T]:
    """Returns a loader of this worker's shard, whose batches are on its device.

    To shuffle anew each epoch with several workers, call loader.sampler.set_epoch(epoch). With auto_transfer, the copy
    of the next batch to a GPU overlaps the step.
    """
    from . import _loader

    worker = backend.worker()
    if add_dist_sampler and worker.world_size > 1:
        data_loader = _loader.shard(data_loader, worker)
    return _loader.DeviceLoader(data_loader, get_device(), auto_transfer) if move_to_device else data_loader


def enable_reproducibility(seed: int = 0) -> None:
    """Seeds Python, NumPy and PyTorch, and allows only deterministic kernels."""
    import numpy as np
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # cuBLAS is deterministic only with a fixed workspace
    torch.backends.cudnn.benchmark = False
    torch.use_deterministic_algorithms(True)
