"""Trains a linear model on two workers from Parquet shards.

A step takes the gradient of a whole epoch, so the loss does not depend on which rank got which row.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import ray
import ray.train
import ray.train.torch
import torch
import torch.distributed as dist
from ray.train import Checkpoint, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer


def stack(batch: dict[str, Any]) -> dict[str, Any]:
    return {"id": batch["id"], "x": np.stack([batch["a"], batch["b"]], axis=1), "y": batch["y"]}


def train_func(config: dict[str, Any]) -> None:
    model = torch.nn.Linear(2, 1, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(model.weight)
    model = ray.train.torch.prepare_model(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    batches = ray.train.get_dataset_shard("train").iter_torch_batches(batch_size=64)
    valid = ray.train.get_dataset_shard("valid").materialize().to_pandas()

    for epoch in range(config["epochs"]):
        optimizer.zero_grad()
        totals = torch.zeros(5, dtype=torch.float64)
        steps = 0
        for batch in batches:
            loss = ((model(batch["x"]).squeeze(1) - batch["y"]) ** 2).sum() / config["rows"]
            loss.backward()
            totals[:4] += torch.tensor(
                [loss.item(), len(batch["id"]), batch["id"].sum(), (batch["id"] ** 2).sum()], dtype=torch.float64
            )
            steps += 1
        optimizer.step()
        totals[4] = len(valid)
        dist.all_reduce(totals)
        metrics = dict(zip(["loss", "rows", "id_sum", "id_squares", "valid_rows"], totals.tolist(), strict=True))
        with tempfile.TemporaryDirectory() as saved:
            torch.save(model.state_dict(), Path(saved) / "model.pt")
            checkpoint = Checkpoint.from_directory(saved) if ray.train.get_context().get_world_rank() == 0 else None
            ray.train.report({**metrics, "epoch": epoch, "steps": steps}, checkpoint=checkpoint)


folder = Path(tempfile.mkdtemp(dir=sys.argv[1] if len(sys.argv) > 1 else None)).resolve()
ray.init(num_cpus=4)

a, b = np.random.default_rng(0).normal(size=(2, 1000))
frame = pd.DataFrame({"id": range(1000), "a": a, "b": b, "y": 2 * a - 3 * b})
(folder / "data").mkdir()
for part in range(4):
    frame[part * 250 : (part + 1) * 250].to_parquet(folder / "data" / f"{part}.parquet")

train = ray.data.read_parquet(str(folder / "data")).filter(lambda row: row["id"] % 5).map_batches(stack)
trainer = TorchTrainer(
    train_func,
    train_loop_config={"epochs": 3, "rows": 800},
    datasets={"train": train.random_shuffle(), "valid": ray.data.from_pandas(frame[:100])},
    scaling_config=ScalingConfig(num_workers=2),
    run_config=RunConfig(name="data_train", storage_path=str(folder / "results")),
)
metrics = trainer.fit().metrics or {}
names = ["epoch", "steps", "loss", "rows", "id_sum", "id_squares", "valid_rows"]
print("RESULT", json.dumps({name: round(metrics[name], 6) for name in names}, sort_keys=True))
