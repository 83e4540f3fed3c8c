"""The names that older guides import from ray.air."""

from typing import Any

from .. import _imports
from .. import train as session
from ..train import Checkpoint, CheckpointConfig, FailureConfig, Result, RunConfig, ScalingConfig

__all__ = ["Checkpoint", "CheckpointConfig", "FailureConfig", "Result", "RunConfig", "ScalingConfig", "session"]


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
