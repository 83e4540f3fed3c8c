"""Runs the ResNets of DIR/cases.json in Transformers and timm, and writes DIR/results.json.

A case with steps also gets DIR/INDEX, with its first weights in the order of their names, and then its images.
"""

import json
import sys
from pathlib import Path

import timm
import torch
from transformers import ResNetConfig, ResNetForImageClassification

CLASSES, ROWS, HEIGHT, WIDTH = 3, 4, 67, 40

torch.set_num_threads(1)
torch.manual_seed(0)
root = Path(sys.argv[1])
results = []
for index, case in enumerate(json.loads((root / "cases.json").read_text())):
    config = json.loads(case["Config"])
    with torch.device("cpu" if case["Steps"] else "meta"):
        if case["Type"] == "resnet":
            net = ResNetForImageClassification(ResNetConfig(**config, num_labels=CLASSES))
        else:
            net = timm.create_model(config["architecture"], num_classes=CLASSES)
    state = {name: t for name, t in sorted(net.state_dict().items()) if "num_batches" not in name}
    result = {"Shapes": {name: list(t.shape) for name, t in state.items()}, "Losses": []}
    results.append(result)
    if not case["Steps"]:
        continue

    for norm in net.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            low = 0.5 if norm.weight.any() else 0.05  # timm starts each residual branch at zero
            norm.weight.data.uniform_(low, 2 * low)
            norm.bias.data.normal_(std=0.1)
            norm.running_mean.normal_(std=0.1)
            norm.running_var.uniform_(0.5, 1.5)
    images = torch.randn(ROWS, HEIGHT, WIDTH, 3)
    torch.cat([t.flatten() for t in [*state.values(), images]]).numpy().tofile(root / str(index))

    def logits(net=net, images=images):
        out = net(images.permute(0, 3, 1, 2).contiguous())
        return getattr(out, "logits", out)

    net.eval()
    result["Before"] = logits().flatten().tolist()
    net.train()
    optimizer = torch.optim.SGD(net.parameters(), lr=case["Rate"])
    for _ in range(case["Steps"]):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits(), torch.arange(ROWS) % CLASSES)
        loss.backward()
        optimizer.step()
        result["Losses"].append(loss.item())
    net.eval()
    result["After"] = logits().flatten().tolist()
(root / "results.json").write_text(json.dumps(results))
