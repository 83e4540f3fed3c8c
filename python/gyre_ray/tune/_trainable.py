"""What a trial runs, and the resources that it needs."""

import copy
import dataclasses
import inspect
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _lacking, _session
from .._checkpoint import Checkpoint, CheckpointConfig
from .._config import RunConfig
from ..train._config import ScalingConfig
from ..train._run import TrainRunContext, UserCallback
from ..train.data_parallel_trainer import DataParallelTrainer

Config = dict[str, Any]


@dataclass
class PlacementGroupFactory:
    """A trial takes the first bundle. A trainer that it starts asks for its own workers."""

    bundles: Sequence[Mapping[str, float]]
    strategy: str = "PACK"


@dataclass
class Trainable:
    function: Callable[..., Any]
    __name__: str
    resources: Any = field(default_factory=lambda: {"CPU": 1})
    parameters: dict[str, Any] = field(default_factory=dict)

    def __call__(self, config: Config) -> Any:
        return self.function(config, **self.parameters)

    def needs(self, config: Config) -> dict[str, float]:
        given = self.resources(config) if callable(self.resources) else self.resources
        given = dict(given.bundles[0] if isinstance(given, PlacementGroupFactory) else given)
        given.update(given.pop("custom_resources", {}))
        return {name.upper() if name in ("cpu", "gpu") else name: amount for name, amount in given.items()}

    def occupies(self, config: Config) -> tuple[int, dict[str, float]]:
        """Returns how many processes a trial has that take resources, and what each takes."""
        if isinstance(self.function, _Training):
            scaling = self.function.configured(config).scaling_config
            return scaling.bounds[0], scaling.resources
        return 1, self.needs(config)


def as_trainable(given: Any) -> Trainable:
    if isinstance(given, Trainable):
        return given
    if isinstance(given, DataParallelTrainer):
        return Trainable(_Training(given), type(given).__name__, resources={})
    if inspect.isclass(given) or not callable(given):
        raise TypeError(_lacking.describe(f"trainable like {given!r}", "give a function of the config, or a trainer"))
    if not inspect.signature(given).parameters:
        raise ValueError("the function of a trial must take its config as an argument")
    return Trainable(given, getattr(given, "__name__", "trainable"))


def with_parameters(trainable: Callable[..., Any], **kwargs: Any) -> Trainable:
    """Passes large values to each trial, which gets a copy of its own."""
    inner = as_trainable(trainable)
    return dataclasses.replace(inner, parameters={**inner.parameters, **kwargs})


def with_resources(trainable: Callable[..., Any], resources: Any) -> Trainable:
    if not isinstance(resources, Mapping | PlacementGroupFactory) and not callable(resources):
        raise TypeError(f"resources must be a dict or a function of the config, not a {type(resources).__name__}")
    return dataclasses.replace(as_trainable(trainable), resources=resources)


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    nested = {
        k: _merged(base[k], v) for k, v in changes.items() if isinstance(v, dict) and isinstance(base.get(k), dict)
    }
    return {**base, **changes, **nested}


class _Forward(UserCallback):
    def after_report(self, run_context: TrainRunContext, metrics: list[Config], checkpoint: Checkpoint | None) -> None:
        _session.report(metrics[0], checkpoint)


@dataclass
class _Training:
    """A trial that drives a trainer, whose arguments are the keys of its config."""

    trainer: DataParallelTrainer

    def configured(self, config: Config) -> DataParallelTrainer:
        trainer, config = copy.copy(self.trainer), dict(config)
        trainer.train_loop_config = _merged(trainer.train_loop_config or {}, config.pop("train_loop_config", {}))
        trainer.datasets = {**trainer.datasets, **config.pop("datasets", {})}
        scaling = config.pop("scaling_config", {})
        if not isinstance(scaling, ScalingConfig):
            scaling = dataclasses.replace(trainer.scaling_config, **scaling)
        trainer.scaling_config = scaling
        if config:
            raise ValueError(f"a trainer has no argument {next(iter(config))!r} to tune; put it in train_loop_config")
        return trainer

    def __call__(self, config: Config) -> None:
        trainer, trial = self.configured(config), _session.session()
        trainer.resume_from_checkpoint = trial.latest_checkpoint() or trainer.resume_from_checkpoint
        with tempfile.TemporaryDirectory(dir=trial.scratch) as folder:
            trainer.run_config = RunConfig(
                name=trial.experiment,
                storage_path=folder,
                checkpoint_config=CheckpointConfig(num_to_keep=1),
                callbacks=[*(c for c in trainer.run_config.callbacks or () if isinstance(c, UserCallback)), _Forward()],
                worker_runtime_env=trainer.run_config.worker_runtime_env,
            )
            trainer.fit()
