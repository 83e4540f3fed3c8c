"""Datasets of Parquet and CSV files, read a block at a time."""

import json
import pickletools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _lacking
from . import _block, _column, _hints, _paths, _plan
from ._block import Block, Rows
from .dataset import Dataset

_BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 65536


@contextmanager
def _naming(file: _paths.File) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot read {file.path}: {error}") from error
    except OSError as error:
        raise error if file.path in str(error) else OSError(f"cannot read {file.path}: {error}") from None


def _labelled(block: Block, labels: dict[str, str]) -> Block:
    added = {name: np.full(_block.size(block), value, object) for name, value in labels.items() if name not in block}
    return block | added


@dataclass
class _Parquet(_plan.Plan):
    file: _paths.File
    labels: dict[str, str]
    columns: Sequence[str] | None

    @contextmanager
    def open(self) -> Iterator[Any]:
        from pyarrow import parquet

        with _naming(self.file), self.file.filesystem.open_input_file(self.file.locate()) as source:
            yield parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)

    @cached_property
    def length(self) -> int:
        with self.open() as reader:
            return int(reader.metadata.num_rows)

    def count(self, epoch: int) -> int:
        return self.length

    def read(self, rows: Rows, epoch: int) -> Iterator[Block]:
        with self.open() as reader:
            stored = reader.schema_arrow.names
            names = self.columns or list(dict.fromkeys([*stored, *self.labels]))
            _block.require(dict.fromkeys([*stored, *self.labels]), names)
            wanted = [name for name in stored if name in names] or stored[:1]
            start = 0
            for index in range(reader.num_row_groups):
                group = reader.metadata.row_group(index)
                if len(local := _plan.within(rows, start, group.num_rows)):
                    step = min(_BLOCK_ROWS, 1 + _BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1))
                    for block in _plan.select(map(_decode, reader.iter_batches(step, [index], wanted)), local):
                        labelled = _labelled(block, self.labels)
                        yield {name: labelled[name] for name in names}
                start += group.num_rows


def _decode(batch: Any) -> Block:
    """Restores the shapes of the tensor columns that Ray wrote."""
    block = _block.from_batch(batch)
    for field in batch.schema:
        metadata = field.metadata or {}
        if metadata.get(b"ARROW:extension:name") in (b"ray.data.arrow_tensor", b"ray.data.arrow_tensor_v2"):
            block[field.name] = _column.unflatten(batch[field.name], _shape(metadata[b"ARROW:extension:metadata"]))
    return block


def _shape(encoded: bytes) -> list[int]:
    """Reads JSON, or the numbers of a pickle. To load a pickle would run code from a data file."""
    if encoded.startswith(b"["):
        return list(json.loads(encoded))
    return [int(value or 0) for code, value, _ in pickletools.genops(encoded) if code.name.startswith("BININT")]


def _csv_blocks(file: _paths.File, labels: dict[str, str], stream: Any, options: Any) -> Iterator[Block]:
    from pyarrow import csv

    with _naming(file), file.filesystem.open_input_stream(file.locate(), **stream) as source:
        for batch in csv.open_csv(source, **options):
            yield _labelled(_block.from_batch(batch), labels)


def _labels(file: _paths.File, partitioning: str | None, include_paths: bool) -> dict[str, str]:
    if partitioning not in ("hive", None):
        _lacking.arguments("a reader", "leave it out for Hive partitions, or pass None", partitioning=partitioning)
    return (file.partitions() if partitioning else {}) | ({"path": file.path} if include_paths else {})


def _dataset(parts: Sequence[_plan.Plan], shuffle: str | None) -> Dataset:
    if shuffle not in ("files", None):
        _lacking.arguments("a reader", "pass 'files', or call randomize_block_order(seed=...)", shuffle=shuffle)
    return Dataset(_plan.Concat(parts, _plan.Seed(None) if shuffle else None))


def read_parquet(
    paths: _paths.Paths,
    *,
    filesystem: Any = None,
    columns: Sequence[str] | None = None,
    partitioning: str | None = "hive",
    shuffle: str | None = None,
    include_paths: bool = False,
    file_extensions: Sequence[str] | None = ("parquet",),
    **hints: Any,
) -> Dataset:
    _lacking.arguments("read_parquet", "call filter on the dataset", filter=hints.get("filter"))
    _hints.check("read_parquet", hints)
    if columns and include_paths and "path" not in columns:
        columns = [*columns, "path"]
    files = _paths.find(paths, filesystem, file_extensions, ignore_missing=False)
    return _dataset([_Parquet(file, _labels(file, partitioning, include_paths), columns) for file in files], shuffle)


def read_csv(
    paths: _paths.Paths,
    *,
    filesystem: Any = None,
    arrow_open_stream_args: dict[str, Any] | None = None,
    partitioning: str | None = "hive",
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: str | None = None,
    file_extensions: Sequence[str] | None = None,
    read_options: Any = None,
    parse_options: Any = None,
    convert_options: Any = None,
    **hints: Any,
) -> Dataset:
    _hints.check("read_csv", hints)
    options = {"read_options": read_options, "parse_options": parse_options, "convert_options": convert_options}
    blocks = partial(_csv_blocks, stream=arrow_open_stream_args or {}, options=options)
    files = _paths.find(paths, filesystem, file_extensions, ignore_missing_paths)
    return _dataset([_plan.Stream(partial(blocks, f, _labels(f, partitioning, include_paths))) for f in files], shuffle)
