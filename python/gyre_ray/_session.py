"""What a training function or a trial calls."""

import numbers
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from ._checkpoint import Checkpoint
from ._link import link
from ._metrics import flatten

# The supervisor gives these keys a meaning of its own.
_RESERVED = ("checkpoint", "sharded", "step", "gyre_reply", "gyre_question")
_MAX_CURVES = 200


class Session(ABC):
    """A running function's place in its run. get_context returns it."""

    def __init__(self, experiment: str, reports: int) -> None:
        self.experiment = experiment
        self.reports = reports
        self.scratch = link().folder

    def get_experiment_name(self) -> str:
        return self.experiment

    def latest_checkpoint(self) -> Checkpoint | None:
        path = os.environ.get("GYRE_CHECKPOINT")
        return Checkpoint(path) if path else None

    @abstractmethod
    def report(self, metrics: dict[str, Any], checkpoint: Checkpoint | None, name: str | None) -> None: ...

    def plot(self, metrics: Mapping[str, Any]) -> None:
        """Counts a report, and gives its numbers to the dashboard."""
        self.reports += 1
        curves = [(k[:200], float(v)) for k, v in flatten(metrics).items() if isinstance(v, numbers.Real)]
        link().tell({**{k: v for k, v in curves[:_MAX_CURVES] if k not in _RESERVED}, "step": self.reports})

    def store(self, files: str | None) -> None:
        """Returns when the head has this process's part of a checkpoint."""
        if files is None:
            os.makedirs(files := os.path.join(self.scratch, "nothing"), exist_ok=True)
        link().call(f"the checkpoint {files} was not stored", {"checkpoint": files, "sharded": True})


current: Session | None = None


def session() -> Session:
    if current is None:
        raise RuntimeError("this can be called only inside the function of a trainer or a tuner")
    return current


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return any(map(_holds_tensor, value.values() if isinstance(value, dict) else value))
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class Terminated(BaseException):
    """Gyre has stopped the process."""


@contextmanager
def _unwinding_if_stopped() -> Iterator[None]:
    """Lets a script delete the temporary folder of its checkpoint. A scheduler stops a run just there."""

    def stop(*_: object) -> None:
        raise Terminated

    is_main = threading.current_thread() is threading.main_thread()
    if is_ours := is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def report(metrics: Mapping[str, Any], checkpoint: Checkpoint | None, name: str | None = None) -> None:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"report takes a dict of metrics, not a {type(metrics).__name__}")
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        raise TypeError(f"checkpoint is a {type(checkpoint).__name__}; make one with Checkpoint.from_directory")
    if checkpoint and not checkpoint.folder.remote and not os.path.isdir(checkpoint.path):
        raise FileNotFoundError(f"the checkpoint {checkpoint.path} is not a folder")
    if tensors := [key for key, value in metrics.items() if _holds_tensor(value)]:
        raise ValueError(f"the metric {tensors[0]!r} holds a tensor; report its .item(), or put it in a checkpoint")
    with _unwinding_if_stopped() if checkpoint else nullcontext():
        session().report(dict(metrics), checkpoint, name)


def get_checkpoint() -> Checkpoint | None:
    """Returns the checkpoint to go on from, after a restart or a resume."""
    return session().latest_checkpoint()
