"""Fine-tunes or runs a published model with Transformers and PEFT, in the fastest way that it finds."""

import argparse
import csv
import functools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch.nn.utils.rnn import pad_sequence

IGNORED = -100
COMPILED, BF16_WEIGHTS, AUTOCAST = "compiled", "bf16 weights", "autocast"
# For each way of laying out a batch of texts, the most tokens in one pass. The passes' gradients are accumulated.
PASSES = {"grouped": 1 << 20, "grouped by 512": 512, "packed by 512": 512, "packed by 1024": 1024}
PASSES |= {"packed by 4096": 4096, "packed by 16384": 16384}

Way = list[str]
Report = dict[str, Any]


@dataclass
class Example:
    inputs: torch.Tensor
    targets: torch.Tensor


def conversations(args: argparse.Namespace) -> Iterator[Example]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    for line in Path(args.data).read_text().splitlines():
        *asked, answer = json.loads(line)["messages"]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
        reply = [*tokenizer.encode(answer["content"]), tokenizer.eos_token_id]
        yield Example(torch.tensor(prompt + reply[:-1]), torch.tensor([IGNORED] * (len(prompt) - 1) + reply))


def reviews(args: argparse.Namespace) -> Iterator[Example]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    for row in csv.DictReader(Path(args.data).read_text().splitlines()):
        yield Example(torch.tensor(tokenizer.encode(row["text"])), torch.tensor([int(row["y"] == "good")]))


def photos(args: argparse.Namespace) -> Iterator[Example]:
    from PIL import Image

    processor = transformers.AutoImageProcessor.from_pretrained(args.model)
    for path in sorted(Path(args.data).glob("*/*.png")):
        pixels = processor(Image.open(path), return_tensors="pt")["pixel_values"][0]
        yield Example(pixels, torch.tensor([int(path.parent.name)]))


def batches(examples: list[Example], size: int, way: Way) -> list[list[Example]]:
    """Grouping by length leaves the first batch alone, so that every way is timed on the same examples."""
    if any(word.startswith("grouped") for word in way):
        examples = examples[:size] + sorted(examples[size:], key=lambda e: len(e.inputs))
    return [examples[i : i + size] for i in range(0, len(examples), size)]


def passes(batch: list[Example], way: Way) -> list[list[Example]]:
    layout = next((word for word in way if word in PASSES), None)
    if layout is None:
        return [batch]
    parts: list[list[Example]] = []
    for e in sorted(batch, key=lambda e: -len(e.inputs)):
        unfilled = parts[-1:] if layout.startswith("grouped") else parts
        part = next((p for p in unfilled if sum(len(x.inputs) for x in [*p, e]) <= PASSES[layout]), None)
        if part is None:
            parts.append([e])
        else:
            part.append(e)
    return parts


def padded(part: list[Example]) -> torch.Tensor:
    return pad_sequence([e.inputs for e in part], batch_first=True)


def weights_type(way: Way) -> torch.dtype:
    return torch.bfloat16 if BF16_WEIGHTS in way else torch.float32


class Training:
    """A model and its optimizer. Compiling each repeated block alone is much quicker than compiling the whole."""

    def __init__(self, args: argparse.Namespace, way: Way) -> None:
        torch.manual_seed(0)
        self.task, self.way, self.device, dtype = args.task, way, args.device, weights_type(way)
        if self.task == "lora":
            import peft

            frozen = torch.bfloat16 if args.bf16 else torch.float32
            self.model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=frozen)
            config = peft.LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear")
            peft.get_peft_model(self.model, config, autocast_adapter_dtype=BF16_WEIGHTS not in way)
            blocks = self.model.model.layers
        elif self.task == "distilbert":
            self.model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model, dtype=dtype)
            blocks = self.model.distilbert.transformer.layer
        else:
            self.model = transformers.AutoModelForImageClassification.from_pretrained(
                args.model, dtype=dtype, num_labels=len(list(Path(args.data).iterdir())), ignore_mismatched_sizes=True
            )
            self.format = torch.channels_last if "channels-last" in way else torch.contiguous_format
            blocks = [self.model.to(memory_format=self.format)]
        if COMPILED in way:
            for block in blocks:
                block.compile(dynamic=self.task != "resnet50")
        self.trained = [p for p in self.model.to(self.device).train().parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, lr=args.lr, weight_decay=0, fused=True)

    def logits(self, part: list[Example]) -> Any:  # noqa: ANN401
        """Returns a row for each target that is not ignored."""
        if self.task == "resnet50":
            pixels = torch.stack([e.inputs for e in part]).to(self.model.dtype, memory_format=self.format)
            return self.model(pixels).logits
        if self.task == "distilbert":
            ids = padded(part)
            return self.model(ids, attention_mask=ids != 0).logits
        if any(word.startswith("packed") for word in self.way):
            ids, targets = torch.cat([e.inputs for e in part])[None], torch.cat([e.targets for e in part])[None]
            positions = torch.cat([torch.arange(len(e.inputs)) for e in part])[None].to(self.device)
        else:  # causal attention never sees padding on the right, so it needs no mask
            ids, positions = padded(part), None
            targets = pad_sequence([e.targets for e in part], batch_first=True, padding_value=IGNORED)
        hidden = self.model.model(ids.to(self.device), position_ids=positions, use_cache=False).last_hidden_state
        return self.model.lm_head(hidden[targets != IGNORED])

    def gradients(self, batch: list[Example]) -> float:
        """Returns the sum of the targets' losses."""
        self.optimizer.zero_grad()
        count, total = count_targets(batch), 0.0
        for part in passes(batch, self.way):
            targets = torch.cat([e.targets for e in part])
            targets = targets[targets != IGNORED].to(self.device)
            with torch.autocast(self.device, torch.bfloat16, enabled=AUTOCAST in self.way):
                loss = F.cross_entropy(self.logits(part).float(), targets, reduction="sum")
            (loss / count).backward()
            total += loss.item()
        return total

    def step(self, batch: list[Example]) -> float:
        loss = self.gradients(batch)
        torch.nn.utils.clip_grad_norm_(self.trained, 1, foreach=True)
        self.optimizer.step()
        return loss


def count_targets(examples: list[Example]) -> int:
    return sum(int((e.targets != IGNORED).sum()) for e in examples)


def mean_length(examples: list[Example]) -> float:
    return float(np.mean([len(e.inputs) for e in examples]))


def train(args: argparse.Namespace, examples: list[Example], way: Way) -> Report:
    """Trains for an epoch. The rate runs from the first finished step to the last, as Gyre's does."""
    training, (first, *timed) = Training(args, way), batches(examples, args.batch, way)
    length = mean_length(examples[args.batch :])
    if args.trial:  # one batch of a usual length stands for all
        timed = [min(timed, key=lambda batch: abs(mean_length(batch) - length))]
        first = timed[0] if args.task == "resnet50" else first[:2]
    if COMPILED in way:  # nothing may be left to compile once the clock runs
        for batch in timed:
            training.gradients(batch)

    def now() -> float:
        if args.device == "cuda":
            torch.cuda.synchronize()
        return time.time()

    loss = training.step(first)
    began = now()
    loss += sum(training.step(batch) for batch in timed)
    seconds, seen = now() - began, [e for batch in timed for e in batch]
    return {
        "rows_per_s": len(seen) * mean_length(seen) / length / seconds,
        "loss": loss / count_targets(first + seen),
        "first_step": began,
        "tokens_per_row": length,
    }


def generate(args: argparse.Namespace, way: Way) -> Report:
    """The rate is of new tokens, and its time includes the prompts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=weights_type(way))
    prompts = tokenizer(Path(args.data).read_text().splitlines()[: args.batch], padding=True, return_tensors="pt")
    tokens = max(args.tokens // 4, 2) if args.trial else args.tokens
    options: dict[str, Any] = {"do_sample": False, "eos_token_id": None}
    if "static cache" in way:
        options["past_key_values"] = transformers.StaticCache(model.config, prompts.input_ids.shape[1] + args.tokens)
    if COMPILED in way:
        options["compile_config"] = transformers.CompileConfig(mode="default")
        options["compile_config"]._compile_all_devices = True
    with torch.inference_mode(COMPILED not in way):
        for count in (4, tokens):  # the first warms up
            if "past_key_values" in options:
                options["past_key_values"].reset()
            began = time.perf_counter()
            new = model.generate(**prompts, **options, max_new_tokens=count)[:, prompts.input_ids.shape[1] :]
            seconds = time.perf_counter() - began
    return {"rows_per_s": new.numel() / seconds, "text": tokenizer.decode(new[0])}


def choices(args: argparse.Namespace) -> list[list[str]]:
    """A way has one word from each list."""
    if args.task == "generate":
        return [["float32", BF16_WEIGHTS] if args.bf16 else ["float32"], ["dynamic cache", "static cache"]]
    layouts = {
        "lora": ["packed by 512", "packed by 1024", "grouped by 512"],
        "distilbert": ["grouped", "grouped by 512"],
        "resnet50": ["channels-last", "channels-first"],
    }
    if args.device == "cuda":
        layouts["lora"] = ["grouped", "packed by 4096", "packed by 16384"]
    return [layouts[args.task], *([[AUTOCAST, BF16_WEIGHTS]] if args.bf16 else [])]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["lora", "distilbert", "resnet50", "generate"])
    parser.add_argument("--model", required=True, help="its folder")
    parser.add_argument("--data", required=True)
    for name in ("--batch", "--lora", "--tokens"):
        parser.add_argument(name, type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--gpu", dest="device", action="store_const", const="cuda", default="cpu", help="for lora")
    parser.add_argument("--way", default="", help="as an earlier run printed it")
    parser.add_argument("--trial", action="store_true", help="do a little of the work; with no way, find the fastest")
    args = parser.parse_args()

    run: Callable[[Way], Report] = functools.partial(generate, args)
    if args.task != "generate":
        read = {"lora": conversations, "distilbert": reviews, "resnet50": photos}[args.task]
        run = functools.partial(train, args, list(read(args)))
    way = args.way.split(", ") if args.way else [words[0] for words in choices(args)]
    best = run(way)
    if args.trial and not args.way:
        for i, words in enumerate(choices(args)):
            for word in words[1:]:
                other = [*way[:i], word, *way[i + 1 :]]
                if (report := run(other))["rows_per_s"] > best["rows_per_s"]:
                    way, best = other, report
    print(json.dumps({"event": "done", "way": ", ".join(way), **best}))


if __name__ == "__main__":
    main()
