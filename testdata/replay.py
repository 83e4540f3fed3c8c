"""Holds Gyre's runs against PyTorch. Takes a CSV file and pairs of checkpoints of one run.

For each pair it loads the first into plain PyTorch modules, trains up to the second on the rows in
file order, and prints a JSON line: how far the weights end from Gyre's, and what the second
checkpoint predicts for each row.
"""

import csv
import itertools
import json
import math
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn


def standardized(rows, column):
    values = torch.tensor([float(row[column["name"]]) for row in rows], dtype=torch.float64)
    if not column.get("scale"):
        return torch.zeros(len(rows))
    return ((values - column.get("center", 0)) / column["scale"]).float()


def network(job, inputs, outputs):
    hidden = [int(width) for width in job["model"].partition(":")[2].split(",") if width]
    activation = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}[job["activation"]]
    layers = []
    for a, b in itertools.pairwise([inputs, *hidden, outputs]):
        layers += [nn.Linear(a, b), activation()]
    return nn.Sequential(*layers[:-1])


def optimizer_of(job, net, checkpoint, step):
    settings = {"lr": job["learning_rate"], "weight_decay": job.get("weight_decay", 0)}
    if job["optimizer"] == "sgd":
        settings["momentum"] = job["momentum"]
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[job["optimizer"]]
    optimizer = kind(net.parameters(), **settings)
    for name, value in load_file(checkpoint / "optimizer.safetensors").items():
        parameter, _, key = name.rpartition(".")
        optimizer.state[net.get_parameter(parameter)].update({key: value, "step": torch.tensor(float(step))})
    return optimizer


def replay(rows, first, last):
    manifest = json.loads((first / "manifest.json").read_text())
    steps = json.loads((last / "manifest.json").read_text())["step"]
    job, schema = manifest["description"]["job"], manifest["description"]["schema"]
    label = schema["label"]
    classes = label.get("classes", [])
    x = torch.stack([standardized(rows, column) for column in schema["features"]], dim=1)
    if not classes:
        y, loss = standardized(rows, label)[:, None], nn.MSELoss()
    else:
        y, loss = torch.tensor([classes.index(row[label["name"]]) for row in rows]), nn.CrossEntropyLoss()
    if len(classes) == 2:
        y, loss = y.float()[:, None], nn.BCEWithLogitsLoss()

    net = network(job, x.shape[1], len(classes) if len(classes) > 2 else 1)
    net.load_state_dict(load_file(first / "model.safetensors"))
    optimizer = optimizer_of(job, net, first, manifest["step"])
    batches = list(zip(x.split(job["batch_size"]), y.split(job["batch_size"]), strict=True))
    for step in range(manifest["step"], steps):
        if job["schedule"] == "cosine":
            optimizer.param_groups[0]["lr"] = job["learning_rate"] * (1 + math.cos(math.pi * step / steps)) / 2
        inputs, targets = batches[step % len(batches)]
        optimizer.zero_grad()
        loss(net(inputs), targets).backward()
        nn.utils.clip_grad_norm_(net.parameters(), job.get("clip_norm", math.inf))
        optimizer.step()

    saved = load_file(last / "model.safetensors")
    gap = max((value - saved[name]).abs().max().item() for name, value in net.state_dict().items())
    net.load_state_dict(saved)
    out = net(x).double()
    if not classes:
        out = out * label["scale"] + label.get("center", 0)
    elif len(classes) == 2:
        out = torch.cat([1 - out.sigmoid(), out.sigmoid()], dim=1)
    else:
        out = out.softmax(dim=1)
    print(json.dumps({"gap": gap, "outputs": out.tolist()}))


if __name__ == "__main__":
    table = list(csv.DictReader(Path(sys.argv[1]).read_text().splitlines()))
    for pair in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
        replay(table, *map(Path, pair))
