"""Reports from Keras's fit."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import Checkpoint, report
from .._callback_metrics import Selection, select

_MODEL_FILE = "model.keras"
_EVENTS = [
    f"{span}_{edge}"
    for span in ("epoch", "train", "test", "predict", "train_batch", "test_batch", "predict_batch")
    for edge in ("begin", "end")
]


class ReportCheckpointCallback(tf.keras.callbacks.Callback):
    """Reports metrics at the events named, such as "epoch_end", and at those of checkpoint_on also model.keras."""

    def __init__(
        self,
        checkpoint_on: str | list[str] = "epoch_end",
        report_metrics_on: str | list[str] = "epoch_end",
        metrics: Selection = None,
    ) -> None:
        super().__init__()
        self._metrics = metrics
        self._saves = dict.fromkeys(_events(report_metrics_on), False) | dict.fromkeys(_events(checkpoint_on), True)

    def _on(self, event: str, logs: dict[str, Any] | None) -> None:
        if event not in self._saves:
            return
        metrics = select(logs or {}, self._metrics)
        if not self._saves[event]:
            report(metrics)
            return
        # Every rank saves, because reading a distributed variable may be a collective operation.
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(os.path.join(folder, _MODEL_FILE))
            checkpoint = Checkpoint.from_directory(folder)
            checkpoint.update_metadata({"_model_filename": _MODEL_FILE})
            report(metrics, checkpoint=checkpoint)


def _events(names: str | list[str]) -> list[str]:
    events = [names] if isinstance(names, str) else names
    if unknown := [event for event in events if event not in _EVENTS]:
        raise ValueError(f"Keras has no events {unknown}: choose from {_EVENTS}")
    return events


def _hook(event: str) -> Callable[..., None]:
    def plain(self: ReportCheckpointCallback, logs: dict[str, Any] | None = None) -> None:
        self._on(event, logs)

    def numbered(self: ReportCheckpointCallback, number: int, logs: dict[str, Any] | None = None) -> None:
        self._on(event, logs)

    return numbered if "epoch" in event or "batch" in event else plain


for _event in _EVENTS:
    setattr(ReportCheckpointCallback, f"on_{_event}", _hook(_event))
