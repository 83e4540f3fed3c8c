import re
import sys
from collections.abc import Mapping
from typing import Any

from .. import _lacking
from .._config import RunConfig
from .._lock import locked
from .._storage import Folder, StrPath
from ..train._run import UserCallback
from ..train.data_parallel_trainer import DataParallelTrainer
from ._search import STATE, Plan, Resume, Search
from ._trainable import as_trainable
from ._trial import Callback, Trial, decode, read_state, write_state
from .result_grid import ResultGrid
from .tune_config import TuneConfig


class Tuner:
    """Searches for the config with which a function or a trainer does best."""

    def __init__(
        self,
        trainable: Any,
        *,
        param_space: Mapping[str, Any] | None = None,
        tune_config: TuneConfig | None = None,
        run_config: RunConfig | None = None,
    ) -> None:
        if not isinstance(param_space, Mapping | None):
            raise TypeError(f"param_space must be a dict, not a {type(param_space).__name__}")
        if run_config is None and isinstance(trainable, DataParallelTrainer):
            own = [each for each in trainable.run_config.callbacks or () if not isinstance(each, UserCallback)]
            run_config = RunConfig(**{**vars(trainable.run_config), "callbacks": own, "worker_runtime_env": None})
        self._trainable, self._space = as_trainable(trainable), dict(param_space or {})
        self._config, self._run = tune_config or TuneConfig(), run_config or RunConfig()
        _lacking.arguments(
            "a tuner's RunConfig", "give it to ray.init", worker_runtime_env=self._run.worker_runtime_env
        )
        if strangers := [each for each in self._run.callbacks or () if not isinstance(each, Callback)]:
            raise TypeError(f"a tuner's callbacks must extend ray.tune.Callback, and {strangers[0]!r} does not")
        self._stored: tuple[Folder, Plan] | None = None
        self._resume = Resume()

    @classmethod
    def can_restore(cls, path: StrPath, storage_filesystem: Any = None) -> bool:
        return Folder.at(path, storage_filesystem).read(STATE) is not None

    @classmethod
    def restore(
        cls,
        path: StrPath,
        trainable: Any,
        resume_unfinished: bool = True,
        resume_errored: bool = False,
        restart_errored: bool = False,
        param_space: Mapping[str, Any] | None = None,
        storage_filesystem: Any = None,
    ) -> "Tuner":
        """Returns a tuner that goes on with the last search in a folder, and repeats no trial that has finished."""
        folder = Folder.at(path, storage_filesystem)
        if not (state := read_state(folder, STATE)):
            raise RuntimeError(f"{folder.path} holds no search that Gyre has started")
        plan = Plan(**state)
        space, config, run = decode(plan.settings)
        if param_space is not None and set(param_space) != set(space):
            raise ValueError(f"param_space has the keys {list(param_space)}, and the search began with {list(space)}")
        tuner = cls(trainable, param_space=param_space or space, tune_config=config, run_config=run)
        tuner._stored = folder, plan
        tuner._resume = Resume(resume_unfinished, resume_errored or restart_errored, not resume_errored)
        return tuner

    def fit(self) -> ResultGrid:
        if not self._stored:
            plan = Plan.make(self._space, self._config, self._run)
            self._stored = self._run.open(re.sub(r"\W", "", self._trainable.__name__) + "_")[1], plan
        folder, plan = self._stored
        with locked(folder):
            search = Search(self._trainable, self._space, self._config, self._run, folder, plan, self._resume)
            write_state(folder, STATE, vars(plan), durable=True)
            try:
                search.run()
            except KeyboardInterrupt:
                print(f"gyre: Tuner.restore({folder.path!r}, trainable) goes on with the search", file=sys.stderr)
                raise
        return self._grid(folder, search.trials)

    def get_results(self) -> ResultGrid:
        if not self._stored:
            raise RuntimeError("a tuner has results only after fit, or from Tuner.restore")
        folder, plan = self._stored
        return self._grid(folder, plan.trials(folder))

    def _grid(self, folder: Folder, trials: Mapping[int, Trial]) -> ResultGrid:
        return ResultGrid(folder, [trials[index] for index in sorted(trials)], *self._config.objective)
