package cuda

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// random returns values from low to high, which differ with the seed.
func (q *Stream) random(t dtype.Type, n int, seed uint64, low, high float32) Tensor {
	x := q.Borrow(t, n)
	q.Noise(n, x, seed, low, high)
	return x
}

func toleranceOf(t dtype.Type) float64 {
	if t == dtype.BF16 {
		return 0.02
	}
	return 1e-4
}

// trial is that of the variant's family, on sizes that fill no tile exactly.
func (k *kernel) trial() trial {
	var family []*kernel
	tokens := 0
	for i := range fusedKernels {
		if member := &fusedKernels[i]; member.family == k.family {
			// The tiles that need no mask have a loop of their own, which must run longer than its pipeline.
			family, tokens = append(family, member), max(tokens, member.items+4*member.others+5)
		}
	}
	t := trial{tolerance: toleranceOf(k.dtype), launches: family[0].name, load: func() (err error) {
		for _, member := range family {
			err = cmp.Or(err, member.load())
		}
		return err
	}}
	switch family[0].entry {
	case "norm":
		t.work = k.tryNorm
	case "swiglu":
		t.work = k.trySwiGLU
	case "rope":
		t.work = k.tryRoPE
	case "adamw":
		t.work, t.tolerance = tryAdamW, 0
	default:
		t.work = func(q *Stream) []Tensor { return k.tryAttention(q, tokens) }
	}
	return t
}

// tryAttention has a causal sequence, and two heads that share their keys.
func (k *kernel) tryAttention(q *Stream, length int) []Tensor {
	a := Attention{Tokens: length, Heads: 2, KeyHeads: 1, Size: k.size - 8, Boost: 1}
	if a.Ranges = Borrow[int32](q, RangeRows*a.Tokens); k.dropout {
		a.Streams = As[uint64](q.random(dtype.Float32, 2*a.Tokens, 1, 0, 1).Bytes())
		a.FirstHead, a.Threshold, a.Boost = 3, 1<<13, 4.0/3
	}
	q.AttentionRanges(a.Tokens, a.Ranges, Span[uint64]{}, Span[Token]{}, length, false, 0, false, 0, Span[Pass]{})
	parts := func(x Tensor) QKV {
		all := Matrix{Data: x, Stride: 4 * a.Size}
		return QKV{all, all.From(0, 2*a.Size), all.From(0, 3*a.Size)}
	}
	x, dy := q.random(k.dtype, 4*a.Tokens*a.Size, 2, -2, 2), q.random(k.dtype, 2*a.Tokens*a.Size, 3, -1, 1)
	y, saved := q.Borrow(k.dtype, dy.Len), q.Borrow(dtype.Float32, 2*a.Tokens)
	dx := q.Borrow(k.dtype, x.Len)
	q.Attend(a, y, saved, parts(x))
	q.AttendGrad(a, parts(dx), dy, y, saved, parts(x))
	return []Tensor{y, saved, dx}
}

func (k *kernel) tryRoPE(q *Stream) []Tensor {
	a := Attention{Tokens: k.items + 5, Size: k.size - 8}
	x, y := q.random(k.dtype, 3*a.Tokens*a.Size, 1, -1, 1), q.Borrow(k.dtype, 2*a.Tokens*a.Size)
	q.RoPE(a, Matrix{Data: y, Stride: 2 * a.Size}, Matrix{Data: x, Stride: 3 * a.Size}, 2,
		q.random(dtype.Float32, a.Tokens*a.Size, 2, -1, 1), -1)
	return []Tensor{y}
}

// tryNorm has LayerNorm with a residual, and RMSNorm without.
func (k *kernel) tryNorm(q *Stream) (results []Tensor) {
	const rows = 6
	for _, rms := range []bool{false, true} {
		n := Norm{Cols: k.size - 8, Epsilon: 0.01, RMS: rms}
		some := func(seed uint64) Tensor { return q.random(k.dtype, rows*n.Cols, seed, -1, 2) }
		x, y, dx, moments := some(1), some(2), some(3), q.Borrow(dtype.Float32, 2*rows)
		scale, dScale := q.random(dtype.Float32, n.Cols, 4, 0.5, 1.5), q.Borrow(dtype.Float32, n.Cols)
		var total, addend, bias Tensor
		if !rms {
			total, addend, bias = some(5), some(6), q.random(dtype.Float32, n.Cols, 7, -1, 1)
		}
		q.Normalize(n, y, moments, total, x, addend, scale, bias)
		dBias := q.Borrow(dtype.Float32, n.Cols)
		q.NormalizeGrad(n, dx, dScale, dBias, some(8), x, addend, moments, scale)
		results = append(results, y, moments, total, dx, dScale, dBias)
	}
	return results
}

func (k *kernel) trySwiGLU(q *Stream) []Tensor {
	some := func(seed uint64) Tensor { return q.random(k.dtype, k.items+8, seed, -4, 4) }
	gate, x, y, dGate, dx := some(1), some(2), some(3), some(4), some(5)
	q.SwiGLU(y, gate, x)
	q.SwiGLUGrad(dGate, dx, some(6), gate, x)
	return []Tensor{y, dGate, dx}
}

func tryAdamW(q *Stream) []Tensor {
	const n = 1000
	some := func(seed uint64, low float32) Tensor { return q.random(dtype.Float32, n, seed, low, 1) }
	w, m, v, rounded := some(1, -1), some(2, -1), some(3, 0), q.Borrow(dtype.BF16, n)
	q.AdamW(w, rounded, some(4, -1), m, v, AdamStep{0.7, 0.01, 0.999, 0.9, 0.99, 0.1, 0.01, 0.003, 1.1, 1e-3}, false)
	return []Tensor{w, m, v, rounded}
}

// convolutionTrial has cuDNN's three operations, with a stride, padding and groups.
func (p Precision) convolutionTrial() trial {
	t := p.Storage()
	return trial{
		load:      cudnn.load,
		launches:  "cuDNN",
		precision: p,
		tolerance: toleranceOf(t),
		work: func(q *Stream) []Tensor {
			c := Convolution{Window{9, 7, 16, 3, 3, 2, 1, 5, 4}, 2, 32, 2}
			x, dy := q.random(t, c.Images*c.inputs(), 1, -1, 1), q.random(t, c.Images*c.pixels()*c.Out, 2, -1, 1)
			filters := q.random(dtype.Float32, c.depth()*c.Out, 3, -1, 1)
			y, dx, dFilters := q.Borrow(t, dy.Len), q.Borrow(t, x.Len), q.Borrow(dtype.Float32, filters.Len)
			q.Convolve(c, y, x, filters)
			q.ConvolveInputGrad(c, dx, dy, filters)
			q.ConvolveFilterGrad(c, dFilters, dy, x)
			return []Tensor{y, dx, dFilters}
		},
	}
}
