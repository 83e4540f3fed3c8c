package ops

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// LossGrad starts the backward pass. It is the gradient of the step's objective with respect to a micro-batch's losses:
// the objective is their mean times the frame's Weight.
type LossGrad struct{}

// Run implements Op.
func (LossGrad) Run(f *Frame, results, _ []Tensor) error {
	out := results[0].F32()
	d := f.lossGrad(len(out))
	for i := range out {
		out[i] = d
	}
	return nil
}

func (f *Frame) lossGrad(losses int) float32 { return float32(f.Weight / float64(losses)) }

// Launch implements Launcher.
func (LossGrad) Launch(d *Device, out, _ []buffer) { d.Upstream(out[0].Len, out[0], d.Pass) }

// Store writes a parameter's gradient, or adds it to that of the earlier micro-batches. With no input, the gradient is
// zero. With Overwrite it never adds.
type Store struct{ Overwrite bool }

// Run implements Op.
func (o Store) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	switch adds := f.Accumulate && !o.Overwrite; {
	case len(in) == 0:
		if !adds {
			clear(out)
		}
	case adds:
		kernel.Add(out, out, in[0].F32())
	default:
		copy(out, in[0].F32())
	}
	return nil
}

// Launch implements Launcher.
func (o Store) Launch(d *Device, out, in []buffer) {
	switch adds := d.Accumulate && !o.Overwrite; {
	case len(in) == 0:
		if !adds {
			d.Fill(out[0].Len, out[0], 0)
		}
	case adds:
		d.apply(cuda.Add, out[0], out[0], in[0])
	default:
		d.Write(out[0], in[0])
	}
}

// AddToStored adds a further term to a gradient that this micro-batch has stored.
type AddToStored struct{}

// Run implements Op.
func (AddToStored) Run(_ *Frame, out, in []Tensor) error {
	kernel.Add(out[0].F32(), out[0].F32(), in[0].F32())
	return nil
}

// Launch implements Launcher.
func (AddToStored) Launch(d *Device, out, in []buffer) {
	d.apply(cuda.Add, out[0], out[0], in[0])
}

// StoreStatistic is [Store] for a micro-batch's share of a batch statistic, which goes where the gradient of the
// running statistic would be.
type StoreStatistic struct{ Overwrite bool }

// Run implements Op.
func (o StoreStatistic) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	if !f.Accumulate || o.Overwrite {
		clear(out)
	}
	for i, v := range in[0].F32() {
		out[i] += v * float32(f.Weight)
	}
	return nil
}

// Launch implements Launcher.
func (o StoreStatistic) Launch(d *Device, out, in []buffer) {
	d.Stage(out[0].Len, out[0], in[0], d.Accumulate && !o.Overwrite, d.Pass)
}

// ReduceBucket starts the all-reduce of a finished bucket of gradients. No later instruction reads or writes it.
type ReduceBucket struct{}

// Run implements Op.
func (ReduceBucket) Run(f *Frame, out, _ []Tensor) error {
	if f.Reducer != nil {
		f.Reducer.Start(out[0].F32())
	}
	return nil
}
