package ops

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
)

// A buffer is an operand on a GPU.
type buffer = cuda.Tensor

// absent stands for an operand that a kernel can do without.
var absent buffer

// Device is what the operations of one pass on a GPU share.
type Device struct {
	*cuda.Stream
	Pass   cuda.Span[cuda.Pass]
	Totals cuda.Span[cuda.Totals]
	// Tokens and Starts are for a packed pass, and say what the frame's Starts do.
	Tokens cuda.Span[cuda.Token]
	Starts cuda.Span[int32]
	// Longest, unless it is zero, is the length of a packed sequence to estimate attention's operations by.
	Longest int
	// CacheRow is the floats of a position in a KV cache. cachePlace is where those of the next layer start.
	CacheRow, cachePlace int
	// These are as in Frame.
	Accumulate, Training bool

	// Constant returns a copy on the GPU of values that never change.
	Constant func(values []float32) buffer
	// Sum all-reduces values over the replicas.
	Sum func(values cuda.Span[float64])
	// Err says why an operation cannot run.
	Err error
}

func (d *Device) borrow(n int) buffer { return d.Borrow(Float32, n) }

// tokens returns those of the pass, if an operation is packed.
func (d *Device) tokens(packed bool) (tokens cuda.Span[cuda.Token]) {
	if packed {
		return d.Tokens
	}
	return tokens
}

// apply sets out to a function of a and of b, which may be absent.
func (d *Device) apply(f cuda.Function, out, a, b buffer) { d.Map(out.Len, out, a, b, f, 0, 0, false) }

// onGPU returns the epilogue's addend and its mask, either of which may be absent.
func (t Epilogue) onGPU(in []buffer) (addend, mask buffer) {
	if last := len(in) - 1; t.Mask {
		mask, in = in[last], in[:last]
	}
	return optional(in, len(in)-1, t.Add), mask
}

// finish adds a bias, which may be absent, and applies an epilogue.
func (d *Device) finish(out, bias buffer, t Epilogue, in []buffer) {
	if addend, mask := t.onGPU(in); bias.Len > 0 || t != (Epilogue{}) {
		d.Finish(out.Len, out, out, bias, bias.Len, addend, t.ReLU, mask)
	}
}

// optional returns an operand if it is there.
func optional(operands []buffer, i int, there bool) buffer {
	if there {
		return operands[i]
	}
	return absent
}

func (d *Device) view(axes ...Axis) (v cuda.View) {
	if len(axes) > len(v.Length) {
		d.Err = cmp.Or(d.Err, fault.Inputf("a slice, sum or transposition has %d axes; on a GPU the limit is %d",
			len(axes), len(v.Length)))
		return v
	}
	for i, a := range axes {
		v.Axes, v.Length[i], v.Stride[i] = int32(i+1), int32(a.N), int32(a.Stride)
	}
	return v
}

// gather reads x along some axes, from a place on.
func (d *Device) gather(out, x buffer, first int, axes ...Axis) {
	d.Gather(out.Len, out, x.Using(out.Len), first, d.view(NewView(0, axes...).axes...))
}

// scatter gives each place of the view a thread, which visits the values that go there.
func (d *Device) scatter(out, x buffer, v View, largest bool) {
	var to, from, over []Axis
	places, step := 1, 1
	for _, a := range slices.Backward(v.axes) {
		if a.Stride == 0 {
			over = slices.Insert(over, 0, Axis{a.N, step})
		} else {
			to, from, places = slices.Insert(to, 0, a), slices.Insert(from, 0, Axis{a.N, step}), places*a.N
		}
		step *= a.N
	}
	d.Scatter(
		places,
		out.From(v.offset).Using(places),
		x,
		d.view(to...),
		d.view(from...),
		d.view(over...),
		x.Len/places,
		largest,
	)
}

// twoSums returns both sums of each column, the first ones first, and a place more.
func (d *Device) twoSums(c cuda.Columns, cols int) cuda.Span[float64] {
	parts, count := d.BeginSums(c, cols)
	sums := cuda.Borrow[float64](d.Stream, 2*cols+1)
	d.ColumnTotals(2*cols, absent, sums, parts, count, cols)
	return sums
}

// sumColumns sums the first columns of rows that lie stride apart.
func (d *Device) sumColumns(out, x buffer, stride int) {
	parts, count := d.BeginSums(cuda.Columns{A: x}, stride)
	d.ColumnTotals(out.Len, out, cuda.Span[float64]{}, parts, count, stride)
}
