"""A run that fails, is tried again, ends, and is then resumed by its name for more epochs."""

import json
import os
import sys
import tempfile

import ray
from ray import train
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, Result, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

STORAGE = sys.argv[1]


def train_func(config):
    rank, start, total = train.get_context().get_world_rank(), 0, 0
    if checkpoint := train.get_checkpoint():
        with checkpoint.as_directory() as folder, open(os.path.join(folder, f"rank{rank}.json")) as file:
            start, total = json.load(file)
    for epoch in range(start, config["epochs"]):
        if epoch == 2 and start == 0 and rank == 1:
            raise ValueError("the first attempt fails")
        total += (rank + 1) * epoch
        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, f"rank{rank}.json"), "w") as file:
                json.dump([epoch + 1, total], file)
            metrics = {"epoch": epoch, "total": total, "start": start, "valid": {"score": [3, 9, 1, 7, 5, 2][epoch]}}
            train.report(metrics, Checkpoint.from_directory(folder), checkpoint_dir_name=f"epoch={epoch}")


class Listener(train.UserCallback):
    def after_report(self, run_context, metrics, checkpoint):
        with open(os.path.join(STORAGE, "heard"), "a") as file:
            print([each["total"] for each in metrics], os.path.basename(checkpoint.path), file=file)


def fit(epochs):
    run = RunConfig(
        name="counting",
        storage_path=STORAGE,
        failure_config=FailureConfig(max_failures=1),
        checkpoint_config=CheckpointConfig(num_to_keep=2, checkpoint_score_attribute="valid/score"),
        callbacks=[Listener()],
    )
    scaling = ScalingConfig(num_workers=2, resources_per_worker={"CPU": 0.5})
    config = {"epochs": epochs}
    return DataParallelTrainer(train_func, train_loop_config=config, scaling_config=scaling, run_config=run).fit()


def describe(result):
    return {
        "metrics": result.metrics,
        "checkpoint": sorted(os.listdir(result.checkpoint.path)),
        "kept": [os.path.basename(checkpoint.path) for checkpoint, _ in result.best_checkpoints],
        "lowest": os.path.basename(result.get_best_checkpoint("valid/score", "min").path),
        "frame": result.metrics_dataframe.to_dict("list"),
        "files": sorted(os.listdir(result.path)),
    }


ray.init(num_cpus=3, resources={"licence": 2})
summary = {"first": describe(fit(4)), "second": describe(result := fit(6))}
summary["read back"] = describe(Result.from_path(result.path))
summary["resources"] = {name: ray.cluster_resources()[name] for name in ("CPU", "licence")}
summary["nodes"] = [node["Alive"] for node in ray.nodes()]
with open(os.path.join(STORAGE, "heard")) as file:
    summary["heard"] = file.read().splitlines()
with open(os.path.join(result.path, "checkpoint_manager_snapshot.json")) as file:
    summary["snapshot"] = json.load(file)
ray.shutdown()
print("RESULT", json.dumps(summary, sort_keys=True))
