package kernel

import "unsafe"

// In a bf16 product, the values of A and B at k and k+1 share the place of one float32. Once they are packed
// so, it is a float32 product of half the depth, with another instruction to multiply and add.

// HasBF16 reports whether MatMulBF16 is faster than MatMul, and so differs from it.
func HasBF16() bool { return active.pairTiles != nil }

// MatMulBF16 is MatMul with the values of A and B rounded to bf16, if the processor multiplies those.
// The sums stay float32, but denormal ones become zero. Their bits depend no more on shapes and threads than MatMul's.
//
// If [HasBF16], any of the matrices may be stored in bf16, and B may be [Packed]. A C in bf16 is rounded once, after
// the epilogue, and cannot be accumulated into.
func (t *Team) MatMulBF16(c, a, b Matrix, e Epilogue) {
	if HasBF16() {
		t.matMul(c, a, b, e, paired)
	} else {
		t.MatMul(c, a, b, e)
	}
}

const (
	// stagedRows is how many rows of pairs wait, in the first-level cache, to be transposed.
	stagedRows   = 8
	stagedStride = maxDepth + line
)

func checkStoredBF16(c, a *Matrix, e *Epilogue, pairs bool) {
	if !pairs || a.Cols == 0 || c.BF16 != nil && e.Accumulate {
		panic("kernel: this product cannot take a matrix that is stored in bf16")
	}
}

// These are the partners of the last k of an odd depth.
var (
	zeros     [maxBlockCols]float32
	zerosBF16 [maxBlockCols]uint16
)

// along pairs the neighbours in the stored row i of m.
func along(dst []float32, m *Matrix, i int) {
	if _, cols := m.stored(); m.BF16 != nil {
		active.pairAlongBF16(dst, m.BF16[i*m.Stride:][:cols])
	} else {
		active.pairAlong(dst, m.Data[i*m.Stride:][:cols])
	}
}

// across pairs the stored rows 2w and 2w+1 of m. From each tile's width to the next, dst moves on by step.
func across(dst []float32, m *Matrix, w, step int) {
	if m.BF16 != nil {
		first, second := twoRows(m, m.BF16, zerosBF16[:], w)
		active.pairAcrossBF16(dst, first, second, step)
	} else {
		first, second := twoRows(m, m.Data, zeros[:], w)
		active.pairAcross(dst, first, second, step)
	}
}

func twoRows[T any](m *Matrix, data, zeros []T, w int) (first, second []T) {
	rows, cols := m.stored()
	if first = data[2*w*m.Stride:][:cols]; 2*w+1 == rows {
		return first, zeros[:cols]
	}
	return first, data[(2*w+1)*m.Stride:][:cols]
}

// carry gives a block of a bf16 C, which starts at column j, float32 memory for its sums to pass from one range of k
// to the next. Only the last range writes C.
func (s *scratch) carry(block *Matrix, j int, last bool) {
	if block.Data = grow(&s.partial, block.Rows*block.Stride)[j:]; !last {
		block.BF16 = nil
	}
}

// pairA is packA for pairs.
func (s *scratch) pairA(a, more *Matrix) Matrix {
	depth, extra := ceilDiv(a.Cols, 2), ceilDiv(more.Cols, 2)
	stride := spread(depth + roundUp(extra, line))
	grow(&s.a, a.Rows*stride)
	if a.Transposed {
		w := 0
		for ; a.BF16 != nil && a.Rows >= line && 2*(w+line) <= a.Cols; w += line {
			for i := 0; i < a.Rows; i += line {
				i := min(i, a.Rows-line) // the last block overlaps the one before
				active.pairTurnedBF16(s.a[i*stride+w:], a.BF16[2*w*a.Stride+i:], stride, a.Stride)
			}
		}
		for ; w < depth; w += stagedRows {
			n := min(stagedRows, depth-w)
			for r := range n {
				across(s.staged[r*stagedStride:], a, w+r, active.tileCols)
			}
			Transpose(s.a[w:], s.staged, stride, stagedStride, n, a.Rows)
		}
	} else {
		for i := range a.Rows {
			along(s.a[i*stride:], a, i)
		}
	}
	for i := range more.Rows {
		along(s.a[i*stride+depth:], more, i)
	}
	return Matrix{Data: s.a, Rows: a.Rows, Cols: depth + extra, Stride: stride}
}

// asPairs views a bf16 A as pairs where it lies, if it can be.
func asPairs(a *Matrix) (_ Matrix, ok bool) {
	if a.BF16 == nil || a.Transposed || (a.Cols|a.Stride)%2 != 0 || a.Stride%2048 == 0 {
		return Matrix{}, false
	}
	pairs := unsafe.Slice((*float32)(unsafe.Pointer(&a.BF16[0])), len(a.BF16)/2)
	return Matrix{Data: pairs, Rows: a.Rows, Cols: a.Cols / 2, Stride: a.Stride / 2}, true
}

// pairB is packB for pairs.
func (s *scratch) pairB(b, more *Matrix) panelView {
	width, depth := active.tileCols, ceilDiv(b.Rows, 2)
	if b.packed {
		return panelView{data: b.Data, panel: b.Stride, step: width}
	}
	size := width * (roundUp(depth, line) + roundUp(ceilDiv(more.Rows, 2), line))
	dst := grow(&s.b, ceilDiv(b.Cols, width)*size)
	if s.pairPanels(dst, size, b); more.Rows > 0 {
		s.pairPanels(dst[width*depth:], size, more)
	}
	return panelView{data: dst, panel: size, step: width}
}

// pairPanels copies a block of B to panels that are size apart.
func (s *scratch) pairPanels(dst []float32, size int, b *Matrix) {
	width, depth := active.tileCols, ceilDiv(b.Rows, 2)
	rows, cols := b.stored()
	whole := rows / width * width // the stored rows that are done a tile's width at a time
	for i := 0; i < whole; i += width {
		switch at := i * b.Stride; {
		case b.BF16 == nil && b.Transposed:
			active.pairColumns(dst[i/width*size:], b.Data[at:][:cols], b.Stride, size)
		case b.BF16 == nil:
			active.pairRows(dst[i/2*width:], b.Data[at:][:cols], b.Stride, size)
		case b.Transposed:
			active.pairColumnsBF16(dst[i/width*size:], b.BF16[at:][:cols], b.Stride, size)
		default:
			active.pairRowsBF16(dst[i/2*width:], b.BF16[at:][:cols], b.Stride, size)
		}
	}
	if !b.Transposed {
		for w := whole / 2; w < depth; w++ {
			across(dst[w*width:], b, w, size)
		}
		return
	}
	for j := whole; j < b.Cols; j += stagedRows {
		n := min(stagedRows, b.Cols-j)
		for r := range n {
			along(s.staged[r*stagedStride:], b, j+r)
		}
		Transpose(dst[j/width*size+j%width:], s.staged, width, stagedStride, n, depth)
	}
}
