"""TensorFlow's MultiWorkerMirroredStrategy, in a custom loop.

gyre job submit --workers 2 --tf-config --working-dir examples/scripts -- python multiworker.py
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import tensorflow as tf

BATCH = 64


def report(**values: object) -> None:
    if pipe := os.environ.get("GYRE_REPORT"):
        with open(pipe, "a") as f:
            print(json.dumps(values), file=f)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    # A reported folder must never change, so each attempt writes to folders of its own.
    output = Path("checkpoints", f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}")

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank = strategy.cluster_resolver.task_id or 0
    tf.keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((1024, 16), dtype=np.float32)
    labels = (inputs @ rng.standard_normal((16, 4))).argmax(axis=1)
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    batches = tf.data.Dataset.from_tensor_slices((inputs, labels)).batch(BATCH).with_options(options)
    data = strategy.experimental_distribute_dataset(batches)

    with strategy.scope():
        layers = tf.keras.layers
        model = tf.keras.Sequential([layers.Input((16,)), layers.Dense(64, activation="relu"), layers.Dense(4)])
        optimizer = tf.keras.optimizers.Adam(0.01)
        optimizer.build(model.trainable_variables)
    state = tf.train.Checkpoint(model=model, optimizer=optimizer)
    if checkpoint := os.environ.get("GYRE_CHECKPOINT"):
        state.read(str(Path(checkpoint, "state"))).assert_consumed()

    def replica_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=True))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=BATCH)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step = tf.function(lambda batch: strategy.reduce("SUM", strategy.run(replica_step, batch), axis=None))
    done = int(optimizer.iterations.numpy()) // len(batches)
    for epoch in range(done + 1, epochs + 1):
        loss = float(np.mean([step(batch) for batch in data]))
        # Saving may run collectives, so every worker saves, though only the first one's copy is kept.
        folder = output / f"epoch-{epoch}-rank-{rank}"
        state.write(str(folder / "state"))
        if rank == 0:
            report(step=epoch * len(batches), epoch=epoch, loss=loss, checkpoint=str(folder))


if __name__ == "__main__":
    main()
