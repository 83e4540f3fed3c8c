"""The settings of Gyre's search algorithms, under Ray's names."""

from typing import Any

from ... import _imports
from .basic_variant import BasicVariantGenerator

__all__ = ["BasicVariantGenerator"]


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
