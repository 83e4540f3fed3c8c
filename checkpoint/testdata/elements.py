"""Saves bit patterns of each element type, which are all of them for types of up to 16 bits, and each as float32."""

import sys

import torch
from safetensors.torch import save_file

torch.manual_seed(0)
patterns = {
    1: torch.arange(256).to(torch.uint8),
    2: torch.arange(5 * 65536 + 3).to(torch.int16),
    4: torch.randint(-(2**31), 2**31, (99,), dtype=torch.int32),
    8: torch.randn(99, dtype=torch.float64).view(torch.int64),
}
names = """float64 float32 bfloat16 float16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu
int64 int32 int16 int8 uint64 uint32 uint16 uint8"""
tensors = {"bool": torch.arange(99) % 3 == 0}
for name in names.split():
    dtype = getattr(torch, name)
    tensors[name] = patterns[dtype.itemsize].clone().view(dtype)
save_file(tensors | {"want." + name: t.float().clone() for name, t in tensors.items()}, sys.argv[1])
