from typing import Any

from ... import _imports


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
