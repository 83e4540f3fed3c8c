"""A checkpoint, and the rule for which of a run's checkpoints to keep."""

import json
import math
import os
import tempfile
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from . import _lacking
from ._metrics import flatten, number, sign
from ._storage import Folder, StrPath

_METADATA = ".metadata.json"


class Checkpoint:
    """A folder of files, on a disk or in a bucket."""

    def __init__(self, path: StrPath, filesystem: Any = None) -> None:
        self.folder = Folder.at(path, filesystem)

    @classmethod
    def from_directory(cls, path: StrPath) -> "Checkpoint":
        return cls(path)

    @property
    def path(self) -> str:
        return self.folder.path

    @property
    def filesystem(self) -> Any:
        return self.folder.filesystem

    def to_directory(self, path: StrPath | None = None) -> str:
        target = os.path.normpath(path) if path else tempfile.mkdtemp(prefix="checkpoint_tmp_")
        os.makedirs(target, exist_ok=True)
        self.folder.copy_to(target)
        return target

    def as_directory(self) -> AbstractContextManager[str]:
        return self.folder.local()

    def get_metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.folder.read(_METADATA) or "{}"))

    def set_metadata(self, metadata: dict[str, Any]) -> None:
        self.folder.write(_METADATA, json.dumps(metadata).encode())

    def update_metadata(self, metadata: dict[str, Any]) -> None:
        self.set_metadata({**self.get_metadata(), **metadata})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkpoint) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        kind = self.folder.remote.type_name if self.folder.remote else "local"
        return f"Checkpoint(filesystem={kind}, path={self.path})"

    def __getattr__(self, name: str) -> Any:
        advice = "save files in a folder, and use from_directory and as_directory"
        _lacking.name("Checkpoint", name, dict.fromkeys(["to_dict", "to_bytes", "to_uri"], advice))


def checkpoint_in(folder: Folder) -> Checkpoint:
    return Checkpoint(folder.path, folder.remote)


@dataclass
class CheckpointConfig:
    num_to_keep: int | None = None
    checkpoint_score_attribute: str | None = None
    checkpoint_score_order: str = "max"
    checkpoint_frequency: int | None = None
    checkpoint_at_end: bool | None = None

    def __post_init__(self) -> None:
        sign(self.checkpoint_score_order)
        if self.num_to_keep is not None and self.num_to_keep < 1:
            raise ValueError(f"num_to_keep is {self.num_to_keep}; it must be at least 1, or None to keep all")
        _lacking.arguments(
            "CheckpointConfig",
            "report a checkpoint from the function",
            checkpoint_frequency=self.checkpoint_frequency or None,
            checkpoint_at_end=self.checkpoint_at_end,
        )


@dataclass
class Saved:
    name: str  # of its folder
    metrics: dict[str, Any]
    index: int  # of its report, from 0


@dataclass
class Kept:
    """The checkpoints that a run has, from the worst to the best."""

    all: list[Saved] = field(default_factory=list)
    _limit: int = 0

    @property
    def best(self) -> list[Saved]:
        """Leaves out the latest, if it is kept only for being that."""
        return self.all[-self._limit :]

    @property
    def latest(self) -> Saved | None:
        return max(self.all, key=lambda saved: saved.index, default=None)

    def add(self, new: Saved, config: CheckpointConfig) -> list[str]:
        """Returns the names of those to delete. The latest is always kept."""
        name = config.checkpoint_score_attribute

        def standing(saved: Saved) -> tuple[float, int]:
            score = sign(config.checkpoint_score_order) * number(saved.metrics, name) if name else 0
            return -math.inf if math.isnan(score) else score, saved.index

        ranked = sorted([saved for saved in self.all if saved.name != new.name] + [new], key=standing)
        self._limit = config.num_to_keep or 0
        if name and not any(name in flatten(saved.metrics) for saved in ranked):
            self._limit = 0
            warnings.warn(f"no checkpoint has the metric {name!r} to be ranked by, so all are kept", stacklevel=1)
        worst = [saved.name for saved in ranked[: -self._limit] if saved is not new]
        self.all = [saved for saved in ranked if saved.name not in worst]
        kept = [saved.name + "/" for saved in self.all]  # a script may nest its names
        return [old for old in worst if not any(k.startswith(old + "/") or old.startswith(k) for k in kept)]

    def inside(self, folder: Folder) -> list[tuple[Checkpoint, dict[str, Any]]]:
        return [(checkpoint_in(folder / saved.name), saved.metrics) for saved in self.best]
