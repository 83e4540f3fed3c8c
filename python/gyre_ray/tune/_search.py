"""The driver's side of a search. Gyre decides which trials to run, and this runs each on a thread."""

import dataclasses
import os
import random
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from .. import _bridge, _cluster, _payload
from .._checkpoint import CheckpointConfig
from .._config import FailureConfig, RunConfig, timestamp
from .._payload import Payload
from .._storage import Folder
from . import _trial
from ._attempt import Attempt
from ._session import work
from ._slot import Slot
from ._spaces import Space
from ._trainable import Trainable
from ._trial import Row, Trial
from .schedulers import PopulationBasedTraining
from .stopper import _stopper
from .tune_config import TuneConfig

STATE = ".gyre-tuner.json"
_JOURNAL = "search.jsonl"
_MAX_TRIALS = 10_000
_UNSAFE = re.compile(r"[^\w.,=-]+", re.ASCII)  # in the name of a folder


@dataclass
class Resume:
    """Which of a restored search's trials go on."""

    unfinished: bool = True
    errored: bool = False
    from_start: bool = False  # for those that had an error


@dataclass
class Plan:
    """What a search stores when it starts."""

    id: str
    seed: int
    settings: str  # its space, TuneConfig and RunConfig, encoded

    @staticmethod
    def make(space: Mapping[str, Any], config: TuneConfig, run: RunConfig) -> "Plan":
        run = dataclasses.replace(run, storage_filesystem=None, progress_reporter=None)
        return Plan(secrets.token_hex(3)[:5], config.draw_seed(), _trial.encode((space, config, run)))

    def own_folder(self, folder: Folder) -> Folder:
        return folder / f".gyre-{self.id}"

    def trials(self, folder: Folder) -> dict[int, Trial]:
        names = (self.own_folder(folder).read("trials") or b"").decode().split("\n")[:-1]
        loaded = {int(index): _trial.load(folder / name) for index, name in (line.split(" ", 1) for line in names)}
        return {index: trial for index, trial in sorted(loaded.items()) if trial}


class Search:
    def __init__(
        self,
        trainable: Trainable,
        space: Mapping[str, Any],
        config: TuneConfig,
        run: RunConfig,
        folder: Folder,
        plan: Plan,
        resume: Resume,
    ) -> None:
        self.trainable, self.config, self.name = trainable, config, os.path.basename(folder.path)
        self.checkpoint_config = run.checkpoint_config or CheckpointConfig()
        self.failure_config = run.failure_config or FailureConfig()
        self.trials = plan.trials(folder)
        self.interrupted = False  # so trials that stop now are left for a restore
        self._folder, self._plan, self._resume, self._own = folder, plan, resume, plan.own_folder(folder).make()
        self._pbt = config.scheduler if isinstance(config.scheduler, PopulationBasedTraining) else None
        self._space = Space(self._pbt.completed(space) if self._pbt else space)
        self._stopper, self._callbacks = _stopper(run.stop), list(run.callbacks or ())
        self._skipped = {t for t in self.trials.values() if not resume.unfinished and t.status != "ERROR"}
        self._attempts: dict[int, Attempt] = {}
        self._slots: dict[Slot, threading.Thread] = {}
        self._reuse = config.reuse_actors and not self.failure_config.max_failures  # a job's restarts are one trial's
        self._lock = threading.RLock()  # for the script's callbacks
        self._calls = 0
        self._error: BaseException | None = None
        self._stopping = False

    def run(self) -> None:
        with ExitStack() as stack:
            payload = stack.enter_context(_payload.written(work, {"function": self.trainable}))
            journal = self._own
            if journal.remote:
                journal = Folder(stack.enter_context(tempfile.TemporaryDirectory()))
                journal.write(_JOURNAL, self._own.read(_JOURNAL) or b"")
            settings = self._settings(journal.path)
            self.bridge = stack.enter_context(closing(_bridge.Bridge("search", env={})))
            self.bridge.send(**settings)
            try:
                self._follow(payload, journal)
            except BaseException:
                self.interrupted = True
                raise
            finally:
                self._wind_down()
                self._copy_journal(journal)
        if self._error:
            raise self._error
        for trial in self.trials.values():
            if trial.status == "PAUSED":
                trial.status = "TERMINATED"
                trial.save()
            trial.drop_pauses(needed=0)
        for callback in self._callbacks:
            callback.on_experiment_end(trials=list(self.trials.values()))

    def _settings(self, folder: str) -> dict[str, Any]:
        config, most = self.config, _MAX_TRIALS // self._space.points
        return {
            "Params": self._space.for_search(),
            "Samples": max(most, 1) if config.num_samples == -1 else config.num_samples,
            "Search": "tpe" if config.search_alg == "tpe" else "random",
            "Seed": self._plan.seed,
            "MaxConcurrent": min(config.concurrency or _MAX_TRIALS, self._room()),
            "MaxFailures": -1 if self.failure_config.fail_fast else 0,
            "TimeLimit": int(config.seconds * 1e9),
            "StoragePath": folder,
            "Resume": True,
            "RetryFailed": self._resume.errored,
            **config.schedule.settings(),
        }

    def _room(self) -> int:
        """Returns how many trials like the first fit. Unless they share processes, one more stays ready."""
        first = self._space.resolve(dict.fromkeys(self._space.for_search(), 0))[0]
        count, each = self.trainable.occupies(first)
        fits = [
            min([node["Resources"].get(name, 0) / amount for name, amount in each.items() if amount > 0] or [64])
            for node in _cluster.nodes()
        ]
        return max(1, sum(int(fit + 1e-9) for fit in fits) // count + (not self._reuse))

    def _follow(self, payload: Payload, journal: Folder) -> None:
        while (event := self.bridge.receive())["do"] != "end" and not self._error and not self._stopping:
            index = event["trial"]
            if event["do"] == "start":
                self._copy_journal(journal)
                self._attempts[index] = Attempt(self, index, self._prepare(index, event), event["limit"])
                self._place(self._attempts[index], payload)
            elif event["do"] == "kill":
                for slot in self._slots:
                    if slot.attempt is self._attempts[index]:
                        slot.stop()
            else:
                self._attempts[index].verdicts.put(event["do"] == "go")

    def _place(self, attempt: Attempt, payload: Payload) -> None:
        self._slots = {slot: thread for slot, thread in self._slots.items() if thread.is_alive()}
        if not any(slot.offer(attempt) for slot in self._slots):
            slot = Slot(attempt, self._folder, self._reuse)
            self._slots[slot] = threading.Thread(target=self._serve, args=[slot, payload])
            self._slots[slot].start()

    def _serve(self, slot: Slot, payload: Payload) -> None:
        try:
            slot.serve(payload, self.failure_config.max_failures)
        except BaseException as error:
            self._error, self.interrupted = self._error or error, True
            self.bridge.send(abort=True)

    def _wind_down(self) -> None:
        self.bridge.send(abort=True)
        for attempt in self._attempts.values():
            attempt.dismiss()
        for slot in self._slots:
            slot.offer(None)
            if slot.attempt:
                slot.stop()
        for thread in self._slots.values():
            thread.join()

    def _copy_journal(self, journal: Folder) -> None:
        if journal is not self._own:
            self._own.write(_JOURNAL, journal.read(_JOURNAL) or b"")

    def _prepare(self, index: int, event: Mapping[str, Any]) -> Trial:
        if index not in self.trials:
            self.trials[index] = self._create(index, event["params"])
        trial = self.trials[index]
        if trial.status == "ERROR" and self._resume.from_start:
            trial.start_over()
        if self._pbt and event["copies"] > trial.copies:
            source, number = map(int, event["checkpoint"].split())
            pause, copy = self.trials[source].pauses[number], trial.next_checkpoint()
            with (self.trials[source].folder / pause.checkpoint.name).local() as files, trial.folder.staging() as own:
                Folder(files).copy_to(f"{own}/copy")
                copy.take(f"{own}/copy")
            chance = random.Random(f"{self._plan.seed} {index} {event['copies']}")
            trial.config, trial.copies = self._pbt.explore(_trial.decode(pause.config), chance), event["copies"]
            trial.write_config()
            trial.keep(copy, pause.checkpoint.metrics, self.checkpoint_config)
        return trial

    def _create(self, index: int, picks: Mapping[str, float]) -> Trial:
        config, chosen = self._space.resolve(picks)
        values = ",".join(
            f"{k}={v:.4f}" if isinstance(v, float) else f"{k}={str(v)[:40]}" for k, v in sorted(chosen.items())
        )
        tag = _UNSAFE.sub("_", f"{index - 1}_{values}".rstrip("_"))
        trial = Trial(f"{self._plan.id}_{index - 1:05d}", self.trainable.__name__, config, tag, self._folder)
        if self.config.trial_name_creator:
            trial.name = self.config.trial_name_creator(trial)
        name = _UNSAFE.sub("_", f"{trial}_{tag}")[:130] + f"_{timestamp()}"
        if self.config.trial_dirname_creator:
            name = self.config.trial_dirname_creator(trial)
        while (self._folder / name).exists():
            name += f"_{secrets.token_hex(2)}"
        trial.folder = self._folder / name
        trial.write_config()
        trial.save()
        self._own.append("trials", f"{index} {name}\n".encode())
        return trial

    def skips(self, trial: Trial) -> bool:
        return trial in self._skipped

    def should_stop(self, trial: Trial, row: Row) -> bool:
        with self._lock:
            self.notify("on_trial_result", trial, result=row)
            stops = self._stopper(trial.trial_id, row)
            self._stopping = self._stopping or self._stopper.stop_all()
            return stops or self._stopping

    def notify(self, method: str, trial: Trial, **more: Any) -> None:
        with self._lock:
            self._calls += 1
            for callback in self._callbacks:
                getattr(callback, method)(iteration=self._calls, trials=list(self.trials.values()), trial=trial, **more)

    def ended(self, trial: Trial) -> None:
        if trial.status == "ERROR":
            print(f"gyre: {trial} failed: {trial.error!r}; see {trial.path}/error.txt\n", end="", file=sys.stderr)
            self.notify("on_trial_error", trial)
        elif trial.status == "TERMINATED":
            metric, row = self.config.objective[0], trial.last_result
            score = f", with {metric} {row[metric]}" if metric in row else ""
            line = (
                f"gyre: {trial} ({trial.experiment_tag}) ended after {row.get('training_iteration', 0)} reports{score}"
            )
            print(line + "\n", end="", file=sys.stderr)
            self.notify("on_trial_complete", trial)
