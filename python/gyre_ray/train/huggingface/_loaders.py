"""Loaders for data that is sharded already, which Accelerate must not shard again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader, Dataset, IterableDataset
from transformers import Trainer

if TYPE_CHECKING:
    from ...data import DataIterator

Row = dict[str, Any]


class Rows(IterableDataset[Row]):
    """The rows of a shard. Its length, which takes a pass to find, lets a Trainer count in epochs."""

    def __init__(self, shard: DataIterator) -> None:
        self.shard = shard

    def __iter__(self) -> Iterator[Row]:
        return iter(self.shard.iter_rows())

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return sum(1 for _ in self)


class _Batches(IterableDataset[Any]):
    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self._batches)


class _Collated(IterableDataset[Any]):
    """Takes its batches from the shard, which gives every rank as many, rather than making them of rows."""

    def __init__(self, shard: DataIterator, size: int, drop_last: bool, collate: Callable[[list[Row]], Any]) -> None:
        self._batches = shard.iter_batches(batch_size=size, drop_last=drop_last)
        self._collate = collate

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches:
            yield self._collate([dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)])


class _Counted(_Collated):
    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return sum(1 for _ in self._batches)


class ShardLoader(DataLoader[Any]):
    """Yields a dataset's items, which are batches, as they are."""

    def __init__(self, batches: IterableDataset[Any]) -> None:
        super().__init__(batches, batch_size=1, collate_fn=lambda items: items[0])


def loader(trainer: Trainer, data: Any, training: bool) -> ShardLoader | None:
    """Returns a loader if data is a shard or a shard's batches, and None if it is a dataset that a Trainer knows."""
    if isinstance(data, Rows):
        data = data.shard
    if hasattr(data, "iter_torch_batches"):
        args = trainer.args
        kind, size = (_Counted, args.train_batch_size) if training else (_Collated, args.eval_batch_size)
        collate = trainer._get_collator_with_removed_columns(trainer.data_collator)
        return ShardLoader(kind(data, size, args.dataloader_drop_last, collate))
    if isinstance(data, Iterable) and not isinstance(data, Dataset) and not hasattr(data, "__getitem__"):
        return ShardLoader(_Batches(data))
    return None
