"""The driver's side of a job: Gyre places and restarts its processes, and this answers what they ask."""

import base64
import os
import pickle
import re
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from . import _bridge, _cluster, _imports, _payload
from ._link import Failure, Report
from ._storage import Folder

_MAX_RESTARTS = 1_000_000
_CONFLICTS = re.compile(r"gyre-conflicts-\d+")


@dataclass
class Outcome:
    status: str  # SUCCEEDED, FAILED or STOPPED
    message: str
    failures: dict[int, Failure]  # of the last attempt, by rank, in the order in which they came

    def describe(self) -> str:
        headline = self.message.partition("; its last lines:")[0] if self.failures else self.message
        if any(failure.final for failure in self.failures.values()):
            headline = "it cannot succeed, so it was not tried again"
        return "\n".join([headline, *(failure.text for failure in self.failures.values())])


class Job(ABC):
    def __init__(self, title: str, folder: Folder) -> None:
        self.title = title
        self.folder = folder  # of its checkpoints
        self._bridge: _bridge.Bridge | None = None
        self._stopped = False
        self._unsaved: Report | None = None  # whose checkpoint is on its way
        self._verdict = True  # on the last report that had one

    @abstractmethod
    def answer(self, question: str) -> Any:
        """Returns what a process asks for by name. Each asks for "start" first."""

    @abstractmethod
    def reported(self, report: Report, files: str | None) -> bool:
        """Takes a report and the folder of its checkpoint, and returns whether the function is to go on."""

    def failed(self, rank: int, failure: Failure) -> None:  # noqa: B027
        """Is told of each exception, even one that a restart follows."""

    def stop(self) -> None:
        """May be called by any thread."""
        self._stopped = True
        if self._bridge:
            self._bridge.send(stop=True)

    def run(
        self,
        payload: _payload.Payload,
        request: Mapping[str, Any],
        *,
        max_failures: int,
        checkpoint: Folder | None,
        runtime_env: Mapping[str, Any] | None = None,
        prefix: str = "",
    ) -> Outcome:
        """Runs the job to its end. request has more fields for POST /api/jobs/."""
        cluster, more = _cluster.current(), runtime_env or {}
        variables = {**cluster.runtime_env.get("env_vars", {}), **more.get("env_vars", {})}
        # The driver's Python is used wherever it exists, unless the runtime_env has made one.
        python = f'p=${{PYTHON_EXEC:-{shlex.quote(sys.executable)}}}; [ -x "$p" ] || p=python3'
        with ExitStack() as stack:
            staging = stack.enter_context(self.folder.staging())
            attended = {"title": self.title, "parent_id": cluster.job, "payload": payload.sha256}
            if checkpoint:
                attended["checkpoint"] = stack.enter_context(checkpoint.local())
            sys.stdout.flush()
            bridge = stack.enter_context(closing(_bridge.Bridge("job", env=cluster.env, files=[payload.descriptor])))
            request = {
                **request,
                "entrypoint": f'{python}; exec "$p" -m {_imports.ROOT}._worker',
                "runtime_env": {**cluster.runtime_env, **more, "env_vars": variables},
                "max_restarts": _MAX_RESTARTS if max_failures < 0 else min(max_failures, _MAX_RESTARTS),
                "attended": attended,
            }
            private = cluster.private is not None
            bridge.send(request=request, payload=payload.descriptor, staging=staging, prefix=prefix, private=private)
            self._bridge = bridge
            if self._stopped:
                self.stop()
            outcome = self._attend(bridge, staging)
        if private and "can never fit" in outcome.message:
            outcome.message += "; ray.init(num_cpus=N) offers more CPUs than this machine has"
        return outcome

    def _attend(self, bridge: _bridge.Bridge, staging: str) -> Outcome:
        generation = 0
        failures: dict[int, Failure] = {}
        while True:
            event, answer = bridge.receive(), None
            if files := event.get("checkpoint"):
                self._commit(files)
            if end := event.get("end"):
                bridge.send(answer="")
                return Outcome(end["status"], end["message"], failures)
            if event["generation"] > generation:
                generation, self._unsaved = event["generation"], None
                failures = {rank: failure for rank, failure in failures.items() if failure.final}
            match pickle.loads(base64.b64decode(event["question"])):
                case Failure() as failure:
                    failures[event["rank"]] = failure
                    self.failed(event["rank"], failure)
                    if failure.final:
                        self.stop()
                case list() as reports:
                    for report in map(pickle.loads, reports):
                        if report.checkpoint is None:
                            answer = self.reported(report, None)
                        else:
                            self._unsaved = report
                case "saved":
                    if self._unsaved:  # no rank had a file for the head to store
                        os.mkdir(empty := os.path.join(staging, "empty"))
                        self._commit(empty)
                    answer = self._verdict
                case question:
                    answer = self.answer(question)
            bridge.send(answer=base64.b64encode(_payload.dumps(answer)).decode())

    def _commit(self, files: str) -> None:
        report, self._unsaved = self._unsaved, None
        assert report
        for name in os.listdir(files):
            if _CONFLICTS.fullmatch(name):  # as on Ray, one rank's file of each name remains
                shutil.rmtree(os.path.join(files, name))
        self._verdict = self.reported(report, files)
