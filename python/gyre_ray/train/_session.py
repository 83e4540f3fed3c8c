"""A worker of a training run."""

import inspect
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

from .. import _lacking, _payload, _session
from .._checkpoint import Checkpoint
from .._link import Report, link
from .._storage import Folder
from . import backend
from ._config import DataConfig
from ._ranks import END, Ranks

if TYPE_CHECKING:
    from ..data import DataIterator, Dataset

_BATCH_BYTES = 256 << 10


@dataclass
class Start:
    """What the driver tells each worker."""

    experiment: str
    secret: bytes
    reports: int
    gpus: float
    has_callbacks: bool


@dataclass
class ReportedCheckpoint:
    checkpoint: Checkpoint
    metrics: dict[str, Any]


class CheckpointUploadMode(Enum):
    SYNC = "SYNC"
    ASYNC = "ASYNC"
    NO_UPLOAD = "NO_UPLOAD"


class TrainContext(_session.Session):
    def __init__(self, start: Start, datasets: Mapping[str, "Dataset"], data_config: DataConfig) -> None:
        super().__init__(start.experiment, start.reports)
        self._datasets, self._data_config = datasets, data_config
        self._shards: dict[str, DataIterator] = {}
        self._has_saved, self._has_callbacks = False, start.has_callbacks
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._made = 0  # reports by this process
        place = [
            int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK")
        ]
        rank, size, local_rank, local_size, node_rank = place
        self.worker = worker = backend.Worker(
            rank, size, local_rank, local_size, node_rank, os.environ["GYRE_HOST"], start.gpus > 0, start.gpus,
            lambda value: self.ranks.gather("a meeting of its framework", value),
        )  # fmt: skip
        self.ranks = Ranks(rank, size, start.secret, lambda: worker.collectives() if worker.collectives else None)

    def get_world_rank(self) -> int:
        return self.worker.rank

    def get_world_size(self) -> int:
        return self.worker.world_size

    def get_local_rank(self) -> int:
        return self.worker.local_rank

    def get_local_world_size(self) -> int:
        return self.worker.local_world_size

    def get_node_rank(self) -> int:
        return self.worker.node_rank

    def __getattr__(self, name: str) -> Any:
        trial = dict.fromkeys(["get_trial_name", "get_trial_id", "get_trial_dir"], "pass it in train_loop_config")
        _lacking.name("TrainContext", name, trial)

    def shard(self, name: str | None) -> "DataIterator":
        if name is None and len(self._datasets) == 1:
            name = next(iter(self._datasets))
        if name is None or name not in self._datasets:
            raise KeyError(f"the trainer has no dataset {name!r}; its datasets are {list(self._datasets)}")
        if name not in self._shards:
            place = (self.worker.rank, self.worker.world_size) if self._data_config.splits(name) else (0, 1)
            self._shards[name] = self._datasets[name]._shard(*place, self.worker.device)
        return self._shards[name]

    def report(self, metrics: dict[str, Any], checkpoint: Checkpoint | None, name: str | None) -> None:
        if name:
            _ = Folder("the run's folder") / name  # so that the rank that gave a bad one is the one to fail
        self._made += 1
        place, first = f"its report {self._made}", self.worker.rank == 0
        with checkpoint.as_directory() if checkpoint else nullcontext() as files:
            own = metrics, (name or "") if checkpoint else None, bool(files and os.listdir(files))
            by_rank, names, filled = zip(*self.ranks.gather(place, own), strict=True)
            given = [each for each in names if each is not None]
            if first:
                self.plot(metrics)
                self._pass_on(Report(list(by_rank), next(filter(None, given), "") if given else None))
            else:
                self.reports += 1
            if not given:
                return
            if not first:
                link().tell({"step": self.reports})
            self.ranks.gather(place)  # the driver now expects the checkpoint
            if any(filled):
                self.store(files)
        self.ranks.gather(place)
        if first:
            link().ask("saved")
        self.ranks.gather(place)
        self._has_saved = True

    def _pass_on(self, report: Report) -> None:
        """Saves the trip to the driver for a report that nothing there is waiting for."""
        pickled = _payload.dumps(report)
        if self._unsent_bytes + len(pickled) > _BATCH_BYTES:
            self.flush()
        self._unsent.append(pickled)
        self._unsent_bytes += len(pickled)
        if report.checkpoint is not None or self._has_callbacks or self._unsent_bytes > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        unsent, self._unsent, self._unsent_bytes = self._unsent, [], 0
        if unsent:
            link().ask(unsent)

    def latest_checkpoint(self) -> Checkpoint | None:
        latest: Checkpoint | None = link().ask("latest") if self._has_saved else super().latest_checkpoint()
        return latest


def work(
    function: Callable[..., Any],
    train_loop_config: dict[str, Any] | None,
    backend_config: backend.BackendConfig,
    datasets: Mapping[str, "Dataset"],
    dataset_config: DataConfig,
) -> None:
    """Is what each worker runs."""
    _session.current = context = TrainContext(link().ask("start"), datasets, dataset_config)
    backend.current = context.worker
    with backend_config.running(context.worker):
        try:
            function(*([train_loop_config or {}] if inspect.signature(function).parameters else []))
        except SystemExit as exit:
            if exit.code:
                raise
        context.flush()
        context.ranks.gather(END)


def _context() -> TrainContext:
    if not isinstance(context := _session.session(), TrainContext):
        raise RuntimeError("this can be called only inside the function of a trainer, not that of a trial")
    return context


def get_context() -> Any:
    """Returns a TrainContext or, in the function of a trial, a TuneContext."""
    return _session.session()


def get_dataset_shard(dataset_name: str | None = None) -> "DataIterator":
    return _context().shard(dataset_name)


def get_all_reported_checkpoints(consistency_mode: Any = None) -> list[ReportedCheckpoint]:
    """Both of Ray's modes mean the same here, since a checkpoint is committed when report returns."""
    _context()
    return [ReportedCheckpoint(*each) for each in link().ask("checkpoints")]


def report(
    metrics: Mapping[str, Any],
    checkpoint: Checkpoint | None = None,
    checkpoint_dir_name: str | None = None,
    checkpoint_upload_mode: CheckpointUploadMode = CheckpointUploadMode.SYNC,
    delete_local_checkpoint_after_upload: bool | None = None,
    checkpoint_upload_fn: Any = None,
    validation: Any = False,
) -> None:
    """Waits for every rank's report. When it returns, the checkpoint is in the run's folder."""
    _lacking.arguments("report", "validate in the training function", validation=validation)
    _lacking.arguments("report", checkpoint_upload_fn=checkpoint_upload_fn)
    if checkpoint_upload_mode is CheckpointUploadMode.NO_UPLOAD:
        raise NotImplementedError(_lacking.describe("NO_UPLOAD", "report the folder, or its path as a metric"))
    _session.report(metrics, checkpoint, checkpoint_dir_name)
    if delete_local_checkpoint_after_upload is None:
        delete_local_checkpoint_after_upload = checkpoint_upload_mode is CheckpointUploadMode.ASYNC
    if checkpoint and delete_local_checkpoint_after_upload and not checkpoint.folder.remote:
        shutil.rmtree(checkpoint.path, ignore_errors=True)
