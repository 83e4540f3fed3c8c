"""Adapts a script's functions of rows and batches to functions of blocks."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _lacking
from . import _block, _hints
from ._block import Block


def bind(
    method: str,
    fn: Any,
    adapt: Callable[[Callable[[Any], Any], Block], Iterator[Block]],
    /,
    *,
    fn_args: Any = None,
    fn_kwargs: Any = None,
    fn_constructor_args: Any = None,
    fn_constructor_kwargs: Any = None,
    **hints: Any,
) -> Callable[[], Callable[[Block], Iterator[Block]]]:
    """Returns the start of a Map. A class is constructed there, in the process that reads the rows."""
    _hints.check(method, hints)
    if not callable(fn):
        raise ValueError(f"{method} needs a function or a callable class, not {fn!r:.80}")
    is_class = isinstance(fn, type)
    body = fn.__call__ if is_class else fn
    if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
        raise NotImplementedError(_lacking.describe(f"async functions in {method}", "use a plain function"))
    if not is_class and (fn_constructor_args or fn_constructor_kwargs):
        raise ValueError(f"the fn_constructor arguments of {method} need a callable class")

    def start() -> Callable[[Block], Iterator[Block]]:
        call = fn(*fn_constructor_args or (), **fn_constructor_kwargs or {}) if is_class else fn
        return lambda block: adapt(lambda value: call(value, *fn_args or (), **fn_kwargs or {}), block)

    return start


def map_rows(fn: Callable[[Any], Any], block: Block) -> Iterator[Block]:
    yield _block.from_rows([fn(row) for row in _block.to_rows(block)])


def flat_map_rows(fn: Callable[[Any], Any], block: Block) -> Iterator[Block]:
    yield _block.from_rows([made for row in _block.to_rows(block) for made in fn(row)])


def filter_rows(fn: Callable[[Any], Any], block: Block) -> Iterator[Block]:
    yield _block.take(block, np.flatnonzero([bool(fn(row)) for row in _block.to_rows(block)]))


def map_batch(batch_format: str | None, fn: Callable[[Any], Any], block: Block) -> Iterator[Block]:
    made = fn(_block.to_batch(block, batch_format))
    return map(_block.from_batch, made if isinstance(made, Iterator) else [made])


def add_column(name: str, batch_format: str | None, fn: Callable[[Any], Any], block: Block) -> Iterator[Block]:
    values = fn(_block.to_batch(block, batch_format))
    if batch_format == "pandas" and np.isscalar(values):
        values = [values] * _block.size(block)
    added = _block.from_batch({name: values})
    if _block.size(added) != _block.size(block):
        raise ValueError(f"add_column got {_block.size(added)} values of {name!r} for {_block.size(block)} rows")
    yield block | added
