"""Turns batches into tensors of PyTorch and TensorFlow."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _block
from ._block import Block


def dense(array: NDArray[Any]) -> NDArray[Any]:
    """Stacks a column of lists if they all have one shape."""
    if array.dtype != object or isinstance(array[0], str | bytes):
        return array
    rows = [dense(row) if row.ndim and row.size else row for row in map(np.asarray, array)]
    return np.stack(rows) if len({row.shape for row in rows}) == 1 else array


def to_torch(batch: Mapping[str, NDArray[Any]], dtypes: Any, pin_memory: bool) -> dict[str, Any]:
    import torch

    tensors = {}
    for name, column in batch.items():
        if (array := dense(column)).dtype.kind not in "biufc":
            raise TypeError(
                f"column {name!r} cannot become a tensor, as it is not numbers of one shape: "
                "drop it with drop_columns, or pass a collate_fn"
            )
        tensor = torch.as_tensor(array, dtype=dtypes[name] if isinstance(dtypes, Mapping) else dtypes)
        tensors[name] = tensor.pin_memory() if pin_memory else tensor
    return tensors


def move(batch: Any, device: Any) -> Any:
    """Moves a tensor, or a collection of tensors. As in Ray, a list of tensors under one key is concatenated."""
    import torch

    def is_tensors(value: Any) -> bool:
        parts = value if isinstance(value, list | tuple) and value else [value]
        return all(isinstance(part, torch.Tensor) for part in parts)

    def joined(value: Any) -> Any:
        return value.to(device) if isinstance(value, torch.Tensor) else torch.cat([v.to(device) for v in value])

    if isinstance(batch, torch.Tensor):
        return joined(batch)
    if isinstance(batch, Mapping) and all(map(is_tensors, batch.values())):
        return {name: joined(value) for name, value in batch.items()}
    if isinstance(batch, list | tuple) and all(map(is_tensors, batch)):
        return tuple(map(joined, batch))
    return batch


def to_tf(batches: Iterable[Any], sample: Block, groups: Sequence[tuple[str | list[str], Any]]) -> Any:
    """Makes a tf.data.Dataset of tuples. Each group is a column or a list of columns, with its type spec or None."""
    import tensorflow as tf

    def infer(name: str) -> Any:
        _block.require(sample, [name])
        array = _block.to_batch({name: sample[name]}, "numpy")[name]
        if array.dtype == object and isinstance(first := array[0], np.ndarray):
            return tf.RaggedTensorSpec([None] * (first.ndim + 1), tf.string if first.dtype == object else first.dtype)
        return tf.TensorSpec((None, *array.shape[1:]), tf.string if array.dtype == object else array.dtype, name)

    def convert(batch: Any, names: str | list[str], spec: Any) -> Any:
        if not isinstance(names, str):
            return {name: convert(batch, name, spec[name]) for name in names}
        if isinstance(spec, tf.RaggedTensorSpec):
            return tf.ragged.constant([row.tolist() for row in batch[names]], dtype=spec.dtype)
        return tf.convert_to_tensor(dense(batch[names]), dtype=spec.dtype)

    specs = tuple(
        spec if spec is not None else infer(names) if isinstance(names, str) else {n: infer(n) for n in names}
        for names, spec in groups
    )
    dataset = tf.data.Dataset.from_generator(
        lambda: (
            tuple(convert(b, names, spec) for (names, _), spec in zip(groups, specs, strict=True)) for b in batches
        ),
        output_signature=specs,
    )
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)
