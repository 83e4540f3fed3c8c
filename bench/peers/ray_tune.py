"""Runs the trials of one of Gyre's searches on the digits with Ray Tune, and prints the best accuracy.

Actors are reused, the rows go through the object store once, and a trial saves only after its last epoch.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import ddp
import numpy as np
import ray
import torch
from ray import tune

EPOCHS = 20


def load(folder: Path) -> list[np.ndarray]:
    label = folder.joinpath("train.csv").read_text().splitlines()[0].split(",").index("digit")
    train, test = (
        np.loadtxt(folder / name, np.float32, delimiter=",", skiprows=1) for name in ("train.csv", "test.csv")
    )
    x, held = np.delete(train, label, 1), np.delete(test, label, 1)
    mean, scale = x.mean(0), np.where(x.std(0) > 0, x.std(0), 1)
    return [
        (x - mean) / scale,
        train[:, label].astype(np.int64),
        (held - mean) / scale,
        test[:, label].astype(np.int64),
    ]


def trial(config: dict[str, dict[str, float]], rows: list[np.ndarray]) -> None:
    x, y, held, answers = (torch.tensor(part) for part in rows)
    net = ddp.network([x.shape[1], 256, 256, 10])
    optimizer = torch.optim.Adam(net.parameters(), lr=config["params"]["learning_rate"], fused=True)
    for epoch in range(1, EPOCHS + 1):
        for batch in torch.randperm(len(x)).split(int(config["params"]["batch_size"])):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            metrics = {"accuracy": (net(held).argmax(1) == answers).float().mean().item()}
        if epoch < EPOCHS:
            tune.report(metrics)
            continue
        with tempfile.TemporaryDirectory() as folder:
            torch.save(net.state_dict(), Path(folder, "model.pt"))
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def main() -> None:
    trials = sorted(json.loads(Path(sys.argv[2]).read_text())["trials"], key=lambda t: t["trial"])
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:  # Ray's sockets need a short path
        # Without this file, Ray asks cloud services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ.update(HOME=home, PYTHONPATH=str(Path(__file__).parent), TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
        ray.init(_temp_dir=home, include_dashboard=False, num_cpus=int(sys.argv[3]))
        results = tune.Tuner(
            tune.with_parameters(trial, rows=load(Path(sys.argv[1]))),
            param_space={"params": tune.grid_search([t["params"] for t in trials])},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=home, verbose=0),
        ).fit()
        if results.errors:
            raise results.errors[0]
        best = results.get_best_result("accuracy", "max").metrics
        assert best is not None
        ray.shutdown()
        print(json.dumps({"accuracy": best["accuracy"]}), flush=True)


if __name__ == "__main__":
    main()
