"""Ray Train's interface."""

from typing import Any

from .. import _imports
from .._checkpoint import Checkpoint, CheckpointConfig
from .._config import FailureConfig, RunConfig
from .._result import Result
from .._session import get_checkpoint
from ._config import DataConfig, ScalingConfig
from ._run import TrainingFailedError, UserCallback, WorkerGroupError
from ._session import (
    CheckpointUploadMode,
    ReportedCheckpoint,
    TrainContext,
    get_all_reported_checkpoints,
    get_context,
    get_dataset_shard,
    report,
)
from .backend import BackendConfig
from .data_parallel_trainer import DataParallelTrainer

TRAIN_DATASET_KEY = "train"

__all__ = [
    "TRAIN_DATASET_KEY",
    "BackendConfig",
    "Checkpoint",
    "CheckpointConfig",
    "CheckpointUploadMode",
    "DataConfig",
    "DataParallelTrainer",
    "FailureConfig",
    "ReportedCheckpoint",
    "Result",
    "RunConfig",
    "ScalingConfig",
    "TrainContext",
    "TrainingFailedError",
    "UserCallback",
    "WorkerGroupError",
    "get_all_reported_checkpoints",
    "get_checkpoint",
    "get_context",
    "get_dataset_shard",
    "report",
]


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
