package ops

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// DeviceLogits bounds the logits of a chunk on a GPU, unless deviceRowUnit rows have more. Tests lower it.
var DeviceLogits = 1 << 27

// deviceRowUnit divides the rows of all chunks but the last, so that each is aligned as cuBLAS likes.
const deviceRowUnit = 64

// deviceChunk returns the most rows of a chunk on a GPU, and the values of their logits and of their [Exponentials].
func (o LinearCrossEntropy) deviceChunk() (rows, logits, exponentials int) {
	p := o.Product
	rows = min(max(DeviceLogits/p.N/deviceRowUnit, 1)*deviceRowUnit, p.M)
	return rows, rows * p.N, rows * (p.N + 2)
}

// Launch implements Launcher. The chunks depend only on the shapes, so ignored rows are computed too.
func (o LinearCrossEntropy) Launch(d *Device, out, in []floats) {
	p, targets, weights := o.Product, in[len(in)-1], d.Constant(o.Loss.Weights)
	perRow, losses, hits, dy := p.M/out[0].Len, d.borrow(p.M), d.borrow(p.M), d.borrow(out[0].Len)
	if len(out) > 2 {
		d.Upstream(dy.Len, dy, d.Pass)
	}
	most, room, _ := o.deviceChunk()
	for lo := 0; lo < p.M; lo += most {
		rows := min(most, p.M-lo)
		logits, exponentials := out[1].Slice(0, rows*p.N), out[1].From(room)
		x, totals := onDevice(in[0].From(lo*p.K), rows, p.K, false), exponentials.From(logits.Len)
		d.Multiply(cuda.Product{Batch: 1, M: rows, N: p.N, K: p.K}, onDevice(logits, rows, p.N, false), x,
			onDevice(in[1], p.K, p.N, p.TransB))
		d.finish(logits, optional(in, 2, p.Bias), Epilogue{}, nil)
		d.Exponentials(rows, exponentials, totals, logits, p.N)
		d.CrossEntropy(rows, losses.From(lo), hits.From(lo), logits, targets.From(lo), totals, weights, p.N,
			o.Loss.Smoothing)
		if len(out) > 2 { // every row has the same dy
			d.CrossEntropyGrad(logits.Len, logits, dy, targets.From(lo), exponentials, weights, p.N, rows,
				o.Loss.Smoothing, kernel.Sum(o.Loss.Weights))
			o.launchBackward(d, out[2:], in[1], logits, x, lo)
		}
	}
	d.CountTargets(1, d.Totals, hits, targets, weights, perRow, d.Pass)
	d.RowLosses(out[0].Len, out[0], losses, absent, perRow)
}

// launchBackward is [LinearCrossEntropy.backward] for the chunk that starts at row lo.
func (o LinearCrossEntropy) launchBackward(d *Device, grads []floats, weight, dLogits floats, x cuda.Matrix, lo int) {
	defer d.Return(d.Borrowed())
	p := o.Product
	rows := dLogits.Len / p.N
	dy := onDevice(dLogits, rows, p.N, false)
	if o.DX {
		d.Multiply(cuda.Product{Batch: 1, M: rows, N: p.K, K: p.N}, onDevice(grads[0].From(lo*p.K), rows, p.K, false),
			dy, onDevice(weight, p.N, p.K, !p.TransB))
		grads = grads[1:]
	}
	if o.DWeight {
		product := cuda.Product{Batch: 1, M: p.K, N: p.N, K: rows, Accumulate: lo > 0 || o.Store && d.Accumulate}
		left, right := x, dy
		if p.TransB {
			product.M, product.N, left, right = p.N, p.K, dy, x
		}
		d.Multiply(product, onDevice(grads[0], product.M, product.N, false), left.T(), right)
		grads = grads[1:]
	}
	if o.DBias && lo == 0 {
		columnSums{}.Launch(d, grads, []floats{dLogits})
	} else if o.DBias {
		part := []floats{d.borrow(p.N)}
		columnSums{}.Launch(d, part, []floats{dLogits})
		AddToStored{}.Launch(d, grads, part)
	}
}
