"""families.py OUT [NAME=TASK=FOLDER ...]

Writes a folder in OUT for each case: a model, data, and expected.json with what Transformers computes from them. The
models are small and random, or else the published ones that are named.
"""

import copy
import json
import random
import sys
from pathlib import Path

import numpy as np
import peft
import timm
import tokenizers
import torch
import transformers as tf
from PIL import Image

STEPS, ROWS, NEW_TOKENS = 20, 10, 12
WORDS = "the a cat dog sat ran on under mat tree quickly slowly red blue and but why is it good bad".split()
CLASSES = ["no", "maybe", "yes"]  # not in Gyre's order, so it has to permute a head
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def sentence():
    return " ".join(random.choices(WORDS, k=random.randint(2, 14)))


def byte_level(special):
    t = tokenizers.ByteLevelBPETokenizer()
    t.train_from_iterator(WORDS * 3, vocab_size=300, special_tokens=special, show_progress=False)
    return t._tokenizer


def small_tokenizer(kind):
    if kind in ("bert", "distilbert"):
        names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        return tf.BertTokenizer(vocab={name: i for i, name in enumerate(names)})
    if kind == "roberta":
        t = byte_level(["<s>", "<pad>", "</s>"])
        t.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        return tf.PreTrainedTokenizerFast(tokenizer_object=t, pad_token="<pad>")
    t = tf.PreTrainedTokenizerFast(tokenizer_object=byte_level(["<|im_start|>", "<|im_end|>"]), eos_token="<|im_end|>")
    t.chat_template = None if kind == "gpt2" else TEMPLATE
    return t


SIZES = dict(num_hidden_layers=2, hidden_size=32, num_attention_heads=4, intermediate_size=48, initializer_range=0.2)
DECODER = dict(SIZES, num_key_value_heads=2, max_position_embeddings=256, bos_token_id=0, eos_token_id=1)
LLAMA3 = dict(low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32)


def rope(kind, **more):
    return dict(DECODER, rope_parameters=dict(rope_type=kind, rope_theta=500.0, factor=4.0, **more))


# Each is a model's type, what it is trained for, and its config.
SMALL = {
    "llama": ("llama", "chat", dict(rope("llama3", **LLAMA3), attention_bias=True, mlp_bias=True)),
    "llama-lora": ("llama", "chat", dict(rope("linear"), tie_word_embeddings=True)),
    "mistral": ("mistral", "chat", dict(DECODER, sliding_window=9, head_dim=16)),
    "qwen2": ("qwen2", "chat", rope("yarn", original_max_position_embeddings=64)),
    "qwen3": ("qwen3", "chat", dict(DECODER, head_dim=6, tie_word_embeddings=True)),
    "gpt2-lora": ("gpt2", "chat", dict(n_layer=2, n_embd=32, n_head=2, n_positions=128, initializer_range=0.2)),
    "bert": ("bert", "pairs", SIZES),
    "bert-lora": ("bert", "classes", SIZES),
    "bert-embed": ("bert", "embed", SIZES),
    "roberta": ("roberta", "pairs", dict(SIZES, type_vocab_size=1, layer_norm_eps=1e-5)),
    "distilbert": ("distilbert", "number", dict(n_layers=2, dim=32, n_heads=2, hidden_dim=48, initializer_range=0.2)),
    "vit": ("vit", "images", dict(SIZES, image_size=16, patch_size=4)),
    "resnet": ("resnet", "images", dict(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])),
}
AUTO = {"chat": tf.AutoModelForCausalLM, "embed": tf.AutoModel, "images": tf.AutoModelForImageClassification}


def labels_of(task):
    if task in ("chat", "embed"):
        return {}
    return dict(id2label=dict(enumerate(["score"] if task == "number" else CLASSES)))


def small(kind, task, settings):
    if task == "images":
        processor = tf.ViTImageProcessorPil(size=dict(height=16, width=16))
    else:
        processor = small_tokenizer(kind)
        settings = dict(settings, vocab_size=len(processor))
    config = tf.AutoConfig.for_model(kind, **settings, **labels_of(task))
    model = AUTO.get(task, tf.AutoModelForSequenceClassification).from_config(config)
    for p in model.parameters():
        if p.dim() == 1:
            p.data += 0.1 * torch.randn_like(p)
    return model, processor


def published(folder, task):
    auto = AUTO.get(task, tf.AutoModelForSequenceClassification)
    model = auto.from_pretrained(folder, dtype=torch.float32, ignore_mismatched_sizes=True, **labels_of(task))
    if task != "images":
        return model, tf.AutoTokenizer.from_pretrained(folder)
    return model, tf.AutoImageProcessor.from_pretrained(folder, backend="pil")


def chat(out, model, tokenizer):
    rows, examples = [], []
    for _ in range(ROWS):
        if tokenizer.chat_template is None:
            rows.append(dict(prompt=sentence(), completion=" " + sentence()))
            ids = tokenizer(rows[-1]["prompt"] + rows[-1]["completion"]).input_ids + [tokenizer.eos_token_id]
            spans = [(len(tokenizer(rows[-1]["prompt"]).input_ids), len(ids))]
        else:
            turns = [dict(role=role, content=sentence()) for role in ["user", "assistant"] * random.randint(1, 2)]
            rows.append(dict(messages=turns))
            ids, spans = tokenizer.apply_chat_template(turns)["input_ids"], []
            for i in range(1, len(turns), 2):
                start = len(tokenizer.apply_chat_template(turns[:i], add_generation_prompt=True)["input_ids"])
                spans.append((start, ids.index(tokenizer.eos_token_id, start) + 1))
        examples.append((ids, [t if any(lo <= i < hi for lo, hi in spans) else -100 for i, t in enumerate(ids)]))

    def loss(batch):
        def padded(column, value):
            rows = [torch.tensor(examples[i][column]) for i in batch]
            return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)

        return model(padded(0, 0), labels=padded(1, -100)).loss

    prompt = torch.tensor([examples[0][0][:-3]])
    greedy = dict(do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=-1, pad_token_id=0)
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), **greedy)[0, prompt.shape[1] :]
    expected = dict(prompt=prompt[0].tolist(), logits=model(prompt).logits[0, -1].tolist(), tokens=tokens.tolist())
    return write_rows(out, rows), loss, expected


def write_rows(out, rows):
    (out / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "data.jsonl"


def texts(out, model, tokenizer, task):
    rows = [dict(text=sentence(), other=f"{sentence()} {WORDS[i]}") for i in range(ROWS)]
    # The numbers have a mean of 0 and a variance of 1, so standardizing leaves them as they are.
    targets = torch.tensor([(-1.0) ** i if task == "number" else i % 3 for i in range(ROWS)])
    for row, target in zip(rows, targets.tolist(), strict=True):
        row["label"] = target if task == "number" else CLASSES[target]

    def encode(batch, *columns):
        encoded = tokenizer(*([rows[i][c] for i in batch] for c in columns), padding=True, return_tensors="pt")
        return {k: v for k, v in encoded.items() if k != "token_type_ids" or model.config.model_type == "bert"}

    def outputs(batch, column="text"):
        if task != "embed":
            return model(**encode(batch, *(["text", "other"] if task == "pairs" else ["text"]))).logits
        x = encode(batch, column)
        summed = (model(**x).last_hidden_state * x["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(summed)

    def loss(batch):
        if task == "number":
            return torch.nn.functional.mse_loss(outputs(batch)[:, 0], targets[batch])
        if task == "embed":
            scores = 20 * outputs(batch) @ outputs(batch, "other").T
            return torch.nn.functional.cross_entropy(scores, torch.arange(len(batch)))
        return torch.nn.functional.cross_entropy(outputs(batch), targets[batch])

    return write_rows(out, rows), loss, dict(logits=outputs([0])[0].tolist())


def images(out, forward, transform):
    pixels, targets = [], []
    for i in range(ROWS):
        name = sorted(CLASSES)[i * 3 // ROWS]
        image = Image.fromarray(np.random.randint(0, 256, (5, 7, 3), np.uint8)).resize((70, 50))
        (out / "data" / name).mkdir(parents=True, exist_ok=True)
        image.save(out / "data" / name / f"{i}.png")
        pixels.append(transform(image))
        targets.append(CLASSES.index(name))
    pixels, targets = torch.stack(pixels), torch.tensor(targets)

    def loss(batch):
        return torch.nn.functional.cross_entropy(forward(pixels[batch]), targets[batch])

    return "data", loss, dict(logits=forward(pixels[:1])[0].tolist())


def timm_case(out, folder):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=len(CLASSES))
    torch.nn.init.normal_(model.fc.weight, std=0.02)
    timm.models.save_for_hf(model, out / "model", model_config=dict(label_names=CLASSES), safe_serialization=True)
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def train(model, loss, batch, rate):
    optimizer, losses = torch.optim.AdamW(model.parameters(), rate, weight_decay=0), []
    for step in range(STEPS):
        value = loss([i % ROWS for i in range(step * batch, (step + 1) * batch)])
        optimizer.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(value.item())
    return losses


def run(out, task, model, processor, batch, rate, folder=None, twin=False):
    weights = "model"
    if folder and task in ("chat", "embed"):  # it needs no new head
        (out / "model").symlink_to(folder)
    elif not callable(getattr(model, "forward_head", None)):
        model.save_pretrained(out / "model", max_shard_size="20KB" if out.name == "llama" else "1GB")
        processor.save_pretrained(out / "model")
    if out.name.endswith("-lora"):
        targets = ["query", "value", "dense"] if task != "chat" else "all-linear"
        model.name_or_path = str(out / "model")
        kind = "CAUSAL_LM" if task == "chat" else "SEQ_CLS"
        config = peft.LoraConfig(task_type=kind, r=4, lora_alpha=6, target_modules=targets, use_rslora=task != "chat")
        model, weights = peft.get_peft_model(model, config), "adapter"
        for name, p in model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(p, std=0.01)
        model.save_pretrained(out / weights)
    model.eval()
    if task == "chat":
        data, loss, expected = chat(out, model, processor)
    elif task != "images":
        data, loss, expected = texts(out, model, processor, task)
    elif isinstance(model, tf.PreTrainedModel):
        data, loss, expected = images(
            out, lambda x: model(x).logits, lambda image: processor(image, return_tensors="pt").pixel_values[0]
        )
    else:
        data, loss, expected = images(out, model, processor)
    model.train(task == "images")  # which has BatchNorm, and no dropout
    start = copy.deepcopy(model.state_dict()) if twin else None
    losses, spread = train(model, loss, batch, rate), 0
    if twin:  # A deep ResNet magnifies rounding, so this finds how far PyTorch is from itself in another layout.
        model.load_state_dict(start)
        spread = np.abs(
            np.subtract(losses, train(model.to(memory_format=torch.channels_last), loss, batch, rate))
        ).max()
    expected.update(task=task, weights=weights, data=data, batch=batch, rate=rate, losses=losses, spread=spread)
    (out / "expected.json").write_text(json.dumps(expected))


def begin(name):
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)
    out = Path(sys.argv[1]) / name
    (out / "model").mkdir(parents=True)
    return out


tf.logging.set_verbosity_error()
tf.logging.disable_progress_bar()
torch.set_num_threads(2 if sys.argv[2:] else 1)
if __name__ == "__main__":
    for name, (kind, task, settings) in ({} if sys.argv[2:] else SMALL).items():
        run(begin(name), task, *small(kind, task, settings), batch=5, rate=1e-3)
    for argument in sys.argv[2:]:
        name, task, folder = argument.split("=")
        out = begin(name)
        if name != "timm":
            (out / "model").rmdir()
        model, processor = timm_case(out, folder) if name == "timm" else published(folder, task)
        if name in ("timm", "resnet"):
            run(out, task, model, processor, batch=5, rate=1e-5, twin=True)
        else:
            run(out, task, model, processor, batch=2, rate=1e-5, folder=folder)
