"""Population-based training, in which the worse half copies the better and takes a higher rate."""

import json
import os
import sys
import tempfile

from ray import tune
from ray.tune.schedulers import PopulationBasedTraining


def climb(config):
    step, height = 0, 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder, open(os.path.join(folder, "state.json")) as file:
            step, height = json.load(file)
    while True:
        step, height = step + 1, height + config["rate"]
        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, "state.json"), "w") as file:
                json.dump([step, height], file)
            tune.report({"height": height, "step": step}, checkpoint=tune.Checkpoint.from_directory(folder))


scheduler = PopulationBasedTraining(
    time_attr="training_iteration",
    perturbation_interval=2,
    hyperparam_mutations={"rate": tune.uniform(0, 100)},
    resample_probability=0,
    perturbation_factors=(2, 2),
    quantile_fraction=0.5,
    synch=True,
)
results = tune.Tuner(
    climb,
    param_space={"rate": tune.grid_search([1, 3])},
    tune_config=tune.TuneConfig(metric="height", mode="max", scheduler=scheduler),
    run_config=tune.RunConfig(storage_path=sys.argv[1], stop={"training_iteration": 6}),
).fit()
summary = [[result.config, list(result.metrics_dataframe["height"]), result.metrics["step"]] for result in results]
print("RESULT", json.dumps(summary, sort_keys=True))
