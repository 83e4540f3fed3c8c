"""Gyre's stand-in for Ray Train, Tune and Data. Inside a Gyre job it is imported as ray."""

from typing import Any

from . import _imports
from ._cluster import available_resources, cluster_resources, get_gpu_ids, init, is_initialized, nodes, shutdown

__all__ = ["available_resources", "cluster_resources", "get_gpu_ids", "init", "is_initialized", "nodes", "shutdown"]
__version__ = "2.54.0"  # the release of Ray whose interface this is

_imports.install()


def __getattr__(name: str) -> Any:
    return _imports.attribute(__name__, name)
