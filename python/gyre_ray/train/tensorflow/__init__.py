"""TensorFlow. Only a worker imports it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ... import _imports
from ..backend import BackendConfig, Worker
from ..data_parallel_trainer import DataParallelTrainer

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = ["TensorflowConfig", "TensorflowTrainer", "prepare_dataset_shard"]


@dataclass
class TensorflowConfig(BackendConfig):
    """Sets TF_CONFIG, which MultiWorkerMirroredStrategy reads."""

    @contextmanager
    def running(self, worker: Worker) -> Iterator[None]:
        host = f"[{worker.host}]" if ":" in worker.host else worker.host
        while True:  # two ranks of a node may pick the same port
            addresses = worker.all_gather(f"{host}:{worker.free_port()}")
            if len(set(addresses)) == len(addresses):
                break
        task = {"type": "worker", "index": worker.rank}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
        if worker.gpus == 1 and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
            # The rank sees the GPUs of all of the node's ranks, and TensorFlow would take every one.
            os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[worker.local_rank]
        yield


class TensorflowTrainer(DataParallelTrainer):
    """Runs a function on each worker, with TF_CONFIG set. options are DataParallelTrainer's."""

    def __init__(
        self,
        train_loop_per_worker: Callable[..., Any],
        *,
        tensorflow_config: TensorflowConfig | None = None,
        **options: Any,
    ) -> None:
        super().__init__(train_loop_per_worker, backend_config=tensorflow_config or TensorflowConfig(), **options)


def prepare_dataset_shard(tf_dataset_shard: tf.data.Dataset) -> tf.data.Dataset:
    """Stops TensorFlow from sharding a shard again, and prefetches it."""
    import tensorflow as tf

    unsharded = tf.data.Options()
    unsharded.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return tf_dataset_shard.with_options(unsharded).prefetch(tf.data.AUTOTUNE)


_INSTEAD = {
    "TensorflowCheckpoint": "save the model into a folder, and report Checkpoint.from_directory(folder)",
    "TensorflowPredictor": "load the model from checkpoint.as_directory() and call it",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        return _imports.attribute(__name__, name, _INSTEAD)
