package ops

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// A loss takes the model's outputs and the targets, and gives one value for each row.
type loss struct{}

func (loss) Shape(in [][]int) []int { return in[0][:1] }

func (loss) Reaches(input int) bool { return input == 0 }

// BinaryCrossEntropy is the loss of one logit a row against a probability.
type BinaryCrossEntropy struct{ loss }

// expNegAbs sets out = exp(-|z|), which cannot overflow.
func expNegAbs(out, z []float32) {
	for i, v := range z {
		out[i] = min(v, -v)
	}
	kernel.Exp(out, out)
}

// Run implements Op.
func (BinaryCrossEntropy) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	expNegAbs(out, in[0].F32())
	for r, z := range in[0].F32() {
		y := in[1].F32()[r]
		out[r] = max(z, 0) - z*y + float32(math.Log1p(float64(out[r])))
		if (z > 0) == (y > 0.5) && r < f.Rows {
			f.Correct++
		}
	}
	return nil
}

// Launch implements Launcher.
func (BinaryCrossEntropy) Launch(d *Device, out, in []buffer) {
	hits := d.borrow(out[0].Len)
	d.BinaryCrossEntropy(out[0].Len, out[0], hits, in[0], in[1])
	d.CountTargets(1, d.Totals, hits, absent, absent, hits.Len, 1, d.Pass)
}

// Grad implements Differentiable.
func (BinaryCrossEntropy) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(binaryCrossEntropyGrad{}, in[0].Shape(), dy, in[0], in[1]), nil}
}

type binaryCrossEntropyGrad struct{}

func (binaryCrossEntropyGrad) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	dy, z, y := in[0].F32(), in[1].F32(), in[2].F32()
	expNegAbs(out, z)
	for r, e := range out {
		tail := e / (1 + e) // sigmoid(-|z|)
		if z[r] > 0 {
			out[r] = (1 - y[r] - tail) * dy[r]
		} else {
			out[r] = (tail - y[r]) * dy[r]
		}
	}
	return nil
}

func (binaryCrossEntropyGrad) Launch(d *Device, out, in []buffer) {
	d.BinaryCrossEntropyGrad(out[0].Len, out[0], in[0], in[1], in[2])
}

// SquaredError is the mean of a row's squared differences.
type SquaredError struct{ loss }

// Run implements Op.
func (SquaredError) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	cols := in[0].Len / len(out)
	for r := range out {
		var sum float64
		for i := r * cols; i < (r+1)*cols; i++ {
			d := float64(in[0].F32()[i] - in[1].F32()[i])
			sum += d * d
		}
		out[r] = float32(sum / float64(cols))
	}
	return nil
}

// Launch implements Launcher.
func (SquaredError) Launch(d *Device, out, in []buffer) {
	d.RowLosses(out[0].Len, out[0], in[0], in[1], in[0].Len/out[0].Len)
}

// Grad implements Differentiable.
func (SquaredError) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(squaredErrorGrad{}, in[0].Shape(), dy, in[0], in[1]), nil}
}

type squaredErrorGrad struct{}

func (squaredErrorGrad) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	cols := len(out) / in[0].Len
	for r, d := range in[0].F32() {
		scale := 2 * d / float32(cols)
		for i := r * cols; i < (r+1)*cols; i++ {
			out[i] = (in[1].F32()[i] - in[2].F32()[i]) * scale
		}
	}
	return nil
}

func (squaredErrorGrad) Launch(d *Device, out, in []buffer) {
	d.SquaredErrorGrad(out[0].Len, out[0], in[0], in[1], in[2], out[0].Len/in[0].Len)
}
