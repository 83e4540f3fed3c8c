"""Writes the benchmark's files with pyarrow, or times it reading one into a float32 matrix.

arrow.py write PATH ROWS   64 float32 features and a class, as Parquet with one row group, or CSV
arrow.py read PATH ROWS    prints one JSON line, with the rate of the fastest way on one thread
"""

import json
import sys
import time
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

FEATURES = [f"x{i}" for i in range(64)]


def write(path: str, rows: int) -> None:
    random = np.random.default_rng(1)
    columns = {name: random.standard_normal(rows, dtype=np.float32) for name in FEATURES}
    columns["y"] = np.argmax([columns[name] for name in FEATURES[:10]], axis=0)
    if path.endswith(".csv"):
        pyarrow.csv.write_csv(pa.table(columns), path)
    else:
        pyarrow.parquet.write_table(pa.table(columns), path, row_group_size=rows)


def ways_to_read(path: str) -> list[Callable[[], Iterable[pa.RecordBatch]]]:
    """Returns whole and streaming reads, in small and large pieces. CSV is told its types."""
    if path.endswith(".csv"):
        types = dict.fromkeys(FEATURES, pa.float32())
        convert = pyarrow.csv.ConvertOptions(column_types=types, include_columns=FEATURES)

        def options(size: int) -> pyarrow.csv.ReadOptions:
            return pyarrow.csv.ReadOptions(use_threads=False, block_size=size)

        return [
            lambda: pyarrow.csv.read_csv(path, options(1 << 20), convert_options=convert).to_batches(),
            lambda: pyarrow.csv.open_csv(path, options(1 << 20), convert_options=convert),
            lambda: pyarrow.csv.open_csv(path, options(1 << 18), convert_options=convert),
        ]

    def batches(size: int) -> Iterable[pa.RecordBatch]:
        file = pyarrow.parquet.ParquetFile(path, memory_map=True)
        yield from file.iter_batches(size, columns=FEATURES, use_threads=False)

    return [
        lambda: pyarrow.parquet.read_table(path, columns=FEATURES, use_threads=False).to_batches(2000),
        lambda: batches(2000),
        lambda: batches(8000),
    ]


def read(path: str, rows: int) -> None:
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    best = float("inf")
    for way in ways_to_read(path):
        began, at = time.perf_counter(), 0
        matrix = np.empty((rows, len(FEATURES)), dtype=np.float32)
        for batch in way():
            matrix[at : at + len(batch)] = batch.to_tensor(row_major=False)
            at += len(batch)
        best = min(best, time.perf_counter() - began)
    print(json.dumps({"event": "done", "rows_per_s": rows / best, "sum": float(matrix.sum(dtype=np.float64))}))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(sys.argv[2], int(sys.argv[3]))
        print(json.dumps({"event": "done"}))
    else:
        read(sys.argv[2], int(sys.argv[3]))
