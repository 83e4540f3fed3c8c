"""Ray Data, as far as training needs it. docs/ray-data.md says what works."""

from typing import TYPE_CHECKING, Any

from .. import _imports
from ._files import read_csv, read_parquet
from ._hints import ActorPoolStrategy, DataContext, ExecutionOptions, TaskPoolStrategy
from ._memory import from_arrow, from_huggingface, from_items, from_numpy, from_pandas, from_torch, range
from .dataset import Dataset
from .iterator import DataIterator, Schema

__all__ = [
    "ActorPoolStrategy",
    "DataContext",
    "DataIterator",
    "Dataset",
    "ExecutionOptions",
    "Schema",
    "TaskPoolStrategy",
    "from_arrow",
    "from_huggingface",
    "from_items",
    "from_numpy",
    "from_pandas",
    "from_torch",
    "range",
    "read_csv",
    "read_parquet",
]

_INSTEAD = {
    **dict.fromkeys(
        ["read_binary_files", "read_images", "read_text"], "use from_items(paths).map(load), with your own load"
    ),
    **dict.fromkeys(["read_json", "read_sql"], "read with pandas, then call from_pandas"),
    "range_tensor": "use from_numpy",
    "read_numpy": "use from_numpy(numpy.load(path))",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return _imports.attribute(__name__, name, _INSTEAD)
