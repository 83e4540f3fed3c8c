package ops

import "github.com/gyre/gyre/internal/compute/kernel"

// copyMatrix converts if one of the two is in bf16.
func copyMatrix(dst, src kernel.Matrix) {
	switch {
	case src.BF16 != nil:
		for i := range dst.Rows {
			kernel.FromBF16(dst.Data[i*dst.Stride:][:dst.Cols], src.BF16[i*src.Stride:][:dst.Cols])
		}
	case dst.BF16 != nil:
		for i := range dst.Rows {
			kernel.ToBF16(dst.BF16[i*dst.Stride:][:dst.Cols], src.Data[i*src.Stride:][:dst.Cols])
		}
	default:
		kernel.Grid{Rows: dst.Rows, Cols: dst.Cols}.Copy(strided(dst.Data, dst.Stride), strided(src.Data, src.Stride))
	}
}

// skip moves a view on by n values.
func skip(m kernel.Matrix, n int) kernel.Matrix {
	if m.BF16 != nil {
		m.BF16 = m.BF16[n:]
	} else {
		m.Data = m.Data[n:]
	}
	return m
}

func rowsOf(m kernel.Matrix, lo, hi int) kernel.Matrix {
	m.Rows = hi - lo
	return skip(m, lo*m.Stride)
}

// contents returns the values of a matrix with no gaps between its rows.
func contents(m kernel.Matrix) []float32 { return m.Data[:m.Rows*m.Cols] }
