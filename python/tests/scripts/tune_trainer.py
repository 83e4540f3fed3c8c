"""A search whose trials each drive a trainer, and one over sampled spaces under the median rule."""

import json
import os
import sys

import ray
import ray.train
from ray import tune
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import MedianStoppingRule

STORAGE = sys.argv[1]


def train_func(config):
    for epoch in range(2):
        ray.train.report({"loss": config["lr"] * ray.train.get_context().get_world_size() / (epoch + 1)})


def driver(config):
    run = ray.train.RunConfig(tune.get_context().get_trial_id(), STORAGE, callbacks=[TuneReportCallback()])
    scaling = ray.train.ScalingConfig(num_workers=config["workers"])
    DataParallelTrainer(train_func, train_loop_config=config, scaling_config=scaling, run_config=run).fit()


def flat(config):
    assert 1e-4 <= config["lr"] <= 1e-1 and config["batch"] in (16, 32) and config["layers"] in (1, 2, 3)
    assert config["drop"] in (0, 0.25, 0.5) and config["units"] in (8, 16, 24) and isinstance(config["units"], int)
    for _ in range(4):
        tune.report({"accuracy": config["level"]})
    return {"accuracy": config["level"], "last": True}


ray.init(num_cpus=4)
nested = tune.Tuner(
    driver,
    param_space={"lr": 0.5, "workers": tune.grid_search([1, 2])},
    tune_config=tune.TuneConfig(max_concurrent_trials=1),
    run_config=tune.RunConfig("nested", STORAGE),
).fit()
median = tune.Tuner(
    flat,
    param_space={
        "level": tune.grid_search([5, 7, 1, 9]),
        "lr": tune.loguniform(1e-4, 1e-1),
        "batch": tune.choice([16, 32]),
        "layers": tune.randint(1, 4),
        "drop": tune.quniform(0, 0.5, 0.25),
        "units": tune.qrandint(8, 24, 8),
    },
    tune_config=tune.TuneConfig(
        max_concurrent_trials=1,
        scheduler=MedianStoppingRule("training_iteration", "accuracy", "max", grace_period=2, min_samples_required=2),
        trial_dirname_creator=lambda trial: f"level-{trial.config['level']}",
    ),
    run_config=tune.RunConfig("median", STORAGE),
).fit()
summary = {
    "nested": [list(result.metrics_dataframe["loss"]) for result in nested],
    "median": [[os.path.basename(r.path), r.metrics["training_iteration"], "last" in r.metrics] for r in median],
}
print("RESULT", json.dumps(summary, sort_keys=True))
