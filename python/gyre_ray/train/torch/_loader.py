"""The two halves of prepare_data_loader."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, RandomSampler, SequentialSampler

from ..backend import Worker

T = TypeVar("T")
_END = object()


def shard(loader: DataLoader[T], worker: Worker) -> DataLoader[T]:
    """Gives the loader a DistributedSampler, unless it has one or reads a stream."""
    if isinstance(loader.sampler, DistributedSampler) or isinstance(loader.dataset, IterableDataset):
        return loader
    if loader.batch_size is None and loader.batch_sampler is not None:
        raise ValueError(
            "prepare_data_loader cannot shard a batch_sampler: shard it by rank, and pass add_dist_sampler=False"
        )
    if worker.rank == 0 and not isinstance(loader.sampler, SequentialSampler | RandomSampler):
        warnings.warn(
            f"a DistributedSampler replaces the {type(loader.sampler).__name__}; add_dist_sampler=False keeps it",
            stacklevel=3,
        )
    shuffle = not isinstance(loader.sampler, SequentialSampler)
    # Ray does not carry persistent_workers over, and it changes the random numbers that an epoch draws.
    return DataLoader(
        loader.dataset,
        loader.batch_size,
        sampler=DistributedSampler(loader.dataset, worker.world_size, worker.rank, shuffle),
        collate_fn=loader.collate_fn,
        drop_last=loader.drop_last,
        generator=loader.generator,
        multiprocessing_context=loader.multiprocessing_context,
        num_workers=loader.num_workers,
        pin_memory=loader.pin_memory,
        prefetch_factor=loader.prefetch_factor,
        timeout=loader.timeout,
        worker_init_fn=loader.worker_init_fn,
    )


class DeviceLoader(DataLoader[T]):
    """Moves a loader's batches to a device.

    It reads one batch ahead even on a CPU, as Ray does, so that a dataset and a model that draw from the same random
    generator get the same numbers on both.
    """

    def __init__(self, loader: DataLoader[T], device: torch.device, overlap: bool) -> None:
        vars(self).update(vars(loader))
        self.device = device
        self._loader = loader
        self._stream = torch.cuda.Stream(device) if overlap and device.type == "cuda" else None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[object]:  # type: ignore[override]
        batches = iter(self._loader)
        return self._deliver(self._read(batches), batches)

    def _deliver(self, batch: object, rest: Iterator[object]) -> Iterator[object]:
        while batch is not _END:
            if self._stream is not None:
                torch.cuda.current_stream(self.device).wait_stream(self._stream)
                _each_tensor(batch, self._hand_over)
            following = self._read(rest)
            yield batch
            batch = following

    def _read(self, batches: Iterator[object]) -> object:
        batch = next(batches, _END)
        if self._stream is None:
            return _each_tensor(batch, lambda tensor: tensor.to(self.device))
        with torch.cuda.stream(self._stream):
            return _each_tensor(batch, lambda tensor: tensor.to(self.device, non_blocking=True))

    def _hand_over(self, tensor: torch.Tensor) -> None:
        """Keeps the allocator from reusing the memory for a later copy while the step still reads it."""
        if tensor.layout == torch.strided:
            tensor.record_stream(torch.cuda.current_stream(self.device))


def _each_tensor(value: object, change: Callable[[torch.Tensor], object]) -> object:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _each_tensor(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_tensor(item, change) for item in value]
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_each_tensor(item, change) for item in value)
    return value
