package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Transpose transposes each of a series of matrices.
type Transpose struct{ Rows, Cols int }

// Run implements Op.
func (o Transpose) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	size := o.Rows * o.Cols
	f.eachRow(len(out)/size, size, func(i int, _ *kernel.Thread) {
		kernel.Transpose(out[i*size:], in[0].F32()[i*size:], o.Rows, o.Cols, o.Rows, o.Cols)
	})
	return nil
}

// Launch implements Launcher.
func (o Transpose) Launch(d *Device, out, in []buffer) {
	size := o.Rows * o.Cols
	d.gather(out[0], in[0], 0, Axis{out[0].Len / size, size}, Axis{o.Cols, 1}, Axis{o.Rows, o.Cols})
}

func (Transpose) mixedOnGPU() {}

// Grad implements Differentiable.
func (o Transpose) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(Transpose{o.Cols, o.Rows}, in[0].Shape(), dy)}
}
