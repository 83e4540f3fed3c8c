"""Trains networks in PyTorch from fresh weights, and then holds Gyre's runs from the same weights to them.

It reads a line of JSON for each network, writes the first weights, and prints each epoch's loss. It then reads the path
of Gyre's checkpoint, loads that, and prints how far it is from its own weights and what it predicts.
"""

import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).parents[1] / "bench/peers"))
import networks  # noqa: E402


def rows(case):
    if not case["Pixels"]:
        text, context = torch.tensor(list(Path(case["Path"]).read_bytes())), int(case["Model"].split(",")[-1])
        fill = -(len(text) - 1) % context
        return F.pad(text[:-1], (0, fill)).view(-1, context), F.pad(text[1:], (0, fill), value=-100).view(-1, context)
    x = torch.tensor(case["Pixels"]).view(-1, 8, 8, 4)[..., :3].permute(0, 3, 1, 2) / 255
    return x, torch.arange(len(x)) * 3 // len(x)


torch.set_num_threads(1)
while line := sys.stdin.readline():
    case = json.loads(line)
    torch.manual_seed(0)
    net, (x, y) = networks.build(case["Model"], [8, 8, 3], 3), rows(case)
    save_file({name: value.contiguous() for name, value in net.state_dict().items()}, case["Weights"])
    net.get_submodule(case["Frozen"]).requires_grad_(False)
    if case["Optimizer"] == "sgd":
        optimizer = torch.optim.SGD(net.parameters(), lr=0.003)
    else:
        optimizer = torch.optim.AdamW(net.parameters(), lr=0.003, weight_decay=0)
    losses = []
    for _ in range(3):
        total = 0.0
        for inputs, targets in zip(x.split(8), y.split(8), strict=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(net(inputs).flatten(0, -2), targets.flatten())
            loss.backward()
            optimizer.step()
            total += loss.item() * (targets >= 0).sum().item()
        losses.append(total / (y >= 0).sum().item())
    print(json.dumps({"Losses": losses}), flush=True)

    saved = load_file(Path(json.loads(sys.stdin.readline()), "model.safetensors"))
    gap = max((value - net.state_dict()[name]).abs().max().item() for name, value in saved.items())
    net.load_state_dict(saved)
    print(json.dumps({"Gap": gap, "Outputs": net.eval()(x).softmax(-1).tolist() if case["Pixels"] else []}), flush=True)
