"""The types of the kernels' parameters. build.py makes each kernel's signature, and its Go declaration, from them."""

from typing import TypeAlias

import triton.language as tl

# A pointer to a variant's own type, bf16 or float32.
Values: TypeAlias = tl.tensor
# Pointers to one type.
Floats: TypeAlias = tl.tensor
Doubles: TypeAlias = tl.tensor
Bfloats: TypeAlias = tl.tensor
Ints: TypeAlias = tl.tensor
Keys: TypeAlias = tl.tensor
# Floats that a kernel both reads and writes.
Updated: TypeAlias = tl.tensor
# Multiples of 8 and of 4, which let the compiler move 16 bytes at a time.
Eights: TypeAlias = tl.tensor
Fours: TypeAlias = tl.tensor
# 0 or 1.
Flag: TypeAlias = tl.tensor
