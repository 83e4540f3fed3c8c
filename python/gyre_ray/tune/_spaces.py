"""Search spaces. Gyre's search picks an index for each grid and a place from 0 to 1 for each other space."""

import copy
import inspect
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..train._config import ScalingConfig

Path = tuple[Any, ...]


@dataclass(frozen=True)
class Domain:
    at: Callable[[float], Any]  # the inverse of its distribution function

    def sample(self) -> Any:
        return self.at(random.random())


@dataclass(frozen=True)
class _Dependent:
    function: Callable[..., Any]


def _checked(lower: float, upper: float, log: bool = False) -> None:
    if not (math.isfinite(lower) and math.isfinite(upper) and lower <= upper) or log and lower <= 0:
        raise ValueError(f"{lower} to {upper} is no range{' above zero' if log else ''}")


def _quantized(domain: Domain, q: float, lower: float = -math.inf, upper: float = math.inf) -> Domain:
    if not q > 0:
        raise ValueError(f"the step is {q}; it must be more than 0")
    if math.isfinite(lower):
        lower, upper = math.ceil(lower / q - 1e-9), math.floor(upper / q + 1e-9)
        if lower > upper:
            raise ValueError(f"the range has no multiple of {q}")
    return Domain(lambda place: min(max(round(domain.at(place) / q), lower), upper) * q)


def uniform(lower: float, upper: float) -> Domain:
    _checked(lower, upper)
    return Domain(lambda place: lower + place * (upper - lower))


def loguniform(lower: float, upper: float, base: float | None = None) -> Domain:
    """The distribution is the same in every base."""
    _checked(lower, upper, log=True)
    return Domain(lambda place: min(lower * math.pow(upper / lower, place), float(upper)))


def randn(mean: float = 0.0, sd: float = 1.0) -> Domain:
    from statistics import NormalDist

    normal = NormalDist(mean, sd)
    return Domain(lambda place: normal.inv_cdf(min(max(place, 1e-16), 1 - 1e-16)))


def _whole(domain: Domain, lower: int, upper: int) -> Domain:
    if upper <= lower:
        raise ValueError(f"the range from {lower} to {upper} is empty, since it leaves out its upper end")
    return Domain(lambda place: min(math.floor(domain.at(place)), math.ceil(upper) - 1))


def randint(lower: int, upper: int) -> Domain:
    return _whole(uniform(lower, upper), lower, upper)


def lograndint(lower: int, upper: int, base: float | None = None) -> Domain:
    return _whole(loguniform(lower, upper), lower, upper)


def quniform(lower: float, upper: float, q: float) -> Domain:
    return _quantized(uniform(lower, upper), float(q), lower, upper)


def qloguniform(lower: float, upper: float, q: float, base: float | None = None) -> Domain:
    return _quantized(loguniform(lower, upper), float(q), lower, upper)


def qrandn(mean: float, sd: float, q: float) -> Domain:
    return _quantized(randn(mean, sd), float(q))


def qrandint(lower: int, upper: int, q: int = 1) -> Domain:
    """Includes its upper end, unless the step is 1."""
    return randint(lower, upper) if q == 1 else _quantized(uniform(lower, upper), q, lower, upper)


def qlograndint(lower: int, upper: int, q: int, base: float | None = None) -> Domain:
    return lograndint(lower, upper) if q == 1 else _quantized(loguniform(lower, upper), q, lower, upper)


def choice(categories: Iterable[Any]) -> Domain:
    if not (values := list(categories)):
        raise ValueError("choice has nothing to choose from")
    return Domain(lambda place: values[min(int(place * len(values)), len(values) - 1)])


def grid_search(values: Iterable[Any]) -> dict[str, list[Any]]:
    return {"grid_search": list(values)}


def sample_from(func: Callable[..., Any]) -> _Dependent:
    return _Dependent(func)


def _is_grid(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["grid_search"]


def _is_space(value: Any) -> bool:
    return isinstance(value, Domain | _Dependent) or _is_grid(value)


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict | ScalingConfig):
        return (value if isinstance(value, dict) else vars(value)).items()
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _spaces(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if _is_space(value):
        yield path, value
        return
    for key, child in _children(value):
        yield from _spaces(child, (*path, key))


def _replaced(value: Any, path: Path, new: Any) -> Any:
    """Copies only what is on the path."""
    if not path:
        return new
    changed = list(value) if isinstance(value, tuple) else copy.copy(value)
    inner = vars(changed) if isinstance(changed, ScalingConfig) else changed
    inner[path[0]] = _replaced(inner[path[0]], path[1:], new)
    return tuple(changed) if isinstance(value, tuple) else changed


class _UnresolvedError(Exception):
    pass


class _View(dict[Any, Any]):
    """The config as a function of sample_from sees it. Older guides write spec.config.name."""

    def __getitem__(self, key: Any) -> Any:
        value = super().__getitem__(key)
        if _is_space(value):
            raise _UnresolvedError
        return _View(value) if isinstance(value, dict) else value

    def __getattr__(self, name: str) -> Any:
        return self if name == "config" and name not in self else self[name]


class Space:
    def __init__(self, param_space: Mapping[str, Any]) -> None:
        self._template = dict(param_space)
        # The search varies its last name fastest, and Ray the first of its grids by name.
        found = [(path, space) for path, space in _spaces(self._template) if not isinstance(space, _Dependent)]
        found.sort(key=lambda axis: [str(key) for key in axis[0]])
        self._axes = {f"{99_999 - i:05d}": axis for i, axis in enumerate(found)}
        grids = [space["grid_search"] for _, space in found if _is_grid(space)]
        if any(_is_grid(inner) for grid in grids for _, inner in _spaces(list(grid))):
            raise ValueError("a grid_search cannot hold another; list every combination in the outer one")
        self.points = math.prod(map(len, grids))
        if not self.points:
            raise ValueError("a grid_search has no values")

    def for_search(self) -> dict[str, Any]:
        return {
            name: {"grid": list(range(len(space["grid_search"])))} if _is_grid(space) else "uniform:0,1"
            for name, (_, space) in self._axes.items()
        } or {"none": [0]}

    def resolve(self, picks: Mapping[str, float]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns a trial's config, and the values in it that were searched for, by their last key."""
        config, chosen = self._template, {}
        for name, (path, space) in self._axes.items():
            value = space["grid_search"][picks[name]] if _is_grid(space) else space.at(picks[name])
            config, chosen[str(path[-1])] = _replaced(config, path, value), value
        while left := list(_spaces(config)):  # sample_from, and spaces inside a choice
            before = config
            for path, space in left:
                try:
                    value = _draw(space, config)
                except _UnresolvedError:
                    continue
                config, chosen[str(path[-1])] = _replaced(config, path, value), value
            if config is before:
                raise ValueError(f"the functions of sample_from at {[path for path, _ in left]} depend on each other")
        return dict(config), chosen


def _draw(space: Any, config: dict[str, Any]) -> Any:
    if isinstance(space, Domain):
        return space.sample()
    if _is_grid(space):
        raise ValueError("a grid_search cannot be inside a choice or come from sample_from")
    return space.function(*([_View(config)] if inspect.signature(space.function).parameters else []))
