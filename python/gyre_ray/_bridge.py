"""The driver's connection to a gyre process, which does the work. Go's package pybridge is the other end."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any


def start(*arguments: str, env: Mapping[str, str], **options: Any) -> "subprocess.Popen[bytes]":
    # In a session of its own it does not get Ctrl-C, so the driver can still ask it to stop a job.
    command = [os.environ.get("GYRE_BINARY", "gyre"), *arguments]
    try:
        return subprocess.Popen(command, env={**os.environ, **env}, start_new_session=True, **options)
    except FileNotFoundError:
        raise RuntimeError("the gyre command is not on PATH; start the script with `gyre run -- python ...`") from None


class Bridge:
    def __init__(self, *arguments: str, env: Mapping[str, str], files: Sequence[int] = ()) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = start("bridge", *arguments, env=env, stdin=theirs, pass_fds=files)
        self._lines = self._socket.makefile("rb")
        self._sending = threading.Lock()

    def send(self, **message: Any) -> None:
        """May be called by any thread. If the process has gone, receive says why."""
        with self._sending, suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        line = b""
        with suppress(ConnectionError):
            line = self._lines.readline()
        if not line:
            raise RuntimeError(f"the gyre process of this script ended with status {self._process.wait()}")
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            raise RuntimeError(message["error"])
        return message

    def close(self) -> None:
        """Returns when the process has stopped its work."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)  # a forked child may have the socket open too
        self._process.wait()
        self._lines.close()
        self._socket.close()
