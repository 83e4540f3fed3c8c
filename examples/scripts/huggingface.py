"""Hugging Face's Trainer on CPU: a tiny GPT-2 learns to count.

gyre job submit --workers 2 --working-dir examples/scripts -- python huggingface.py
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_callback import TrainerControl, TrainerState


def report(**values: object) -> None:
    if pipe := os.environ.get("GYRE_REPORT"):
        with open(pipe, "a") as f:
            print(json.dumps(values), file=f)


class Reporter(TrainerCallback):
    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: object
    ) -> None:
        report(**{**logs, "step": state.global_step, "epoch": int(state.epoch)})

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        # Rank 0 writes the model, but each rank writes its own random state, so the checkpoint is sharded.
        # Ranks on one machine share the folder, which is complete only when all have written.
        args.distributed_state.wait_for_everyone()
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        report(step=state.global_step, epoch=int(state.epoch), checkpoint=str(folder), sharded=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    # A reported folder must never change, so each attempt writes to folders of its own.
    output = Path("checkpoints", f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}")

    # Accelerate would name the device "cpu:0", to which torch.load cannot restore the optimizer.
    os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
    args = TrainingArguments(
        output_dir=str(output),
        use_cpu=True,
        ddp_backend="gloo",
        ddp_find_unused_parameters=False,
        num_train_epochs=epochs,
        per_device_train_batch_size=16,
        learning_rate=0.01,
        logging_strategy="epoch",
        save_strategy="epoch",
        report_to="none",
        disable_tqdm=True,
    )
    set_seed(0)
    sequences = (torch.randint(32, (256, 1)) + torch.arange(16)) % 32
    data = [{"input_ids": tokens, "labels": tokens} for tokens in sequences]
    config = GPT2Config(vocab_size=32, n_positions=16, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    trainer = Trainer(model=GPT2LMHeadModel(config), args=args, train_dataset=data, callbacks=[Reporter()])
    trainer.train(resume_from_checkpoint=os.environ.get("GYRE_CHECKPOINT"))


if __name__ == "__main__":
    main()
    # Gloo can hang if a model outlives the process group, so this waits until main has returned.
    if dist.is_initialized():
        dist.destroy_process_group()
