package ops

import "github.com/gyre/gyre/internal/compute/kernel"

// Mixed is an Op that reads or writes some operands in bf16 itself. Each of those may then come as either type, so Run
// goes by the tensor's Type, most simply with [Tensor.Read], [Tensor.Target] and [Tensor.Write]. Any other operand, and
// any other Op, always gets float32: the cast pass converts at its edges.
type Mixed interface {
	Op
	ReadsBF16(input int) bool
	WritesBF16(result int) bool
}

// MixedOnGPU is an Op whose GPU kernel takes every operand as either type, though its CPU kernel does not.
type MixedOnGPU interface{ mixedOnGPU() }

// ReadsBF16 reports whether any Op takes one of its inputs in bf16, on a GPU or on the CPU.
func ReadsBF16(o Op, input int, gpu bool) bool {
	_, all := o.(MixedOnGPU)
	mixed, ok := o.(Mixed)
	return gpu && all || ok && mixed.ReadsBF16(input)
}

// WritesBF16 reports whether any Op can give one of its results in bf16.
func WritesBF16(o Op, result int, gpu bool) bool {
	_, all := o.(MixedOnGPU)
	mixed, ok := o.(Mixed)
	return gpu && all || ok && mixed.WritesBF16(result)
}

// Exact is an Op whose result must never be rounded to bf16: a statistic, or a maximum that its gradient compares with
// the input.
type Exact interface{ exact() }

// Read returns len(buffer) elements from lo on, as float32. It returns a Float32 tensor's own memory. It widens any
// other's into the buffer, which should fit the first-level cache.
func (t Tensor) Read(lo int, buffer []float32) []float32 {
	switch t.Type {
	case Float32:
		return t.F32()[lo:][:len(buffer)]
	case BF16:
		kernel.FromBF16(buffer, t.BF16()[lo:][:len(buffer)])
	default:
		f, _ := t.Type.Format()
		f.Expand(buffer, t.shorts(), lo)
	}
	return buffer
}

// Target returns where to compute len(buffer) elements from lo on: in the buffer for a BF16 tensor, and otherwise in
// the tensor. Pass them to [Tensor.Write] afterwards.
func (t Tensor) Target(lo int, buffer []float32) []float32 {
	if t.Type != BF16 {
		return t.F32()[lo:][:len(buffer)]
	}
	return buffer
}

// Write stores values from lo on. It rounds them for a BF16 tensor, and does nothing if they are there already.
func (t Tensor) Write(lo int, values []float32) {
	if t.Type == BF16 {
		kernel.ToBF16(t.BF16()[lo:][:len(values)], values)
	} else if own := t.F32()[lo:][:len(values)]; len(own) > 0 && &own[0] != &values[0] {
		copy(own, values)
	}
}

// Matrix views a tensor as an operand of a product, with no gaps between its stored rows.
func (t Tensor) Matrix(rows, cols int, transposed bool) (m kernel.Matrix) {
	if f, ok := t.Type.Format(); ok {
		m = f.Matrix(t.shorts(), rows, cols)
	} else {
		m = kernel.Dense(t.F32(), rows, cols)
	}
	if m.Transposed = transposed; transposed {
		m.Stride = rows
	}
	return m
}

// ReadsAnyType reports whether an Op takes one of its inputs, a weight, in any Type that has a Format.
func ReadsAnyType(o Op, input int) bool {
	switch o := o.(type) {
	case MatMul:
		return input == 1 && !o.TransA // or its gradient would read it as a left operand
	case Embedding:
		return input == 1
	}
	return false
}

// Cast rounds float32 values to bf16, or widens bf16 values, as the types of its input and its result say.
type Cast struct{}

// Run implements Op.
func (Cast) Run(f *Frame, out, in []Tensor) error {
	task := taskOf[castTask](f)
	*task = castTask{out[0], in[0]}
	f.Threads.Split(out[0].Len, 2*threadGrain, task)
	return nil
}

// Launch implements Launcher.
func (Cast) Launch(d *Device, out, in []buffer) { d.Write(out[0], in[0]) }

type castTask struct{ out, in Tensor }

func (t *castTask) Run(lo, hi int) {
	if t.out.Type == BF16 {
		t.out.Write(lo, t.in.F32()[lo:hi])
	} else {
		t.in.Read(lo, t.out.F32()[lo:hi])
	}
}
