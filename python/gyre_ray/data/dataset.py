"""The Dataset: a lazy plan, with Ray's methods to extend, split and read it."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _lacking
from . import _block, _functions, _hints, _plan
from ._block import Block
from .iterator import DataIterator, Reader
from .iterator import Schema as Schema

# Functions of rows run on this many at a time, which bounds the memory of one that loads an image for each.
_ROWS_AT_ONCE = 256
_INSTEAD = {
    **dict.fromkeys(
        "aggregate groupby join max mean min sort std sum unique zip write_csv write_json write_parquet".split(),
        "use pandas, on to_pandas() or on iter_batches(batch_format='pandas')",
    ),
    "random_sample": "use random_shuffle().limit(n)",
    "stats": "leave it out",
    "streaming_split": "use split(n), or pass the dataset to a trainer",
    "with_column": "use add_column",
}


class Dataset(Reader):
    def map(self, fn: Callable[..., Any], **options: Any) -> "Dataset":
        start = _functions.bind("map", fn, _functions.map_rows, **options)
        return Dataset(_plan.Map(self._plan, start, _ROWS_AT_ONCE))

    def flat_map(self, fn: Callable[..., Any], **options: Any) -> "Dataset":
        start = _functions.bind("flat_map", fn, _functions.flat_map_rows, **options)
        return Dataset(_plan.FlatMap(self._plan, start, _ROWS_AT_ONCE))

    def filter(self, fn: Callable[..., Any] | None = None, expr: Any = None, **options: Any) -> "Dataset":
        _lacking.arguments("filter", "pass a function of a row", expr=expr)
        start = _functions.bind("filter", fn, _functions.filter_rows, **options)
        return Dataset(_plan.FlatMap(self._plan, start, _ROWS_AT_ONCE))

    def map_batches(
        self,
        fn: Callable[..., Any],
        *,
        batch_size: int | None = None,
        batch_format: str | None = "default",
        udf_modifying_row_count: bool = True,
        **options: Any,
    ) -> "Dataset":
        batch_size = None if str(batch_size) == "default" else batch_size
        _block.check_batching(batch_size, batch_format)
        start = _functions.bind("map_batches", fn, partial(_functions.map_batch, batch_format), **options)
        return Dataset((_plan.FlatMap if udf_modifying_row_count else _plan.Map)(self._plan, start, batch_size))

    def add_column(
        self, col: str, fn: Callable[..., Any], *, batch_format: str | None = "pandas", **hints: Any
    ) -> "Dataset":
        _block.check_batching(None, batch_format)
        start = _functions.bind("add_column", fn, partial(_functions.add_column, col, batch_format), **hints)
        return Dataset(_plan.Map(self._plan, start))

    def select_columns(self, cols: str | Sequence[str], **hints: Any) -> "Dataset":
        names = [cols] if isinstance(cols, str) else list(cols)
        return self._project("select_columns", hints, names, lambda block: [(name, name) for name in names])

    def drop_columns(self, cols: str | Sequence[str], **hints: Any) -> "Dataset":
        names = [cols] if isinstance(cols, str) else list(cols)
        return self._project("drop_columns", hints, names, lambda block: [(n, n) for n in block if n not in names])

    def rename_columns(self, names: Sequence[str] | Mapping[str, str], **hints: Any) -> "Dataset":
        if not isinstance(names, Mapping):
            if len(old := self.columns() or []) != len(names):
                raise ValueError(f"rename_columns got the names {names} for the columns {old}")
            names = dict(zip(old, names, strict=True))
        new = dict(names)
        return self._project("rename_columns", hints, list(new), lambda block: [(n, new.get(n, n)) for n in block])

    def _project(
        self, method: str, hints: Any, needed: list[str], choose: Callable[[Block], list[tuple[str, str]]]
    ) -> "Dataset":
        _hints.check(method, hints)

        def apply(block: Block) -> list[Block]:
            _block.require(block, needed)
            pairs = choose(block)
            made = {new: block[old] for old, new in pairs}
            if not made or len(made) != len(pairs):
                raise ValueError(f"{method} must leave some columns, and no name twice: {[new for _, new in pairs]}")
            return [made]

        return Dataset(_plan.Map(self._plan, lambda: apply))

    def limit(self, limit: int) -> "Dataset":
        if limit < 0:
            raise ValueError(f"limit must not be negative, not {limit}")
        return Dataset(self._plan.limited(limit))

    def union(self, *other: "Dataset") -> "Dataset":
        return Dataset(_plan.Concat([dataset._plan for dataset in (self, *other)]))

    def random_shuffle(self, *, seed: int | None = None, **hints: Any) -> "Dataset":
        _hints.check("random_shuffle", hints)
        return Dataset(_plan.Shuffle(self._plan, _plan.Seed(seed)))

    def randomize_block_order(self, *, seed: int | None = None) -> "Dataset":
        return Dataset(self._plan.reordered(_plan.Seed(seed)))

    def repartition(
        self,
        num_blocks: int | None = None,
        target_num_rows_per_block: int | None = None,
        *,
        shuffle: bool = False,
        **hints: Any,
    ) -> "Dataset":
        _hints.check("repartition", hints)
        plan = self.random_shuffle()._plan if shuffle else self._plan
        if target_num_rows_per_block is None and num_blocks is not None and num_blocks > 0:
            return Dataset(_plan.Repartition(plan, num_blocks))
        if num_blocks is None and target_num_rows_per_block is not None and target_num_rows_per_block > 0:
            return Dataset(_plan.Map(plan, lambda: lambda block: [block], target_num_rows_per_block))
        raise ValueError("repartition needs either num_blocks or target_num_rows_per_block, above 0")

    def split_at_indices(self, indices: Sequence[int]) -> list["Dataset"]:
        if not len(indices) or indices[0] < 0 or list(indices) != sorted(indices):
            raise ValueError(f"split_at_indices needs indices that ascend from 0 or more, not {indices}")
        plan = _plan.Pinned(self._plan, self._epoch)
        return [Dataset(_plan.Slice(plan, a, b)) for a, b in itertools.pairwise([0, *indices, _plan.ALL.stop])]

    def split(self, n: int, *, equal: bool = False, locality_hints: Any = None) -> list["Dataset"]:
        if n < 1:
            raise ValueError(f"split needs at least 1 part, not {n}")
        sizes = [self.count() // n] * n if equal else _plan.even_sizes(self.count(), n)
        return self.split_at_indices(list(itertools.accumulate(sizes)))[:n]

    def split_proportionately(self, proportions: Sequence[float]) -> list["Dataset"]:
        if not proportions or min(proportions) <= 0 or sum(proportions) >= 1:
            raise ValueError(f"the proportions must be above 0 and sum to less than 1, not {proportions}")
        bounds = [count := self.count()]
        for share in reversed(list(itertools.accumulate(proportions))):
            bounds.insert(0, min(int(count * share), bounds[0] - 1))
        if bounds[0] < 1:
            raise ValueError(f"{count} rows are too few to give each of the proportions {proportions} a row")
        return self.split_at_indices(bounds[:-1])

    def train_test_split(
        self, test_size: int | float, *, shuffle: bool = False, seed: int | None = None, stratify: str | None = None
    ) -> tuple["Dataset", "Dataset"]:
        _lacking.arguments("train_test_split", "split with scikit-learn, then call from_pandas", stratify=stratify)
        dataset = self.random_shuffle(seed=seed) if shuffle else self
        if isinstance(test_size, float) and 0 < test_size < 1:
            train, test = dataset.split_proportionately([1 - test_size])
        elif isinstance(test_size, int) and 0 < test_size < (count := dataset.count()):
            train, test = dataset.split_at_indices([count - test_size])
        else:
            raise ValueError(f"test_size must be a fraction or a number of rows that leaves some, not {test_size!r}")
        return train, test

    def count(self) -> int:
        return self._plan.count(self._epoch)

    def columns(self, fetch_if_missing: bool = True) -> list[str] | None:
        return list(self._sample()) or None

    def take(self, limit: int = 20) -> list[dict[str, Any]]:
        return [row for block in self._plan.read(range(limit), self._next_epoch()) for row in _block.to_rows(block)]

    def take_all(self, limit: int | None = None) -> list[dict[str, Any]]:
        return list(_block.to_rows(self._whole(limit)))

    def take_batch(self, batch_size: int = 20, *, batch_format: str | None = "default") -> Any:
        _block.check_batching(batch_size, batch_format)
        if not (blocks := list(self._plan.read(range(batch_size), self._next_epoch()))):
            raise ValueError("take_batch found no rows in the dataset")
        return _block.to_batch(_block.concat(blocks), batch_format)

    def show(self, limit: int = 20) -> None:
        for row in self.take(limit):
            print(row)

    def to_pandas(self, limit: int | None = None) -> Any:
        return _block.to_batch(self._whole(limit), "pandas")

    def _whole(self, limit: int | None) -> Block:
        block = _block.concat(
            list(self._plan.read(_plan.ALL if limit is None else range(limit + 1), self._next_epoch()))
        )
        if limit is not None and _block.size(block) > limit:
            raise ValueError(f"the dataset has more rows than the limit of {limit}")
        return block

    def iterator(self) -> DataIterator:
        return DataIterator(self._plan)

    def _shard(self, rank: int, world_size: int, device: Callable[[], Any] | None) -> DataIterator:
        """Returns a rank's shard. It counts its epochs, so a worker must keep it from one epoch to the next."""
        return DataIterator(self._plan, rank, world_size, device)

    def __repr__(self) -> str:
        return "Dataset(lazy: call schema(), count() or show())"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            _lacking.name("Dataset", name, _INSTEAD)


MaterializedDataset = Dataset


def held(blocks: Iterable[Block]) -> Dataset:
    return Dataset(_plan.Concat([_plan.Held(block) for block in blocks]))
