"""Transformers' Trainer, inside a TorchTrainer's function."""

import os
import shutil
import tempfile
from typing import Any

import torch
from accelerate.utils import gather, pad_across_processes, recursively_apply
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .. import Checkpoint, backend, report
from . import _loaders

__all__ = ["RayTrainReportCallback", "prepare_trainer"]


class RayTrainReportCallback(TrainerCallback):
    """Reports each checkpoint that the Trainer saves, with the latest value of everything that it has logged."""

    CHECKPOINT_NAME = "checkpoint"

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        metrics = {name: value for log in state.log_history for name, value in log.items()}
        saved = os.path.realpath(os.path.join(args.output_dir, f"checkpoint-{state.global_step}"))
        # Once this returns, every rank has written its files. The first of the ranks that share a folder reports it.
        worker = backend.worker()
        place = f"{worker.node_rank}:{saved}"
        if worker.all_gather(place).index(place) != worker.rank or not os.path.isdir(saved):
            report(metrics)
            return
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(saved, os.path.join(folder, self.CHECKPOINT_NAME))
            report(metrics, checkpoint=Checkpoint.from_directory(folder))


def prepare_trainer(trainer: Trainer) -> Trainer:
    """Lets the trainer's datasets be shards, or what their iter_torch_batches returns. It returns the same trainer."""

    class ShardTrainer(type(trainer)):  # type: ignore[misc]
        def get_train_dataloader(self) -> Any:
            loader = _loaders.loader(self, self.train_dataset, training=True)
            return super().get_train_dataloader() if loader is None else loader

        def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
            data = self.eval_dataset if eval_dataset is None else eval_dataset
            loader = _loaders.loader(self, self.eval_dataset[data] if isinstance(data, str) else data, training=False)
            return super().get_eval_dataloader(eval_dataset) if loader is None else loader

        def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(dataloader, _loaders.ShardLoader) and not self.args.eval_use_gather_object:
                # The loop ends by putting the usual function back.
                self.gather_function = lambda tensors: recursively_apply(_gather_uneven, tensors)
            return super().evaluation_loop(dataloader, *args, **kwargs)

    trainer.__class__ = ShardTrainer
    return trainer


def _gather_uneven(tensor: torch.Tensor) -> torch.Tensor:
    """Joins the ranks' batches. A shard drops no rows, so the last ones may differ in size."""
    tensor = torch.atleast_1d(tensor)
    sizes = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    padded = gather(pad_across_processes(tensor)).chunk(len(sizes))
    return torch.cat([batch[:size] for batch, size in zip(padded, sizes, strict=True)])
