package ops

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
)

// AllGatherRows gives the rows of the global batch, Total of them with Width values each, from this rank's rows. If the
// batch has fewer, the last is repeated. Its gradient is a reduce-scatter.
//
// Both go through the frame's Sum, which is exact for the gather, since all other ranks add zeros.
type AllGatherRows struct{ Total, Width int }

// Shape implements Shaped.
func (o AllGatherRows) Shape(in [][]int) []int { return slices.Concat([]int{o.Total}, in[0][1:]) }

// exchanged is the values that the ranks sum.
type exchanged []float64

func (o AllGatherRows) zeros(f *Frame) []float64 {
	values := taskOf[exchanged](f)
	*values = slices.Grow((*values)[:0], f.Total*o.Width)[:f.Total*o.Width]
	clear(*values)
	return *values
}

// source returns the place in the global batch of one of the result's values.
func (o AllGatherRows) source(i int, all []float64) int {
	if i < len(all) {
		return i
	}
	return len(all) - o.Width + i%o.Width
}

// Run implements Op.
func (o AllGatherRows) Run(f *Frame, results, in []Tensor) error {
	out, all := results[0].F32(), o.zeros(f)
	for i, v := range in[0].F32()[:f.Rows*o.Width] {
		all[f.Offset*o.Width+i] = float64(v)
	}
	err := f.Sum(all)
	for i := range out {
		out[i] = float32(all[o.source(i, all)])
	}
	return err
}

// Launch implements Launcher.
func (o AllGatherRows) Launch(d *Device, out, in []buffer) { o.exchangeOnGPU(d, out[0], in[0], false) }

func (o AllGatherRows) exchangeOnGPU(d *Device, out, x buffer, back bool) {
	all := cuda.Borrow[float64](d.Stream, o.Total*o.Width)
	d.SpreadRows(all.Len, all, x, o.Width, back, d.Pass)
	d.Sum(all)
	d.CollectRows(out.Len, out, all, o.Width, back, d.Pass)
}

// Grad implements Differentiable.
func (o AllGatherRows) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(reduceScatterRows{o}, in[0].Shape(), dy)}
}

type reduceScatterRows struct{ of AllGatherRows }

func (g reduceScatterRows) Run(f *Frame, results, in []Tensor) error {
	o, out := g.of, results[0].F32()
	all := o.zeros(f)
	for i, v := range in[0].F32() {
		all[o.source(i, all)] += float64(v)
	}
	err := f.Sum(all)
	clear(out) // rows that only pad the graph were not gathered
	for i, v := range all[f.Offset*o.Width:][:f.Rows*o.Width] {
		out[i] = float32(v)
	}
	return err
}

func (g reduceScatterRows) Launch(d *Device, out, in []buffer) {
	g.of.exchangeOnGPU(d, out[0], in[0], true)
}
