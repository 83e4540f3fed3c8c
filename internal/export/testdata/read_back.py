"""read_back.py OUT [NAME ...]

Writes a small model and its data to OUT/NAME for each name, and prints a line. It then reads cases from its input, and
prints what Transformers, timm, PEFT, llama.cpp and ONNX Runtime make of their exports. One process does both, since
importing takes most of the time.
"""

import json
import subprocess
import sys
import traceback
import urllib.request
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import peft
import timm
import tokenizers
import torch
import transformers as tf
from PIL import Image
from tokenizers import pre_tokenizers

sys.path.append(str(Path(__file__).parents[2] / "trainer" / "net" / "testdata"))
import families

PROGRAMS = Path(sys.executable).parent
EXACT = ["-fa", "off", "-ctk", "f32", "-ctv", "f32", "-t", "1", "-c", "256", "--no-warmup", "--fit", "off"]
small_tokenizer = families.small_tokenizer


def tokenizer_of(kind, settings):
    """Gives the families each way of splitting text that llama.cpp is told of."""
    if kind == "mistral":
        t = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
        t.pre_tokenizer = pre_tokenizers.Metaspace()
        special = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256))]
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=330, special_tokens=special, show_progress=False)
        t.train_from_iterator(families.WORDS * 3, trainer)
        t.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        t.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        file = json.loads(t.to_str())
        file["added_tokens"] = file["added_tokens"][:3]
        t = tokenizers.Tokenizer.from_str(json.dumps(file))
        return tf.PreTrainedTokenizerFast(tokenizer_object=t, bos_token="<s>", eos_token="</s>")
    t = small_tokenizer(kind)
    if kind.startswith("qwen"):
        t.backend_tokenizer.pre_tokenizer = tf.Qwen2Tokenizer().backend_tokenizer.pre_tokenizer
    if kind == "llama" and not settings.get("tie_word_embeddings"):  # as Llama 3's
        words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        pattern = tokenizers.Regex(words + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+")
        level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        t.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(pattern, "isolated"), level])
        t.backend_tokenizer.model.ignore_merges = True
    return t


def make(name):
    out = families.begin(name)
    if name == "timm":
        model, task = timm.create_model("resnet18", num_classes=5), "images"
        timm.models.save_for_hf(model, out / "model", safe_serialization=True)
    else:
        kind, task, settings = families.SMALL[name]
        if kind == "mistral":
            settings = dict(settings, sliding_window=200, bos_token_id=1, eos_token_id=2)
        families.small_tokenizer = lambda _: tokenizer_of(kind, settings)
        model, processor = families.small(kind, task, settings)
        model.save_pretrained(out / "model")
        processor.save_pretrained(out / "model")
    if task == "images":
        families.images(out, lambda x: x, lambda _: torch.zeros(1))
    elif task == "chat":
        families.chat(out, model, processor)
    else:
        families.texts(out, model, processor, task)


def load(c, folder, **more):
    auto = families.AUTO.get(c["Task"], tf.AutoModelForSequenceClassification)
    model, info = auto.from_pretrained(folder, output_loading_info=True, **more)
    assert more or not any(info.values()), info
    assert more or model.config.architectures == [type(model).__name__]
    return model


def inputs(c, folder):
    if c["Task"] == "images":
        images = [Image.open(path) for path in c["Texts"]]
        if folder is None:
            return dict(pixel_values=torch.tensor(np.stack(images)).permute(0, 3, 1, 2).float())
        if "pretrained_cfg" in json.loads((Path(c["Exports"]["hf"]) / "config.json").read_text()):
            config = timm.models._hub.load_model_config_from_path(folder)[0]
            transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
            return dict(pixel_values=torch.stack([transform(image) for image in images]))
        return tf.AutoImageProcessor.from_pretrained(folder, backend="pil")(images, return_tensors="pt")
    return tf.AutoTokenizer.from_pretrained(folder)(c["Texts"], c["Others"], padding=True, return_tensors="pt")


def answer(c, outputs):
    outputs = torch.as_tensor(outputs)
    return dict(Outputs=(outputs if c["Task"] in ("number", "embed") else outputs.softmax(-1)).flatten().tolist())


def run(c, model, folder):
    if c["Task"] == "chat":
        t = tf.AutoTokenizer.from_pretrained(folder)
        got = dict(Prompt=t(c["Texts"][0]).input_ids)
        if t.chat_template:
            turns = [dict(role="user", content=c["Texts"][0])]
            got["Prompt"] = t.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        x = torch.tensor([got["Prompt"]])
        tokens = model.generate(input_ids=x, attention_mask=torch.ones_like(x), max_new_tokens=c["NewTokens"])
        return dict(
            got, Outputs=model(x).logits[0, -1].log_softmax(0).tolist(), Tokens=tokens[0, x.shape[1] :].tolist()
        )
    x = inputs(c, folder)
    if c["Task"] != "embed":
        return answer(c, model(**x).logits)
    summed = (model(**x).last_hidden_state * x["attention_mask"][..., None]).sum(1)
    return answer(c, torch.nn.functional.normalize(summed))


def read_hf(c, folder):
    if c["Name"] == "timm":
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        assert model.pretrained_cfg["label_names"] == c["Classes"]
        return answer(c, model(inputs(c, folder)["pixel_values"]))
    model = load(c, folder)
    got = run(c, model.float(), folder)
    if c["Task"] in ("classes", "images"):
        task = "image-classification" if c["Task"] == "images" else "text-classification"
        label = tf.pipeline(task, folder)(c["Texts"][0])[0]["label"]
        assert label == c["Classes"][np.argmax(got["Outputs"][: len(c["Classes"])])], label
    return got


def read_peft(c, folder):
    more, labels = dict(ignore_mismatched_sizes=True), Path(folder) / "labels.json"
    if labels.exists():
        more["num_labels"] = len(json.loads(labels.read_text()))
    base = load(c, peft.PeftConfig.from_pretrained(folder).base_model_name_or_path, **more)
    return run(c, peft.PeftModel.from_pretrained(base, folder), folder)


def read_onnx(c, file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    x = inputs(c, c["Exports"].get("hf"))
    assert {port.name for port in session.get_inputs()} == set(x), list(x)
    assert json.loads(session.get_modelmeta().custom_metadata_map.get("labels", "null")) == c["Classes"]
    name = "sentence_embedding" if c["Task"] == "embed" else "logits"
    return answer(c, session.run([name], {k: v.numpy() for k, v in x.items()})[0])


def read_gguf(c, file):
    def post(path, **body):
        with urllib.request.urlopen(f"http://127.0.0.1:8080/{path}", json.dumps(body).encode()) as response:
            return json.load(response)

    command, text, log = [PROGRAMS / "llama-server", "-m", file, "-np", "1", *EXACT], c["Texts"][0], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            while b"starting the main loop" not in log:
                line = server.stdout.readline()
                assert line, log[-2000:]
                log += line
            if c["HasChat"]:
                text = post("apply-template", messages=[dict(role="user", content=text)])["prompt"]
            got = dict(Prompt=post("tokenize", content=text, add_special=True)["tokens"], Tokens=[])
            # The server sends only whole characters, which a random model's bytes are not. So it is made to answer with
            # the token that stops it, and reports the probabilities from before that bias.
            last = c["Stops"][-1] if c["Stops"] else got["Prompt"][0]
            forced = dict(n_predict=1, top_k=1, logit_bias=[[last, 1000]])
            while len(got["Tokens"]) < c["NewTokens"] and not set(got["Tokens"]) & set(c["Stops"] or []):
                prompt = got["Prompt"] + got["Tokens"]
                one = post("completion", prompt=prompt, n_probs=1 if got["Tokens"] else 1 << 20, **forced)
                assert one["stop_type"] == ("eos" if c["Stops"] else "limit")
                best = one["completion_probabilities"][0]["top_logprobs"]
                got.setdefault("Outputs", [p["logprob"] for p in sorted(best, key=lambda p: p["id"])])
                got["Tokens"].append(best[0]["id"])
            return got
        finally:
            server.kill()


torch.set_grad_enabled(False)
warnings.filterwarnings("error", "Found missing adapter keys")
for name in sys.argv[2:]:
    make(name)
print("{}", flush=True)
for line in sys.stdin:
    case, results = json.loads(line), {}
    for form, path in case["Exports"].items():
        try:
            results[form] = globals()["read_" + form](case, path)
        except Exception:
            results[form] = dict(Error=traceback.format_exc(-3))
    print(json.dumps(results), flush=True)
