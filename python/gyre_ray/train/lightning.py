"""PyTorch Lightning 2.1 or later, inside a TorchTrainer's function."""

import os
import shutil
import tempfile
import uuid

import torch

from . import Checkpoint, backend, report
from .torch import get_device

try:
    import lightning.pytorch as pl
    from lightning.pytorch.plugins.environments import LightningEnvironment
except ModuleNotFoundError:  # the same library, under its older name
    import pytorch_lightning as pl
    from pytorch_lightning.plugins.environments import LightningEnvironment

__all__ = [
    "RayDDPStrategy",
    "RayDeepSpeedStrategy",
    "RayFSDPStrategy",
    "RayLightningEnvironment",
    "RayTrainReportCallback",
    "prepare_trainer",
]


class _OnWorker:
    """Makes a strategy take its device and its shard from the worker, whatever the Trainer's devices and num_nodes."""

    @property
    def root_device(self) -> torch.device:
        return get_device()

    @property
    def distributed_sampler_kwargs(self) -> dict[str, int]:
        worker = backend.worker()
        return {"num_replicas": worker.world_size, "rank": worker.rank}


class RayDDPStrategy(_OnWorker, pl.strategies.DDPStrategy):
    """DDPStrategy, with the same arguments."""


class RayFSDPStrategy(_OnWorker, pl.strategies.FSDPStrategy):
    """FSDPStrategy, with the same arguments."""


class RayDeepSpeedStrategy(_OnWorker, pl.strategies.DeepSpeedStrategy):
    """DeepSpeedStrategy, with the same arguments."""


class RayLightningEnvironment(LightningEnvironment):
    """Tells Lightning that the processes exist already, and which one this is."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def world_size(self) -> int:
        return backend.worker().world_size

    def global_rank(self) -> int:
        return backend.worker().rank

    def local_rank(self) -> int:
        return backend.worker().local_rank

    def node_rank(self) -> int:
        return backend.worker().node_rank

    def set_world_size(self, size: int) -> None:
        """Does nothing: Lightning's count assumes that every node has as many workers."""

    def set_global_rank(self, rank: int) -> None:
        """Does nothing, as set_world_size."""

    def teardown(self) -> None:
        """Leaves WORLD_SIZE set, for the rest of the training function."""


class RayTrainReportCallback(pl.Callback):
    """Reports the logged metrics, with epoch and step, and a checkpoint at the end of each training epoch."""

    CHECKPOINT_NAME = "checkpoint.ckpt"

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        metrics = {name: value.item() for name, value in trainer.callback_metrics.items()}
        metrics.update(epoch=trainer.current_epoch, step=trainer.global_step)
        # A sharded strategy has every rank write to rank 0's path, so one rank of each node reports that folder.
        folder = trainer.strategy.broadcast(os.path.join(tempfile.gettempdir(), f"lightning-{uuid.uuid4().hex}"))
        first = backend.worker().local_rank == 0
        os.makedirs(folder, mode=0o700, exist_ok=True)
        try:
            trainer.save_checkpoint(os.path.join(folder, self.CHECKPOINT_NAME), weights_only=False)
            report(metrics, checkpoint=Checkpoint.from_directory(folder) if first and os.listdir(folder) else None)
            trainer.strategy.barrier()  # nodes may share the folder
        finally:
            if first:
                shutil.rmtree(folder, ignore_errors=True)


def prepare_trainer(trainer: pl.Trainer) -> pl.Trainer:
    """Checks that the trainer has this module's strategy and environment, and returns it."""
    if not isinstance(trainer.strategy, _OnWorker):
        raise RuntimeError(
            f"the Trainer's strategy is {type(trainer.strategy).__name__}: "
            "pass a RayDDPStrategy, a RayFSDPStrategy or a RayDeepSpeedStrategy"
        )
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment is not None and not isinstance(environment, RayLightningEnvironment):
        raise RuntimeError(
            f"the Trainer's environment is {type(environment).__name__}: pass plugins=[RayLightningEnvironment()]"
        )
    return trainer
