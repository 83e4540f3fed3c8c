package ops

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// Exponentials gives exp(logit - largest) for each run of Classes logits, and after all those each run's
// largest logit and the sum of its exponentials.
type Exponentials struct{ Classes int }

// Shape implements Shaped.
func (o Exponentials) Shape(in [][]int) []int {
	size := dims.Product(in[0])
	return []int{size + 2*size/o.Classes}
}

// Run implements Op.
func (o Exponentials) Run(f *Frame, out, in []Tensor) error {
	task := taskOf[exponentialsTask](f)
	*task = exponentialsTask{o.Classes, in[0].F32(), out[0].F32()}
	f.Threads.Split(in[0].Len/o.Classes, ceilDiv(threadGrain, o.Classes), task)
	return nil
}

// Launch implements Launcher.
func (o Exponentials) Launch(d *Device, out, in []buffer) {
	d.Exponentials(in[0].Len/o.Classes, out[0], out[0].From(in[0].Len), in[0], o.Classes)
}

type exponentialsTask struct {
	classes     int
	logits, out []float32
}

func (t *exponentialsTask) Run(lo, end int) {
	n, totals := t.classes, t.out[len(t.logits):]
	// One call of Exp for several runs fills the vector registers even when there are few classes.
	for step := ceilDiv(runValues, n); lo < end; lo += step {
		hi := min(lo+step, end)
		for i := lo; i < hi; i++ {
			totals[2*i] = kernel.Largest(t.logits[i*n:][:n])
			kernel.ShiftScale(t.out[i*n:][:n], t.logits[i*n:][:n], -totals[2*i], 1)
		}
		kernel.Exp(t.out[lo*n:hi*n], t.out[lo*n:hi*n])
		for i := lo; i < hi; i++ {
			totals[2*i+1] = kernel.Sum(t.out[i*n:][:n])
		}
	}
}

// CrossEntropy is the loss of logits against class indices, which must be in range or, to be left out,
// negative. Its third input is the logits' Exponentials. A row's loss is the sum over its targets.
type CrossEntropy struct {
	loss
	Weights   []float32 // of each class
	Smoothing float32
}

// Run implements Op.
func (o CrossEntropy) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	clear(out)
	s, classes, perRow, totals := o.scorer(), len(o.Weights), in[1].Len/len(out), in[2].F32()[in[0].Len:]
	f.Targets, f.Denominator = 0, 0
	for i, target := range in[1].F32() {
		if class := int(target); class >= 0 {
			loss, hit := s.score(rowOf(in[0], i, classes), class, totals[2*i])
			o.tally(f, out, i/perRow, class, loss+s.normalizer(class, totals[2*i+1]), hit)
		}
	}
	return nil
}

// tally adds a target's loss to that of its row, and counts the target unless the row is padding.
func (o CrossEntropy) tally(f *Frame, losses []float32, row, class int, loss float32, hit bool) {
	if losses[row] += loss; row < f.Rows {
		f.Targets, f.Denominator = f.Targets+1, f.Denominator+float64(o.Weights[class])
		if hit {
			f.Correct++
		}
	}
}

// A scorer has the arithmetic for one target. Its loss is the score plus the normalizer.
type scorer struct {
	weights []float32
	// The target's own class has a share of the loss, and each class has spread. Both are before the classes' weights.
	own, spread, allWeights float32
}

func (o CrossEntropy) scorer() scorer {
	return scorer{o.Weights, 1 - o.Smoothing, o.Smoothing / float32(len(o.Weights)), kernel.Sum(o.Weights)}
}

// score takes the logits and the largest of them. It also reports whether the first such is the target's.
func (s scorer) score(logits []float32, class int, top float32) (loss float32, hit bool) {
	loss = s.own * s.weights[class] * (top - logits[class])
	if s.spread > 0 {
		loss += s.spread * (s.allWeights*top - kernel.Dot(logits, s.weights))
	}
	return loss, logits[class] == top && slices.Index(logits, top) == class
}

// mass is the total weight of a target's distribution over the classes.
func (s scorer) mass(class int) float32 { return s.own*s.weights[class] + s.spread*s.allWeights }

// normalizer takes the sum of the exponentials.
func (s scorer) normalizer(class int, sum float32) float32 {
	return s.mass(class) * float32(math.Log(float64(sum)))
}

// grad sets dst to dy times the gradient of the logits. It may be the same slice as their exponentials.
func (s scorer) grad(dst, exponentials []float32, class int, sum, dy float32) {
	kernel.Scale(dst, exponentials, dy*s.mass(class)/sum)
	dst[class] -= dy * s.own * s.weights[class]
	for c := 0; s.spread > 0 && c < len(dst); c++ {
		dst[c] -= dy * s.spread * s.weights[c]
	}
}

// Launch implements Launcher.
func (o CrossEntropy) Launch(d *Device, out, in []buffer) {
	targets, perRow, weights := in[1], in[1].Len/out[0].Len, d.Constant(o.Weights)
	losses, hits := out[0], d.borrow(targets.Len)
	if perRow > 1 {
		losses = d.borrow(targets.Len)
	}
	d.CrossEntropy(targets.Len, losses, hits, in[0], targets, in[2].From(in[0].Len), weights, weights.Len, o.Smoothing)
	if d.CountTargets(1, d.Totals, hits, targets, weights, out[0].Len, perRow, d.Pass); perRow > 1 {
		d.RowLosses(out[0].Len, out[0], losses, absent, perRow)
	}
}

// Grad implements Differentiable.
func (o CrossEntropy) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(crossEntropyGrad{o}, in[0].Shape(), dy, in[1], in[2]), nil, nil}
}

type crossEntropyGrad struct{ of CrossEntropy }

func (g crossEntropyGrad) Run(_ *Frame, results, in []Tensor) error {
	out := results[0].F32()
	s, dy, targets := g.of.scorer(), in[0].F32(), in[1].F32()
	classes, perRow, totals := len(s.weights), len(targets)/len(dy), in[2].F32()[len(out):]
	for i, target := range targets {
		if grad := out[i*classes:][:classes]; target < 0 {
			clear(grad)
		} else {
			s.grad(grad, rowOf(in[2], i, classes), int(target), totals[2*i+1], dy[i/perRow])
		}
	}
	return nil
}

func (g crossEntropyGrad) Launch(d *Device, out, in []buffer) {
	o := g.of
	d.CrossEntropyGrad(out[0].Len, out[0], in[0], in[1], in[2], d.Constant(o.Weights), len(o.Weights),
		in[1].Len/in[0].Len,
		o.Smoothing, kernel.Sum(o.Weights))
}
