package cuda

import "github.com/gyre/gyre/internal/compute/dtype"

// Columns are the operands of [Stream.ColumnParts]. All but A may be absent.
type Columns struct{ A, CentreA, B, CentreB, Moments Tensor }

// BeginSums begins the sums of cols columns in borrowed memory, for [Stream.ColumnTotals] to end. It also returns how
// many parts each sum has.
func (q *Stream) BeginSums(c Columns, cols int) (parts Span[float64], count int) {
	const threads, leastRows, run = 1 << 17, 16, 8
	rows, runs := c.A.Len/cols, ceilDiv(cols, run)
	count = min(ceilDiv(rows, leastRows), ceilDiv(threads, runs))
	parts = Borrow[float64](q, (1+min(c.B.Len, 1))*count*cols)
	q.ColumnParts(count*runs, parts, c.A, c.CentreA, c.B, c.CentreB, c.Moments, rows, cols, count)
	return parts, count
}

// A Norm is LayerNorm, or RMSNorm, of rows of Cols values.
type Norm struct {
	Cols    int
	Epsilon float32
	RMS     bool
}

// Normalize sets y to the norm of x, and saves two moments of each row. If there is an addend, it takes the sum of the
// two instead, which goes to total. With RMS the bias is absent.
func (q *Stream) Normalize(n Norm, y, moments, total, x, addend, scale, bias Tensor) {
	rows := y.Len / n.Cols
	fits := n.Cols%8 == 0 && areAligned(y.Type, y, total, x, addend) && areAligned(dtype.Float32, moments, scale, bias)
	if k := q.fused(need{entry: "norm", dtype: y.Type, size: n.Cols}, fits); k != nil {
		q.fusedNorm(k, rows, 1, y, moments, total, x, addend, scale, bias, n.Cols, n.Epsilon, addend.Len > 0, n.RMS)
		return
	} else if addend.Len > 0 {
		q.Map(x.Len, total, x, addend, Add, 0, 0, false)
		x = total
	}
	q.LayerNorm(rows, y, moments, x, scale, bias, n.Cols, n.Epsilon, n.RMS)
}

// NormalizeGrad gives the gradients of a norm's values, scale and bias. It adds to the first an addend, which may be
// absent.
func (q *Stream) NormalizeGrad(n Norm, dx, dScale, dBias, dy, x, addend, moments, scale Tensor) {
	defer q.Return(q.Borrowed())
	var parts Span[float64]
	var count int
	rows := dx.Len / n.Cols
	fits := n.Cols%8 == 0 && areAligned(dx.Type, dx, dy, x, addend) && areAligned(dtype.Float32, moments, scale)
	if k := q.fused(need{entry: "norm_grad", dtype: dx.Type, size: n.Cols}, fits); k != nil {
		const leastRows, valuesInFlight = 4, 1 << 20
		count = min(ceilDiv(rows, leastRows), valuesInFlight/k.size)
		parts = Borrow[float64](q, 2*count*n.Cols)
		q.fusedNormGrad(k, count, 1, dx, parts, dy, x, addend, moments, scale, rows, n.Cols, addend.Len > 0, n.RMS)
	} else {
		q.LayerNormGrad(rows, dx, dy, x, addend, moments, scale, n.Cols, n.RMS)
		parts, count = q.BeginSums(Columns{A: dy, B: x, Moments: moments}, n.Cols)
	}
	q.ColumnTotals(n.Cols, dBias, Span[float64]{}, parts.Slice(0, count*n.Cols), count, n.Cols)
	q.ColumnTotals(n.Cols, dScale, Span[float64]{}, parts.From(count*n.Cols), count, n.Cols)
}
