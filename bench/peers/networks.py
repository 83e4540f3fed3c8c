"""Gyre's built-in networks for images and text in PyTorch, with the same names, so that either loads the other's."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import nn


def cnn(shape: list[int], classes: int) -> nn.Module:
    height, width, channels = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * (height // 4) * (width // 4), 128), nn.ReLU(inplace=True)),
        nn.Linear(128, classes),
    )


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet(channels: int, classes: int, depth: int) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(channels, 16, 3, 1, 1, bias=False), bn1=nn.BatchNorm2d(16), relu=nn.ReLU(inplace=True)
    )
    for stage, (inputs, width) in enumerate([(16, 16), (16, 32), (32, 64)], 1):
        rest = [Block(width, width, 1) for _ in range(depth // 6 - 1)]
        layers[f"layer{stage}"] = nn.Sequential(Block(inputs, width, min(stage, 2)), *rest)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(64, classes))
    return nn.Sequential(layers)


class Turned(nn.Module):
    """A linear layer whose weight is inputs by outputs, as in GPT-2."""

    def __init__(self, inputs: int, outputs: int, deviation: float = 0.02) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * deviation)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x.flatten(0, 1), self.weight).view(*x.shape[:2], -1)


class Decoder(nn.Module):
    def __init__(self, width: int, heads: int, deviation: float) -> None:
        super().__init__()
        self.heads, self.ln_1, self.ln_2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": Turned(width, 3 * width), "c_proj": Turned(width, width, deviation)})
        self.mlp = nn.ModuleDict({"c_fc": Turned(width, 4 * width), "c_proj": Turned(4 * width, width, deviation)})

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.attn["c_attn"](self.ln_1(x)).chunk(3, 2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        x = x + self.attn["c_proj"](F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x.add(self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")))


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int, heads: int, context: int, vocabulary: int) -> None:
        super().__init__()
        self.wte, self.wpe, self.ln_f = (
            nn.Embedding(vocabulary, width),
            nn.Embedding(context, width),
            nn.LayerNorm(width),
        )
        self.h = nn.Sequential(*(Decoder(width, heads, 0.02 / (2 * layers) ** 0.5) for _ in range(layers)))
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.linear(self.ln_f(self.h(self.wte(x) + self.wpe.weight[: x.shape[1]])), self.wte.weight)


def gpt(layers: int, width: int, heads: int, context: int, vocabulary: int = 256) -> nn.Module:
    return nn.Sequential(OrderedDict(transformer=Transformer(layers, width, heads, context, vocabulary)))


def build(model: str, shape: list[int], classes: int) -> nn.Module:
    """Takes a model as Gyre writes it: cnn, resnet:DEPTH or gpt:LAYERS,WIDTH,HEADS,CONTEXT."""
    kind, _, arguments = model.partition(":")
    if kind == "gpt":
        return gpt(*map(int, arguments.split(",")))
    net = cnn(shape, classes) if kind == "cnn" else resnet(shape[2], classes, int(arguments))
    return net.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]
