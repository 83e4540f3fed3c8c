"""A grid under ASHA, one trial at a time so that its decisions are always the same, and then a restore."""

import json
import os
import sys
import tempfile

from ray import tune
from ray.tune.schedulers import ASHAScheduler

STORAGE = sys.argv[1]


def objective(config, offset):
    with open(os.path.join(STORAGE, "started"), "a") as file:
        print(config["rate"], config["model"]["depth"], file=file)
    if config["rate"] == 0.2 and config["model"]["depth"] == 2 and not os.path.exists(f"{STORAGE}/mended"):
        raise ArithmeticError("diverged")
    for step in range(1, 100):
        loss = round(offset + config["model"]["width"] / (1 + config["rate"] * step), 6)
        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, "step"), "w") as file:
                file.write(str(step))
            tune.report({"loss": loss}, checkpoint=tune.Checkpoint.from_directory(folder) if step % 2 == 0 else None)


trainable = tune.with_resources(tune.with_parameters(objective, offset=0.5), {"cpu": 1})
results = tune.Tuner(
    trainable,
    param_space={
        "rate": tune.grid_search([0.3, 0.1, 0.2]),
        "model": {
            "depth": tune.grid_search([1, 2]),
            "width": tune.sample_from(lambda config: 1.1 - 0.1 * config["model"]["depth"]),
        },
    },
    tune_config=tune.TuneConfig(
        metric="loss",
        mode="min",
        max_concurrent_trials=1,
        scheduler=ASHAScheduler(max_t=8, grace_period=2, reduction_factor=2),
    ),
    run_config=tune.RunConfig(
        name="asha", storage_path=STORAGE, checkpoint_config=tune.CheckpointConfig(num_to_keep=2)
    ),
).fit()

best = results.get_best_result()
with best.checkpoint.as_directory() as folder, open(os.path.join(folder, "step")) as file:
    step = file.read()
frame = results.get_dataframe()
summary = {
    "trials": [[r.config, r.metrics.get("training_iteration"), r.metrics.get("loss"), bool(r.error)] for r in results],
    "counts": [len(results), results.num_errors, results.num_terminated],
    "error": isinstance(results.errors[0], ArithmeticError),
    "best": [best.config, step, list(best.metrics_dataframe["loss"]), best.metrics["done"]],
    "worst at its best": results.get_best_result("loss", "max", scope="all").config,
    "keys": sorted(best.metrics),
    "columns": sorted(frame.columns),
    "files": sorted(name for name in os.listdir(best.path) if not name.startswith((".", "events."))),
}

open(f"{STORAGE}/mended", "w").close()
assert tune.Tuner.can_restore(results.experiment_path)
restored = tune.Tuner.restore(results.experiment_path, trainable, restart_errored=True).fit()
with open(os.path.join(STORAGE, "started")) as file:
    summary["restored"] = [len(restored), restored.num_errors, file.read().splitlines()]
print("RESULT", json.dumps(summary, sort_keys=True))
