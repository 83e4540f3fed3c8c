"""A LightningModule under RayDDPStrategy."""

import json
import os
import sys

import lightning.pytorch as pl
import ray.train.lightning
import torch
from ray.train.torch import TorchTrainer
from torch.utils.data import DataLoader, TensorDataset


class Regression(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


def train_func():
    pl.seed_everything(3)
    x = torch.randn(64, 4)
    loader = DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), batch_size=8, shuffle=True)
    trainer = pl.Trainer(
        max_epochs=3,
        devices="auto",
        accelerator="auto",
        strategy=ray.train.lightning.RayDDPStrategy(),
        plugins=[ray.train.lightning.RayLightningEnvironment()],
        callbacks=[ray.train.lightning.RayTrainReportCallback()],
        enable_checkpointing=False,
        enable_progress_bar=False,
        logger=False,
    )
    ray.train.lightning.prepare_trainer(trainer).fit(Regression(), loader)


result = TorchTrainer(
    train_func,
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="lightning", storage_path=sys.argv[1]),
).fit()

with result.checkpoint.as_directory() as folder:
    files = sorted(os.listdir(folder))
    name = ray.train.lightning.RayTrainReportCallback.CHECKPOINT_NAME
    model = Regression.load_from_checkpoint(os.path.join(folder, name))
summary = {
    "metrics": [{name: round(value, 4) for name, value in metrics.items()} for _, metrics in result.best_checkpoints],
    "files": files,
    "prediction": round(model.layer(torch.ones(4)).item(), 4),
}
print("RESULT", json.dumps(summary, sort_keys=True))
