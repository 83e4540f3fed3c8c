"""Hugging Face. The helpers for a TorchTrainer's function are in the module transformers."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ... import _imports
from ..torch import TorchTrainer

__all__ = ["TransformersTrainer"]


class TransformersTrainer(TorchTrainer):
    """A TorchTrainer that also takes trainer_init_per_worker(train_dataset, eval_dataset, **trainer_init_config).

    That function returns a transformers.Trainer. It gets the rows of the worker's shards of the datasets named "train"
    and "evaluation", or None. The Trainer is then run from the latest checkpoint, and reports whenever it saves.
    """

    def __init__(
        self,
        train_loop_per_worker: Callable[..., Any] | None = None,
        *,
        trainer_init_per_worker: Callable[..., Any] | None = None,
        trainer_init_config: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        function = train_loop_per_worker or trainer_init_per_worker
        if function is None or (train_loop_per_worker and trainer_init_per_worker):
            raise TypeError("TransformersTrainer takes either train_loop_per_worker or trainer_init_per_worker")
        # Both kinds of function have been the first argument. A training function has at most one parameter.
        if trainer_init_per_worker or len(inspect.signature(function).parameters) > 1:
            if "train_loop_config" in options:
                raise TypeError("trainer_init_per_worker goes with trainer_init_config, not with train_loop_config")
            options["train_loop_config"] = trainer_init_config or {}
            function = _loop(function, list(options.get("datasets") or ()))
        elif trainer_init_config is not None:
            raise TypeError("train_loop_per_worker goes with train_loop_config, not with trainer_init_config")
        super().__init__(function, **options)


def _loop(init: Callable[..., Any], datasets: list[str]) -> Callable[[dict[str, Any]], None]:
    def train_loop(config: dict[str, Any]) -> None:
        from ._init_per_worker import train

        train(init, config, datasets)

    return train_loop


_LOAD = "call from_pretrained on the folder named checkpoint in checkpoint.as_directory()"
_INSTEAD = {
    "AccelerateTrainer": "use TorchTrainer, and make an Accelerator in its function",
    "HuggingFaceTrainer": "use TransformersTrainer",
    "TransformersCheckpoint": _LOAD,
    "TransformersPredictor": _LOAD,
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return _imports.attribute(__name__, name, _INSTEAD)
