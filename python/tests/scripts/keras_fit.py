"""Keras's fit under MultiWorkerMirroredStrategy, which only Keras 2 supports."""

import json
import os
import sys

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import ray.train
import tensorflow as tf
from ray.train.tensorflow import TensorflowTrainer, prepare_dataset_shard
from ray.train.tensorflow.keras import ReportCheckpointCallback


def train_func(config):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
    x = np.random.default_rng(index).normal(size=(32, 4)).astype("float32")
    shard = prepare_dataset_shard(tf.data.Dataset.from_tensor_slices((x, x.sum(1))).batch(8))
    with strategy.scope():
        model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile(optimizer=tf.keras.optimizers.SGD(config["lr"]), loss="mse", metrics=["mae"])
    model.fit(shard, epochs=3, verbose=0, callbacks=[ReportCheckpointCallback()])


result = TensorflowTrainer(
    train_func,
    train_loop_config={"lr": 0.05},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="keras", storage_path=sys.argv[1]),
).fit()

with result.checkpoint.as_directory() as folder:
    files = sorted(os.listdir(folder))
    model = tf.keras.models.load_model(os.path.join(folder, "model.keras"))
summary = {
    "metrics": [{name: round(value, 4) for name, value in metrics.items()} for _, metrics in result.best_checkpoints],
    "files": files,
    "prediction": round(float(model(np.ones((1, 4)))[0, 0]), 4),
}
print("RESULT", json.dumps(summary, sort_keys=True))
