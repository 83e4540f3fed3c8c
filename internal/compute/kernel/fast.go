package kernel

// Winograd's inner product (1968) trades a multiplication for two additions:
//
//	a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁
//
// The last two terms, the corrections, are summed once for each row of A and each column of B. That pays on a processor
// whose adders would otherwise idle beside its multiply-add units. Adding a to b would lose the smaller one's digits,
// so each row and column of a block is first balanced: divided by the power of two below its largest value.
//
// The rounding error is then small beside 1, but the result need not be near 1: a huge feature may meet a tiny weight.
// So where all of a row's sums over a panel of B are small, they are computed again without the trick.

// HasFast reports whether MatMulFast can be faster than MatMul, and so differ from it.
func HasFast() bool { return active.fastTiles != nil && separateAdders && extras }

// MatMulFast is MatMul with fewer multiplications, if the processor and the shapes make that faster.
//
// A row of C still depends only on its row of A, and an element is zero if that row or its column of B is. The number
// of threads changes no bit. But the shapes choose the method, and so change the rounding. The error is relative to the
// largest results nearby in the row, and not to each term. An infinity may become NaN.
func (t *Team) MatMulFast(c, a, b Matrix, e Epilogue) {
	if HasFast() && worthBalancing(c.Rows, c.Cols, a.Cols) {
		t.matMul(c, a, b, e, fast)
	} else {
		t.MatMul(c, a, b, e)
	}
}

// worthBalancing reports whether an m×k by k×n product uses its operands often enough to repay their preparation.
// The terms are the measured shares of the time that go to balancing A, balancing B and restoring C.
func worthBalancing(m, n, k int) bool { return m > 64 && 16/float64(n)+6/float64(m)+6/float64(k) < 0.2 }

// fastDepth is the most steps of k that share a scale.
const fastDepth = 512

// fastPlan takes as many rows of A as there is room for, since B is balanced anew for each block of them.
func fastPlan(a *Matrix) plan {
	height, depth := len(active.tiles), evenly(a.Cols, fastDepth, line)
	return plan{
		rows: evenly(a.Rows, roomForA/spread(depth+2)/height*height, height), depth: depth,
		cols: min(blockCols*fastDepth/depth/64*64, maxBlockCols), how: fast,
	}
}

// balanceA is packA for MatMulFast. Each row is followed by its correction and its scale.
func (s *scratch) balanceA(a, more *Matrix) Matrix {
	const terms = 2
	src := *a
	if a.Transposed || more.Rows > 0 {
		src = s.packA(a, more, terms)
	}
	stride := spread(src.Cols + terms)
	active.balanceRows(s.a[:a.Rows*stride], src.Data, stride, src.Stride, a.Rows, src.Cols)
	return Matrix{Data: s.a, Rows: a.Rows, Cols: src.Cols, Stride: stride}
}

// balanceB is packB for MatMulFast.
func (s *scratch) balanceB(b, more *Matrix) panelView {
	width := active.tileCols
	view := s.packB(b, more)
	view.terms = s.staged
	for p := range ceilDiv(b.Cols, width) {
		active.balancePanel(view.data[p*view.panel:], view.terms[2*p*width:][:2*width], b.Rows+more.Rows)
	}
	return view
}
