"""FlashAttention, with no atomics: one kernel gives the queries' gradients, and another those of the keys and values.

The tokens of all sequences lie end to end, and a tile may span several sequences. The kernels know nothing of causal
masks, windows or padding. They read them from `ranges`, which has a row of `tokens` values for each of:

    0, 1  the first key that a query sees, and the end of those
    2, 3  the first query that sees a key, and the end of those
    4, 5  the token's position in its sequence, and that sequence's length

Rows 0 to 3 never fall. `saved` has minus the log-sum-exp of each query's scores, a head at a time.
"""

from __future__ import annotations

import triton
import triton.language as tl
from operands import Eights, Floats, Ints, Keys, Values

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def product(a: Values, b: Values, addend: Floats) -> Floats:
    # Three TF32 products have float32's accuracy. The setting has no effect on bf16.
    return tl.dot(a, b, addend, input_precision="tf32x3")


@triton.jit
def load_rows(x: Values, rows: Ints, stride: int, tokens: int, size: int, SIZE: tl.constexpr) -> Values:
    columns = tl.arange(0, SIZE)[None, :]
    return tl.load(x + rows[:, None] * stride + columns, (rows[:, None] < tokens) & (columns < size), other=0.0)


@triton.jit
def store_rows(x: Values, tile: Floats, rows: Ints, stride: int, tokens: int, size: int, SIZE: tl.constexpr) -> None:
    columns = tl.arange(0, SIZE)[None, :]
    inside = (rows[:, None] < tokens) & (columns < size)
    tl.store(x + rows[:, None] * stride + columns, tile.to(x.dtype.element_ty), inside)


@triton.jit
def tiles_of(ranges: Ints, first: int, tokens: int, OWN: tl.constexpr, OTHER: tl.constexpr) -> tuple[int, ...]:
    """Cuts what OWN tokens meet into tiles. Returns their start, their number, and the run that needs no mask."""
    last = tl.minimum(first + OWN, tokens) - 1
    start = tl.load(ranges + first)
    count = tl.cdiv(tl.load(ranges + tokens + last) - start, OTHER)
    clear_from = tl.cdiv(tl.load(ranges + last) - start, OTHER)
    return start, count, clear_from, tl.maximum((tl.load(ranges + tokens + first) - start) // OTHER - clear_from, 0)


@triton.jit
def tile_at(i: int, clear_from: int, clear: int, MASKED: tl.constexpr) -> Ints:
    """Returns the i-th of the tiles that need a mask, or of those that do not."""
    return tl.where(i < clear_from, i, i + clear) if MASKED else clear_from + i


@triton.jit
def draw(key: Keys, i: Ints) -> Keys:
    z = key + (i + 1).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@triton.jit
def subkey(key: Keys, i: Ints) -> Keys:
    return draw(draw(key, i * 0), i)


@triton.jit
def dropout_of(ranges: Ints, streams: Keys, queries: Ints, head: int, tokens: int) -> tuple[Keys, Ints, Ints]:
    """Returns each query's random stream, in which key j has the place j * step + offset, as on a CPU."""
    queries = tl.minimum(queries, tokens - 1)
    position = tl.load(ranges + 4 * tokens + queries)
    block = position // 32 * 32
    step = tl.minimum(tl.load(ranges + 5 * tokens + queries) - block, 32)
    stream = subkey(subkey(tl.load(streams + queries), head), block)
    return stream, step, position - block - (queries - position) * step


@triton.jit
def kept(stream: Keys, place: Ints, threshold: int) -> Ints:
    return ((draw(stream, place >> 2) >> (16 * (place & 3)).to(tl.uint64)).to(tl.int32) & 0x7FFF) >= threshold


@triton.jit
def attend(
    y: Values,
    saved: Floats,
    q: Values,
    k: Values,
    v: Values,
    ranges: Ints,
    streams: Keys,
    tokens: int,
    size: Eights,
    query_stride: Eights,
    key_stride: Eights,
    group: int,
    scale: float,
    first_head: int,
    threshold: int,
    boost: float,
    SIZE: tl.constexpr,
    OWN: tl.constexpr,
    OTHER: tl.constexpr,
    DROPOUT: tl.constexpr,
) -> None:
    """gives the result and the statistics of some queries of one head. boost multiplies what dropout keeps."""
    # Under a causal mask the last queries have the most work, so they start first.
    first, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * OWN, tl.program_id(1)
    own = first + tl.arange(0, OWN)
    lo, hi = tl.load(ranges + own, own < tokens, other=0), tl.load(ranges + tokens + own, own < tokens, other=0)
    queries = load_rows(q + head * size, own, query_stride, tokens, size, SIZE)
    k += head // group * size
    v += head // group * size
    if DROPOUT:
        stream, step, offset = dropout_of(ranges, streams, own, first_head + head, tokens)
    top, total = tl.full([OWN], -1e30, tl.float32), tl.zeros([OWN], tl.float32)
    result = tl.zeros([OWN, SIZE], tl.float32)
    start, count, clear_from, clear = tiles_of(ranges, first, tokens, OWN, OTHER)
    for masked in tl.static_range(2):
        for i in range(count - clear if masked else clear):
            other = start + tile_at(i, clear_from, clear, masked) * OTHER + tl.arange(0, OTHER)
            scores = product(queries, tl.trans(load_rows(k, other, key_stride, tokens, size, SIZE)), None)
            if masked:
                seen = (other[None, :] >= lo[:, None]) & (other[None, :] < hi[:, None])
                scores = tl.where(seen, scores, float("-inf"))
            higher = tl.maximum(top, tl.max(scores, 1) * (scale * LOG2_E))
            weights, shrink = tl.exp2(scores * (scale * LOG2_E) - higher[:, None]), tl.exp2(top - higher)
            top, total = higher, total * shrink + tl.sum(weights, 1)
            if DROPOUT:
                places = other[None, :] * step[:, None] + offset[:, None]
                weights = tl.where(kept(stream[:, None], places, threshold), weights, 0.0)
            values = load_rows(v, other, key_stride, tokens, size, SIZE)
            result = product(weights.to(values.dtype), values, result * shrink[:, None])
    total = tl.where(lo < hi, total, 1.0)
    store_rows(y + head * size, result * (boost / total)[:, None], own, tl.num_programs(1) * size, tokens, size, SIZE)
    tl.store(saved + head * tokens + own, tl.where(lo < hi, -(top + tl.log2(total)) / LOG2_E, 0.0), own < tokens)


@triton.jit
def attend_query_grad(
    dq: Values,
    centres: Floats,
    dy: Values,
    y: Values,
    saved: Floats,
    q: Values,
    k: Values,
    v: Values,
    ranges: Ints,
    streams: Keys,
    tokens: int,
    size: Eights,
    query_stride: Eights,
    key_stride: Eights,
    dq_stride: Eights,
    group: int,
    scale: float,
    first_head: int,
    threshold: int,
    boost: float,
    SIZE: tl.constexpr,
    OWN: tl.constexpr,
    OTHER: tl.constexpr,
    DROPOUT: tl.constexpr,
) -> None:
    """gives the gradient of some queries of one head, and in centres the dot product of y and dy for each."""
    first, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * OWN, tl.program_id(1)
    own, width = first + tl.arange(0, OWN), tl.num_programs(1) * size
    lo, hi = tl.load(ranges + own, own < tokens, other=0), tl.load(ranges + tokens + own, own < tokens, other=0)
    queries = load_rows(q + head * size, own, query_stride, tokens, size, SIZE)
    upstream = load_rows(dy + head * size, own, width, tokens, size, SIZE)
    results = load_rows(y + head * size, own, width, tokens, size, SIZE)
    centre = tl.sum(upstream.to(tl.float32) * results.to(tl.float32), 1)
    tl.store(centres + head * tokens + own, centre, own < tokens)
    shift = tl.load(saved + head * tokens + own, own < tokens, other=0.0) * LOG2_E
    k += head // group * size
    v += head // group * size
    if DROPOUT:
        stream, step, offset = dropout_of(ranges, streams, own, first_head + head, tokens)
    result = tl.zeros([OWN, SIZE], tl.float32)
    start, count, clear_from, clear = tiles_of(ranges, first, tokens, OWN, OTHER)
    for masked in tl.static_range(2):
        for i in range(count - clear if masked else clear):
            other = start + tile_at(i, clear_from, clear, masked) * OTHER + tl.arange(0, OTHER)
            keys = load_rows(k, other, key_stride, tokens, size, SIZE)
            weights = tl.exp2(product(queries, tl.trans(keys), None) * (scale * LOG2_E) + shift[:, None])
            if masked:
                weights = tl.where((other[None, :] >= lo[:, None]) & (other[None, :] < hi[:, None]), weights, 0.0)
            slopes = product(upstream, tl.trans(load_rows(v, other, key_stride, tokens, size, SIZE)), None)
            if DROPOUT:
                places = other[None, :] * step[:, None] + offset[:, None]
                slopes = tl.where(kept(stream[:, None], places, threshold), slopes * boost, 0.0)
            result = product((weights * (slopes - centre[:, None])).to(keys.dtype), keys, result)
    store_rows(dq + head * size, result * scale, own, dq_stride, tokens, size, SIZE)


@triton.jit
def attend_key_grad(
    dk: Values,
    dv: Values,
    centres: Floats,
    dy: Values,
    saved: Floats,
    q: Values,
    k: Values,
    v: Values,
    ranges: Ints,
    streams: Keys,
    tokens: int,
    size: Eights,
    query_stride: Eights,
    key_stride: Eights,
    dk_stride: Eights,
    group: int,
    scale: float,
    first_head: int,
    threshold: int,
    boost: float,
    SIZE: tl.constexpr,
    OWN: tl.constexpr,
    OTHER: tl.constexpr,
    DROPOUT: tl.constexpr,
) -> None:
    """gives the gradients of some keys and values of one head, over all the heads of queries that share it."""
    first, shared = tl.program_id(0) * OWN, tl.program_id(1)
    own, width, seers = first + tl.arange(0, OWN), tl.num_programs(1) * group * size, ranges + 2 * tokens
    lo, hi = tl.load(seers + own, own < tokens, other=0), tl.load(seers + tokens + own, own < tokens, other=0)
    keys = load_rows(k + shared * size, own, key_stride, tokens, size, SIZE)
    values = load_rows(v + shared * size, own, key_stride, tokens, size, SIZE)
    of_keys, of_values = tl.zeros([OWN, SIZE], tl.float32), tl.zeros([OWN, SIZE], tl.float32)
    start, count, clear_from, clear = tiles_of(seers, first, tokens, OWN, OTHER)
    for masked in tl.static_range(2):
        for i in range((count - clear if masked else clear) * group):
            head = shared * group + i % group
            other = start + tile_at(i // group, clear_from, clear, masked) * OTHER + tl.arange(0, OTHER)
            queries = load_rows(q + head * size, other, query_stride, tokens, size, SIZE)
            shift = tl.load(saved + head * tokens + other, other < tokens, other=0.0) * LOG2_E
            weights = tl.exp2(product(keys, tl.trans(queries), None) * (scale * LOG2_E) + shift[None, :])
            if masked:
                weights = tl.where((other[None, :] >= lo[:, None]) & (other[None, :] < hi[:, None]), weights, 0.0)
            upstream = load_rows(dy + head * size, other, width, tokens, size, SIZE)
            slopes, used = product(values, tl.trans(upstream), None), weights
            if DROPOUT:
                stream, step, offset = dropout_of(ranges, streams, other, first_head + head, tokens)
                keeps = kept(stream[None, :], own[:, None] * step[None, :] + offset[None, :], threshold)
                slopes, used = tl.where(keeps, slopes * boost, 0.0), tl.where(keeps, weights, 0.0)
            of_values = product(used.to(upstream.dtype), upstream, of_values)
            centre = tl.load(centres + head * tokens + other, other < tokens, other=0.0)
            of_keys = product((weights * (slopes - centre[None, :])).to(queries.dtype), queries, of_keys)
    store_rows(dk + shared * size, of_keys * scale, own, dk_stride, tokens, size, SIZE)
    store_rows(dv + shared * size, of_values * boost, own, dk_stride, tokens, size, SIZE)
