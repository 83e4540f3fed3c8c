"""Nested metrics, whose names are joined by slashes."""

import math
from collections.abc import Mapping
from typing import Any


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}/"))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def number(metrics: Mapping[str, Any], name: str) -> float:
    """Returns a metric's value, or NaN if it has none."""
    value = flatten(metrics).get(name)
    return math.nan if value is None else float(value)


def numbers_as_text(config: Mapping[str, Any] | None) -> dict[str, str]:
    """Returns what the dashboard shows of a config. Its text may be secret."""
    flat = flatten(config) if isinstance(config, Mapping) else {}
    return dict([(name[:200], str(value)) for name, value in flat.items() if isinstance(value, int | float)][:200])


def sign(mode: str | None) -> int:
    """Returns the factor that makes a higher score the better one."""
    if mode not in ("min", "max"):
        raise ValueError(f'the mode is {mode!r}; it must be "min" or "max"')
    return 1 if mode == "max" else -1
