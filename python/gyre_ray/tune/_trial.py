"""The driver's record of a trial, which keeps its folder as Ray does."""

import base64
import csv
import io
import json
import pickle
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .. import _payload
from .._checkpoint import CheckpointConfig, Kept, Saved
from .._config import timestamp
from .._metrics import flatten
from .._result import Result
from .._storage import Folder, to_json

Row = dict[str, Any]

_STATE = ".gyre-trial.json"
_VERSION = 1
_FLUSH_SECONDS = 5


class TuneError(RuntimeError):
    pass


class Callback:
    """Is called in the driver, by one trial at a time."""

    def on_trial_start(self, iteration: int, trials: list["Trial"], trial: "Trial", **info: Any) -> None:
        pass

    def on_trial_result(self, iteration: int, trials: list["Trial"], trial: "Trial", result: Row, **info: Any) -> None:
        pass

    def on_trial_complete(self, iteration: int, trials: list["Trial"], trial: "Trial", **info: Any) -> None:
        pass

    def on_trial_error(self, iteration: int, trials: list["Trial"], trial: "Trial", **info: Any) -> None:
        pass

    def on_experiment_end(self, trials: list["Trial"], **info: Any) -> None:
        pass

    def __init_subclass__(cls) -> None:
        for name in vars(cls):
            if (name.startswith("on_") or name == "setup") and not hasattr(Callback, name):
                raise NotImplementedError(f"Gyre never calls {name}; use on_trial_result or the like")


def encode(value: Any) -> str:
    return base64.b64encode(_payload.dumps(value)).decode()


def decode(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


def read_state(folder: Folder, name: str) -> Any:
    """Returns the content of one of Gyre's own files, or None."""
    state = json.loads(folder.read(name) or "null")
    if state and state.pop("version") != _VERSION:
        raise RuntimeError(f"{folder.path}/{name} is of a later release of Gyre")
    return state


def write_state(folder: Folder, name: str, state: Row, durable: bool) -> None:
    folder.write(name, to_json({"version": _VERSION, **state}), durable)


@dataclass
class Pause:
    """Where a trial stood when it waited for population-based training, which may copy that to others."""

    checkpoint: Saved
    config: str  # encoded


@dataclass(eq=False)
class Trial:
    trial_id: str
    trainable_name: str
    config: Row
    experiment_tag: str
    folder: Folder
    name: str = ""
    status: str = "PENDING"
    kept: Kept = field(default_factory=Kept)
    checkpoints: int = 0  # that it has made
    copies: int = 0  # that it has taken from other trials
    pauses: list[Pause] = field(default_factory=list)
    # Its rows go on from this one: the last, or that of the checkpoint which it has started again from.
    position: Row = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    error: BaseException | None = None
    _written: int = 0  # of its rows
    _flushed: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return self.name or f"{self.trainable_name}_{self.trial_id}"

    @property
    def last_result(self) -> Row:
        return self.rows[-1] if self.rows else {}

    @property
    def path(self) -> str:
        return self.folder.path

    def result(self) -> Result:
        last = {**self.last_result, "experiment_tag": self.experiment_tag, "trial_id": self.trial_id}
        last.update(config=self.config, done=self.status == "TERMINATED")
        return Result(last, self.error, self.folder, self.kept, [flatten(row) for row in self.rows])

    def add_row(self, metrics: Row, since_start: Row) -> Row:
        """Completes a report with the keys that Ray adds. since_start counts from the start of the process."""
        seconds = metrics["time_this_iter_s"]
        since_start["time_since_restore"] += seconds
        since_start["iterations_since_restore"] += 1
        self.position = {
            "training_iteration": self.position.get("training_iteration", 0) + 1,
            "done": False,
            "timestamp": int(time.time()),
            "checkpoint_dir_name": None,
            **metrics,
            "trial_id": self.trial_id,
            "date": timestamp(),
            "time_total_s": self.position.get("time_total_s", 0) + seconds,
            "config": self.config,
            **since_start,
        }
        self.rows.append(self.position)
        return self.position

    def next_checkpoint(self) -> Folder:
        self.checkpoints += 1
        return self.folder / f"checkpoint_{self.checkpoints - 1:06d}"

    def keep(self, checkpoint: Folder, row: Row, config: CheckpointConfig) -> None:
        """Records a checkpoint that is in place, and then deletes those that it outdates and no other trial needs."""
        outdated = self.kept.add(Saved(checkpoint.path.rpartition("/")[2], row, self.checkpoints), config)
        self.save(durable=True)
        for name in set(outdated) - {pause.checkpoint.name for pause in self.pauses[-2:]}:
            (self.folder / name).remove()

    def pause(self) -> None:
        assert self.kept.latest
        self.pauses.append(Pause(self.kept.latest, encode(self.config)))
        self.status = "PAUSED"

    def undo_unused_copy(self, config: CheckpointConfig) -> None:
        """Goes back to its own config and checkpoint, if it has ended before it trained with another's."""
        own, copy = self.pauses[-1] if self.pauses else None, self.kept.latest
        if own and copy and copy != own.checkpoint and self.last_result["checkpoint_dir_name"] == own.checkpoint.name:
            self.config = decode(own.config)
            self.kept.all.remove(copy)
            self.write_config()
            self.keep(self.folder / own.checkpoint.name, own.checkpoint.metrics, config)
            (self.folder / copy.name).remove()

    def start_over(self) -> None:
        old, self.kept = self.kept.all, Kept()
        self.rows, self._written = [], 0
        self.save()
        for saved in old:
            (self.folder / saved.name).remove()
        self.folder.delete("result.json", "progress.csv")

    def forget_error(self) -> None:
        if self.error:
            self.error = None
            self.folder.delete("error.txt", "error.pkl")

    def drop_pauses(self, needed: int) -> None:
        """Deletes the checkpoints that were kept only for the pauses before the last few."""
        wanted = {saved.name for saved in self.kept.all + [p.checkpoint for p in self.pauses[::-1][:needed]]}
        for name in {pause.checkpoint.name for pause in self.pauses[-3:]} - wanted:
            (self.folder / name).remove()

    def write_config(self) -> None:
        self.folder.make().write("params.json", to_json(self.config, indent=2))
        self.folder.write("params.pkl", _payload.dumps(self.config))

    def flush_soon(self) -> None:
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._flush()

    def _flush(self) -> None:
        new, table = self.rows[self._written :], io.StringIO()
        if not new:
            return
        flat = [flatten({k: v for k, v in row.items() if k != "config"}) for row in [self.rows[0], *new]]
        writer = csv.DictWriter(table, list(flat[0]), extrasaction="ignore")
        if not self._written:
            writer.writerow({name: _inert(name) for name in flat[0]})
        writer.writerows({name: _inert(value) for name, value in row.items()} for row in flat[1:])
        self.folder.append("result.json", b"".join(to_json(row) + b"\n" for row in new))
        self.folder.append("progress.csv", table.getvalue().encode(errors="replace"))
        self._written, self._flushed = len(self.rows), time.monotonic()

    def fail(self, error: BaseException, text: str) -> None:
        self.status, self.error = "ERROR", error
        self.folder.write("error.txt", text.encode(errors="replace"))
        self.folder.write("error.pkl", _payload.dumps(error))

    def save(self, durable: bool = False) -> None:
        self._flush()
        state = {name: getattr(self, name) for name in _SAVED}
        state["kept"] = [vars(saved) for saved in self.kept.all]
        state["pauses"] = [{**vars(pause), "checkpoint": vars(pause.checkpoint)} for pause in self.pauses]
        write_state(self.folder, _STATE, state, durable)


_SAVED = ("trial_id", "trainable_name", "experiment_tag", "name", "status", "checkpoints", "copies")


def _inert(value: Any) -> Any:
    """Keeps a spreadsheet from taking text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def load(folder: Folder) -> Trial | None:
    if not (state := read_state(folder, _STATE)):
        return None
    kept = Kept([Saved(**saved) for saved in state.pop("kept")])
    pauses = [Pause(Saved(**pause["checkpoint"]), pause["config"]) for pause in state.pop("pauses")]
    text = folder.read("result.json") or b""
    if not text.endswith(b"\n") and text:  # the driver was killed as it wrote
        folder.write("result.json", text := text[: text.rfind(b"\n") + 1])
    rows = [json.loads(line) for line in text.splitlines()]
    config = pickle.loads(folder.read("params.pkl") or b"")
    trial = Trial(**state, config=config, folder=folder, kept=kept, pauses=pauses, rows=rows, _written=len(rows))
    if trial.status == "ERROR":
        trial.error = TuneError((folder.read("error.txt") or b"").decode())
        with suppress(Exception):
            trial.error = pickle.loads(folder.read("error.pkl") or b"")
    return trial


def read_result(folder: Folder) -> Result | None:
    trial = load(folder)
    return trial.result() if trial else None
