"""Runs the source of the fused kernels in Triton's interpreter, and compares it with PyTorch.

The interpreter's bf16 products are wrong, so fp16 stands in for that type.
"""

import attention
import norm
import pointwise
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def check(what, got, want, dtype):
    gap = ((got.double() - want).norm() / want.norm()).item()
    assert gap < (2e-6 if dtype == torch.float32 else 2e-3), f"{what} in {dtype} is off by {gap:.2g}"


def exact(*tensors):
    return [t.double().requires_grad_() for t in tensors]


def ranges_of(mask, lengths):
    """Takes which query sees which key. Padding sees nothing."""
    own, rows = torch.arange(len(mask)), []
    for m in (mask, mask.T):
        first = torch.where(m.any(1), m.int().argmax(1), own)
        rows += [first, first + m.sum(1)]
    padding = torch.ones(len(mask) - sum(lengths))
    rows.append(torch.cat([*(torch.arange(n) for n in lengths), padding - 1]))
    rows.append(torch.cat([*(torch.full([n], n) for n in lengths), padding]))
    return torch.stack(rows).int()


def check_attention(dtype, lengths, padding, heads, key_heads, causal, window=1000):
    used, size = sum(lengths), 24
    tokens, blocks = used + padding, [torch.ones(n, n) for n in lengths]
    mask = torch.block_diag(*(b.tril().triu(1 - window) if causal else b for b in blocks))
    mask = F.pad(mask, (0, padding, 0, padding)).bool()
    ranges = ranges_of(mask, lengths)
    q, k, v, dy = (torch.randn(tokens, n, size).to(dtype) for n in (heads, key_heads, key_heads, heads))
    y, dq, dk, dv = (torch.full_like(t, torch.nan) for t in (q, q, k, v))
    saved, centres = torch.empty(heads, tokens), torch.empty(heads, tokens)
    shape = (ranges, ranges, tokens, size, heads * size, key_heads * size)
    rest, tiles = (heads // key_heads, size**-0.5, 0, 0, 1.0, 32, 32, 16, False), -(-tokens // 32)
    attention.attend[tiles, heads](y, saved, q, k, v, *shape, *rest)
    attention.attend_query_grad[tiles, heads](dq, centres, dy, y, saved, q, k, v, *shape, heads * size, *rest)
    attention.attend_key_grad[tiles, key_heads](dk, dv, centres, dy, saved, q, k, v, *shape, key_heads * size, *rest)

    operands = exact(q, k, v)
    by_head = (t[:used].transpose(0, 1) for t in operands)
    want = F.scaled_dot_product_attention(*by_head, mask[:used, :used], enable_gqa=True).transpose(0, 1)
    want = F.pad(want, (0, 0, 0, 0, 0, padding))
    want.backward(dy.double())
    for name, got, wanted in zip("yqkv", (y, dq, dk, dv), (want, *(t.grad for t in operands)), strict=True):
        check(f"attention's {name} for {lengths}", got, wanted, dtype)


def check_norm(dtype, rms, residual):
    rows, cols, parts = 5, 40, 2
    x, addend, dy, d_total = (torch.randn(rows, cols).to(dtype) for _ in range(4))
    scale, bias, moments = torch.randn(cols), torch.randn(cols), torch.empty(rows, 2)
    y, total, dx, sums = torch.empty_like(x), x.clone(), torch.empty_like(x), torch.empty(2, parts, cols).double()
    norm.norm[(rows,)](y, moments, total, x, addend, scale, bias, cols, 0.01, residual, rms, 64)
    norm.norm_grad[(parts,)](dx, sums, dy, total, d_total, moments, scale, rows, cols, residual, rms, 64)

    values, gain, shift = exact(x, scale, bias)
    summed = values + addend.double() * residual
    want = F.rms_norm(summed, [cols], gain, 0.01) if rms else F.layer_norm(summed, [cols], gain, shift, 0.01)
    ((want * dy).sum() + residual * (summed * d_total).sum()).backward()
    for name, got, wanted in (("y", y, want), ("dx", dx, values.grad), ("scale", sums[1].sum(0), gain.grad)):
        check(f"the norm's {name}", got, wanted, dtype)
    check("the norm's bias", sums[0].sum(0), dy.double().sum(0), dtype)


def check_rope(dtype):
    tokens, heads, half = 11, 3, 12
    x, angles = torch.randn(tokens, heads, 2 * half).to(dtype), torch.randn(tokens, 1, half)
    y, stride = torch.empty_like(x), 2 * half * heads
    table = torch.cat([angles.cos(), angles.sin()], 2)
    pointwise.rope[(2,)](y, x, table, tokens, heads, half, stride, stride, 1.0, 32, 8)
    want = torch.complex(*x.double().chunk(2, 2)) * torch.exp(1j * angles.double())
    check("RoPE", y, torch.cat([want.real, want.imag], 2), dtype)


def check_swiglu(dtype):
    gate, x, dy, y, d_gate, dx = (torch.randn(72).to(dtype) for _ in range(6))
    pointwise.swiglu[(2,)](y, gate, x, 72, 64)
    pointwise.swiglu_grad[(2,)](d_gate, dx, dy, gate, x, 72, 64)
    a, b = exact(gate, x)
    want = F.silu(a) * b
    want.backward(dy.double())
    for name, got, wanted in (("y", y, want), ("gate", d_gate, a.grad), ("x", dx, b.grad)):
        check(f"SwiGLU's {name}", got, wanted, dtype)


def check_adamw():
    w, m, v, rounded = torch.randn(72), torch.zeros(72), torch.zeros(72), torch.empty(72).bfloat16()
    (want,) = exact(w)
    optimizer = torch.optim.AdamW([want], lr=0.1, betas=(0.9, 0.99), weight_decay=0.2)
    for step in range(1, 4):
        g = torch.randn(72)
        rates = (0.1 / (1 - 0.9**step), (1 - 0.99**step) ** -0.5, 1e-8)
        pointwise.adamw[(2,)](w, m, v, rounded, g, 72, 0.5, 0.0, 0.98, 0.9, 0.99, 0.1, 0.01, *rates, 0, 1, 64)
        want.grad = g.double() / 2
        optimizer.step()
    check("AdamW", w, want, torch.float32)
    torch.testing.assert_close(rounded, w.bfloat16())


for dtype in (torch.float32, torch.float16):
    check_attention(dtype, [70], 0, 1, 1, causal=True)
    check_attention(dtype, [5, 1, 50], 9, 4, 2, causal=True, window=20)
    check_attention(dtype, [66, 3], 4, 1, 1, causal=False)
    for rms, residual in ((0, 0), (0, 1), (1, 1)):
        check_norm(dtype, rms, residual)
    check_rope(dtype)
    check_swiglu(dtype)
check_adamw()
