package kernel

import "unsafe"

// A strip is the work of one call of a tile routine: a few rows of C, over a
// range of k. Distances are in float32 values. The assembly reads these fields.
type strip struct {
	rows, cols, depth int

	c, a, b     []float32
	cStride     int
	aRow, aStep int // from one row of A to the next, and from one k to the next
	// B is a series of panels, each as wide as a tile.
	bPanel, bStep int // from one panel to the next, and from one k to the next

	accumulate, relu bool
	bias, mask       []float32
	warm             []float32 // laid out like C, and prefetched with it
	// Only the routines for pairs read these two, which have the layout of c. If there is a cBF16, the results go
	// there, and c is only what they accumulate from.
	cBF16, maskBF16 []uint16
	// Only the fast routines read this. It has the corrections and scales of each panel of B.
	terms []float32

	// ahead is memory that will be needed soon. The routine prefetches it a line
	// at a time between multiplications, as far as it gets.
	ahead region
}

// tileRoutines compute strips of one height.
type tileRoutines struct {
	whole  func(*strip) // cols is a positive multiple of the tile's width
	wide   func(*strip) // cols is more than half a tile, and less than a whole one
	narrow func(*strip) // cols is at most half a tile, and not zero
}

// A region is rows of memory to prefetch, measured in bytes. It is never read.
type region struct {
	start               uintptr
	rows, width, stride int
}

func regionOf(m *Matrix) region {
	rows, cols := m.stored()
	start, width, stride := uintptr(unsafe.Pointer(unsafe.SliceData(m.Data))), 4*cols, 4*m.Stride
	if m.packed {
		rows, width = ceilDiv(m.Cols, active.tileCols), 4*ceilDiv(m.Rows, 2)*active.tileCols
	} else if m.BF16 != nil {
		start, width, stride = uintptr(unsafe.Pointer(&m.BF16[0])), 2*m.format.Words(cols), 2*m.format.Words(m.Stride)
	}
	skew := start % 64
	return region{start - skew, rows, width + int(skew), stride}
}

// take removes up to n rows from r and returns them.
func (r *region) take(n int) region {
	head := *r
	head.rows = min(n, r.rows)
	r.start += uintptr(head.rows * r.stride)
	r.rows -= head.rows
	return head
}
