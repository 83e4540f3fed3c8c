package kernel

// A product is cut into blocks that stay in the second-level cache. A strip of
// A stays in the first-level cache while it meets each panel of a block of B.
const (
	blockRows  = 264 // of A; a multiple of every tile's height
	blockDepth = 256
	blockB     = 64 * blockDepth // values in a block of B; a shallow one is wider
)

// scratch is one thread's memory for products.
type scratch struct {
	a, b  []float32
	strip strip
}

func newScratch() *scratch {
	return &scratch{a: Floats(blockRows * (blockDepth + line)), b: Floats(blockB)}
}

// plan is how a product is cut into blocks, and which operands are copied.
type plan struct {
	rows, depth, cols int
	packA, packB      bool
	prefetch          bool
}

// evenly returns the size of the fewest equal blocks of at most limit that
// cover n. It is a multiple of unit, as limit must be.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	return roundUp(ceilDiv(n, ceilDiv(n, limit)), unit)
}

func planFor(a, b *Matrix) plan {
	p := plan{rows: evenly(a.Rows, blockRows, len(active.tiles)), depth: evenly(a.Cols, blockDepth, line)}
	p.cols = blockB / p.depth / 32 * 32
	p.packA = a.Transposed && b.Cols >= 64 || a.Stride%512 == 0 && b.Cols >= 512
	p.packB = b.Transposed || b.Stride > 256 && a.Rows > len(active.tiles)
	p.prefetch = b.Rows*b.Cols > blockB
	return p
}

// multiply computes a product that is not empty, on the calling thread.
func (s *scratch) multiply(c, a, b *Matrix, e Epilogue) {
	p := planFor(a, b)
	blockOfB := func(k, j int) Matrix { return b.block(k, j, min(p.depth, b.Rows-k), min(p.cols, b.Cols-j)) }
	for i := 0; i < c.Rows; i += p.rows {
		for k := 0; k < a.Cols; k += p.depth {
			left := a.block(i, k, min(p.rows, a.Rows-i), min(p.depth, a.Cols-k))
			if p.packA {
				left = s.packA(&left)
			}
			stage := Epilogue{}
			if k+p.depth >= a.Cols {
				stage = e
			}
			stage.Accumulate = e.Accumulate || k > 0

			for j := 0; j < c.Cols; j += p.cols {
				right := blockOfB(k, j)
				panels := panelView{right.Data, active.tileCols, right.Stride}
				if p.packB {
					panels = s.packB(&right)
				}
				var ahead region
				if p.prefetch {
					nextK, nextJ := k, j+p.cols
					if nextJ >= b.Cols {
						nextK, nextJ = k+p.depth, 0
					}
					if nextK >= b.Rows {
						nextK = 0
					}
					next := blockOfB(nextK, nextJ)
					ahead = regionOf(&next)
				}
				out := c.block(i, j, left.Rows, right.Cols)
				s.multiplyBlock(&out, &left, panels, stage.from(i, j, c.Stride), ahead)
			}
		}
	}
	s.strip = strip{}
}

// multiplyBlock computes a block of C strip by strip, and meanwhile prefetches ahead.
func (s *scratch) multiplyBlock(c, a *Matrix, b panelView, e Epilogue, ahead region) {
	height, width := len(active.tiles), active.tileCols
	panels := c.Cols / width
	whole, rest := panels*width, c.Cols%width
	share := ceilDiv(ahead.rows, ceilDiv(c.Rows, height))

	st := &s.strip
	st.depth, st.cStride = a.Cols, c.Stride
	st.aRow, st.aStep = a.steps()
	st.bPanel, st.bStep = b.panel, b.step
	st.accumulate, st.relu = e.Accumulate, e.ReLU
	aim := func(i, j, cols, panel int) {
		st.cols, st.c, st.b = cols, c.Data[i*c.Stride+j:], b.data[panel*b.panel:]
		st.bias, st.mask = nil, nil
		if e.Bias != nil {
			st.bias = e.Bias[j:]
		}
		if e.Mask != nil {
			st.mask = e.Mask[i*c.Stride+j:]
		}
	}
	for i := 0; i < c.Rows; i += st.rows {
		// The last two strips share their rows: a short one has too few sums to
		// hide the latency of a multiply-add.
		st.rows = min(height, c.Rows-i)
		if left := c.Rows - i; left > height && left < 2*height {
			st.rows = (left + 1) / 2
		}
		st.a, st.ahead = a.Data[i*st.aRow:], ahead.take(share)
		routines := &active.tiles[st.rows-1]
		if whole > 0 {
			aim(i, 0, whole, 0)
			routines.whole(st)
			st.ahead.rows = 0
		}
		if rest > 0 {
			aim(i, whole, rest, panels)
			if rest > width/2 {
				routines.wide(st)
			} else {
				routines.narrow(st)
			}
		}
	}
}
