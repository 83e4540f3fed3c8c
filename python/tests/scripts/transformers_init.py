"""TransformersTrainer as older guides write it, which Ray has since removed. It runs on Gyre alone.

The shards are uneven. A run that fails in its second epoch must end as an unbroken one does.
"""

import json
import os
import sys

import numpy as np
import ray.data
import ray.train
import transformers
from ray.train.huggingface import TransformersTrainer


class FailOnce(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 4 and ray.train.get_context().get_world_rank() == 1:
            if not os.path.exists(marker := args.output_dir + ".failed"):
                open(marker, "w").close()
                raise RuntimeError("a planned failure")


def dataset(rows):
    tokens = np.random.default_rng(rows).integers(20, size=(rows, 6))
    return ray.data.from_items([{"input_ids": ids, "labels": int(ids[0] > 9), "note": "unused"} for ids in tokens])


def trainer_init_per_worker(train_dataset, eval_dataset, **config):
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
        num_train_epochs=2,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        learning_rate=0.01,
        eval_strategy="epoch",
        save_strategy="epoch",
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    return transformers.Trainer(
        transformers.BertForSequenceClassification(sizes),
        arguments,
        train_dataset=train_dataset,
        eval_dataset=eval_dataset,
        compute_metrics=lambda predicted: {"rows": len(predicted.label_ids)},
        callbacks=[FailOnce()] if config["fail"] else [],
    )


def run(name, fail):
    result = TransformersTrainer(
        trainer_init_per_worker=trainer_init_per_worker,
        trainer_init_config={"output": os.path.join(sys.argv[1], f"{name}-output"), "fail": fail},
        datasets={"train": dataset(21), "evaluation": dataset(11)},
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(
            name=name, storage_path=sys.argv[1], failure_config=ray.train.FailureConfig(max_failures=1)
        ),
    ).fit()
    return [[metrics[key] for key in ("step", "eval_rows", "eval_loss")] for _, metrics in result.best_checkpoints]


unbroken, resumed = run("unbroken", False), run("resumed", True)
summary = {
    "steps_and_rows": [each[:2] for each in unbroken],
    "failed": os.path.exists(os.path.join(sys.argv[1], "resumed-output.failed")),
    "same": unbroken == resumed,
}
print("RESULT", json.dumps(summary, sort_keys=True))
