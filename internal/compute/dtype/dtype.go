// Package dtype names the element types of tensors, for the CPU and the GPU alike.
package dtype

import "github.com/gyre/gyre/internal/compute/kernel"

// A Type is that of a value's elements.
type Type uint8

// The element types. BF16 and FP16 elements are stored as uint16. Q8 and Q4 are the formats of package kernel. The
// GPU's kernels know them by these numbers.
const (
	Float32 Type = iota
	BF16
	FP16
	Int32
	Int64
	Q8
	Q4
)

func (t Type) String() string {
	return [...]string{"float32", "bf16", "fp16", "int32", "int64", "q8", "q4"}[t]
}

// Format returns the kernels' name for a type that stores numbers in less than float32 takes.
func (t Type) Format() (_ kernel.Format, ok bool) {
	return [...]kernel.Format{BF16: kernel.BF16, FP16: kernel.FP16, Q8: kernel.Q8, Q4: kernel.Q4}[t],
		t == BF16 || t == FP16 || t >= Q8
}

// Bytes returns the memory that n elements take.
func (t Type) Bytes(n int) int {
	if f, ok := t.Format(); ok {
		return 2 * f.Words(n)
	} else if t == Int64 {
		return 8 * n
	}
	return 4 * n
}

// Words is Bytes in words of 4 bytes, in which all of a plan's memory is counted.
func (t Type) Words(n int) int { return (t.Bytes(n) + 3) / 4 }
