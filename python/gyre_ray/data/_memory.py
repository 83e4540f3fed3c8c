"""Datasets of what a script has at hand. The data travels to every worker with the Dataset."""

import builtins
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _block, _hints, _plan
from ._block import Block, Rows
from .dataset import Dataset, held

_BLOCK_ROWS = 1024


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _blocks(rows: Iterable[Any]) -> Iterator[Block]:
    source = iter(rows)
    while some := list(itertools.islice(source, _BLOCK_ROWS)):
        yield _block.from_rows(some)


def from_items(items: Sequence[Any], **hints: Any) -> Dataset:
    _hints.check("from_items", hints)
    return held(_blocks(item if isinstance(item, Mapping) else {"item": item} for item in items))


def from_numpy(ndarrays: Any) -> Dataset:
    return held(_block.from_batch({"data": np.array(array)}) for array in _listed(ndarrays))


def from_pandas(dfs: Any, override_num_blocks: int | None = None) -> Dataset:
    return held(_block.from_batch(frame.copy()) for frame in _listed(dfs))


def from_arrow(tables: Any, *, override_num_blocks: int | None = None) -> Dataset:
    return held(map(_block.from_batch, _listed(tables)))


def range(n: int, **hints: Any) -> Dataset:
    _hints.check("range", hints)

    def load(rows: Rows) -> Block:
        return {"id": np.arange(rows.start, rows.stop) if isinstance(rows, builtins.range) else rows}

    return Dataset(_plan.Indexed(max(n, 0), _BLOCK_ROWS, load))


def from_huggingface(dataset: Any, **hints: Any) -> Dataset:
    _hints.check("from_huggingface", hints)
    if isinstance(dataset, Mapping):
        raise ValueError(f"from_huggingface takes one split, such as dataset['train']: this has {list(dataset)}")
    if not hasattr(dataset, "__len__"):
        return Dataset(_plan.Stream(lambda: _blocks(dataset)))
    tables = dataset.with_format("arrow")
    return from_arrow([tables[start : start + _BLOCK_ROWS] for start in builtins.range(0, len(dataset), _BLOCK_ROWS)])


def from_torch(dataset: Any, local_read: bool = False) -> Dataset:
    if hasattr(dataset, "__iter__"):
        return Dataset(_plan.Stream(lambda: _blocks({"item": item} for item in dataset)))
    return Dataset(
        _plan.Indexed(len(dataset), 32, lambda rows: _block.from_rows([{"item": dataset[int(i)]} for i in rows]))
    )
