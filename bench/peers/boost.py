"""Writes the tables for the benchmark of trees, or times XGBoost's hist on one.

boost.py write PATH ROWS SEED            64 float32 features and a noisy class y, as Parquet
boost.py digits TRAIN HELD               scikit-learn's digits, split as in examples/digits
boost.py train TRAIN HELD THREADS WAY    prints one JSON line; WAY is whole or batches
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

ROUNDS = 100
GROUP_ROWS = 1 << 16
Floats = np.typing.NDArray[np.float32]


def table(x: Floats, y: np.typing.NDArray[np.int64]) -> pa.Table:
    return pa.table({f"x{i}": x[:, i] for i in range(x.shape[1])} | {"y": y})


def write(path: str, rows: int, seed: int) -> None:
    """The class depends on half of the features, by sums, products and waves."""
    random, writer = np.random.default_rng(seed), None
    for first in range(0, rows, GROUP_ROWS):
        x = random.standard_normal((64, min(GROUP_ROWS, rows - first)), dtype=np.float32)
        lead = (x[:16].T / np.arange(1, 17)).sum(1) + (x[16:20] * (x[20:24] + 1)).sum(0) / 2
        lead += np.sin(2 * x[24:32]).sum(0) / 2
        part = table(x.T, (lead + random.logistic(0, 0.3, len(lead)) > 0).astype(np.int64))
        writer = writer or pyarrow.parquet.ParquetWriter(path, part.schema, use_dictionary=False)
        writer.write_table(part)
    if writer:
        writer.close()


def digits(train_path: str, held_path: str) -> None:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    held = np.arange(len(y)) % 5 == 0
    for path, rows in (train_path, ~held), (held_path, held):
        pyarrow.parquet.write_table(table(x[rows].astype(np.float32), y[rows]), path)


def split(batch: pa.RecordBatch) -> tuple[Floats, Floats]:
    return batch.drop_columns("y").to_tensor().to_numpy(), batch["y"].to_numpy().astype(np.float32)


def read(path: str) -> tuple[Floats, Floats]:
    file = pyarrow.parquet.ParquetFile(path)
    x = np.empty((file.metadata.num_rows, file.metadata.num_columns - 1), np.float32)
    y, at = np.empty(len(x), np.float32), 0
    for batch in file.iter_batches(4096, use_threads=pa.cpu_count() > 1):
        x[at : at + len(batch)], y[at : at + len(batch)] = split(batch)
        at += len(batch)
    return x, y


def train(path: str, held_path: str, threads: int, way: str) -> None:
    """Imports and validation are outside the figures. Batches never hold the whole table, which saves memory."""
    for optional in "pandas", "sklearn":  # which XGBoost would load, and be charged for
        sys.modules[optional] = None  # type: ignore[assignment]
    import xgboost

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.file = pyarrow.parquet.ParquetFile(path)
            self.group = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.group == self.file.num_row_groups:
                return False
            x, y = split(self.file.read_row_group(self.group, use_threads=False).combine_chunks().to_batches()[0])
            input_data(data=x, label=y)
            self.group += 1
            return True

    pa.set_memory_pool(pa.system_memory_pool())
    pa.set_cpu_count(threads)
    began = time.perf_counter()
    if way == "whole":
        rows = xgboost.DMatrix(*read(path), nthread=threads)  # which gets to its first tree sooner than QuantileDMatrix
    else:
        batches = Batches()
        batches.reset()
        rows = xgboost.QuantileDMatrix(batches, nthread=threads)
    classes = int(rows.get_label().max()) + 1
    loss = {"objective": "multi:softmax", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}
    booster = xgboost.Booster({"tree_method": "hist", "max_depth": 6, "nthread": threads, **loss}, [rows])
    booster.update(rows, 0)
    first = time.perf_counter()
    for index in range(1, ROUNDS):
        booster.update(rows, index)
    ended = time.perf_counter()
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    x, y = read(held_path)
    figures = {
        "seconds": ended - began,
        "rows_per_s": rows.num_row() * (ROUNDS - 1) / (ended - first),
        "peak_mib": int(peak) / 1024,
        "val_accuracy": float(np.mean(np.round(booster.inplace_predict(x)) == y)),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", path, rows, seed]:
            write(path, int(rows), int(seed))
        case ["digits", path, held]:
            digits(path, held)
        case ["train", path, held, threads, way]:
            train(path, held, int(threads), way)
        case _:
            sys.exit(__doc__)
