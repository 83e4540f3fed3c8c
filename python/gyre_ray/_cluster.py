"""The cluster that a script uses: that of its job, the one at an address, or a private one on this machine."""

import atexit
import hashlib
import json
import os
import subprocess
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _bridge, _lacking


@dataclass
class Cluster:
    address: str
    env: dict[str, str]  # for the gyre processes that talk to it
    job: str  # that this script runs in, or ""
    runtime_env: dict[str, Any]
    private: _bridge.Bridge | None = None
    pid: int = field(default_factory=os.getpid)

    def status(self) -> dict[str, Any]:
        process = _bridge.start("status", "--json", env=self.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, error = process.communicate()
        if process.returncode:
            raise ConnectionError(error.decode(errors="replace").strip())
        status: dict[str, Any] = json.loads(out)
        return status

    @property
    def dashboard_url(self) -> str:
        return self.address

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        shutdown()


_current: Cluster | None = None
_starting = threading.RLock()

# These set up Ray's own processes, and change no result.
_HARMLESS = {
    "include_dashboard", "dashboard_host", "dashboard_port", "configure_logging", "logging_level", "logging_format",
    "logging_config", "log_to_driver", "namespace", "object_store_memory", "object_spilling_directory", "_temp_dir",
    "_memory", "_system_config",
}  # fmt: skip


def init(
    address: str | None = None,
    *,
    num_cpus: float | None = None,
    num_gpus: float | None = None,
    resources: Mapping[str, float] | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    ignore_reinit_error: bool = False,
    **others: Any,
) -> Cluster:
    """Connects to a cluster, or starts one on this machine. A trainer or a tuner calls it, if the script has not."""
    global _current
    _lacking.arguments("ray.init", **{name: value for name, value in others.items() if name not in _HARMLESS})
    with _starting:
        if _current and not ignore_reinit_error:
            raise RuntimeError("ray.init was called twice; call ray.shutdown first, or pass ignore_reinit_error=True")
        if not _current:
            offer = {"cpus": num_cpus, "gpus": num_gpus, "resources": json.dumps(resources) if resources else None}
            flags = [f"--{name}={value}" for name, value in offer.items() if value is not None]
            _current = _connect(address, flags, dict(runtime_env or {}))
        return _current


def _connect(address: str | None, flags: list[str], runtime_env: dict[str, Any]) -> Cluster:
    own = os.environ.get("GYRE_ADDRESS", "")
    if address == "local" or not address and not own:
        bridge = _bridge.Bridge("head", *flags, env={})
        head = bridge.receive()
        env = {"GYRE_ADDRESS": head["address"], "GYRE_TOKEN_FILE": head["token_file"], "GYRE_TOKEN": ""}
        return Cluster(head["address"], env, "", runtime_env, bridge)
    if flags:
        raise ValueError("a cluster that is running has its resources already: leave num_cpus and the like out of init")
    if address and address.startswith("ray://"):
        raise ValueError(_lacking.describe("ray:// addresses", "give the head's http:// address"))
    if address and address not in ("auto", own, os.environ.get("RAY_ADDRESS")):
        cluster = Cluster(address, {"GYRE_ADDRESS": address}, "", runtime_env)
    else:
        cluster = Cluster(own, {}, os.environ.get("GYRE_JOB_ID", ""), runtime_env)
    if not cluster.job:
        cluster.address = cluster.status()["address"]
    return cluster


def current() -> Cluster:
    return init(ignore_reinit_error=True)


def is_initialized() -> bool:
    return _current is not None or "GYRE_PAYLOAD" in os.environ


@atexit.register
def shutdown() -> None:
    """Leaves the cluster, and stops it if it is this script's own."""
    global _current
    cluster, _current = _current, None
    if cluster and cluster.private and cluster.pid == os.getpid():
        cluster.private.close()


def nodes() -> list[dict[str, Any]]:
    return [
        {
            "NodeID": hashlib.sha224(node["name"].encode()).hexdigest(),
            "NodeName": node["name"],
            "NodeManagerHostname": node["name"],
            "NodeManagerAddress": node["host"],
            "Alive": _is_alive(node),
            "alive": _is_alive(node),
            "Resources": _positive(node["total"]) if _is_alive(node) else {},
            "Labels": {},
        }
        for node in current().status()["nodes"]
    ]


def _is_alive(node: Mapping[str, Any]) -> bool:
    return node["state"].upper() in ("ALIVE", "DRAINING")


def _positive(amounts: Mapping[str, float]) -> dict[str, float]:
    return {name: float(amount) for name, amount in amounts.items() if amount > 0}


def cluster_resources() -> dict[str, float]:
    return _positive(current().status()["total"])


def available_resources() -> dict[str, float]:
    status = current().status()
    return _positive(Counter(status["total"]) - Counter(status["used"]))


def get_gpu_ids() -> list[str]:
    return [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
