"""The driver's side of a training run, which keeps its folder as Ray does."""

import json
import posixpath
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .. import __version__
from .._checkpoint import Checkpoint, CheckpointConfig, Kept, Saved, checkpoint_in
from .._config import RunConfig
from .._job import Job
from .._link import Failure, Report
from .._result import Result
from .._storage import Folder, to_json
from ._config import ScalingConfig
from ._session import Start

_SNAPSHOT = "checkpoint_manager_snapshot.json"


class TrainingFailedError(RuntimeError):
    pass


class WorkerGroupError(TrainingFailedError):
    def __init__(self, error_message: str, worker_failures: dict[int, BaseException]) -> None:
        super().__init__(error_message)
        self.worker_failures = worker_failures

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.worker_failures)


@dataclass
class TrainRunContext:
    run_config: RunConfig
    train_loop_config: dict[str, Any] | None
    scaling_config: ScalingConfig
    resumed_reports: int = 0  # that earlier runs made, up to the checkpoint that this one began with

    def get_run_config(self) -> RunConfig:
        return self.run_config


class UserCallback:
    """Is called in the driver."""

    def after_report(
        self, run_context: TrainRunContext, metrics: list[dict[str, Any]], checkpoint: Checkpoint | None
    ) -> None:
        pass

    def after_exception(self, run_context: TrainRunContext, worker_exceptions: dict[int, BaseException]) -> None:
        pass


def _read(folder: Folder) -> tuple[Kept, int]:
    """Returns a run's checkpoints, and the number of its reports up to the latest."""
    if (text := folder.read(_SNAPSHOT)) is None:
        return Kept(), 0
    try:
        state = json.loads(text)
        pairs = zip(state["checkpoint_results"], state["checkpoint_report_indices"], strict=True)
        kept = Kept([Saved(each["checkpoint_dir_name"], each["metrics"], index) for each, index in pairs])
        return kept, int(state["current_report_index"])
    except (ValueError, KeyError, TypeError) as error:
        raise RuntimeError(f"{folder.path}/{_SNAPSHOT} is damaged ({error!r}); choose another name") from error


def _result(folder: Folder, kept: Kept, bare: list[dict[str, Any]]) -> Result:
    if latest := kept.latest:
        return Result(latest.metrics, None, folder, kept, [saved.metrics for saved in kept.best])
    return Result(bare[-1] if bare else None, None, folder, kept, bare)


def read_result(folder: Folder) -> Result | None:
    kept, _ = _read(folder)
    return _result(folder, kept, []) if kept.all else None


class Run(Job):
    def __init__(self, name: str, folder: Folder, context: TrainRunContext) -> None:
        super().__init__(name, folder)
        self._context, self._secret = context, secrets.token_bytes(32)
        self._callbacks: list[UserCallback] = list(context.run_config.callbacks or ())
        self._kept, self._reports = _read(folder)
        context.resumed_reports = self._reports
        for saved in self._kept.all:
            (folder / saved.name).recover()
        self._bare: list[dict[str, Any]] = []  # the reports of a run that has no checkpoint

    @property
    def result(self) -> Result:
        return _result(self.folder, self._kept, self._bare)

    def answer(self, question: str) -> Any:
        if question == "start":
            self._reports, self._bare = latest.index + 1 if (latest := self._kept.latest) else 0, []
            gpus = self._context.scaling_config.resources["GPU"]
            return Start(self.title, self._secret, self._reports, gpus, bool(self._callbacks))
        return self.result.checkpoint if question == "latest" else self.result.best_checkpoints

    def reported(self, report: Report, files: str | None) -> bool:
        self._reports += 1
        checkpoint = self._keep(report, files) if files else None
        if not self._kept.all:
            self._bare.append(report.metrics[0])
        for callback in self._callbacks:
            callback.after_report(run_context=self._context, metrics=report.metrics, checkpoint=checkpoint)
        return True

    def failed(self, rank: int, failure: Failure) -> None:
        for callback in self._callbacks:
            callback.after_exception(run_context=self._context, worker_exceptions={rank: failure.exception()})

    def _keep(self, report: Report, files: str) -> Checkpoint:
        """Stores a checkpoint, and only then records it and deletes those that it outdates."""
        name = posixpath.normpath(report.checkpoint or f"checkpoint_{datetime.now():%Y-%m-%d_%H-%M-%S.%f}")
        (self.folder / name).take(files)
        saved = Saved(name, report.metrics[0], self._reports - 1)
        outdated = self._kept.add(saved, self._context.run_config.checkpoint_config or CheckpointConfig())

        def entry(each: Saved) -> dict[str, Any]:
            return {"version": 0, "checkpoint_dir_name": each.name, "metrics": each.metrics}

        state = {
            "ray_version": __version__,
            "checkpoint_results": [entry(each) for each in self._kept.all],
            "checkpoint_report_indices": [each.index for each in self._kept.all],
            "latest_checkpoint_result": entry(saved),
            "pending_training_results": [],
            "pending_validation_specs": [],
            "current_report_index": self._reports,
        }
        self.folder.write(_SNAPSHOT, to_json(state), durable=True)
        for old in outdated:
            (self.folder / old).remove()
        return checkpoint_in(self.folder / name)
