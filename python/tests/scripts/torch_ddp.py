"""DDP over a DataLoader. The dataset and the dropout draw from one generator, so the order of their draws matters."""

import json
import os
import sys
import tempfile

import ray.train.torch
import torch
from ray.train import Checkpoint, CheckpointConfig, RunConfig, ScalingConfig
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Noisy(Dataset):
    def __init__(self):
        self.x = torch.randn(100, 4)
        self.y = self.x @ torch.tensor([[1.0], [-2.0], [0.5], [3.0]])

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index] + 0.1 * torch.randn(4), self.y[index]


def build():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1))


def train_func(config):
    ray.train.torch.enable_reproducibility(7)
    model = ray.train.torch.prepare_model(build())
    loader = ray.train.torch.prepare_data_loader(DataLoader(Noisy(), batch_size=8, shuffle=True))
    optimizer = torch.optim.SGD(model.parameters(), lr=config["lr"])
    for epoch in range(config["epochs"]):
        loader.sampler.set_epoch(epoch)
        total = 0.0
        for x, y in loader:
            loss = nn.functional.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        metrics = {"epoch": epoch, "loss": round(total / len(loader), 4), "device": str(ray.train.torch.get_device())}
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if ray.train.get_context().get_world_rank() == 0:
                torch.save(model.module.state_dict(), os.path.join(folder, "model.pt"))
                checkpoint = Checkpoint.from_directory(folder)
            ray.train.report(metrics, checkpoint=checkpoint)


keep = CheckpointConfig(num_to_keep=2, checkpoint_score_attribute="loss", checkpoint_score_order="min")
result = ray.train.torch.TorchTrainer(
    train_func,
    train_loop_config={"lr": 0.02, "epochs": 4},
    scaling_config=ScalingConfig(num_workers=2),
    run_config=RunConfig(name="ddp", storage_path=sys.argv[1], checkpoint_config=keep),
).fit()

with result.checkpoint.as_directory() as folder:
    files = sorted(os.listdir(folder))
    trained = build().eval()
    trained.load_state_dict(torch.load(os.path.join(folder, "model.pt")))
summary = {
    "metrics": result.metrics,
    "kept": sorted(metrics["loss"] for _, metrics in result.best_checkpoints),
    "files": files,
    "prediction": round(trained(torch.ones(4)).item(), 4),
}
print("RESULT", json.dumps(summary, sort_keys=True))
