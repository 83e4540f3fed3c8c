"""A block is some rows, held as columns of one length. Nothing writes to a block once it is made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _column

Block: TypeAlias = dict[str, _column.Column]
Rows: TypeAlias = range | NDArray[np.int64]


def size(block: Block) -> int:
    return len(next(iter(block.values()), ()))


def take(block: Block, rows: Rows) -> Block:
    if isinstance(rows, range):
        return {name: column[rows.start : rows.stop] for name, column in block.items()}
    return {name: column.take(rows) if _column.is_arrow(column) else column[rows] for name, column in block.items()}


def require(block: Block, names: Iterable[str]) -> None:
    for name in names:
        if name not in block:
            raise ValueError(f"the dataset has no column {name!r}: its columns are {list(block)}")


def concat(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    names = dict.fromkeys(name for block in blocks for name in block)
    return {n: _column.concat([b[n] if n in b else np.full(size(b), None) for b in blocks]) for n in names}


def cut(blocks: Iterable[Block], sizes: Iterable[int]) -> Iterator[Block]:
    """Yields blocks of the given sizes, which are positive, until the rows or the sizes run out."""
    source = iter(blocks)
    block: Block | None = {}
    used = 0
    for wanted in sizes:
        parts = []
        while wanted and block is not None:
            if count := min(wanted, size(block) - used):
                parts.append(take(block, range(used, used + count)))
                used, wanted = used + count, wanted - count
            else:
                block, used = next(source, None), 0
        if not parts:
            return
        yield concat(parts)


def from_rows(rows: Sequence[Any]) -> Block:
    for row in rows:
        if not isinstance(row, Mapping):
            raise ValueError(f"a row must be a dict, such as {{'item': value}}, not {row!r:.80}")
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _column.from_values([row.get(name) for row in rows]) for name in names}


def to_rows(block: Block) -> Iterator[dict[str, Any]]:
    for start in range(0, size(block), 256):
        columns = map(_column.to_values, take(block, range(start, start + 256)).values())
        for values in zip(*columns, strict=True):
            yield dict(zip(block, values, strict=True))


def from_batch(batch: Any) -> Block:
    if _column.is_a(batch, "pyarrow", "Table") or _column.is_a(batch, "pyarrow", "RecordBatch"):
        columns = list(zip(batch.schema.names, batch.columns, strict=True))
    elif isinstance(batch, Mapping) or _column.is_a(batch, "pandas", "DataFrame"):
        columns = list(batch.items())
    else:
        raise ValueError(f"a batch must be a dict of arrays, a DataFrame or a pyarrow Table, not {batch!r:.80}")
    block = {name: _column.from_any(name, values) for name, values in columns}
    if len(block) != len(columns):
        raise ValueError(f"two columns have one name: {[name for name, _ in columns]}")
    lengths = {name: len(column) for name, column in block.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns of a batch must have one length, not {lengths}")
    return block


def check_batching(batch_size: int | None, batch_format: str | None) -> None:
    if batch_size is not None and (not isinstance(batch_size, int | np.integer) or batch_size < 1):
        raise ValueError(f"batch_size must be a positive integer or None, not {batch_size!r}")
    if batch_format not in ("default", "numpy", "pandas", "pyarrow", None):
        raise ValueError(f"batch_format must be 'numpy', 'pandas' or 'pyarrow', not {batch_format!r}")


def to_batch(block: Block, batch_format: str | None) -> Any:
    if batch_format == "pandas":
        import pandas as pd

        # These hold the index of a DataFrame that was saved as Parquet, which a model must not take for a feature.
        names = [name for name in block if not str(name).startswith("__index_level_")]
        return pd.DataFrame({name: _column.to_pandas(block[name]) for name in names})
    if batch_format in ("pyarrow", None):
        import pyarrow as pa

        return pa.table({str(name): _column.to_arrow(column) for name, column in block.items()})
    return {name: _column.to_numpy(column) for name, column in block.items()}
