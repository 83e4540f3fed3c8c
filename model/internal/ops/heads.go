package ops

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
	labelhead "github.com/gyre/gyre/internal/compute/head"
)

// Heads is the mean of some heads' losses. If it is Weighted, a row's targets end in a weight that multiplies that.
type Heads struct {
	loss
	Of       []labelhead.Head
	Weighted bool
}

func (o Heads) weight(targets []float32) float64 {
	if o.Weighted {
		return float64(targets[len(targets)-1])
	}
	return 1
}

// Run implements Op. It counts the correct answers of the first head, if that chooses one class.
func (o Heads) Run(f *Frame, results, in []Tensor) error {
	out, first := results[0].F32(), &o.Of[0]
	f.Denominator = 0
	for r := range out {
		outputs, targets := rowOf(in[0], r, in[0].Len/len(out)), rowOf(in[1], r, in[1].Len/len(out))
		weight := o.weight(targets)
		if out[r] = 0; weight > 0 {
			out[r] = float32(weight * labelhead.MeanLoss(o.Of, outputs, targets, nil, 0))
		}
		if r >= f.Rows {
			continue
		}
		if first.Loss == labelhead.CrossEntropy {
			class := int(targets[0])
			weight = float64(weight * first.ClassWeight(class))
			if labelhead.Likeliest(outputs[:first.Outputs]) == class {
				f.Correct++
			}
		}
		f.Denominator += weight
	}
	return nil
}

// Launch implements Launcher.
func (o Heads) Launch(d *Device, out, in []buffer) {
	rows := out[0].Len
	hits, weights := d.borrow(rows), d.borrow(rows)
	o.eachOnGPU(d, in[0].Len/rows, in[1].Len/rows, func(h cuda.Head, constants buffer) {
		first := []buffer{hits, weights}
		d.HeadLoss(rows, out[0], absent, optional(first, 0, h.Output == 0), optional(first, 1, h.Output == 0), absent,
			in[0], in[1], constants, h)
	})
	d.CountTargets(1, d.Totals, hits, absent, weights, rows, 1, d.Pass)
}

var headLosses = map[labelhead.Loss]cuda.HeadLoss{
	labelhead.SquaredError: cuda.SquaredLoss,
	labelhead.Poisson:      cuda.PoissonLoss,
	labelhead.Quantile:     cuda.QuantileLoss,
	labelhead.CrossEntropy: cuda.ClassLoss,
	labelhead.MultiLabel:   cuda.LogitLoss,
}

// eachOnGPU visits each head as the kernel takes it, given the outputs and the targets of a row.
func (o Heads) eachOnGPU(d *Device, outputs, targets int, visit func(h cuda.Head, constants buffer)) {
	at := cuda.Head{Outputs: int32(outputs), Targets: int32(targets), Share: 1 / float32(len(o.Of))}
	if o.Weighted {
		at.Weighted = 1
	}
	for _, of := range o.Of {
		h := at
		h.Loss, h.Count, h.Smoothing = int32(headLosses[of.Loss]), int32(of.Outputs), float32(of.Smoothing)
		if of.Loss == labelhead.CrossEntropy {
			if h.ChoosesClass = 1; of.Outputs == 1 {
				h.Loss = int32(cuda.LogitLoss)
			}
		}
		var constants []float32
		for _, v := range slices.Concat(of.Quantiles, of.ClassWeights) {
			constants = append(constants, float32(v))
		}
		visit(h, d.Constant(constants))
		at.Output, at.Target = at.Output+h.Count, at.Target+int32(of.Targets())
	}
}

// Grad implements Differentiable.
func (o Heads) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(headsGrad{o}, in[0].Shape(), dy, in[0], in[1]), nil}
}

type headsGrad struct{ of Heads }

func (g headsGrad) Run(_ *Frame, results, in []Tensor) error {
	width, rows := in[1].Len/in[0].Len, in[0].Len
	for r, dy := range in[0].F32() {
		grad, targets := rowOf(results[0], r, width), rowOf(in[2], r, in[2].Len/rows)
		if weight := g.of.weight(targets); weight > 0 {
			labelhead.MeanLoss(g.of.Of, rowOf(in[1], r, width), targets, grad, weight*float64(dy))
		} else {
			clear(grad)
		}
	}
	return nil
}

func (g headsGrad) Launch(d *Device, out, in []buffer) {
	rows := in[0].Len
	g.of.eachOnGPU(d, in[1].Len/rows, in[2].Len/rows, func(h cuda.Head, constants buffer) {
		d.HeadLoss(rows, absent, out[0], absent, absent, in[0], in[1], in[2], constants, h)
	})
}
