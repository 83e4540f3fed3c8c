"""XGBoost over a training function, where each worker has half of the rows."""

import json
import os
import sys

import numpy as np
import ray.train
import xgboost
from ray.train.xgboost import RayTrainReportCallback, XGBoostTrainer


def table(seed):
    x = np.random.default_rng(seed).normal(size=(200, 4))
    return xgboost.DMatrix(x, label=x[:, 0] * x[:, 1] + x[:, 2] > 0)


def train_func(params):
    rank = ray.train.get_context().get_world_rank()
    assert (xgboost.collective.get_rank(), xgboost.collective.get_world_size()) == (rank, 2)
    train = table(rank)
    xgboost.train(
        params,
        train,
        num_boost_round=7,
        evals=[(train, "train"), (table(10 + rank), "eval")],
        callbacks=[RayTrainReportCallback(metrics={"loss": "eval-logloss"}, frequency=3)],
    )


result = XGBoostTrainer(
    train_func,
    train_loop_config={"objective": "binary:logistic", "max_depth": 3, "nthread": 1},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="boost", storage_path=sys.argv[1]),
).fit()

model = RayTrainReportCallback.get_model(result.checkpoint)
summary = {
    "losses": [round(metrics["loss"], 5) for _, metrics in result.best_checkpoints],
    "files": sorted(os.listdir(result.checkpoint.path)),
    "rounds": model.num_boosted_rounds(),
    "prediction": round(float(model.predict(table(99)).mean()), 5),
}
print("RESULT", json.dumps(summary, sort_keys=True))
