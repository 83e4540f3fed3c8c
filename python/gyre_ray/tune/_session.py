"""The process of a trial."""

import os
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

from .. import _lacking, _payload, _session
from .._checkpoint import Checkpoint
from .._link import Report, link


@dataclass
class Start:
    """What the driver tells a trial."""

    experiment: str
    trial_id: str
    name: str
    folder: str | None  # unless it is in a bucket
    reports: int
    resources: dict[str, float]
    config: dict[str, Any]


class _Stopped(SystemExit):
    pass


class TuneContext(_session.Session):
    def __init__(self, start: Start) -> None:
        super().__init__(start.experiment, start.reports)
        self._start, self._last = start, time.monotonic()
        self._folder = start.folder if start.folder and os.path.isdir(start.folder) else self.scratch

    def get_trial_id(self) -> str:
        return self._start.trial_id

    def get_trial_name(self) -> str:
        return self._start.name

    def get_trial_dir(self) -> str:
        return self._folder

    def get_trial_resources(self) -> Any:
        from ._trainable import PlacementGroupFactory

        return PlacementGroupFactory([self._start.resources])

    def __getattr__(self, name: str) -> Any:
        _lacking.name("TuneContext", name, {name: "a trial is one process; for ranks, run a trainer in it"})

    def report(self, metrics: dict[str, Any], checkpoint: Checkpoint | None, name: str | None) -> None:
        """Does not return if the trial is to stop."""
        _lacking.arguments("report in a trial", checkpoint_dir_name=name)
        own = {"time_this_iter_s": time.monotonic() - self._last, "pid": os.getpid(), "hostname": socket.gethostname()}
        self.plot(metrics)
        with checkpoint.as_directory() if checkpoint else nullcontext() as files:
            report = Report([{**own, "node_ip": os.environ["GYRE_HOST"], **metrics}], "" if checkpoint else None)
            goes_on = link().ask([_payload.dumps(report)])
            if files is not None:
                if os.listdir(files):
                    self.store(files)
                goes_on = link().ask("saved")
        self._last = time.monotonic()
        if not goes_on:
            raise _Stopped


def work(function: Callable[[dict[str, Any]], Any]) -> None:
    """Is what each trial runs."""
    start, os.environ["TUNE_ORIG_WORKING_DIR"] = link().ask("start"), os.getcwd()
    while start:
        _run(function, start)
        os.environ.pop("GYRE_CHECKPOINT", None)
        start = link().ask("next")


def _run(function: Callable[[dict[str, Any]], Any], start: Start) -> None:
    _session.current = context = TuneContext(start)
    if os.environ.get("RAY_CHDIR_TO_TRIAL_DIR") != "0":  # so that trials do not overwrite each other's files
        os.chdir(context.get_trial_dir())
    with suppress(_Stopped):
        result = function(start.config)
        if hasattr(result, "__next__"):
            for each in result:
                _report_returned(each)
        else:
            _report_returned(result)


def _report_returned(value: Any) -> None:
    if value is not None:
        report({"_metric": value} if isinstance(value, Number) else value)


def report(metrics: Mapping[str, Any], *, checkpoint: Checkpoint | None = None) -> None:
    _session.report(metrics, checkpoint)


def get_context() -> Any:
    return _session.session()
