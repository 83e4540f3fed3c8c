"""LayerNorm and RMSNorm, with a residual's addition. A row stays in registers, so each value is read once."""

from __future__ import annotations

import triton
import triton.language as tl
from operands import Doubles, Eights, Flag, Floats, Values


@triton.jit
def norm(
    y: Values,
    moments: Floats,
    total: Values,
    x: Values,
    addend: Values,
    scale: Floats,
    bias: Floats,
    cols: Eights,
    epsilon: float,
    residual: Flag,
    rms: Flag,
    SIZE: tl.constexpr,
) -> None:
    """standardizes a row of x, or with residual its sum with addend, which goes to total. rms has no bias."""
    row, columns = tl.program_id(0), tl.arange(0, SIZE)
    at, inside = row * cols + columns, columns < cols
    values = tl.load(x + at, inside, other=0.0).to(tl.float32)
    values += tl.load(addend + at, inside & (residual != 0), other=0.0).to(tl.float32)
    stored = values.to(total.dtype.element_ty)  # the backward pass will find it rounded
    tl.store(total + at, stored, inside & (residual != 0))
    shift = tl.where(rms != 0, 0.0, -tl.sum(stored.to(tl.float32)) / cols)
    centred = tl.where(inside, stored.to(tl.float32) + shift, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred) / cols + epsilon)
    result = centred * factor * tl.load(scale + columns, inside, other=0.0)
    result += tl.load(bias + columns, inside & (rms == 0), other=0.0)
    tl.store(y + at, result.to(y.dtype.element_ty), inside)
    tl.store(moments + 2 * row, shift)
    tl.store(moments + 2 * row + 1, factor)


@triton.jit
def norm_grad(
    dx: Values,
    parts: Doubles,
    dy: Values,
    x: Values,
    addend: Values,
    moments: Floats,
    scale: Floats,
    rows: int,
    cols: Eights,
    residual: Flag,
    rms: Flag,
    SIZE: tl.constexpr,
) -> None:
    """gives the gradient of some rows. parts has each program's share of the bias's, and then of the scale's."""
    part, count, columns = tl.program_id(0), tl.num_programs(0), tl.arange(0, SIZE)
    inside = columns < cols
    scales = tl.load(scale + columns, inside, other=0.0)
    of_bias, of_scale = tl.zeros([SIZE], tl.float32), tl.zeros([SIZE], tl.float32)
    for row in range(part, rows, count):
        at = row * cols + columns
        upstream = tl.load(dy + at, inside, other=0.0).to(tl.float32)
        values = tl.load(x + at, inside, other=0.0).to(tl.float32)
        added = tl.load(addend + at, inside & (residual != 0), other=0.0).to(tl.float32)
        factor = tl.load(moments + 2 * row + 1)
        standard, scaled = (values + tl.load(moments + 2 * row)) * factor, upstream * scales
        of_bias += upstream
        of_scale += upstream * standard
        mean, along = tl.where(rms != 0, 0.0, tl.sum(scaled) / cols), tl.sum(scaled * standard) / cols
        tl.store(dx + at, (factor * (scaled - mean - standard * along) + added).to(dx.dtype.element_ty), inside)
    tl.store(parts + part * cols + columns, of_bias.to(tl.float64), inside)
    tl.store(parts + (count + part) * cols + columns, of_scale.to(tl.float64), inside)
