"""A part of a trial: from its start, or its last checkpoint, to its end or its next pause."""

import math
import queue
from typing import TYPE_CHECKING

from .._job import Outcome
from .._link import Report
from .._metrics import flatten, number, sign
from ._session import Start
from ._trial import Row, Trial, TuneError
from .schedulers import ASHAScheduler

if TYPE_CHECKING:
    from ._search import Search

_MAX_POSITION = 10_000_000
_WORST = 1e300  # the score of a metric that is not finite


class Attempt:
    def __init__(self, search: "Search", index: int, trial: Trial, limit: int) -> None:
        self._search, self._index, self.trial = search, index, trial
        self._limit = limit  # the position from which a checkpoint pauses the trial, or 0
        self.needs = search.trainable.needs(trial.config)
        self._since_start: Row = {}
        self._dismissed = False
        self._told = 0  # the position of the last score that the search has had
        self._ending = ""  # why the function was told to stop: "done", "pause" or "search"
        self.verdicts: queue.SimpleQueue[bool] = queue.SimpleQueue()  # the search's, on each score

    def start(self) -> Start:
        """Is called again if the trial's process is."""
        trial, latest = self.trial, self.trial.kept.latest
        trial.position = latest.metrics if latest else {}
        self._since_start = {"time_since_restore": 0.0, "iterations_since_restore": 0}
        folder, reports = None if trial.folder.remote else trial.path, trial.position.get("training_iteration", 0)
        return Start(self._search.name, trial.trial_id, str(trial), folder, reports, self.needs, trial.config)

    def reported(self, report: Report, files: str | None) -> bool:
        search, trial = self._search, self.trial
        row = trial.add_row(report.metrics[0], self._since_start)
        if files:
            (checkpoint := trial.next_checkpoint()).take(files)
            row.update(should_checkpoint=True, checkpoint_dir_name=checkpoint.path.rpartition("/")[2])
            trial.keep(checkpoint, row, search.checkpoint_config)
        schedule = search.config.schedule
        time = self._needed(row, schedule.time_attr)
        ends = isinstance(schedule, ASHAScheduler) and schedule.stop_last_trials and time >= schedule.max_t
        if search.should_stop(trial, row) or row["done"] or ends:
            row["done"], self._ending = True, "done"
        trial.flush_soon()
        if (position := schedule.position(time, self._told)) > _MAX_POSITION:
            raise ValueError(f"{schedule.time_attr} is {time:g}; make the scheduler's grace period or interval longer")
        if position > 0 and not self._tell(position, row) and not row["done"]:
            self._ending = "search"
        elif files and 0 < self._limit <= position and not row["done"]:
            self._ending = "pause"
        return not self._ending

    def _needed(self, row: Row, name: str) -> float:
        if name not in flatten(row):
            raise ValueError(f"{self.trial} reported no {name!r}, which the search needs; it has {list(flatten(row))}")
        return number(row, name)

    def _tell(self, position: int, row: Row) -> bool:
        """Gives the search a score, and returns whether its scheduler lets the trial go on."""
        metric, mode = self._search.config.objective
        score = -sign(mode) * self._needed(row, metric) if metric and mode and row else 0.0
        self._search.bridge.send(trial=self._index, report=position, score=score if math.isfinite(score) else _WORST)
        self._told = position
        return not self._dismissed and self.verdicts.get()

    def dismiss(self) -> None:
        """Is called when no more verdicts will come."""
        self._dismissed = True
        self.verdicts.put(False)

    @property
    def is_needless(self) -> bool:
        return self.trial.status == "TERMINATED" or self._search.skips(self.trial)

    def begin(self) -> None:
        self.trial.status = "RUNNING"
        self.trial.forget_error()
        self.trial.save()
        self._search.notify("on_trial_start", self.trial)

    def end(self, outcome: Outcome) -> None:
        search, trial = self._search, self.trial
        stopped = self._ending == "search" or not self._ending and outcome.status == "STOPPED"
        if outcome.status == "FAILED" or outcome.failures and outcome.status != "SUCCEEDED":
            first = next(iter(outcome.failures.values()), None)
            trial.fail(first.exception() if first else TuneError(outcome.describe()), outcome.describe())
        elif self._ending == "pause":
            trial.pause()
        else:
            trial.status = "PENDING" if stopped and search.interrupted else "TERMINATED"
        if trial.status == "TERMINATED":
            trial.undo_unused_copy(search.checkpoint_config)
        trial.save()
        trial.drop_pauses(needed=2)
        search.ended(trial)

    def conclude(self) -> None:
        """Tells the search how the trial stands."""
        finished = self.trial.status == "TERMINATED"
        if finished and not self._told:
            self._tell(1, self.trial.last_result)
        self._search.bridge.send(
            trial=self._index,
            finished=finished,
            error="see its error.txt" if self.trial.status == "ERROR" else "",
            checkpoint=f"{self._index} {len(self.trial.pauses) - 1}" if self.trial.status == "PAUSED" else "",
        )
