"""Iteration over a dataset, or over one rank's shard of it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _lacking
from . import _block, _column, _hints, _shard, _tensors
from ._block import Block
from ._plan import ALL, UNSTEADY, Plan

if TYPE_CHECKING:
    from .dataset import Dataset


class Epochs:
    """Is what the iter_ methods return. Each loop over it is a new epoch."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        return self._start()


@dataclass(repr=False)
class Schema:
    names: list[str]
    types: list[Any]

    @property
    def base_schema(self) -> Any:
        import pyarrow as pa

        return pa.schema(zip(self.names, self.types, strict=True))

    def __repr__(self) -> str:
        lines = [("Column", "Type"), ("------", "----"), *zip(self.names, self.types, strict=True)]
        width = max(len(name) for name, _ in lines)
        return "\n".join(f"{name:{width}}  {kind}" for name, kind in lines)


class Reader:
    """Has the methods that a Dataset and a DataIterator share."""

    def __init__(self, plan: Plan, rank: int = 0, world_size: int = 1, device: Callable[[], Any] | None = None) -> None:
        self._plan, self._rank, self._world_size, self._device = plan, rank, world_size, device
        self._epoch = 0

    def _next_epoch(self) -> int:
        self._epoch += 1
        return self._epoch - 1

    def _blocks(self, epoch: int) -> Iterator[Block]:
        if self._world_size == 1:
            yield from self._plan.read(ALL, epoch)
            return
        rows = _shard.rows(self._plan.count(epoch), self._rank, self._world_size)
        missing = len(rows)
        for block in self._plan.read(rows, epoch):
            missing -= _block.size(block)
            yield block
        if missing:
            raise RuntimeError(UNSTEADY)

    def _batches(self, epoch: int, blocks: Iterator[Block], size: int | None, drop_last: bool) -> Iterator[Block]:
        if self._world_size > 1:
            sizes = _shard.batch_sizes(self._plan.count(epoch), self._rank, self._world_size, size, drop_last)
            return _block.cut(blocks, sizes)
        if size is None:
            return blocks
        return (b for b in _block.cut(blocks, itertools.repeat(size)) if not drop_last or _block.size(b) == size)

    def _sample(self) -> Block:
        return next(self._plan.read(range(1), self._epoch), {})

    def schema(self, fetch_if_missing: bool = True) -> Schema | None:
        """Returns the types of the first row, or None if there are no rows."""
        sample = self._sample()
        return Schema(list(map(str, sample)), list(map(_column.arrow_type, sample.values()))) if sample else None

    def materialize(self) -> "Dataset":
        from .dataset import held

        return held(self._blocks(self._next_epoch()))

    def iter_rows(self) -> Iterable[dict[str, Any]]:
        return Epochs(lambda: itertools.chain.from_iterable(map(_block.to_rows, self._blocks(self._next_epoch()))))

    def iter_batches(
        self,
        *,
        batch_size: int | None = 256,
        batch_format: str | None = "default",
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
        **hints: Any,
    ) -> Iterable[Any]:
        _hints.check("iter_batches", hints)
        _block.check_batching(batch_size, batch_format)
        if local_shuffle_buffer_size is not None and (batch_size is None or local_shuffle_buffer_size < 0):
            raise ValueError("local_shuffle_buffer_size needs a batch_size, and must not be negative")

        def start() -> Iterator[Any]:
            epoch = self._next_epoch()
            blocks = self._blocks(epoch)
            if local_shuffle_buffer_size is not None and batch_size is not None:
                blocks = _shard.shuffle_locally(blocks, max(local_shuffle_buffer_size, batch_size), local_shuffle_seed)
            for block in self._batches(epoch, blocks, batch_size, drop_last):
                yield _block.to_batch(block, batch_format)

        return Epochs(start)

    def iter_torch_batches(
        self,
        *,
        dtypes: Any = None,
        device: Any = "auto",
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        **batching: Any,
    ) -> Iterable[Any]:
        """Takes the arguments of iter_batches too, but for batch_format."""
        if collate_fn is not None and (dtypes is not None or device != "auto" or pin_memory):
            raise ValueError("collate_fn cannot be combined with dtypes, device or pin_memory")
        batches = self.iter_batches(batch_format=getattr(collate_fn, "_batch_format", "numpy"), **batching)
        collate = collate_fn or (lambda batch: _tensors.to_torch(batch, dtypes, pin_memory))
        if device == "auto":
            device = self._device() if self._device else None
        return Epochs(lambda: (_tensors.move(collate(batch), device) for batch in batches))

    def to_tf(
        self,
        feature_columns: str | list[str],
        label_columns: str | list[str],
        *,
        additional_columns: str | list[str] | None = None,
        batch_size: int = 1,
        feature_type_spec: Any = None,
        label_type_spec: Any = None,
        additional_type_spec: Any = None,
        **batching: Any,
    ) -> Any:
        """Takes the arguments of iter_batches too, but for batch_format."""
        groups = [(feature_columns, feature_type_spec), (label_columns, label_type_spec)]
        if additional_columns is not None:
            groups.append((additional_columns, additional_type_spec))
        batches = self.iter_batches(batch_size=batch_size, batch_format="numpy", **batching)
        return _tensors.to_tf(batches, self._sample() if any(spec is None for _, spec in groups) else {}, groups)


class DataIterator(Reader):
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            advice = "transform the Dataset before it goes to the trainer, or call materialize() on this shard first"
            _lacking.name("DataIterator", name, {name: advice, "stats": "leave it out"})
