"""XGBoost 2.1 or later, over its own collective."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import xgboost
from xgboost.callback import TrainingCallback

from .. import _imports, _lacking
from . import Checkpoint, report
from ._callback_metrics import Selection, select
from .backend import BackendConfig, Worker
from .data_parallel_trainer import DataParallelTrainer

__all__ = ["RayTrainReportCallback", "XGBoostConfig", "XGBoostTrainer"]

_GET_MODEL = "use RayTrainReportCallback.get_model(checkpoint)"
_USE_FUNCTION = "pass a training function that calls xgboost.train with a RayTrainReportCallback"


@dataclass
class XGBoostConfig(BackendConfig):
    """Joins the workers through a tracker on rank 0."""

    xgboost_communicator: str = "rabit"

    def __post_init__(self) -> None:
        if self.xgboost_communicator != "rabit":
            raise NotImplementedError(_lacking.describe(f"communicator {self.xgboost_communicator!r}", "use 'rabit'"))

    @contextmanager
    def running(self, worker: Worker) -> Iterator[None]:
        if not hasattr(xgboost.RabitTracker, "worker_args"):
            raise RuntimeError(f"XGBoostTrainer needs XGBoost 2.1 or later, and {worker.host} has an older one")
        tracker = None
        if worker.rank == 0:
            tracker = xgboost.RabitTracker(worker.world_size, worker.host, sortby="task")
            tracker.start()
        arguments = worker.all_gather(tracker.worker_args() if tracker else None)[0]
        # The tracker sorts the tasks' names as text to give out its ranks.
        xgboost.collective.init(**arguments, dmlc_task_id=f"{worker.rank:08}")
        yield
        xgboost.collective.finalize()
        if tracker:
            tracker.wait_for()


class XGBoostTrainer(DataParallelTrainer):
    """Runs a function on each worker, where xgboost.train is distributed. options are DataParallelTrainer's."""

    def __init__(
        self,
        train_loop_per_worker: Callable[..., Any] | None = None,
        *,
        xgboost_config: XGBoostConfig | None = None,
        label_column: str | None = None,
        params: dict[str, Any] | None = None,
        num_boost_round: int | None = None,
        **options: Any,
    ) -> None:
        _lacking.arguments(
            "XGBoostTrainer", _USE_FUNCTION, label_column=label_column, params=params, num_boost_round=num_boost_round
        )
        if train_loop_per_worker is None:
            raise TypeError(f"XGBoostTrainer lacks train_loop_per_worker: {_USE_FUNCTION}")
        super().__init__(train_loop_per_worker, backend_config=xgboost_config or XGBoostConfig(), **options)

    @classmethod
    def get_model(cls, checkpoint: Checkpoint) -> NoReturn:
        raise NotImplementedError(_lacking.describe("XGBoostTrainer.get_model", _GET_MODEL))


class RayTrainReportCallback(TrainingCallback):
    """Reports each round's metrics, such as "eval-logloss", with the model every frequency rounds if that is set."""

    CHECKPOINT_NAME = "model.ubj"

    def __init__(
        self,
        metrics: Selection = None,
        filename: str = CHECKPOINT_NAME,
        frequency: int = 0,
        checkpoint_at_end: bool = True,
        results_postprocessing_fn: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        self._metrics = metrics or None
        self._filename = filename
        self._frequency = frequency
        self._checkpoint_at_end = checkpoint_at_end
        self._postprocess = results_postprocessing_fn
        self._latest: dict[str, Any] = {}
        self._saved = False

    @classmethod
    def get_model(cls, checkpoint: Checkpoint, filename: str = CHECKPOINT_NAME) -> xgboost.Booster:
        with checkpoint.as_directory() as folder:
            return xgboost.Booster(model_file=os.path.join(folder, filename))

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: TrainingCallback.EvalsLog) -> bool:
        logs = {f"{data}-{name}": values[-1] for data, log in evals_log.items() for name, values in log.items()}
        self._latest = select(logs, self._metrics)
        if self._postprocess:
            self._latest = self._postprocess(self._latest)
        self._report(model, save=self._frequency > 0 and (epoch + 1) % self._frequency == 0)
        return False

    def after_training(self, model: xgboost.Booster) -> xgboost.Booster:
        if self._checkpoint_at_end and not self._saved:
            self._report(model, save=True)
        return model

    def _report(self, model: xgboost.Booster, save: bool) -> None:
        self._saved = save
        if not save or xgboost.collective.get_rank() != 0:
            report(self._latest)
            return
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(os.path.join(folder, self._filename))
            report(self._latest, checkpoint=Checkpoint.from_directory(folder))


_INSTEAD = dict.fromkeys(["XGBoostCheckpoint", "XGBoostPredictor"], _GET_MODEL)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return _imports.attribute(__name__, name, _INSTEAD)
