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

// Launch implements Launcher.
func (SwiGLU) Launch(d *Device, out, in []buffer) { d.SwiGLU(out[0], in[0], in[1]) }

func (SwiGLU) mixedOnGPU() {}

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

// JointSwiGLU is a [SwiGLU] whose two gradients are one operation. A GPU needs that, and the CPU chains the parts.
type JointSwiGLU struct{ SwiGLU }

// Grad implements Differentiable.
func (JointSwiGLU) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	dGate := Apply(swiGLUGrad{}, in[0].Shape(), dy, in[0], in[1])
	return gorgonia.Nodes{dGate, Reshape(OutputOf(dGate, 1), in[1].Shape())}
}

type swiGLUGrad struct{}

func (swiGLUGrad) Results(size int) []Result { return []Result{{Float32, size}, {Float32, size}} }

func (swiGLUGrad) Run(_ *Frame, out, in []Tensor) error {
	dGate, dx, dy, gate := out[0].F32(), out[1].F32(), in[0].F32(), in[1].F32()
	kernel.Mul(dx, dy, in[2].F32())
	kernel.SiLUGrad(dGate, dx, gate)
	kernel.SwiGLU(dx, gate, dy)
	return nil
}

func (swiGLUGrad) Launch(d *Device, out, in []buffer) {
	d.SwiGLUGrad(out[0], out[1], in[0], in[1], in[2])
}

func (swiGLUGrad) mixedOnGPU() {}
