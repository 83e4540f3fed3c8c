"""Columns stay in the form in which they arrive, so that no type is lost and no library is imported without need."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A NumPy array of any number of dimensions, a pyarrow ChunkedArray or a pandas ExtensionArray.
Column: TypeAlias = Any


def is_a(value: object, module: str, name: str) -> bool:
    """Is isinstance without the import."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_arrow(column: Column) -> bool:
    return is_a(column, "pyarrow", "ChunkedArray")


def objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, dtype=object, count=len(values))


def unflatten(lists: Column, shape: Sequence[int]) -> NDArray[Any]:
    return np.reshape(lists.flatten().to_numpy(zero_copy_only=False), (len(lists), *shape))


def from_values(values: Sequence[Any]) -> Column:
    kinds = set(map(type, values))
    if all(issubclass(kind, str | bytes) for kind in kinds):
        return objects(values)
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.array(values)
    if all(hasattr(kind, "__array__") or hasattr(kind, "__array_interface__") for kind in kinds):
        arrays = [np.asarray(value) for value in values]
        return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else objects(arrays)
    import pyarrow as pa

    try:
        return pa.chunked_array([pa.array(values)])
    except (pa.ArrowException, TypeError, OverflowError):
        return objects(values)


def from_any(name: str, values: Any) -> Column:
    if is_a(values, "pandas", "Series") or is_a(values, "pandas", "Index"):
        if not isinstance(values.dtype, np.dtype):
            return values.array
        values = values.tolist() if values.dtype == object else values.to_numpy()
    if is_a(values, "pyarrow", "Array"):
        values = sys.modules["pyarrow"].chunked_array([values])
    if is_arrow(values):
        if not is_a(values.type, "pyarrow", "FixedShapeTensorType") or not len(values):
            return values
        if values.type.value_type == "bool":  # pyarrow packs these into bits, and will not convert them itself.
            return unflatten(values.combine_chunks().storage, values.type.shape)
        return values.combine_chunks().to_numpy_ndarray()
    if isinstance(values, list | tuple | range):
        return from_values(values)
    if not hasattr(values, "__array__") or (array := np.asarray(values)).ndim == 0:
        raise ValueError(f"column {name!r} must be a list or an array, with a value for each row, not {values!r:.80}")
    return array.astype(object) if array.dtype.kind == "U" else array


def to_values(column: Column) -> list[Any]:
    if is_arrow(column):
        return list(column.to_pylist())
    if not isinstance(column, np.ndarray):
        return list(column.tolist())
    if column.dtype.kind in "mM":
        return to_values(to_arrow(column))
    return list(to_numpy(column) if column.ndim > 1 or column.dtype == object else column.tolist())


def to_numpy(column: Column) -> NDArray[Any]:
    """Returns a copy, which the script may write to without changing the next epoch."""
    array = np.array(column.to_numpy() if is_arrow(column) else column)
    if array.dtype == object and array.ndim == 1:
        return objects([value.copy() if isinstance(value, np.ndarray) else value for value in array.tolist()])
    return array


def to_pandas(column: Column) -> Any:
    if is_arrow(column):
        return column.to_pandas()
    if not isinstance(column, np.ndarray):
        return column
    return objects(to_values(column)) if column.ndim > 1 else to_numpy(column)


def to_arrow(column: Column) -> Any:
    import pyarrow as pa

    if is_arrow(column):
        return column
    if column.ndim > 1 and column.dtype.kind in "biuf" and column.size:
        lists = pa.FixedSizeListArray.from_arrays(column.ravel(), column[0].size)
        kind = pa.fixed_shape_tensor(lists.type.value_type, column.shape[1:])
        return pa.chunked_array([pa.ExtensionArray.from_storage(kind, lists)])
    if column.ndim > 1 or column.dtype == object:
        column = [v.tolist() if isinstance(v, np.ndarray) and v.ndim > 1 else v for v in column]
    array = pa.array(column)
    return array if is_arrow(array) else pa.chunked_array([array])


def arrow_type(column: Column) -> Any:
    """Returns object for values that Arrow cannot hold."""
    try:
        return to_arrow(column).type
    except (ValueError, TypeError, NotImplementedError):
        return object


def concat(columns: Sequence[Column]) -> Column:
    first = columns[0]
    if all(isinstance(c, np.ndarray) for c in columns):
        same_kind = len({c.dtype.kind for c in columns}) == 1
        if same_kind and len({c.shape[1:] for c in columns}) == 1:
            return np.concatenate(columns)
    elif all(is_arrow(c) for c in columns):
        if all(c.type == first.type for c in columns):
            return sys.modules["pyarrow"].chunked_array([chunk for c in columns for chunk in c.chunks], first.type)
    elif all(type(c) is type(first) for c in columns):
        pd = sys.modules["pandas"]
        return from_any("", pd.concat([pd.Series(c) for c in columns]))
    return from_values([value for column in columns for value in to_values(column)])
