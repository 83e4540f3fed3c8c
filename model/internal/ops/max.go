package ops

import (
	"math"

	"gorgonia.org/gorgonia"
)

// Max keeps the largest of the values that its view sends to each place. Equal values share the
// gradient evenly.
type Max View

// Run implements Op.
func (o Max) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	for i := range out {
		out[i] = float32(math.Inf(-1))
	}
	runs(o.axes, in[0].F32(), out, func(dense, strided []float32, stride int) {
		for i, v := range dense {
			strided[i*stride] = max(strided[i*stride], v)
		}
	})
	return nil
}

// Launch implements Launcher.
func (o Max) Launch(d *Device, out, in []buffer) {
	d.Fill(out[0].Len, out[0], float32(math.Inf(-1)))
	d.scatter(out[0], in[0], View(o), true)
}

func (Max) exact() {}

// Grad implements Differentiable.
func (o Max) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	shape := in[0].Shape()
	winners := Apply(Equal, shape, in[0], Apply(Gather(o), shape, out))
	share := Apply(Div, out.Shape(), dy, Apply(Scatter{View(o)}, out.Shape(), winners))
	return gorgonia.Nodes{Apply(Mul, shape, winners, Apply(Gather(o), shape, share))}
}
