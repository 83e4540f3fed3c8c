"""Loads, transforms, splits and iterates over datasets, in the driver alone."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
import torch
from pyarrow import csv

folder = Path(tempfile.mkdtemp(dir=sys.argv[1] if len(sys.argv) > 1 else None))
ray.init(num_cpus=4)
context = ray.data.DataContext.get_current()
context.execution_options.preserve_order = True
context.enable_progress_bars = False

frame = pd.DataFrame({"id": range(100), "x": np.arange(100) / 4, "kind": ["a", "b"] * 50, "year": [2023, 2024] * 50})
frame.to_parquet(folder / "table", partition_cols=["year"])
frame.to_csv(folder / "table.csv.gz", sep=";", index=False)


def describe(batch: Any) -> dict[str, Any]:
    return {name: [str(column.dtype), list(column.shape)] for name, column in batch.items()}


def ids(dataset: Any) -> list[int]:
    return [row["id"] for row in dataset.iter_rows()]


class Scale:
    def __init__(self, factor: int) -> None:
        self.factor = factor

    def __call__(self, batch: dict[str, Any], offset: int) -> dict[str, Any]:
        return {"id": batch["id"], "y": (batch["x"] * self.factor + offset).astype(np.float32)}


def halves(batch: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield batch[batch["id"] % 4 == 0]
    yield batch[batch["id"] % 4 == 1]


result: dict[str, Any] = {}

table = ray.data.read_parquet(str(folder / "table"))
result["parquet"] = [table.count(), table.columns(), table.take(2), describe(table.take_batch(5))]
result["columns"] = ray.data.read_parquet(str(folder / "table"), columns=["x", "year"]).take(1)

text = ray.data.read_csv(str(folder / "table.csv.gz"), parse_options=csv.ParseOptions(delimiter=";"))
result["csv"] = [text.count(), str(text.schema()), text.limit(3).to_pandas().to_dict("list")]

scaled = text.map_batches(Scale, fn_constructor_args=(2,), fn_kwargs={"offset": 1}, concurrency=1, batch_size=16)
result["class"] = [scaled.take(3), describe(scaled.take_batch(4))]
result["generator"] = sorted(ids(text.map_batches(halves, batch_format="pandas")))
result["arrow"] = text.map_batches(lambda t: t.select(["kind"]), batch_format="pyarrow").take(2)

rows = (
    ray.data.range(20)
    .filter(lambda row: row["id"] % 3 == 0)
    .flat_map(lambda row: [row, {"id": -row["id"]}])
    .map(lambda row: {**row, "name": f"n{row['id']}", "tokens": [row["id"], 1], "image": np.ones((2, 3), np.uint8)})
    .materialize()
)
result["rows"] = [ids(rows), describe(rows.take_batch(4)), {k: type(v).__name__ for k, v in rows.take(1)[0].items()}]
tensors = rows.drop_columns(["name"]).iter_torch_batches(batch_size=5)
result["torch"] = [describe(batch) for batch in tensors]

lists = ray.data.range(4).map_batches(lambda batch: {"tokens": [[int(i), 2, 3] for i in batch["id"]]})
result["lists"] = [lists.take(1), describe(lists.take_batch(2))]

changed = text.add_column("z", lambda df: df["x"] * 2).rename_columns({"z": "twice"}).select_columns(["twice", "id"])
result["changed"] = changed.take(2)
floats = changed.iter_torch_batches(batch_size=30, dtypes=torch.float32, drop_last=True)
result["floats"] = [describe(batch) for batch in floats]

images = ray.data.from_numpy(np.arange(48, dtype=np.float32).reshape(4, 3, 4))
through_pandas = images.map_batches(lambda df: df, batch_format="pandas")
result["numpy"] = [describe(images.take_batch(2)), describe(through_pandas.take_batch(2))]
result["items"] = [ray.data.from_items([1, 2]).take_all(), ray.data.from_items([{"a": 1}, {"a": None}]).take_all()]
result["from_arrow"] = ray.data.from_arrow(pa.table({"a": [[1], [2, 3]]})).take_all()
categories = ray.data.from_pandas(frame.astype({"kind": "category"})).to_pandas()
result["from_pandas"] = [str(dtype) for dtype in categories.dtypes]

ten = ray.data.range(10).materialize()
result["split"] = [ids(part) for part in ten.split(3, equal=True)]
result["indices"] = [ids(part) for part in ten.split_at_indices([2, 5])]
result["proportions"] = [ids(part) for part in ten.split_proportionately([0.2, 0.05, 0.5])]
train, test = ten.train_test_split(0.25, shuffle=True)
result["train_test"] = [train.count(), test.count(), sorted(ids(train) + ids(test))]
result["repartition"] = [len(batch["id"]) for batch in ten.repartition(2).iter_batches(batch_size=None)]

unseeded = text.random_shuffle()
first, second = ids(unseeded), ids(unseeded)
result["shuffle"] = [first != second, sorted(first) == sorted(second) == list(range(100))]
local = [batch["id"].tolist() for batch in text.iter_batches(batch_size=32, local_shuffle_buffer_size=50)]
result["local_shuffle"] = [[len(batch) for batch in local], sorted(sum(local, [])) == list(range(100))]

print("RESULT", json.dumps(result, sort_keys=True))
