"""Transformers' Trainer on a tiny BERT, with a dataset that the Trainer shards itself."""

import json
import os
import sys

import ray.train
import torch
import transformers
from ray.train.huggingface.transformers import RayTrainReportCallback, prepare_trainer
from ray.train.torch import TorchTrainer


def train_func(config):
    transformers.set_seed(1)
    rows = [{"input_ids": ids, "labels": int(ids[0] > 9)} for ids in torch.randint(20, (48, 6))]
    sizes = transformers.BertConfig(
        vocab_size=20, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    arguments = transformers.TrainingArguments(
        config["output"],
        num_train_epochs=2,
        per_device_train_batch_size=4,
        learning_rate=0.01,
        eval_strategy="epoch",
        logging_strategy="epoch",
        save_strategy="epoch",
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    model = transformers.BertForSequenceClassification(sizes)
    trainer = transformers.Trainer(model, arguments, train_dataset=rows[:32], eval_dataset=rows[32:])
    trainer.add_callback(RayTrainReportCallback())
    prepare_trainer(trainer).train()


result = TorchTrainer(
    train_func,
    train_loop_config={"output": os.path.join(sys.argv[1], "output")},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(name="bert", storage_path=sys.argv[1]),
).fit()

with result.checkpoint.as_directory() as folder:
    files = sorted(os.listdir(os.path.join(folder, RayTrainReportCallback.CHECKPOINT_NAME)))
names = ("step", "loss", "eval_loss")
summary = {
    "metrics": [{name: round(metrics[name], 3) for name in names} for _, metrics in result.best_checkpoints],
    "files": files,
}
print("RESULT", json.dumps(summary, sort_keys=True))
