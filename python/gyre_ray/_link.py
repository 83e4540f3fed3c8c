"""A worker's side of a job: the pipe to its supervisor, and through that the questions to its driver."""

import json
import os
import pickle
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _payload

_MAX_TRACEBACK = 100_000
_MAX_EXCEPTION = 1 << 20


@dataclass
class Report:
    metrics: list[dict[str, Any]]  # by rank
    checkpoint: str | None  # the name that the script gave it, which may be ""


class FinalError(RuntimeError):
    """An error that a restart would only repeat."""


class RemoteTraceback(Exception):
    """Shows, as the cause of an exception, where a worker raised it."""


@dataclass
class Failure:
    text: str
    pickled: bytes
    final: bool

    @staticmethod
    def of(error: BaseException, final: bool) -> "Failure":
        rank, pickled = os.environ.get("RANK"), b""
        with suppress(Exception):
            pickled = _payload.dumps(error)
        where = f"Rank {rank}, on" if rank else "On"
        text = f"{where} {socket.gethostname()}:\n{''.join(traceback.format_exception(error))[-_MAX_TRACEBACK:]}"
        return Failure(text, pickled if len(pickled) < _MAX_EXCEPTION else b"", final)

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError(self.text)
        with suppress(Exception):  # many exceptions cannot be rebuilt
            error = pickle.loads(self.pickled)
            error.__cause__ = RemoteTraceback(self.text)
        return error


class Link:
    def __init__(self) -> None:
        self._pipe = open(os.environ["GYRE_REPORT"], "wb")
        self.folder = os.path.dirname(os.environ["GYRE_REPORT"])  # this process's own, until it ends
        os.mkfifo(reply := os.path.join(self.folder, "python-reply"))
        self._replies = open(os.open(reply, os.O_RDWR), "rb")
        self._lock = threading.RLock()

    def tell(self, line: dict[str, Any]) -> None:
        with self._lock:
            self._pipe.write(json.dumps(line).encode() + b"\n")
            self._pipe.flush()

    def call(self, what: str, line: dict[str, Any]) -> None:
        """Returns when the supervisor has done what a line says."""
        with self._lock:
            self.tell({**line, "gyre_reply": "python-reply"})
            if refusal := json.loads(self._replies.readline()):
                raise RuntimeError(f"{what}: {refusal}")

    def ask(self, question: list[bytes] | Failure | str) -> Any:
        """Returns the driver's answer. A list has pickled reports."""
        with self._lock, open(os.path.join(self.folder, "python-question"), "x+b", buffering=0) as file:
            try:
                file.write(pickle.dumps(question))
                self.call("a report did not reach the driver", {"gyre_question": "python-question"})
                file.seek(0)
                return pickle.loads(file.readall())
            finally:
                os.unlink(file.name)


_link: Link | None = None


def link() -> Link:
    global _link
    _link = _link or Link()
    return _link
