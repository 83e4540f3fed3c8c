package cuda

import (
	"cmp"
	"fmt"
	"math"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dtype"
)

// MaxValues is the most in a tensor, since kernels count in 32 bits.
const MaxValues = math.MaxInt32

// A Tensor is values of any element type in the GPU's memory. The zero Tensor is an absent operand.
type Tensor struct {
	address uint64
	Len     int
	Type    dtype.Type
	// used, unless it is zero, is how many of the values a kernel reads or writes. Only a [Measurement] goes by it.
	used int
}

// TensorIn views the start of a span as n elements.
func TensorIn[T any](s Span[T], t dtype.Type, n int) Tensor {
	return Tensor{address: As[byte](s).Slice(0, t.Bytes(n)).address, Len: n, Type: t}
}

// TensorOf views a whole span.
func TensorOf(s Floats) Tensor { return TensorIn(s, dtype.Float32, s.Len) }

// Bytes returns the tensor's memory.
func (t Tensor) Bytes() Span[byte] { return Span[byte]{t.address, t.Type.Bytes(t.Len)} }

// Words is Bytes in words of 4 bytes.
func (t Tensor) Words() Floats { return As[float32](t.Bytes()) }

// Slice returns the values from lo to hi-1. A quantized tensor can be cut only between blocks.
func (t Tensor) Slice(lo, hi int) Tensor {
	if lo < 0 || hi < lo || hi > t.Len {
		panic(fmt.Sprintf("cuda: [%d:%d] of %d values", lo, hi, t.Len))
	}
	return Tensor{address: t.address + uint64(t.Type.Bytes(lo)), Len: hi - lo, Type: t.Type}
}

// From returns the values from lo on.
func (t Tensor) From(lo int) Tensor { return t.Slice(lo, t.Len) }

// Using says that a kernel reads or writes at most n of the values, as a lookup in a table does.
func (t Tensor) Using(n int) Tensor {
	t.used = min(n, t.Len)
	return t
}

// Borrow takes a tensor from the stream's workspace, until [Stream.Return].
func (q *Stream) Borrow(t dtype.Type, n int) Tensor {
	if n > MaxValues {
		q.err = cmp.Or(q.err, fault.Inputf(
			"a layer works on %d values, and on a GPU the limit is %d; lower the batch (--batch)", n, MaxValues))
	}
	return TensorIn(Borrow[byte](q, t.Bytes(n)), t, n)
}

// Converted returns x if it has a type, and otherwise a borrowed copy that has.
func (q *Stream) Converted(x Tensor, t dtype.Type) Tensor {
	if x.Type == t || x.Len == 0 {
		return x
	}
	converted := q.Borrow(t, x.Len)
	q.Convert(x.Len, converted, x)
	return converted
}

// Target returns where to compute out in a type: in out if it has that type, and otherwise in borrowed memory. Pass
// both to [Stream.Write] afterwards.
func (q *Stream) Target(out Tensor, t dtype.Type) Tensor {
	if out.Type == t {
		return out
	}
	return q.Borrow(t, out.Len)
}

// Write copies x to out, unless it is there already.
func (q *Stream) Write(out, x Tensor) {
	if out != x {
		q.Convert(out.Len, out, x)
	}
}

// A Matrix is the first of a batch. Element (i, j) is at i*Stride+j or, if Transposed, at j*Stride+i.
type Matrix struct {
	Data       Tensor
	Stride     int
	Next       int // from one matrix of the batch to the next
	Transposed bool
}

// Dense views a batch of matrices that has no gaps.
func Dense(data Tensor, rows, cols int, transposed bool) Matrix {
	if transposed {
		return Matrix{Data: data, Stride: rows, Next: rows * cols, Transposed: true}
	}
	return Matrix{Data: data, Stride: cols, Next: rows * cols}
}

// T returns the transposes.
func (m Matrix) T() Matrix {
	m.Transposed = !m.Transposed
	return m
}

// From returns the matrices that start at a row and a column.
func (m Matrix) From(row, col int) Matrix {
	if m.Transposed {
		row, col = col, row
	}
	m.Data = m.Data.From(row*m.Stride + col)
	return m
}

// extent returns the part of Data that a batch reaches.
func (m Matrix) extent(batch, rows, cols int) Tensor {
	if m.Transposed {
		rows, cols = cols, rows
	}
	return m.Data.Slice(0, (batch-1)*m.Next+(rows-1)*m.Stride+cols).Using(batch * rows * cols)
}
