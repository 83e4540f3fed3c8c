package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Broadcast is an element-wise function of two inputs, of which the second has only Count values. Each of those stands
// for Inner in a row, and then they start again. So it is a scalar, or has a value for each row, column or channel.
type Broadcast struct {
	Fn           Elementwise
	Count, Inner int
	// Swapped makes the second input the function's first argument.
	Swapped bool
}

// WithScalar adds fn(x, value) to x's graph.
func WithScalar(fn Elementwise, x *gorgonia.Node, value float32) *gorgonia.Node {
	return Call(Broadcast{Fn: fn, Count: 1, Inner: 1}, x, gorgonia.NewConstant(value))
}

// Shape implements Shaped.
func (Broadcast) Shape(in [][]int) []int { return in[0] }

// Run implements Op. It repeats the second input for a run of values at a time, which stays in the cache.
func (o Broadcast) Run(f *Frame, results, in []Tensor) error {
	t := taskOf[broadcastTask](f)
	if t.each == nil {
		t.each = t.runItem
	}
	*t = broadcastTask{o, results[0].F32(), in[0].F32(), in[1].F32(), runValues / 2, t.each}
	if period := o.Count * o.Inner; period <= t.run {
		t.run -= t.run % period
	}
	f.Threads.Each(ceilDiv(len(t.out), broadcastRuns*t.run), t.each)
	return nil
}

// broadcastRuns is the number of runs in a thread's item of work.
const broadcastRuns = 8

type broadcastTask struct {
	op          Broadcast
	out, x, few []float32
	run         int
	each        func(int, *kernel.Thread) // runItem, bound once so that a pass does not allocate
}

func (t *broadcastTask) runItem(item int, on *kernel.Thread) {
	first, room := item*broadcastRuns*t.run, on.Floats(t.run)
	for lo := first; lo < min(first+broadcastRuns*t.run, len(t.out)); lo += t.run {
		hi := min(lo+t.run, len(t.out))
		a, b := t.x[lo:hi], room[:hi-lo]
		if lo == first || t.op.Count*t.op.Inner > t.run {
			t.op.repeat(b, t.few, lo)
		}
		t.op.Map(nil, lo, t.out[lo:hi], a, b)
	}
}

// Map implements Pointwise. b is the second input as repeat writes it out.
func (o Broadcast) Map(_ *Frame, _ int, out, a, b []float32) {
	if o.Swapped {
		a, b = b, a
	}
	functions[o.Fn].cpu(out, a, b)
}

// repeat sets dst to the values that few stands for, from a place on.
func (o Broadcast) repeat(dst, few []float32, from int) {
	n := 0
	for n < min(len(dst), o.Count*o.Inner) {
		rest := few[(from+n)/o.Inner%o.Count:]
		if o.Inner == 1 {
			n += copy(dst[n:], rest)
			continue
		}
		end := min(n+o.Inner-(from+n)%o.Inner, len(dst))
		fill(dst[n:end], rest[0])
		n = end
	}
	for whole := n - n%(o.Count*o.Inner); n < len(dst); whole = n {
		n = whole + copy(dst[whole:], dst[:whole])
	}
}

// view meets each of so many values with that of the second input.
func (o Broadcast) view(size int) View {
	return NewView(0, Axis{size / o.Count / o.Inner, 0}, Axis{o.Count, 1}, Axis{o.Inner, 0})
}

// Launch implements Launcher.
func (o Broadcast) Launch(d *Device, out, in []buffer) {
	d.Map(out[0].Len, out[0], in[0], in[1], functions[o.Fn].gpu, o.Count, o.Inner, o.Swapped)
}

func (Broadcast) mixedOnGPU() {}

// Reaches implements Partial.
func (o Broadcast) Reaches(input int) bool {
	if o.Swapped {
		input = 1 - input
	}
	return o.Fn.Reaches(input)
}

// Grad implements Differentiable.
func (o Broadcast) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	if !o.Fn.Reaches(0) {
		return gorgonia.Nodes{nil, nil}
	}
	x, few := in[0], in[1]
	of := func(fn Elementwise, a, b *gorgonia.Node) *gorgonia.Node {
		switch few {
		case a:
			return Call(Broadcast{fn, o.Count, o.Inner, true}, b, a)
		case b:
			return Call(Broadcast{fn, o.Count, o.Inner, false}, a, b)
		}
		return Call(fn, a, b)
	}
	var dx, dFew *gorgonia.Node
	if o.Swapped {
		dFew, dx = o.Fn.binaryGrad(of, few, x, out, dy)
	} else {
		dx, dFew = o.Fn.binaryGrad(of, x, few, out, dy)
	}
	switch {
	case dFew == nil:
	case o.Inner == 1 && o.Count > 1:
		dFew = Apply(columnSums{}, few.Shape(), dFew)
	default:
		dFew = Apply(Scatter{o.view(Size(x))}, few.Shape(), dFew)
	}
	return gorgonia.Nodes{Reshape(dx, x.Shape()), dFew}
}

// SplitRule implements Splittable.
func (o Broadcast) SplitRule() SplitRule {
	return SplitRule{Sequence: true, RowLength: o.Count * o.Inner, FirstParam: 1}
}
