"""Ray Tune's interface."""

from typing import Any

from .. import _imports
from .._checkpoint import Checkpoint, CheckpointConfig
from .._config import FailureConfig, RunConfig
from .._result import Result
from .._session import get_checkpoint
from ._session import TuneContext, get_context, report
from ._spaces import (
    choice,
    grid_search,
    lograndint,
    loguniform,
    qlograndint,
    qloguniform,
    qrandint,
    qrandn,
    quniform,
    randint,
    randn,
    sample_from,
    uniform,
)
from ._trainable import PlacementGroupFactory, with_parameters, with_resources
from ._trial import Callback, TuneError
from .result_grid import ResultGrid
from .stopper import Stopper
from .tune_config import TuneConfig
from .tuner import Tuner

__all__ = [
    "Callback", "Checkpoint", "CheckpointConfig", "CLIReporter", "FailureConfig", "PlacementGroupFactory", "Result",
    "ResultGrid", "RunConfig", "Stopper", "TuneConfig", "TuneContext", "TuneError", "Tuner", "choice", "get_checkpoint",
    "get_context", "grid_search", "lograndint", "loguniform", "qlograndint", "qloguniform", "qrandint", "qrandn",
    "quniform", "randint", "randn", "report", "sample_from", "uniform", "with_parameters", "with_resources",
]  # fmt: skip


class CLIReporter:
    """Changes only what Ray prints. Gyre prints a line for each trial that ends."""

    def __init__(self, **_: Any) -> None:
        pass


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
