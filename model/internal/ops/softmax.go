package ops

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Softmax normalizes along an axis of length N whose neighbours are Stride apart. With Log set it
// gives the logarithm of the result.
type Softmax struct {
	N, Stride int
	Log       bool
}

// lanes calls visit with the bounds of each run of values that is normalized together.
func (o Softmax) lanes(size int, visit func(lo, hi int)) {
	for block := 0; block < size; block += o.N * o.Stride {
		for i := range o.Stride {
			visit(block+i, block+o.N*o.Stride)
		}
	}
}

func (o Softmax) largest(x []float32) float32 {
	top := x[0]
	for i := o.Stride; i < len(x); i += o.Stride {
		top = max(top, x[i])
	}
	return top
}

func (o Softmax) sum(x []float32) (sum float64) {
	for i := 0; i < len(x); i += o.Stride {
		sum += float64(x[i])
	}
	return sum
}

// Shape implements Shaped.
func (Softmax) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (o Softmax) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	x := in[0].F32()
	o.lanes(len(x), func(lo, hi int) {
		top := o.largest(x[lo:hi])
		for i := lo; i < hi; i += o.Stride {
			out[i] = x[i] - top
		}
	})
	// One call for all lanes fills the vector registers even when there are few classes.
	kernel.Exp(out, out)
	o.lanes(len(x), func(lo, hi int) {
		sum := o.sum(out[lo:hi])
		if o.Log {
			top, log := o.largest(x[lo:hi]), float32(math.Log(sum))
			for i := lo; i < hi; i += o.Stride {
				out[i] = x[i] - top - log
			}
			return
		}
		scale := float32(1 / sum)
		for i := lo; i < hi; i += o.Stride {
			out[i] *= scale
		}
	})
	return nil
}

// Launch implements Launcher.
func (o Softmax) Launch(d *Device, out, in []buffer) {
	d.Softmax(out[0].Len/o.N, out[0], in[0], o.N, o.Stride, o.Log)
}

// Grad implements Differentiable.
func (o Softmax) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(softmaxGrad{o}, in[0].Shape(), dy, out)}
}

type softmaxGrad struct{ of Softmax }

func (g softmaxGrad) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	o, dy, y := g.of, in[0].F32(), in[1].F32()
	if o.Log {
		kernel.Exp(out, y)
		o.lanes(len(y), func(lo, hi int) {
			sum := float32(o.sum(dy[lo:hi]))
			for i := lo; i < hi; i += o.Stride {
				out[i] = dy[i] - out[i]*sum
			}
		})
		return nil
	}
	kernel.Mul(out, dy, y)
	o.lanes(len(y), func(lo, hi int) {
		sum := float32(o.sum(out[lo:hi]))
		for i := lo; i < hi; i += o.Stride {
			out[i] -= y[i] * sum
		}
	})
	return nil
}

func (g softmaxGrad) Launch(d *Device, out, in []buffer) {
	d.SoftmaxGrad(out[0].Len/g.of.N, out[0], in[0], in[1], g.of.N, g.of.Stride, g.of.Log)
}
