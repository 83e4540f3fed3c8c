package ops

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// DeviceLogits bounds the logits of a chunk on a GPU, unless deviceUnit rows have more. Tests lower it.
var DeviceLogits = 1 << 27

// deviceUnit divides the rows of all chunks but the last, and the distance between them, as tensor cores like.
const deviceUnit = 64

// eachPart visits the classes as a multiple of 8, and then the rest. Tensor cores need that multiple, and a vocabulary
// such as GPT-2's is odd.
func (o LinearCrossEntropy) eachPart(visit func(first, classes int)) {
	most := o.Product.N &^ 7
	if visit(0, most); most < o.Product.N {
		visit(most, o.Product.N-most)
	}
}

// Launch implements Launcher. The chunks depend only on the shapes, so ignored rows are computed too. The logits are
// always float32.
func (o LinearCrossEntropy) Launch(d *Device, out, in []buffer) {
	p, targets, weights, operands := o.Product, in[len(in)-1], d.Constant(o.Loss.Weights), d.Precision.Operands()
	x := cuda.Dense(d.Converted(in[0], operands), p.M, p.K, false)
	weight := cuda.Dense(d.Converted(in[1], operands), p.K, p.N, p.TransB)
	losses, hits, stride := d.borrow(p.M), d.borrow(p.M), ceilDiv(p.N, deviceUnit)*deviceUnit
	most := min(max(DeviceLogits/stride/deviceUnit, 1)*deviceUnit, p.M)
	room := d.borrow(most * stride)
	var dy, gradRoom buffer
	if len(out) > 2 {
		dy, gradRoom = d.borrow(out[0].Len), d.Target(room, d.Precision.Storage())
		d.Upstream(dy.Len, dy, d.Pass)
	}
	for lo := 0; lo < p.M; lo += most {
		rows := min(most, p.M-lo)
		logits := cuda.Matrix{Data: room.Slice(0, rows*stride), Stride: stride}
		grad := cuda.Matrix{Data: gradRoom.Slice(0, min(rows*stride, gradRoom.Len)), Stride: stride}
		o.eachPart(func(first, classes int) {
			d.Multiply(cuda.Product{Batch: 1, M: rows, N: classes, K: p.K}, logits.From(0, first), x.From(lo, 0),
				weight.From(0, first))
		})
		d.ScoreLogits(rows, losses.Slice(lo, lo+rows), hits.Slice(lo, lo+rows), grad.Data, logits.Data,
			optional(in, 2, p.Bias), targets.Slice(lo, lo+rows), weights, dy, p.N, stride, o.Loss.Smoothing,
			kernel.Sum(o.Loss.Weights))
		o.launchBackward(d, out[2:], weight, grad, x.From(lo, 0), lo)
	}
	d.CountTargets(1, d.Totals, hits, targets, weights, out[0].Len, p.M/out[0].Len, d.Pass)
	d.RowLosses(out[0].Len, out[0], losses, absent, p.M/out[0].Len)
}

// launchBackward is [LinearCrossEntropy.backward] for the chunk that starts at row lo.
func (o LinearCrossEntropy) launchBackward(d *Device, grads []buffer, weight, dy, x cuda.Matrix, lo int) {
	defer d.Return(d.Borrowed())
	p, rows := o.Product, dy.Data.Len/dy.Stride
	if o.DX {
		o.eachPart(func(first, classes int) {
			d.Multiply(cuda.Product{Batch: 1, M: rows, N: p.K, K: classes, Accumulate: first > 0},
				cuda.Dense(grads[0], p.M, p.K, false).From(lo, 0), dy.From(0, first), weight.T().From(first, 0))
		})
		grads = grads[1:]
	}
	if o.DWeight {
		o.eachPart(func(first, classes int) {
			product := cuda.Product{
				Batch:      1,
				M:          p.K,
				N:          classes,
				K:          rows,
				Accumulate: lo > 0 || o.Store && d.Accumulate,
			}
			to, left, right := cuda.Dense(grads[0], p.K, p.N, p.TransB).From(0, first), x, dy.From(0, first)
			if p.TransB {
				product.M, product.N, to, left, right = classes, p.K, to.T(), right, left
			}
			d.Multiply(product, to, left.T(), right)
		})
		grads = grads[1:]
	}
	if o.DBias && lo == 0 {
		d.sumColumns(grads[0], dy.Data, dy.Stride)
	} else if o.DBias {
		part := d.borrow(p.N)
		d.sumColumns(part, dy.Data, dy.Stride)
		d.apply(cuda.Add, grads[0], grads[0], part)
	}
}
