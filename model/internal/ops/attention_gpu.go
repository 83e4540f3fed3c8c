package ops

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
)

// An attendingOnGPU is an attention's work on a GPU. All of its operands are in one type.
type attendingOnGPU struct {
	cuda.Attention
	of     Attention
	d      *Device
	dtype  Type
	angles buffer // absent without RoPE
}

// beginOnGPU finds what each token sees, and its angles.
func (o Attention) beginOnGPU(d *Device, tokens int, cached bool) attendingOnGPU {
	a := attendingOnGPU{of: o, d: d, dtype: d.Precision.Storage(), Attention: cuda.Attention{
		Tokens: tokens, Heads: o.Heads, KeyHeads: o.keyHeads(), Size: o.Width / o.Heads, FirstHead: o.FirstHead,
		Threshold: int(o.Dropout.threshold()), Boost: float32(1 / (1 - o.Dropout.P)),
		Ranges: cuda.Borrow[int32](d.Stream, cuda.RangeRows*tokens),
	}}
	if a.Seen = cmp.Or(d.Longest, o.T); !o.Bidirectional {
		a.Seen = min(a.Seen/2+1, cmp.Or(o.Window, o.T))
	}
	if a.Threshold > 0 {
		a.Streams = cuda.Borrow[uint64](d.Stream, tokens)
	}
	d.AttentionRanges(tokens, a.Ranges, a.Streams, d.tokens(o.Packed), o.T, o.Bidirectional, o.Window, cached,
		uint64(o.Dropout.Key), d.Pass)
	if o.Rotary.Theta != 0 {
		a.angles = d.borrow(tokens * a.Size)
		d.Angles(a.angles.Len/2, a.angles, a.Ranges.Slice(4*tokens, 5*tokens), d.Constant(o.Rotary.frequencies(a.Size)),
			a.Size/2, float32(cmp.Or(o.Rotary.Magnitude, 1)))
	}
	return a
}

// parts is [Attention.parts].
func (a attendingOnGPU) parts(t []buffer) cuda.QKV {
	if width := a.of.Width; a.of.KeyHeads == 0 {
		all := cuda.Matrix{Data: t[0], Stride: 3 * width}
		return cuda.QKV{Q: all, K: all.From(0, width), V: all.From(0, 2*width)}
	}
	return cuda.QKV{Q: a.rows(t[0]), K: a.rows(t[1]), V: a.rows(t[2])}
}

func (a attendingOnGPU) rows(t buffer) cuda.Matrix {
	return cuda.Matrix{Data: t, Stride: t.Len / a.Tokens}
}

// operands returns the queries and the keys, which it turns, and the values.
func (a attendingOnGPU) operands(in []buffer) cuda.QKV {
	converted := make([]buffer, len(in))
	for i := range in {
		converted[i] = a.d.Converted(in[i], a.dtype)
	}
	x := a.parts(converted)
	if a.angles.Len == 0 {
		return x
	}
	turned := x // the keys keep their stride, which is that of the values
	turned.Q, turned.K.Data = a.rows(a.d.Borrow(a.dtype, a.Tokens*a.of.Width)), a.d.Borrow(a.dtype, x.K.Data.Len)
	a.turn(turned, x, 1)
	return turned
}

func (a attendingOnGPU) turn(y, x cuda.QKV, direction float32) {
	a.d.RoPE(a.Attention, y.Q, x.Q, a.Heads, a.angles, direction)
	a.d.RoPE(a.Attention, y.K, x.K, a.KeyHeads, a.angles, direction)
}

// Launch implements Launcher.
func (o Attention) Launch(d *Device, out, in []buffer) {
	a := o.beginOnGPU(d, out[0].Len/o.Width, false)
	y := d.Target(out[0], a.dtype)
	d.Attend(a.Attention, y, out[1], a.operands(in))
	d.Write(out[0], y)
}

func (g attentionGrad) Launch(d *Device, out, in []buffer) {
	a, targets := g.of.beginOnGPU(d, in[0].Len/g.of.Width, false), make([]buffer, len(out))
	for i := range out {
		targets[i] = d.Target(out[i], a.dtype)
	}
	grads, dy, y := a.parts(targets), d.Converted(in[0], a.dtype), d.Converted(in[len(in)-2], a.dtype)
	if d.AttendGrad(a.Attention, grads, dy, y, in[len(in)-1], a.operands(in[1:len(in)-2])); a.angles.Len > 0 {
		a.turn(grads, grads, -1)
	}
	for i := range out {
		d.Write(out[i], targets[i])
	}
}

// CacheWidth returns the floats that the layer has at each position of a KV cache on a GPU.
func (o CachedAttention) CacheWidth() int { return 2 * o.Of.keyHeads() * o.Of.Width / o.Of.Heads }

// Launch implements Launcher.
func (o CachedAttention) Launch(d *Device, out, in []buffer) {
	a := o.Of.beginOnGPU(d, o.Of.T, true)
	d.AttendCached(a.Attention, out[0], a.operands(in), d.cachePlace, d.CacheRow, d.Tokens, d.Pass)
	d.cachePlace += o.CacheWidth()
}
