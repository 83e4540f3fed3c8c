"""The training function behind TransformersTrainer's trainer_init_per_worker."""

import os
from collections.abc import Callable
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .. import get_checkpoint, get_dataset_shard
from ._loaders import Rows
from .transformers import RayTrainReportCallback, prepare_trainer


class _SaveAtEnd(TrainerCallback):
    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if control.should_training_stop:
            control.should_save = True


def train(init: Callable[..., Trainer], config: dict[str, Any], datasets: list[str]) -> None:
    shards = [Rows(get_dataset_shard(name)) if name in datasets else None for name in ("train", "evaluation")]
    trainer = prepare_trainer(init(*shards, **config))
    if not any(isinstance(callback, RayTrainReportCallback) for callback in trainer.callback_handler.callbacks):
        trainer.add_callback(RayTrainReportCallback())
    if trainer.args.save_strategy == "no":  # or else the run would have no result
        trainer.add_callback(_SaveAtEnd())
    checkpoint = get_checkpoint()
    if checkpoint is None:
        trainer.train()
        return
    with checkpoint.as_directory() as folder:
        trainer.train(resume_from_checkpoint=os.path.join(folder, RayTrainReportCallback.CHECKPOINT_NAME))
