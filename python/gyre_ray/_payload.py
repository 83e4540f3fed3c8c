"""The function that a job's processes run, as a file: first how to import what it needs, and then its pickle."""

import hashlib
import json
import os
import pickle
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any, NamedTuple

# A worker has values of its own for these.
_PER_WORKER = re.compile(r"CUDA_VISIBLE_DEVICES|TF_CONFIG|(GYRE|MASTER|TORCHELASTIC)_.*|(\w+_)?(RANK|WORLD_SIZE)")
_UPLOAD = "\0"  # stands for the job's working folder, whose path differs between nodes


class Payload(NamedTuple):
    descriptor: int  # the file has no name, so nothing is left of it if the driver is killed
    sha256: str


def dumps(value: Any) -> bytes:
    try:
        import cloudpickle
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "Gyre sends functions to workers with cloudpickle: `pip install cloudpickle` on every node"
        ) from None
    return bytes(cloudpickle.dumps(value, protocol=5))


def _blame(name: str, value: Any, seen: set[int]) -> str | None:
    """Returns the path to the innermost part of a value that cannot be pickled, or None."""
    if id(value) in seen:
        return None
    seen.add(id(value))
    with suppress(Exception):
        dumps(value)
        return None
    parts: Mapping[Any, Any] = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    if isinstance(value, FunctionType):
        parts = {used: value.__globals__[used] for used in value.__code__.co_names if used in value.__globals__}
        for used, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):
                parts[used] = cell.cell_contents
    inner = next(filter(None, (_blame(str(key), part, seen) for key, part in parts.items())), None)
    return f"{name}, which holds {inner}" if inner else f"{name} (a {type(value).__name__})"


def _portable(path: str) -> str:
    upload, path = os.environ.get("GYRE_WORKING_DIR"), os.path.abspath(path)
    return _UPLOAD + path.removeprefix(upload) if upload and f"{path}/".startswith(f"{upload}/") else path


def _own_variables() -> dict[str, str]:
    """Returns the variables that the script has set since it started."""
    try:
        with open("/proc/self/environ", "rb") as file:
            first = set(os.fsdecode(file.read()).split("\0"))
    except OSError:
        return {}
    return {k: v for k, v in os.environ.items() if f"{k}={v}" not in first and not _PER_WORKER.fullmatch(k)}


@contextmanager
def written(main: Callable[..., None], parts: dict[str, Any]) -> Iterator[Payload]:
    """Gives a file that makes a worker call main with the parts as arguments."""
    installed = tuple({sys.prefix + "/", sys.base_prefix + "/"})
    setting = {
        "python": sys.version_info[:2],
        "path": [_portable(entry) for entry in sys.path if not entry.startswith(installed)],
        "cwd": _portable(os.environ.get("TUNE_ORIG_WORKING_DIR") or os.getcwd()),
        "variables": _own_variables(),
    }
    dumps(None)
    try:
        pieces = [pickle.dumps(setting), dumps((main, parts))]
    except Exception as error:
        culprit = next(filter(None, (_blame(name, part, set()) for name, part in parts.items())), "the function")
        raise TypeError(
            f"cannot pickle {culprit} to send it to the workers ({error}); create it inside the function"
        ) from error
    digest = hashlib.sha256()
    with tempfile.TemporaryFile() as file:
        while pieces:
            digest.update(pieces[0])
            file.write(pieces.pop(0))
        file.flush()
        yield Payload(file.fileno(), digest.hexdigest())


def load(path: str) -> Callable[[], None]:
    """Makes this process import as the driver does, and returns what it is to run."""

    def local(entry: str) -> str:
        return entry.replace(_UPLOAD, os.environ.get("GYRE_WORKING_DIR", ""))

    with open(path, "rb") as file:
        setting, host = pickle.load(file), socket.gethostname()
        if setting["python"] != sys.version_info[:2]:
            theirs = ".".join(map(str, setting["python"]))
            raise RuntimeError(f"the script runs on Python {theirs}, and {host} has {sys.version} in {sys.executable}")
        job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
        given = job.get("runtime_env", {}).get("env_vars", {})
        os.environ.update({name: value for name, value in setting["variables"].items() if name not in given})
        entries = [entry for entry in map(local, setting["path"]) if os.path.exists(entry)]
        sys.path[:] = dict.fromkeys(entries + sys.path)
        with suppress(OSError):
            os.chdir(local(setting["cwd"]))
        try:
            main, parts = pickle.load(file)
        except ModuleNotFoundError as missing:
            raise ModuleNotFoundError(
                f"{host} lacks the module {missing.name!r}, which the function needs: install it for {sys.executable} "
                "there, or add it to the pip or the working_dir of the job's runtime_env",
                name=missing.name,
            ) from missing
    return lambda: main(**parts)
