"""The job of a trial. With reuse_actors its process goes on to the next trial, and so imports its modules once."""

import queue
import threading
from contextlib import suppress

from .._job import Job, Outcome
from .._link import Report
from .._payload import Payload
from .._storage import Folder
from ._attempt import Attempt
from ._session import Start

_IDLE_SECONDS = 1  # for which it holds its resources for a trial that may not come


class Slot(Job):
    def __init__(self, first: Attempt, folder: Folder, reusable: bool) -> None:
        super().__init__(first.trial.trainable_name if reusable else str(first.trial), folder)
        self.attempt: Attempt | None = first
        self._needs, self._reusable = first.needs, reusable
        self._lock, self._idle = threading.Lock(), False
        self._next: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()

    def serve(self, payload: Payload, max_failures: int) -> None:
        assert self.attempt
        if not self.attempt.is_needless:
            trial = self.attempt.trial
            self.attempt.begin()
            outcome = self.run(
                payload,
                {"entrypoint_resources": self._needs},
                max_failures=max_failures,
                checkpoint=trial.folder / trial.kept.latest.name if trial.kept.latest else None,
                prefix=f"({self.title}) ",
            )
            if self.attempt:
                self.attempt.end(outcome)
        if self.attempt:
            self.attempt.conclude()

    def offer(self, attempt: Attempt | None) -> bool:
        """Returns whether the slot takes a trial. If it is idle and cannot, it ends."""
        fits = attempt and attempt.needs == self._needs and not attempt.trial.kept.latest and not attempt.is_needless
        with self._lock:
            was_idle, self._idle = self._idle, False
            if was_idle:
                self.attempt = attempt if fits else None
                self._next.put(self.attempt)
        return was_idle and bool(fits)

    def answer(self, question: str) -> Start | None:
        assert self.attempt
        if question == "start":
            return self.attempt.start()
        if not self._reusable or self._stopped:
            return None
        done, self.attempt = self.attempt, None
        done.end(Outcome("SUCCEEDED", "", {}))
        self._idle = True  # before the search can react
        done.conclude()
        if following := self._await_next():
            following.begin()
            return following.start()
        return None

    def _await_next(self) -> Attempt | None:
        with suppress(queue.Empty):
            return self._next.get(timeout=_IDLE_SECONDS)
        self.offer(None)
        return self._next.get()

    def reported(self, report: Report, files: str | None) -> bool:
        assert self.attempt
        return self.attempt.reported(report, files)
