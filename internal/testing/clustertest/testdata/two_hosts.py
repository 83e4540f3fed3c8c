"""Trains for eight epochs on one or two workers. Before some it waits for a file, so that a test can cause a fault."""

import os
import socket
import sys
import tempfile
import time

from ray import train
from ray.train.data_parallel_trainer import DataParallelTrainer

storage, gate = sys.argv[1:]


def train_func():
    host, start = socket.gethostname(), 0
    if checkpoint := train.get_checkpoint():
        with checkpoint.as_directory() as folder, open(f"{folder}/a") as file:
            start = int(file.read())
    print(f"epoch {start} begins with {train.get_context().get_world_size()} workers")
    for epoch in range(start, 8):
        if epoch in (2, 4, 6):
            print(f"epoch {epoch} waits in {os.getpid()} on {host}")
            while not os.path.exists(f"{gate}{epoch}"):
                time.sleep(0.01)
        with tempfile.TemporaryDirectory() as folder:
            with open(f"{folder}/{host}", "w") as file:
                file.write(str(epoch + 1))
            train.report({"epoch": epoch, "loss": 1 / (epoch + 1)}, train.Checkpoint.from_directory(folder))


result = DataParallelTrainer(
    train_func,
    scaling_config=train.ScalingConfig(num_workers=(1, 2), placement_strategy="STRICT_SPREAD"),
    run_config=train.RunConfig("run", storage, failure_config=train.FailureConfig(max_failures=2)),
).fit()
print("epochs", [metrics["epoch"] for _, metrics in result.best_checkpoints])
print("files", sorted(os.listdir(result.checkpoint.path)))
