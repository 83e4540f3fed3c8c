package data

import (
	"math/bits"
	"unsafe"
)

// blockValues bounds a block of a matrix, at 1 MiB. Sums are taken block by block, so it is part of
// what decides a schema's bits.
const blockValues = 1 << 18

// matrix holds rows in blocks, so that it grows without being copied.
type matrix struct {
	width, rows int
	shift       uint // a full block has 1<<shift rows
	blocks      [][]float32
	// spare is the memory for the next blocks.
	spare []float32
}

func newMatrix(width int) matrix {
	return matrix{width: width, shift: uint(bits.Len(uint(max(blockValues/width, 1))) - 1)}
}

// matrixOf returns a matrix that shares the memory of values.
func matrixOf(values []float32, width int) matrix {
	m := newMatrix(width)
	m.rows = len(values) / width
	for len(values) > 0 {
		n := min(len(values), width<<m.shift)
		m.blocks, values = append(m.blocks, values[:n:n]), values[n:]
	}
	return m
}

// grow adds a row and returns it.
func (m *matrix) grow() []float32 {
	if m.rows>>m.shift == len(m.blocks) {
		m.addBlock()
	}
	last := &m.blocks[len(m.blocks)-1]
	n := len(*last)
	*last = (*last)[:n+m.width]
	m.rows++
	return (*last)[n:]
}

// addBlock takes a small matrix's blocks one by one, and a large one's from slabs of huge pages,
// which make filling it and gathering from it much faster.
func (m *matrix) addBlock() {
	const smallBlocks, slabBlocks = 8, 32
	size := m.width << m.shift
	switch {
	case len(m.blocks) < smallBlocks:
		m.spare = make([]float32, size)
	case len(m.spare) == 0:
		m.spare = make([]float32, slabBlocks*size)
		adviseHugePages(m.spare)
	}
	m.blocks, m.spare = append(m.blocks, m.spare[:0:size]), m.spare[size:]
}

func (m *matrix) row(i int) []float32 {
	at := (i & (1<<m.shift - 1)) * m.width
	return m.blocks[i>>m.shift][at : at+m.width]
}

// gather copies the given rows to dst.
func (m *matrix) gather(dst []float32, rows []int32) {
	if m.width == 1 {
		for i, row := range rows {
			dst[i] = m.row(int(row))[0]
		}
		return
	}
	if len(m.blocks) > 1 {
		m.touch(dst, rows)
	}
	for i, row := range rows {
		copy(dst[i*m.width:], m.row(int(row)))
	}
}

// touch reads the first cache lines of each row. These loads wait for memory side by side, where
// the copies would wait nearly one at a time. What it writes to dst only keeps them from being
// compiled away.
func (m *matrix) touch(dst []float32, rows []int32) {
	const line, most = 16, 64 // values
	last := min(m.width, most) - 1
	for i, row := range rows {
		v := m.row(int(row))
		dst[i] = v[0] + v[min(line, last)] + v[min(2*line, last)] + v[min(3*line, last)]
	}
}

// bytesOf returns the memory of values.
func bytesOf(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
