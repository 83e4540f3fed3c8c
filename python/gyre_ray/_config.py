"""The settings that a trainer and a tuner share."""

import os
import secrets
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _lacking
from ._checkpoint import CheckpointConfig
from ._storage import Folder, StrPath


@dataclass
class FailureConfig:
    max_failures: int = 0  # -1 for no limit
    fail_fast: bool = False  # for a tuner
    controller_failure_limit: int = -1  # nothing here can use it up: a job outlives a restart of the head


@dataclass
class RunConfig:
    name: str | None = None
    storage_path: StrPath | None = None
    storage_filesystem: Any = None
    failure_config: FailureConfig | None = None
    checkpoint_config: CheckpointConfig | None = None
    callbacks: Sequence[Any] | None = None
    worker_runtime_env: Mapping[str, Any] | None = None
    stop: Any = None  # for a tuner
    # These change only what Ray prints.
    verbose: Any = None
    progress_reporter: Any = None
    log_to_file: Any = None
    sync_config: Any = None

    def __post_init__(self) -> None:
        _lacking.arguments("RunConfig", "the job's log has the output", log_to_file=self.log_to_file)
        _lacking.arguments("RunConfig", "put the files in a checkpoint", sync_config=self.sync_config)
        self.failure_config = self.failure_config or FailureConfig()
        self.checkpoint_config = self.checkpoint_config or CheckpointConfig()

    def open(self, stem: str) -> tuple[str, Folder]:
        """Returns the run's name, which by default is a new one that begins with stem, and makes its folder."""
        name = self.name or f"{stem}{timestamp()}_{secrets.token_hex(2)}"
        folder = (Folder.at(self.storage_path or "~/ray_results", self.storage_filesystem) / name).make()
        folder.write(".validate_storage_marker", b"")
        if (upload := os.environ.get("GYRE_WORKING_DIR")) and folder.path.startswith(upload + "/"):
            print(
                f"gyre: {name} is stored in this job's own copy of its folder, where no later job can resume it; "
                "`gyre job outputs` fetches it once the job has ended",
                file=sys.stderr,
            )
        return name, folder


def timestamp() -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S")
