"""One job of a trial: from its start, or its last checkpoint, to its end or its next pause."""

import math
import queue
from typing import TYPE_CHECKING, Any

from .._job import Job
from .._link import Report
from .._metrics import flatten, number, sign
from ._session import Start
from ._trial import Row, Trial, TuneError
from .schedulers import ASHAScheduler

if TYPE_CHECKING:
    from ._search import Search

_WORST = 1e300  # the score of a metric that is not finite


class Attempt(Job):
    def __init__(self, search: "Search", index: int, trial: Trial, limit: int) -> None:
        super().__init__(str(trial), trial.folder)
        self._search, self._index, self._trial = search, index, trial
        self._limit = limit  # the time from which a checkpoint pauses the trial, or 0
        self._needs = search.trainable.needs(trial.config)
        self._since_start: Row = {}
        self._told = False  # the search has had a score
        self._ending = ""  # why the function was told to stop: "done", "pause" or "search"
        self.verdicts: queue.SimpleQueue[bool] = queue.SimpleQueue()  # the search's, on each score

    def answer(self, question: str) -> Start:
        trial, latest = self._trial, self._trial.kept.latest
        trial.position = latest.metrics if latest else {}
        self._since_start = {"time_since_restore": 0.0, "iterations_since_restore": 0}
        folder, reports = None if trial.folder.remote else trial.path, trial.position.get("training_iteration", 0)
        return Start(self._search.name, trial.trial_id, str(trial), folder, reports, self._needs, trial.config)

    def reported(self, report: Report, files: str | None) -> bool:
        search, trial = self._search, self._trial
        row = trial.add_row(report.metrics[0], self._since_start)
        if files:
            (checkpoint := trial.next_checkpoint()).take(files)
            row.update(should_checkpoint=True, checkpoint_dir_name=checkpoint.path.rpartition("/")[2])
        schedule = search.config.schedule
        time = self._needed(row, schedule.time_attr)
        ends = isinstance(schedule, ASHAScheduler) and schedule.stop_last_trials and time >= schedule.max_t
        row["done"] = bool(search.should_stop(trial, row) or row["done"] or ends)
        if files:
            trial.keep(checkpoint, row, search.checkpoint_config)
        else:
            trial.flush_soon()
        if row["done"]:
            self._ending = "done"
        if time >= 1 and not self._tell(int(time), row) and not row["done"]:
            self._ending = "search"
        elif files and 0 < self._limit <= time and not row["done"]:
            self._ending = "pause"
        return not self._ending

    def _needed(self, row: Row, name: str) -> float:
        if name not in flatten(row):
            raise ValueError(f"{self._trial} reported no {name!r}, which the search needs; it has {list(flatten(row))}")
        return number(row, name)

    def _tell(self, time: int, row: Row) -> bool:
        """Gives the search a score, and returns whether its scheduler lets the trial go on."""
        metric, mode = self._search.config.objective
        score = -sign(mode) * self._needed(row, metric) if metric and mode and row else 0.0
        self._search.bridge.send(trial=self._index, report=time, score=score if math.isfinite(score) else _WORST)
        self._told = True
        return self.verdicts.get()

    def complete(self, payload: str) -> dict[str, Any]:
        """Runs the job unless the trial has ended before, and returns what the search is to hear of it."""
        search, trial = self._search, self._trial
        if trial.status != "TERMINATED" and not search.skips(trial):
            self._run(payload)
        if trial.status == "ERROR":
            return {"error": "see its error.txt"}
        if trial.status == "PAUSED":
            return {"checkpoint": f"{self._index} {len(trial.pauses) - 1}"}
        finished = trial.status == "TERMINATED" or search.skips(trial)
        if finished and not self._told:
            self._tell(1, trial.last_result)
        return {"finished": finished}

    def _run(self, payload: str) -> None:
        search, trial = self._search, self._trial
        trial.status, trial.error, latest = "RUNNING", None, trial.kept.latest
        trial.save()
        search.notify("on_trial_start", trial)
        outcome = self.run(
            payload,
            {"entrypoint_resources": self._needs},
            max_failures=search.failure_config.max_failures,
            checkpoint=trial.folder / latest.name if latest else None,
            prefix=f"({trial}) ",
        )
        if outcome.status == "FAILED" or outcome.failures and outcome.status != "SUCCEEDED":
            first = next(iter(outcome.failures.values()), None)
            trial.fail(first.exception() if first else TuneError(outcome.describe()), outcome.describe())
        elif self._ending == "pause":
            trial.pause()
        elif self._ending in ("", "search") and search.interrupted and (self._ending or outcome.status == "STOPPED"):
            trial.status = "PENDING"
        else:
            trial.status = "TERMINATED"
        trial.save()
        trial.drop_pauses(needed=2)
        search.ended(trial)
