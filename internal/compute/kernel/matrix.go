package kernel

import "fmt"

// Matrix is a view of Rows×Cols values. Element (i, j) is Data[i*Stride+j], or
// Data[j*Stride+i] if Transposed. The rows of one that is only read may overlap.
type Matrix struct {
	Data       []float32
	Rows, Cols int
	Stride     int
	Transposed bool
	packed     bool   // it is a [Packed] copy, whose panels are Stride apart
	format     Format // of BF16, if the matrix is from [Format.Matrix]
	skip       uint8  // the values of its first block that precede the matrix
	// BF16, unless it is nil, has the values instead of Data. Any product takes such a B. Only MatMulBF16 takes such an
	// A or C, if [HasBF16].
	BF16 []uint16
}

// Dense views data as a row-major matrix with no gaps between its rows.
func Dense(data []float32, rows, cols int) Matrix {
	return Matrix{Data: data, Rows: rows, Cols: cols, Stride: cols}
}

// T returns the transpose of m, which shares its data.
func (m Matrix) T() Matrix {
	m.Rows, m.Cols, m.Transposed = m.Cols, m.Rows, !m.Transposed
	return m
}

// steps returns the distance in Data from one row to the next, and from one
// column to the next.
func (m *Matrix) steps() (row, col int) {
	if m.Transposed {
		return 1, m.Stride
	}
	return m.Stride, 1
}

// stored returns the shape that m has in Data.
func (m *Matrix) stored() (rows, cols int) {
	if m.Transposed {
		return m.Cols, m.Rows
	}
	return m.Rows, m.Cols
}

// block returns the view of m that starts at (i, j), which must be an element.
func (m *Matrix) block(i, j, rows, cols int) Matrix {
	b := Matrix{Rows: rows, Cols: cols, Stride: m.Stride, Transposed: m.Transposed, packed: m.packed}
	switch row, col := m.steps(); {
	case m.packed: // i is even, and j starts a panel
		width := active.tileCols
		b.Data = m.Data[j/width*m.Stride+i/2*width:]
	case m.BF16 != nil:
		word, place := m.format.locate(int(m.skip) + i*row + j*col)
		b.BF16, b.format, b.skip = m.BF16[word:], m.format, uint8(place)
	default:
		b.Data = m.Data[i*row+j*col:]
	}
	return b
}

// check panics unless every element of m has a place in m.Data, which must be its own if m is to be written.
func (m *Matrix) check(written bool) {
	lines, length := m.stored()
	room := len(m.Data)
	if m.BF16 != nil {
		room = len(m.BF16)*QuantBlock/blockWords[m.format] - int(m.skip)
	}
	switch {
	case lines < 0 || length < 0:
	case lines == 0 || length == 0 || m.packed:
		return
	case m.Stride < 1 || written && length > m.Stride:
	case length <= room && lines-1 <= (room-length)/m.Stride:
		return
	}
	panic(fmt.Sprintf("kernel: a %dx%d matrix with stride %d does not fit %d values",
		m.Rows, m.Cols, m.Stride, room))
}

// ColumnSums stores the sum of each column of m in dst, or adds it to dst if
// accumulate is set. Rows are added in order.
func ColumnSums(dst []float32, m Matrix, accumulate bool) {
	m.check(false)
	sameLength(len(dst), m.Cols)
	if !accumulate {
		clear(dst)
	}
	if m.Rows == 0 || m.Cols == 0 {
		return
	}
	if m.Transposed {
		for j := range dst {
			for _, v := range m.Data[j*m.Stride:][:m.Rows] {
				dst[j] += v
			}
		}
		return
	}
	whole := m.Rows &^ 3
	for i := 0; i < whole; i += 4 {
		rows := m.Data[i*m.Stride:]
		eachSpan(0, m.Cols, func(lo, hi int) { active.addFourRows(dst[lo:hi], rows[lo:], m.Stride) })
	}
	for i := whole; i < m.Rows; i++ {
		Add(dst, dst, m.Data[i*m.Stride:][:m.Cols])
	}
}
