package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// SwiGLU is the SiLU of its first input times its second. The backward pass needs only those two saved.
type SwiGLU struct{}

// Shape implements Shaped.
func (SwiGLU) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (SwiGLU) Run(f *Frame, out, in []Tensor) error { return runElementwise(f, kernel.SwiGLU, out, in) }

// Map implements Pointwise.
func (SwiGLU) Map(_ *Frame, _ int, out, gate, x []float32) { kernel.SwiGLU(out, gate, x) }

// Grad implements Differentiable.
func (o SwiGLU) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{
		Apply(siluGrad{}, in[0].Shape(), Call(Mul, dy, in[1]), in[0]),
		Apply(o, in[1].Shape(), in[0], dy),
	}
}

// SplitRule implements Splittable.
func (SwiGLU) SplitRule() SplitRule { return SplitRule{Columns: true, Sequence: true} }

type siluGrad struct{}

func (siluGrad) Run(f *Frame, out, in []Tensor) error {
	return runElementwise(f, kernel.SiLUGrad, out, in)
}

func (siluGrad) Map(_ *Frame, _ int, out, dy, x []float32) { kernel.SiLUGrad(out, dy, x) }
