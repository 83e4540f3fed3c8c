"""A Ray Train script, which runs unchanged on Ray and on Gyre. A second run resumes from the first's checkpoint."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from torch.utils.data import DataLoader, TensorDataset


def train(config: dict[str, Any]) -> None:
    torch.manual_seed(0)
    x = torch.randn(512, 8)
    rows = ray.train.torch.prepare_data_loader(DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), batch_size=32))
    net, done = torch.nn.Linear(8, 1), 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            weights, done = torch.load(Path(folder, "state.pt"))
        net.load_state_dict(weights)
    model = ray.train.torch.prepare_model(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(done + 1, config["epochs"] + 1):
        for inputs, targets in rows:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
        with tempfile.TemporaryDirectory() as folder:
            torch.save((net.state_dict(), epoch), Path(folder, "state.pt"))
            first = ray.train.get_context().get_world_rank() == 0
            saved = ray.train.Checkpoint.from_directory(folder) if first else None
            ray.train.report({"epoch": epoch, "loss": loss.item()}, checkpoint=saved)


parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
result = ray.train.torch.TorchTrainer(
    train,
    train_loop_config=vars(parser.parse_args()),
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="line", failure_config=ray.train.FailureConfig(max_failures=3)),
).fit()
print(result.metrics, result.path)
