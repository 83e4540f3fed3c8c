"""`gpt2.py FOLDER` has Transformers save a tiny GPT-2 there, with its logits for some tokens.

`gpt2.py FOLDER CHECKPOINT` puts the weights of Gyre's checkpoint in their place, and writes the logits again.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

folder, tokens = Path(sys.argv[1]), [3, 1, 4, 1, 5, 9, 2, 6]
if len(sys.argv) > 2:
    shutil.copy(Path(sys.argv[2], "model.safetensors"), folder)
    net, report = GPT2LMHeadModel.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
else:
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_embd": 12, "n_head": 3, "n_positions": 8, "vocab_size": 13}
    net = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    for parameter in net.parameters():  # so that biases and norms matter too
        parameter.data += torch.randn_like(parameter) / 4
    net.save_pretrained(folder)
logits = net.eval()(torch.tensor([tokens])).logits
(folder / "logits.json").write_text(json.dumps({"Tokens": tokens, "Logits": logits.flatten().tolist()}) + "\n")
