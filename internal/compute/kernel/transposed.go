package kernel

// A product with few columns leaves most lanes of a tile empty. If A is stored transposed, Cᵀ = Bᵀ·Aᵀ fills
// them and needs no copy of A. Multiplication commutes, so the bits are the same.

// turnedRows is how many rows of C are computed at once, as columns of the staging area.
const turnedRows = 512

func worthTurning(a, b *Matrix, e *Epilogue) bool {
	return a.Transposed && 8*b.Cols <= 3*active.tileCols && a.Rows >= active.tileCols && a.Cols >= 32 &&
		b.BF16 == nil && e.Term == nil && e.Bias == nil && e.Mask == nil && e.Then == nil
}

// compute does a product that is not empty, on the calling thread.
func (s *scratch) compute(c, a, b *Matrix, e Epilogue, how method) {
	if how != plain || !worthTurning(a, b, &e) {
		s.multiply(c, a, b, e, planFor(a, b, how))
		return
	}
	left := b.T()
	for i := 0; i < c.Rows; i += turnedRows {
		rows := min(turnedRows, c.Rows-i)
		turned, right := Matrix{Data: s.staged, Rows: c.Cols, Cols: rows, Stride: turnedRows},
			a.block(i, 0, rows, a.Cols).T()
		if e.Accumulate {
			Transpose(turned.Data, c.Data[i*c.Stride:], turned.Stride, c.Stride, rows, c.Cols)
		}
		s.multiply(&turned, &left, &right, e, planFor(&left, &right, plain))
		Transpose(c.Data[i*c.Stride:], turned.Data, c.Stride, turned.Stride, c.Cols, rows)
	}
}
