package ops

import (
	"math"

	"github.com/gyre/gyre/internal/compute/cuda"
)

// Launches implements PartlyLaunched. A GPU has only GPT-2's form.
func (o Attention) Launches() bool { return o == Attention{T: o.T, Width: o.Width, Heads: o.Heads} }

// Launch implements Launcher.
func (o Attention) Launch(d *Device, out, in []floats) {
	h, y := o.onDevice(d, in[0]), d.borrow(out[0].Len)
	h.blocks(func(weights cuda.Matrix, lo, hi int) {
		h.multiply(h.rows(y, 0, lo), weights, h.rows(h.qkv, 2, 0), hi-lo, h.size, hi, false)
	})
	h.join(out[0], y, 1)
}

func (g attentionGrad) Launch(d *Device, out, in []floats) {
	h := g.of.onDevice(d, in[1])
	dy, grads := h.split(in[0], 1), d.borrow(out[0].Len)
	d.Fill(grads.Len, grads, 0)
	h.blocks(func(weights cuda.Matrix, lo, hi int) {
		n := hi - lo
		scores := onDevice(d.borrow(weights.Data.Len), n, hi, false)
		h.multiply(h.rows(grads, 2, 0), weights.T(), h.rows(dy, 0, lo), hi, h.size, n, true)
		h.multiply(scores, h.rows(dy, 0, lo), h.rows(h.qkv, 2, 0).T(), n, hi, h.size, false)
		d.SoftmaxGrad(h.count*n, scores.Data, scores.Data, weights.Data, hi, 1, false, h.scale)
		h.multiply(h.rows(grads, 1, 0), scores.T(), h.rows(h.qkv, 0, lo), hi, h.size, n, true)
		h.multiply(h.rows(grads, 0, lo), scores, h.rows(h.qkv, 1, 0), n, h.size, hi, false)
	})
	h.join(out[0], grads, 3)
}

// deviceQueries is how many queries a tile has on a GPU.
const deviceQueries = 256

// heads are all heads of all sequences, as a batch of matrices that each have a row for each position.
type heads struct {
	Attention
	d           *Device
	count, size int
	scale       float32
	qkv         floats
}

func (o Attention) onDevice(d *Device, qkv floats) heads {
	h := heads{Attention: o, d: d, count: qkv.Len / (3 * o.T * o.Width) * o.Heads, size: o.Width / o.Heads}
	h.scale, h.qkv = float32(1/math.Sqrt(float64(h.size))), h.split(qkv, 3)
	return h
}

// split copies a tensor with some parts at each position so that the parts, and then the heads, follow each other.
func (h heads) split(x floats, parts int) floats {
	out, row := h.d.borrow(x.Len), parts*h.Width
	h.d.gather(out, x, 0, Axis{parts, h.Width}, Axis{h.count / h.Heads, h.T * row}, Axis{h.Heads, h.size},
		Axis{h.T, row}, Axis{h.size, 1})
	return out
}

// join undoes split.
func (h heads) join(out, x floats, parts int) {
	each := h.T * h.size
	h.d.gather(out, x, 0, Axis{h.count / h.Heads, h.Heads * each}, Axis{h.T, h.size}, Axis{parts, h.count * each},
		Axis{h.Heads, each}, Axis{h.size, 1})
}

// rows views one part of what split made, from a place on.
func (h heads) rows(x floats, part, from int) cuda.Matrix {
	return onDevice(x.From((part*h.count*h.T+from)*h.size), h.T, h.size, false)
}

func (h heads) multiply(c, a, b cuda.Matrix, m, n, k int, accumulate bool) {
	h.d.Multiply(cuda.Product{Batch: h.count, M: m, N: n, K: k, Accumulate: accumulate}, c, a, b)
}

// blocks visits the weights of the keys before hi for the queries from lo to hi-1.
func (h heads) blocks(visit func(weights cuda.Matrix, lo, hi int)) {
	for lo := 0; lo < h.T; lo += deviceQueries {
		hi, borrowed := min(lo+deviceQueries, h.T), h.d.Borrowed()
		weights := onDevice(h.d.borrow(h.count*(hi-lo)*hi), hi-lo, hi, false)
		h.multiply(weights, h.rows(h.qkv, 0, lo), h.rows(h.qkv, 1, 0).T(), hi-lo, hi, h.size, false)
		h.d.CausalSoftmax(h.count*(hi-lo), weights.Data, hi-lo, hi, h.scale)
		visit(weights, lo, hi)
		h.d.Return(borrowed)
	}
}
