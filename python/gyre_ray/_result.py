"""What a training run or a trial ends with."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ._checkpoint import Checkpoint, Kept, checkpoint_in
from ._metrics import number, sign
from ._storage import Folder, StrPath


@dataclass(repr=False)
class Result:
    metrics: dict[str, Any] | None
    error: BaseException | None
    _folder: Folder
    _kept: Kept
    _rows: list[dict[str, Any]]

    @classmethod
    def from_path(cls, path: StrPath, storage_filesystem: Any = None) -> "Result":
        """Reads the result of a training run or of a trial from its folder."""
        from .train._run import read_result
        from .tune._trial import read_result as read_trial

        folder = Folder.at(path, storage_filesystem)
        if result := read_result(folder) or read_trial(folder):
            return result
        raise RuntimeError(f"{folder.path} is not the folder of a training run that has a checkpoint, nor of a trial")

    @property
    def path(self) -> str:
        return self._folder.path

    @property
    def filesystem(self) -> Any:
        return self._folder.filesystem

    @property
    def config(self) -> dict[str, Any] | None:
        return (self.metrics or {}).get("config")

    @property
    def checkpoint(self) -> Checkpoint | None:
        latest = self._kept.latest
        return checkpoint_in(self._folder / latest.name) if latest else None

    @property
    def best_checkpoints(self) -> list[tuple[Checkpoint, dict[str, Any]]]:
        return self._kept.inside(self._folder)

    @cached_property
    def metrics_dataframe(self) -> Any:
        import pandas

        return pandas.DataFrame(self._rows) if self._rows else None

    def get_best_checkpoint(self, metric: str, mode: str) -> Checkpoint:
        scored = [(sign(mode) * number(metrics, metric), checkpoint) for checkpoint, metrics in self.best_checkpoints]
        if not (scored := [pair for pair in scored if not math.isnan(pair[0])]):
            raise RuntimeError(f"no checkpoint in {self.path} was reported with the metric {metric!r}")
        return max(scored, key=lambda pair: pair[0])[1]

    def __repr__(self) -> str:
        error = f"  error={type(self.error).__name__!r},\n" if self.error else ""
        return f"Result(\n{error}  metrics={self.metrics!r},\n  path={self.path!r},\n  checkpoint={self.checkpoint}\n)"
