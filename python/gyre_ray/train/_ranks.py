"""The link between the ranks of a run, on which they meet to exchange small values. Rank 0 hosts it."""

import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from .. import _payload
from .._link import FinalError

END = "the end of its function"

_BEAT = 1.0  # seconds between a rank's counts of its collectives
_OVERTAKEN = 10.0  # for which a rank must stay in a collective that another has skipped, to count as stuck
_WARN = 60.0
_LOST = 60.0  # for Gyre to stop this process after another has died
_TIMEOUT = float(os.environ.get("RAY_TRAIN_COLLECTIVE_TIMEOUT_S", 1800))
_ADVICE = "every rank must call report equally often, with no checkpoint if it has none, and take equally many steps"


@dataclass
class _Arrival:
    place: str
    collectives: int | None
    value: bytes


class _Host:
    """Lets the ranks go on once all have arrived, or tells them why they never will."""

    def __init__(self, address: tuple[str, int], size: int, secret: bytes) -> None:
        self._size, self._secret = size, secret
        self._server = socket.create_server(address, family=_family(address[0]))
        self._lock = threading.Lock()
        self._peers: dict[int, Connection] = {}
        self._waiting: dict[int, _Arrival] = {}
        self._since = self._warned = 0.0
        self._counts: dict[int, tuple[int | None, float]] = {}  # each rank's collectives, and when they last changed
        self._in_step = True  # the counts were equal at every meeting, as they are not with sends between two ranks
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=[_wrap(self._server.accept()[0])], daemon=True).start()

    def _serve(self, peer: Connection) -> None:
        with suppress(EOFError, OSError, AuthenticationError):
            deliver_challenge(peer, self._secret)
            answer_challenge(peer, self._secret)
            self._peers[rank := peer.recv()] = peer
            while True:
                message = peer.recv()
                with self._lock:
                    if isinstance(message, _Arrival):
                        self._arrive(rank, message)
                    else:
                        self._check(rank, message)

    def _arrive(self, rank: int, arrival: _Arrival) -> None:
        if not self._waiting:
            self._since = self._warned = time.monotonic()
        for other, earlier in self._waiting.items():
            if earlier.place != arrival.place:
                self._waiting[rank] = arrival
                return self._release(f"rank {other} is at {earlier.place}, and rank {rank} at {arrival.place}")
        self._waiting[rank] = arrival
        if len(self._waiting) == self._size:
            self._in_step &= len({each.collectives for each in self._waiting.values()}) == 1
            self._release([self._waiting[each].value for each in range(self._size)])

    def _check(self, rank: int, count: int | None) -> None:
        now = time.monotonic()
        if self._counts.setdefault(rank, (count, now))[0] != count:
            self._counts[rank] = count, now
        if not self._waiting or rank in self._waiting:
            return
        other, arrival = next(iter(self._waiting.items()))
        where = f"rank {other} has waited {now - self._since:.0f} s at {arrival.place} for rank {rank}"
        ahead = count is not None and arrival.collectives is not None and count > arrival.collectives
        if ahead and self._in_step and now - max(self._since, self._counts[rank][1]) > _OVERTAKEN:
            self._release(f"{where}, which has gone on to a collective operation")
        elif arrival.place != END and 0 <= _TIMEOUT < now - self._since:
            self._release(f"{where}, and RAY_TRAIN_COLLECTIVE_TIMEOUT_S allows no longer")
        elif arrival.place != END and now - self._warned > _WARN:
            self._warned = now
            print(f"gyre: {where}", file=sys.stderr)

    def _release(self, outcome: list[bytes] | str) -> None:
        waiting, self._waiting = self._waiting, {}
        for rank in sorted(waiting, reverse=True):  # rank 0 comes last, since it may then exit
            with suppress(OSError):
                self._peers[rank].send(outcome)


def _wrap(connected: socket.socket) -> Connection:
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connected.setblocking(True)
    return Connection(connected.detach())


class Ranks:
    def __init__(self, rank: int, size: int, secret: bytes, collectives: Callable[[], int | None]) -> None:
        self._collectives, self._sending = collectives, threading.Lock()
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if rank == 0:
            _Host((_listening_address(address[0]), address[1]), size, secret)
        deadline = time.monotonic() + max(_TIMEOUT, _LOST)
        while True:
            try:
                self._host = _wrap(socket.create_connection(address, timeout=_LOST))
                break
            except OSError as error:  # rank 0 may still be installing its packages
                if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                    raise ConnectionError(f"rank {rank} cannot reach rank 0 at {address}: {error}") from None
                time.sleep(0.005)
        answer_challenge(self._host, secret)
        deliver_challenge(self._host, secret)
        self._host.send(rank)
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        with suppress(OSError):
            while True:
                time.sleep(_BEAT)
                self._send(self._collectives())

    def _send(self, message: _Arrival | int | None) -> None:
        with self._sending:
            self._host.send(message)

    def gather(self, place: str, value: Any = None) -> list[Any]:
        """Waits until every rank has come to the same place, and returns their values."""
        arrival = _Arrival(place, self._collectives(), _payload.dumps(value))
        try:
            self._send(arrival)
            outcome = self._host.recv()
        except (EOFError, OSError):
            time.sleep(_LOST)  # so that the failure that gets reported is rank 0's
            raise ConnectionError(f"rank 0 has gone, while this rank was at {place}") from None
        if isinstance(outcome, str):
            raise FinalError(f"{outcome}; {_ADVICE}")
        return [pickle.loads(each) for each in outcome]


def _listening_address(advertised: str) -> str:
    """Returns the address itself, unless it belongs to a gateway in front of this machine."""
    with suppress(OSError), socket.create_server((advertised, 0), family=_family(advertised)):
        return advertised
    return "::" if ":" in advertised else ""


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET
