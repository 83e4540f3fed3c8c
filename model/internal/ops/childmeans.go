package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// ChildMeans gives the mean of the children of each of the first Parents nodes of a tree. A node has Width
// values, and the children of node i are Fanout·i+1 to Fanout·i+Fanout.
type ChildMeans struct{ Parents, Fanout, Width int }

// children returns those of a parent, counted over all trees.
func (o ChildMeans) children(nodes []float32, parent int) (kernel.Grid, kernel.Strided) {
	return kernel.Grid{Rows: o.Fanout, Cols: o.Width}, strided(nodes[(parent/o.Parents+parent*o.Fanout+1)*o.Width:],
		o.Width)
}

// Shape implements Shaped.
func (o ChildMeans) Shape(in [][]int) []int { return []int{in[0][0], o.Parents, o.Width} }

// Run implements Op.
func (o ChildMeans) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	f.eachRow(len(out)/o.Width, o.Fanout*o.Width, func(parent int, _ *kernel.Thread) {
		mean := out[parent*o.Width:][:o.Width]
		clear(mean)
		g, children := o.children(in[0].F32(), parent)
		g.Add(single(mean), single(mean), children)
		kernel.Scale(mean, mean, 1/float32(o.Fanout))
	})
	return nil
}

// Launch implements Launcher.
func (o ChildMeans) Launch(d *Device, out, in []buffer) {
	d.ChildMeans(out[0].Len, out[0], in[0], o.Parents, o.Fanout, o.Width)
}

// Grad implements Differentiable.
func (o ChildMeans) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(childMeansGrad{o}, in[0].Shape(), dy)}
}

type childMeansGrad struct{ of ChildMeans }

func (c childMeansGrad) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	o := c.of
	for root := 0; root < len(out); root += (1 + o.Parents*o.Fanout) * o.Width {
		clear(out[root:][:o.Width])
	}
	f.eachRow(in[0].Len/o.Width, o.Fanout*o.Width, func(parent int, on *kernel.Thread) {
		share := on.Floats(o.Width)
		kernel.Scale(share, in[0].F32()[parent*o.Width:][:o.Width], 1/float32(o.Fanout))
		g, children := o.children(out, parent)
		g.Copy(children, single(share))
	})
	return nil
}

func (c childMeansGrad) Launch(d *Device, out, in []buffer) {
	d.ChildMeansGrad(out[0].Len, out[0], in[0], c.of.Parents, c.of.Fanout, c.of.Width)
}
