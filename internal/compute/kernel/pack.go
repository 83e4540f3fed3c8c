package kernel

// panelView is a block of B as the tile routines read it.
type panelView struct {
	data        []float32
	panel, step int       // from one panel to the next, and from one k to the next
	terms       []float32 // if the block is balanced
}

// inPlace views a B that is not transposed without copying it.
func inPlace(b *Matrix) panelView {
	return panelView{data: b.Data, panel: active.tileCols, step: b.Stride}
}

// The functions that pack an operand also take more, which is the same operand of a [Term], or has no rows. They put
// that behind it along k.

// packA copies a to s.a, row by row, with room for so many further values in each, and returns the copy.
func (s *scratch) packA(a, more *Matrix, room int) Matrix {
	stride := spread(a.Cols + more.Cols + room)
	dst := grow(&s.a, a.Rows*stride)
	if a.Transposed {
		Transpose(dst, a.Data, stride, a.Stride, a.Cols, a.Rows)
	}
	for i := 0; i < a.Rows && !a.Transposed; i++ {
		copy(dst[i*stride:], a.Data[i*a.Stride:][:a.Cols])
	}
	for i := range more.Rows {
		copy(dst[i*stride+a.Cols:], more.Data[i*more.Stride:][:more.Cols])
	}
	return Matrix{Data: dst, Rows: a.Rows, Cols: a.Cols + more.Cols, Stride: stride}
}

// spread returns a stride for rows of n values. An odd number of cache lines spreads them over the cache's sets.
func spread(n int) int { return (ceilDiv(n, line) | 1) * line }

// packB copies b to s.b, panel by panel. The columns that the last panel lacks
// are left as they were.
func (s *scratch) packB(b, more *Matrix) panelView {
	width := active.tileCols
	size := width * (b.Rows + more.Rows)
	dst := grow(&s.b, ceilDiv(b.Cols, width)*size)
	if packPanels(dst, size, b); more.Rows > 0 {
		packPanels(dst[width*b.Rows:], size, more)
	}
	return panelView{data: dst, panel: size, step: width}
}

// packPanels copies a block of B to panels that are size apart.
func packPanels(dst []float32, size int, b *Matrix) {
	width := active.tileCols
	if b.Transposed {
		for j := 0; j < b.Cols; j += width {
			Transpose(dst[j/width*size:], b.Data[j*b.Stride:], width, b.Stride, min(width, b.Cols-j), b.Rows)
		}
		return
	}
	whole, together := b.Cols/width, 1
	if size == width*b.Rows { // the routine leaves no gaps between panels
		together = max(whole, 1)
	}
	for p := 0; p < whole; p += together {
		active.panels(dst[p*size:], b.Data[p*width:], b.Stride, b.Rows, together)
	}
	if j := whole * width; j < b.Cols {
		for k := range b.Rows {
			copy(dst[whole*size+k*width:], b.Data[k*b.Stride+j:k*b.Stride+b.Cols])
		}
	}
}

// Transpose writes the transpose of src, which is rows×cols and not empty, to dst.
func Transpose(dst, src []float32, dstStride, srcStride, rows, cols int) {
	dst, src = dst[:(cols-1)*dstStride+rows], src[:(rows-1)*srcStride+cols]
	if rows < 8 || cols < 8 {
		transposeBlock(dst, src, dstStride, srcStride, rows, cols)
		return
	}
	// A ragged edge is covered by a last block that overlaps the one before.
	for i := 0; i < rows; i += 8 {
		i := min(i, rows-8)
		active.transpose(dst[i:], src[i*srcStride:], dstStride, srcStride, cols&^7)
		if j := cols - 8; j%8 != 0 {
			active.transpose(dst[j*dstStride+i:], src[i*srcStride+j:], dstStride, srcStride, 8)
		}
	}
}

func transposeBlock(dst, src []float32, dstStride, srcStride, rows, cols int) {
	for i := range rows {
		for j, v := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = v
		}
	}
}
