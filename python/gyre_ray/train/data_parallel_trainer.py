"""The trainer that the others extend."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .. import _lacking, _payload
from .._checkpoint import Checkpoint
from .._config import FailureConfig, RunConfig
from .._lock import locked
from .._metrics import numbers_as_text
from .._result import Result
from ._config import DataConfig, ScalingConfig
from ._run import Run, TrainingFailedError, TrainRunContext, UserCallback, WorkerGroupError
from ._session import work
from .backend import BackendConfig

if TYPE_CHECKING:
    from ..data import Dataset


class DataParallelTrainer:
    """Runs a function on each of a group of workers."""

    def __init__(
        self,
        train_loop_per_worker: Callable[..., Any],
        *,
        train_loop_config: dict[str, Any] | None = None,
        backend_config: BackendConfig | None = None,
        scaling_config: ScalingConfig | None = None,
        run_config: RunConfig | None = None,
        datasets: Mapping[str, "Dataset | Callable[[], Dataset]"] | None = None,
        dataset_config: DataConfig | None = None,
        resume_from_checkpoint: Checkpoint | None = None,
        metadata: dict[str, Any] | None = None,
        validation_config: Any = None,
    ) -> None:
        _lacking.arguments("a trainer", "validate in the training function", validation_config=validation_config)
        _lacking.arguments("a trainer", "pass it in train_loop_config", metadata=metadata)
        if not callable(train_loop_per_worker):
            raise TypeError(f"train_loop_per_worker must be a function, not a {type(train_loop_per_worker).__name__}")
        parameters = inspect.signature(train_loop_per_worker).parameters.values()
        if len(needed := [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]) > 1:
            raise ValueError(f"the training function takes {needed}; it must take nothing, or only its config")
        self.train_loop_per_worker = train_loop_per_worker
        self.train_loop_config = train_loop_config
        self.backend_config = backend_config or BackendConfig()
        self.scaling_config = scaling_config or ScalingConfig()
        self.run_config = run_config or RunConfig()
        self.datasets = dict(datasets or {})
        self.dataset_config = dataset_config or DataConfig()
        self.resume_from_checkpoint = resume_from_checkpoint

    def __getattr__(self, name: str) -> Any:
        _lacking.name(type(self).__name__, name)

    @classmethod
    def restore(cls, *_: Any, **__: Any) -> Any:
        raise NotImplementedError(_lacking.describe("restore", "a run of the same name and storage_path resumes"))

    can_restore = restore

    def fit(self) -> Result:
        """Trains, from the latest checkpoint in the run's folder if there is one."""
        config, request = self.run_config, self.scaling_config.request()
        _lacking.arguments("a trainer's RunConfig", "return from the training function", stop=config.stop)
        if strangers := [each for each in config.callbacks or () if not isinstance(each, UserCallback)]:
            raise TypeError(f"a trainer's callbacks must extend ray.train.UserCallback, and {strangers[0]!r} does not")
        datasets = {name: each() if callable(each) else each for name, each in self.datasets.items()}
        if strangers := [name for name, each in datasets.items() if not hasattr(each, "_shard")]:
            raise TypeError(f"the dataset {strangers[0]!r} is not one of ray.data; make one with ray.data.from_pandas")
        parts = {
            "function": self.train_loop_per_worker,
            "train_loop_config": self.train_loop_config,
            "backend_config": self.backend_config,
            "datasets": datasets,
            "dataset_config": self.dataset_config,
        }
        with _payload.written(work, parts) as payload:
            name, folder = config.open("ray_train_run-")
            with locked(folder):
                run = Run(name, folder, TrainRunContext(config, self.train_loop_config, self.scaling_config))
                if checkpoint := run.result.checkpoint or self.resume_from_checkpoint:
                    print(f"gyre: {name} resumes from {checkpoint.path}", file=sys.stderr)
                outcome = run.run(
                    payload,
                    {**request, "metadata": numbers_as_text(self.train_loop_config)},
                    max_failures=(config.failure_config or FailureConfig()).max_failures,
                    checkpoint=checkpoint.folder if checkpoint else None,
                    runtime_env=config.worker_runtime_env,
                )
        if outcome.status == "SUCCEEDED":
            return run.result
        if outcome.status == "STOPPED" and not outcome.failures:
            raise TrainingFailedError(f"{name} was stopped: {outcome.message}")
        failures = {rank: failure.exception() for rank, failure in outcome.failures.items()}
        if crashed := re.match(r"rank (\d+) ", outcome.message):
            failures.setdefault(int(crashed[1]), RuntimeError(outcome.message))
        raise WorkerGroupError(f"{name} failed: {outcome.describe()}", failures)
