"""The settings of Gyre's schedulers, under Ray's names."""

import copy
import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ... import _imports, _lacking
from .._spaces import Domain, choice, sample_from


@dataclass
class FIFOScheduler:
    time_attr: str = "training_iteration"
    metric: str | None = None
    mode: str | None = None

    def settings(self) -> dict[str, Any]:
        """Returns fields of Go's tune.Config."""
        return {}

    def position(self, time: float, last: int) -> int:
        """Returns the number that the search knows a report by, or 0 to leave it out. last is the one before."""
        return int(time)


TrialScheduler = FIFOScheduler


@dataclass
class ASHAScheduler(FIFOScheduler):
    max_t: float = 100
    grace_period: float = 1
    reduction_factor: float = 4
    brackets: int = 1
    stop_last_trials: bool = True

    def __post_init__(self) -> None:
        _lacking.arguments("ASHAScheduler", "one bracket is the usual choice", brackets=self.brackets != 1)
        if not 0 < self.grace_period <= self.max_t:
            raise ValueError(f"grace_period is {self.grace_period}; it must be more than 0, and at most max_t")
        if self.reduction_factor < 2 or self.reduction_factor % 1:
            raise ValueError(f"reduction_factor is {self.reduction_factor}; it must be a whole number from 2")

    def settings(self) -> dict[str, Any]:
        return {
            "Scheduler": "asha-stop",
            "Grace": 1,
            "Reduction": int(self.reduction_factor),
        }

    def position(self, time: float, last: int) -> int:
        """Gives only the first report at each rung."""
        rung, factor = 1, int(self.reduction_factor)
        while rung * factor * self.grace_period <= time:
            rung *= factor
        return rung if time >= self.grace_period and rung > last else 0


AsyncHyperBandScheduler = ASHAScheduler


@dataclass
class MedianStoppingRule(FIFOScheduler):
    time_attr: str = "time_total_s"
    grace_period: float = 60.0
    min_samples_required: int = 3
    min_time_slice: int = 0
    hard_stop: bool = True

    def __post_init__(self) -> None:
        _lacking.arguments("MedianStoppingRule", min_time_slice=self.min_time_slice > 0, hard_stop=not self.hard_stop)

    def settings(self) -> dict[str, Any]:
        grace = max(1, math.ceil(self.grace_period / self._unit))
        return {"Scheduler": "median", "Grace": grace, "MinPeers": max(1, self.min_samples_required)}

    @property
    def _unit(self) -> float:
        return max(min(self.grace_period, 1), self.grace_period / 100) or 1

    def position(self, time: float, last: int) -> int:
        return int(time / self._unit)


@dataclass
class PopulationBasedTraining(FIFOScheduler):
    """Gyre's search picks which trial copies which, always in step. This perturbs the copy's config."""

    time_attr: str = "time_total_s"
    perturbation_interval: float = 60.0
    burn_in_period: float = 0.0
    hyperparam_mutations: dict[str, Any] = field(default_factory=dict)
    quantile_fraction: float = 0.25
    resample_probability: float = 0.25
    perturbation_factors: tuple[float, float] = (1.2, 0.8)
    custom_explore_fn: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    log_config: bool = True
    require_attrs: bool = True
    synch: bool = False

    def __post_init__(self) -> None:
        _lacking.arguments("PopulationBasedTraining", burn_in_period=self.burn_in_period > 0)
        if not self.hyperparam_mutations and not self.custom_explore_fn:
            raise ValueError("PopulationBasedTraining needs hyperparam_mutations or a custom_explore_fn")
        if not 0 < self.quantile_fraction <= 0.5 or self.perturbation_interval <= 0:
            raise ValueError("quantile_fraction must be above 0 and at most 0.5, and perturbation_interval above 0")
        self.completed({})

    def settings(self) -> dict[str, Any]:
        return {"Scheduler": "pbt", "Interval": 1, "Quantile": self.quantile_fraction}

    def position(self, time: float, last: int) -> int:
        return int(time / self.perturbation_interval)

    def completed(self, space: Mapping[str, Any], mutations: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Returns a search space that also has each key that is only among the mutations."""
        space = dict(space)
        for key, mutation in (self.hyperparam_mutations if mutations is None else mutations).items():
            if isinstance(mutation, dict):
                space[key] = self.completed(space.get(key, {}), mutation)
            elif isinstance(mutation, list | tuple):
                space.setdefault(key, choice(mutation))
            elif isinstance(mutation, Domain) or callable(mutation):
                space.setdefault(key, mutation if isinstance(mutation, Domain) else sample_from(mutation))
            else:
                raise TypeError(f"the mutation of {key!r} must be a list, a dict, a search space or a function")
        return space

    def explore(self, config: dict[str, Any], chance: random.Random) -> dict[str, Any]:
        config = self._perturbed(config, self.hyperparam_mutations, chance)
        return self.custom_explore_fn(copy.deepcopy(config)) if self.custom_explore_fn else config

    def _perturbed(self, config: dict[str, Any], mutations: Mapping[str, Any], chance: random.Random) -> dict[str, Any]:
        config = dict(config)
        for key, mutation in mutations.items():
            was, anew = config[key], chance.random() < self.resample_probability
            if isinstance(mutation, dict):
                config[key] = self._perturbed(was, mutation, chance)
            elif isinstance(mutation, list | tuple) and (anew or was not in mutation):
                config[key] = chance.choice(mutation)
            elif isinstance(mutation, list | tuple):
                config[key] = mutation[min(max(mutation.index(was) + chance.choice([-1, 1]), 0), len(mutation) - 1)]
            elif anew or not isinstance(was, int | float):
                config[key] = mutation.at(chance.random()) if isinstance(mutation, Domain) else mutation()
            else:
                config[key] = type(was)(was * chance.choice(self.perturbation_factors))
        return config


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
