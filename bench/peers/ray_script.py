"""A Ray Train run and a Ray Tune search, which the benchmark runs unchanged on Ray and on Gyre.

The run reports at each step, loses a worker after its checkpoint, and goes on. Ray is at its quickest: it polls its
workers every 10 ms in place of every 2 s, reuses its actors, and has neither a dashboard nor loggers.
"""

import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ray
import ray.train.torch
import torch

STEPS, KILLED_AT, TRIALS = 60, 40, 32


def problem(seed: int) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
    x = torch.randn(256, 32, generator=torch.Generator().manual_seed(seed))
    return net, x, x[:, :4].sum(1, keepdim=True)


def step(model: torch.nn.Module, optimizer: torch.optim.Optimizer, x: torch.Tensor, y: torch.Tensor) -> float:
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss.item()


def train() -> None:
    rank = ray.train.get_context().get_world_rank()
    (net, x, y), start, costs = problem(rank), 0, []
    times: dict[str, float] = {}
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            weights, start, times = torch.load(Path(folder, "state.pt"))
        net.load_state_dict(weights)
    model = ray.train.torch.prepare_model(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number in range(start + 1, STEPS + 1):
        loss, began = step(model, optimizer, x, y), time.time()
        times.setdefault("resumed" if start else "first_step", began)
        if number not in (KILLED_AT, STEPS):
            ray.train.report({"loss": loss})
            costs.append(time.time() - began)
            continue
        times.setdefault("report_s", statistics.mean(costs))
        with tempfile.TemporaryDirectory() as folder:
            torch.save((net.state_dict(), number, times), Path(folder, "state.pt"))
            ray.train.report({"loss": loss, **times}, ray.train.Checkpoint(folder) if rank == 0 else None)
        if number == KILLED_AT:
            ray.train.report({"loss": loss})  # Ray has registered a checkpoint once it takes the next report
            ray.train.report({"loss": loss})
            if rank == 1:
                Path(os.environ["HOME"], "killed").write_text(str(time.time()))
                os.kill(os.getpid(), signal.SIGKILL)


def trial(config: dict[str, float]) -> None:
    net, x, y = problem(0)
    optimizer = torch.optim.SGD(net.parameters(), lr=config["lr"])
    for _ in range(5):
        ray.tune.report({"loss": [step(net, optimizer, x, y) for _ in range(10)][-1]})


def run(home: str) -> dict[str, Any]:
    metrics = (
        ray.train.torch.TorchTrainer(
            train,
            scaling_config=ray.train.ScalingConfig(num_workers=2),
            run_config=ray.train.RunConfig(storage_path=home, failure_config=ray.train.FailureConfig(max_failures=1)),
        )
        .fit()
        .metrics
    )
    assert metrics
    return {**metrics, "recovery_s": metrics["resumed"] - float(Path(home, "killed").read_text())}


def search(home: str) -> dict[str, Any]:
    from ray import tune

    results = tune.Tuner(
        trial,
        param_space={"lr": tune.grid_search([0.001 * (n + 1) for n in range(TRIALS)])},
        tune_config=tune.TuneConfig(metric="loss", mode="min", reuse_actors=True),
        run_config=tune.RunConfig(storage_path=home, verbose=0),
    ).fit()
    best = results.get_best_result().metrics
    assert best and results.num_terminated == TRIALS
    return {"loss": best["loss"]}


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:  # Ray's sockets need a short path
        # Without this file, Ray asks cloud services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        os.environ.update(HOME=home, RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.01", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
        ray.init(_temp_dir=home, include_dashboard=False, num_cpus=2)
        outcome = run(home) if sys.argv[1] == "train" else search(home)
        ray.shutdown()
        print(json.dumps({"event": "done", **outcome}), flush=True)


if __name__ == "__main__":
    main()
