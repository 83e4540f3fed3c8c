import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _lacking
from .._metrics import flatten, number, sign
from .._result import Result
from .._storage import Folder
from ._trial import Trial

_SCOPES: dict[str, Callable[[list[float]], float]] = {
    "last": lambda scores: scores[-1],
    "all": lambda scores: max((score for score in scores if not math.isnan(score)), default=math.nan),
    "avg": statistics.fmean,
    "last-5-avg": lambda scores: statistics.fmean(scores[-5:]),
    "last-10-avg": lambda scores: statistics.fmean(scores[-10:]),
}


class ResultGrid:
    """The results of a search's trials, in the order in which they were drawn."""

    def __init__(self, folder: Folder, trials: Sequence[Trial], metric: str | None, mode: str | None) -> None:
        self._folder, self._trials, self._metric, self._mode = folder, trials, metric, mode
        self._results = [trial.result() for trial in trials]

    def __len__(self) -> int:
        return len(self._results)

    def __getitem__(self, index: int) -> Result:
        return self._results[index]

    def __repr__(self) -> str:
        return f"ResultGrid<{self._results}>"

    def __getattr__(self, name: str) -> Any:
        _lacking.name("ResultGrid", name)

    @property
    def experiment_path(self) -> str:
        return self._folder.path

    @property
    def filesystem(self) -> Any:
        return self._folder.filesystem

    @property
    def errors(self) -> list[BaseException]:
        return [result.error for result in self._results if result.error]

    @property
    def num_errors(self) -> int:
        return len(self.errors)

    @property
    def num_terminated(self) -> int:
        return sum(trial.status == "TERMINATED" for trial in self._trials)

    def get_best_result(
        self, metric: str | None = None, mode: str | None = None, scope: str = "last", filter_nan_and_inf: bool = True
    ) -> Result:
        if len(self) == 1:
            return self[0]
        metric, mode = metric or self._metric, mode or self._mode
        if not metric or not mode:
            raise ValueError("give get_best_result or TuneConfig a metric and a mode")
        if scope not in _SCOPES:
            raise ValueError(f"scope is {scope!r}; it must be one of {list(_SCOPES)}")
        ranked = []
        for trial, result in zip(self._trials, self._results, strict=True):
            if scores := [sign(mode) * number(row, metric) for row in trial.rows if metric in flatten(row)]:
                if math.isfinite(score := _SCOPES[scope](scores)) or not filter_nan_and_inf:
                    ranked.append((-math.inf if math.isnan(score) else score, result))
        if not ranked:
            failed = f"; {self.num_errors} failed, the first with {self.errors[0]!r}" if self.errors else ""
            raise RuntimeError(f"no trial has reported a finite {metric!r}{failed}")
        return max(ranked, key=lambda pair: pair[0])[1]

    def get_dataframe(self, filter_metric: str | None = None, filter_mode: str | None = None) -> Any:
        """Has each trial's last row or, with a metric and a mode, its best."""
        import pandas

        def standing(row: Mapping[str, Any]) -> float:
            score = sign(filter_mode) * number(row, filter_metric or self._metric or "")
            return -math.inf if math.isnan(score) else score

        return pandas.DataFrame(
            {
                **flatten(max(trial.rows, key=standing) if filter_metric or filter_mode else trial.rows[-1]),
                "logdir": trial.trial_id,
            }
            for trial in self._trials
            if trial.rows
        )
