"""Transformers' Trainer over the batches of dataset shards.

Ray does not say which rows a worker gets. So a step takes all of the rows, and there is no dropout.
"""

import json
import os
import sys

import numpy as np
import ray.data
import ray.train
import transformers
from ray.train.huggingface.transformers import RayTrainReportCallback, prepare_trainer
from ray.train.torch import TorchTrainer


def dataset(seed):
    tokens = np.random.default_rng(seed).integers(20, size=(16, 6))
    return ray.data.from_items([{"input_ids": ids, "labels": int(ids[0] > 9)} for ids in tokens])


def train_func(config):
    transformers.set_seed(1)
    sizes = transformers.BertConfig(
        vocab_size=20,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    arguments = transformers.TrainingArguments(
        config["output"],
        max_steps=4,
        optim="sgd",
        learning_rate=0.5,
        eval_strategy="steps",
        logging_steps=2,
        save_steps=2,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(sizes),
        arguments,
        train_dataset=ray.train.get_dataset_shard("train").iter_torch_batches(batch_size=8),
        eval_dataset=ray.train.get_dataset_shard("eval").iter_torch_batches(batch_size=8),
        compute_metrics=lambda predicted: {"rows": len(predicted.label_ids)},
        callbacks=[RayTrainReportCallback()],
    )
    prepare_trainer(trainer).train()


ray.init(num_cpus=4)  # Ray Data needs CPUs besides those of the workers
result = TorchTrainer(
    train_func,
    train_loop_config={"output": os.path.join(sys.argv[1], "output")},
    datasets={"train": dataset(0), "eval": dataset(1)},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="bert", storage_path=sys.argv[1]),
).fit()

names = ("step", "loss", "eval_loss", "eval_rows")
summary = {
    "metrics": [{name: round(metrics[name], 4) for name in names} for _, metrics in result.best_checkpoints],
    "files": sorted(os.listdir(result.checkpoint.path)),
}
print("RESULT", json.dumps(summary, sort_keys=True))
