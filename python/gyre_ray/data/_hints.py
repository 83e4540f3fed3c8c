"""Ray's settings for where and how fast a step runs. They cannot change a result, so they are accepted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from .. import _lacking

_HINTS = frozenset(
    "accelerator_type compute concurrency local_read locality_hints max_concurrency max_restarts max_retries "
    "max_task_retries memory num_blocks num_cpus num_gpus override_num_blocks parallelism prefetch_batches resources "
    "scheduling_strategy zero_copy_batch".split()
)


def check(function: str, given: Mapping[str, Any]) -> None:
    """Refuses each of the arguments that is set and is not a hint."""
    given = {**given, **(given.get("ray_remote_args") or {}), "ray_remote_args": None}
    _lacking.arguments(function, **{name: value for name, value in given.items() if name not in _HINTS})


@dataclass
class TaskPoolStrategy:
    size: int | None = None


@dataclass(kw_only=True)
class ActorPoolStrategy:
    size: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    initial_size: int | None = None
    max_tasks_in_flight_per_actor: int | None = None


class _Settings:
    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__annotations__:
            _lacking.name(type(self).__name__, name, {name: "leave it out"})
        super().__setattr__(name, value)


@dataclass
class ExecutionOptions(_Settings):
    preserve_order: bool = True
    verbose_progress: bool = False


@dataclass
class DataContext(_Settings):
    execution_options: ExecutionOptions = field(default_factory=ExecutionOptions)
    enable_progress_bars: bool = False
    enable_operator_progress_bars: bool = False
    print_on_execution_start: bool = False
    verbose_stats_logs: bool = False
    _current: ClassVar["DataContext"]

    @staticmethod
    def get_current() -> "DataContext":
        return DataContext._current


DataContext._current = DataContext()
