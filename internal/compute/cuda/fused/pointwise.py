"""RoPE, SwiGLU and AdamW, each in one pass over memory."""

from __future__ import annotations

import triton
import triton.language as tl
from operands import Bfloats, Eights, Flag, Floats, Fours, Updated, Values


@triton.jit
def rope(
    y: Values,
    x: Values,
    angles: Floats,
    tokens: int,
    heads: int,
    half: Fours,
    y_stride: Eights,
    x_stride: Eights,
    direction: float,
    SIZE: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """turns all heads of some tokens. angles has a token's cosines and then its sines. y may be x."""
    own, columns = tl.program_id(0) * OWN + tl.arange(0, OWN)[:, None], tl.arange(0, SIZE // 2)[None, :]
    inside = (own < tokens) & (columns < half)
    cosine = tl.load(angles + own * 2 * half + columns, inside, other=0.0)
    sine = tl.load(angles + own * 2 * half + half + columns, inside, other=0.0) * direction
    for head in range(heads):
        source, target = x + own * x_stride + head * 2 * half + columns, y + own * y_stride + head * 2 * half + columns
        a = tl.load(source, inside, other=0.0).to(tl.float32)
        b = tl.load(source + half, inside, other=0.0).to(tl.float32)
        tl.store(target, (a * cosine - b * sine).to(y.dtype.element_ty), inside)
        tl.store(target + half, (b * cosine + a * sine).to(y.dtype.element_ty), inside)


@triton.jit
def swiglu(y: Values, gate: Values, x: Values, n: Eights, OWN: tl.constexpr) -> None:
    """gives the SiLU of gate, times x."""
    at = tl.program_id(0) * OWN + tl.arange(0, OWN)
    gates = tl.load(gate + at, at < n, other=0.0).to(tl.float32)
    result = gates * tl.sigmoid(gates) * tl.load(x + at, at < n, other=0.0).to(tl.float32)
    tl.store(y + at, result.to(y.dtype.element_ty), at < n)


@triton.jit
def swiglu_grad(d_gate: Values, dx: Values, dy: Values, gate: Values, x: Values, n: Eights, OWN: tl.constexpr) -> None:
    """gives the gradients of both of SwiGLU's inputs."""
    at = tl.program_id(0) * OWN + tl.arange(0, OWN)
    upstream = tl.load(dy + at, at < n, other=0.0).to(tl.float32)
    gates = tl.load(gate + at, at < n, other=0.0).to(tl.float32)
    values, opening = tl.load(x + at, at < n, other=0.0).to(tl.float32), tl.sigmoid(gates)
    slope = opening * (1 + gates * (1 - opening))
    tl.store(d_gate + at, (upstream * values * slope).to(dx.dtype.element_ty), at < n)
    tl.store(dx + at, (upstream * gates * opening).to(dx.dtype.element_ty), at < n)


@triton.jit
def flush(x: Floats, least: float) -> Floats:
    return tl.where(tl.abs(x) < least, 0.0, x)


@triton.jit
def adamw(
    w: Updated,
    m: Updated,
    v: Updated,
    rounded: Bfloats,
    g: Floats,
    n: Eights,
    grad_scale: float,
    l2: float,
    decay: float,
    beta1: float,
    beta2: float,
    one_minus_beta1: float,
    one_minus_beta2: float,
    step_size: float,
    inv_sqrt_bias2: float,
    eps: float,
    lazy: Flag,
    rounds: Flag,
    OWN: tl.constexpr,
) -> None:
    """takes a step with the CPU's bits. lazy skips gradients of negative zero, and rounds also stores w in bf16."""
    at = tl.program_id(0) * OWN + tl.arange(0, OWN)
    gradient, weight = tl.load(g + at, at < n, other=0.0), tl.load(w + at, at < n, other=0.0)
    old_mean, old_square = tl.load(m + at, at < n, other=0.0), tl.load(v + at, at < n, other=0.0)
    d = flush(gradient * grad_scale + weight * l2, 2.0**-56)
    mean = flush(old_mean * beta1 + d * one_minus_beta1, 2.0**-56)
    square = flush(old_square * beta2 + d * d * one_minus_beta2, 2.0**-112)
    updated = weight * decay - tl.div_rn(mean * step_size, tl.sqrt_rn(square) * inv_sqrt_bias2 + eps)
    skips = (lazy != 0) & (gradient.to(tl.int32, bitcast=True) == -(2**31))
    updated = tl.where(skips, weight, updated)
    tl.store(w + at, updated, at < n)
    tl.store(m + at, tl.where(skips, old_mean, mean), at < n)
    tl.store(v + at, tl.where(skips, old_square, square), at < n)
    tl.store(rounded + at, updated.to(tl.bfloat16), (at < n) & (rounds != 0))
