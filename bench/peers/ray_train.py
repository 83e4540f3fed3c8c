"""Trains the benchmark's MLP from a Parquet file with Ray Train, and prints events as Gyre does.

Ray Data reads the file once and is materialized, and each worker fetches its whole shard in bulk.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import ddp
import numpy as np
import ray
import ray.train.torch
import torch


def train(config: dict[str, str]) -> None:
    args = argparse.Namespace(**json.loads(config["args"]))
    shard = ray.train.get_dataset_shard("train")
    assert shard is not None
    batches = list(shard.iter_batches(batch_size=None))
    x = torch.from_numpy(np.concatenate([np.stack([b[c] for c in sorted(b) if c != "y"], axis=1) for b in batches]))
    y = torch.from_numpy(np.concatenate([b["y"] for b in batches])).long()
    del batches
    # It has only its own rows, so to the loop it is a lone worker with a part of the batch.
    args.batch //= args.workers
    net = ddp.prepare(args)
    outcome = ddp.fit(net, (x - x.mean(0)) / x.std(0), y, args, rank=0, shares=1)
    if ray.train.get_context().get_world_rank() == 0:
        Path(config["outcome"]).write_text(json.dumps(outcome))


def main() -> None:
    args = ddp.parse()
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:  # Ray's sockets need a short path
        # Without this file, Ray asks cloud services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ.update(HOME=home, PYTHONPATH=str(Path(__file__).parent))
        ray.init(_temp_dir=home, include_dashboard=False)
        rows = ray.data.read_parquet(args.data).materialize()
        outcome = Path(home, "outcome")
        ray.train.torch.TorchTrainer(
            train,
            train_loop_config={"args": json.dumps(vars(args)), "outcome": str(outcome)},
            scaling_config=ray.train.ScalingConfig(num_workers=args.workers),
            run_config=ray.train.RunConfig(storage_path=home),
            datasets={"train": rows},
        ).fit()
        print(outcome.read_text(), flush=True)
        ray.shutdown()


if __name__ == "__main__":
    main()
