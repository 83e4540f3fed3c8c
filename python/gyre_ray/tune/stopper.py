"""What RunConfig's stop may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _lacking
from .._metrics import number


class Stopper:
    """Is called in the driver, with each report."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        raise NotImplementedError

    def stop_all(self) -> bool:
        return False


@dataclass
class FunctionStopper(Stopper):
    function: Callable[[str, dict[str, Any]], bool]

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.function(trial_id, result)


def MaximumIterationStopper(max_iter: int) -> Stopper:
    return _stopper({"training_iteration": max_iter})


def _stopper(stop: Any) -> Stopper:
    if isinstance(stop, Mapping | None):
        return FunctionStopper(lambda _, result: any(number(result, k) >= v for k, v in (stop or {}).items()))
    if not callable(stop):
        raise TypeError(f"stop must be a dict, a function or a Stopper, not a {type(stop).__name__}")
    return stop if isinstance(stop, Stopper) else FunctionStopper(stop)


def __getattr__(name: str) -> Any:
    _lacking.name(__name__, name, {name: "extend Stopper, or give stop a function of the trial's id and its result"})
