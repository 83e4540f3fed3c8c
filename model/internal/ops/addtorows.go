package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// AddToRows adds its second input to each run of as many values of its first.
type AddToRows struct{}

// Shape implements Shaped.
func (AddToRows) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (AddToRows) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	for lo, n := 0, in[1].Len; lo < len(out); lo += n {
		kernel.Add(out[lo:lo+n], in[0].F32()[lo:lo+n], in[1].F32())
	}
	return nil
}

// Launch implements Launcher.
func (AddToRows) Launch(d *Device, out, in []buffer) {
	d.Finish(out[0].Len, out[0], in[0], in[1], in[1].Len, absent, false, absent)
}

func (AddToRows) mixedOnGPU() {}

// Grad implements Differentiable.
func (AddToRows) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{dy, Apply(columnSums{}, in[1].Shape(), dy)}
}

// columnSums is the gradient of a bias.
type columnSums struct{}

// IsBiasGrad reports whether o sums the columns of its input.
func IsBiasGrad(o Op) bool { return o == Op(columnSums{}) }

func (columnSums) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	run := 4 * ceilDiv(runValues, 4*len(out)) * len(out) // the kernel adds four rows at a time
	for lo := 0; lo < in[0].Len; lo += run {
		x := in[0].Read(lo, f.Threads.Floats(min(run, in[0].Len-lo)))
		kernel.ColumnSums(out, kernel.Dense(x, len(x)/len(out), len(out)), lo > 0)
	}
	return nil
}

func (columnSums) ReadsBF16(int) bool  { return true }
func (columnSums) WritesBF16(int) bool { return false }

func (columnSums) Launch(d *Device, out, in []buffer) { d.sumColumns(out[0], in[0], out[0].Len) }
