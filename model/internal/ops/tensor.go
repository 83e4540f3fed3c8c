package ops

import (
	"fmt"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// A Type is that of a value's elements.
type Type = dtype.Type

// The element types.
const (
	Float32 = dtype.Float32
	BF16    = dtype.BF16
	FP16    = dtype.FP16
	Int32   = dtype.Int32
	Int64   = dtype.Int64
	Q8      = dtype.Q8
	Q4      = dtype.Q4
)

// A Tensor is an input or a result of an operation, in row-major order. Reading it as another type panics.
type Tensor struct {
	Type  Type
	Len   int
	words []float32
}

// NewTensor views the start of some memory as n elements.
func NewTensor(t Type, n int, words []float32) Tensor {
	return Tensor{t, n, words[:t.Words(n):t.Words(n)]}
}

// FromBytes views memory, which need not be aligned, as n elements.
func FromBytes(t Type, n int, memory []byte) Tensor {
	start := unsafe.Pointer(unsafe.SliceData(memory[:t.Bytes(n)]))
	// The words only give the start, so they may end before the last element does.
	return Tensor{t, n, unsafe.Slice((*float32)(start), t.Bytes(n)/4)}
}

// Bytes returns the tensor's memory.
func (t Tensor) Bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(t.words))), t.Type.Bytes(t.Len))
}

// shorts returns the memory of a tensor that has a Format.
func (t Tensor) shorts() []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(t.words))), t.Type.Bytes(t.Len)/2)
}

// clearFrom sets the elements of a float32 or bf16 tensor to zero, from one on.
func (t Tensor) clearFrom(lo int) {
	if t.Type == BF16 {
		clear(t.BF16()[lo:])
	} else {
		clear(t.F32()[lo:])
	}
}

// Tensors views each slice as a float32 tensor.
func Tensors(values ...[]float32) []Tensor {
	all := make([]Tensor, len(values))
	for i, v := range values {
		all[i] = NewTensor(Float32, len(v), v)
	}
	return all
}

// F32 returns the elements of a Float32 tensor.
func (t Tensor) F32() []float32 { return elements[float32](t, Float32) }

// BF16 returns the elements of a BF16 tensor.
func (t Tensor) BF16() []uint16 { return elements[uint16](t, BF16) }

// FP16 returns the elements of an FP16 tensor.
func (t Tensor) FP16() []uint16 { return elements[uint16](t, FP16) }

// I32 returns the elements of an Int32 tensor.
func (t Tensor) I32() []int32 { return elements[int32](t, Int32) }

// I64 returns the elements of an Int64 tensor.
func (t Tensor) I64() []int64 { return elements[int64](t, Int64) }

// ZeroNonFinite replaces the NaNs and infinities of a float32 or bf16 tensor.
func (t Tensor) ZeroNonFinite() {
	const exponent = 0x7f80 // of bf16
	for i := range t.Len {
		if t.Type == Float32 && t.words[i]*0 != 0 {
			t.words[i] = 0
		} else if t.Type == BF16 && t.BF16()[i]&exponent == exponent {
			t.BF16()[i] = 0
		}
	}
}

func elements[T any](t Tensor, want Type) []T {
	if t.Type != want {
		panic(typeError{t.Type, want})
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.words))), t.Len)
}

type typeError struct{ got, want Type }

func (e typeError) Error() string {
	return fmt.Sprintf("ops: a %v tensor is read as %v", e.got, e.want)
}

// A Result is the element type and the number of elements of one of an operation's results.
type Result struct {
	Type Type
	Size int
}

// Typed is an Op that has several results, or one that is not float32.
//
// In a graph, the operation's node stands for its first result, and an [Output] node for each of the others. Only the
// first has a gradient. The others are for what the backward pass wants saved, or what a fusion computes on the way.
type Typed interface {
	Op
	// Results describes them all, given the size of the first.
	Results(size int) []Result
}

// ResultsOf describes the results of any Op, given the size of the first.
func ResultsOf(o Op, size int) []Result {
	if typed, ok := o.(Typed); ok {
		return typed.Results(size)
	}
	return []Result{{Float32, size}}
}

// Output stands for a later result of the [Typed] operation that is its input. It is not in the plan.
type Output struct{ Index int }

// OutputOf adds the node of one of the later results of n's operation.
func OutputOf(n *gorgonia.Node, index int) *gorgonia.Node {
	return Apply(Output{index}, tensor.Shape{ResultsOf(Of(n), Size(n))[index].Size}, n)
}

// Run implements Op.
func (o Output) Run(*Frame, []Tensor, []Tensor) error {
	return fmt.Errorf("result %d of an operation exists only in a plan", o.Index)
}

// Reaches implements Partial.
func (Output) Reaches(int) bool { return false }

// Grad implements Differentiable.
func (Output) Grad(gorgonia.Nodes, *gorgonia.Node, *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{nil}
}
