package kernel

// scratch is one thread's memory for products.
type scratch struct {
	a, b, staged []float32
	partial      []float32 // see carry
	expanded     []float32 // see expandB
	room         []float32 // of a Finisher
	strip        strip
}

func newScratch() *scratch {
	return &scratch{
		a: Floats(roomForA), b: Floats(blockCols * maxDepth),
		staged: Floats(stagedRows * stagedStride), room: Floats(FinishRoom),
	}
}

// multiply computes a product that is not empty, on the calling thread.
func (s *scratch) multiply(c, a, b *Matrix, e Epilogue, p plan) {
	tiles := active.tiles
	switch p.how {
	case paired:
		tiles = active.pairTiles
	case fast:
		tiles = active.fastTiles
	}
	if e.Term != nil {
		p.packA, p.packB = true, true
	}
	copies := p.packA || p.packB || p.how != plain || b.BF16 != nil
	if !copies && c.Rows <= p.rows && a.Cols <= p.depth && c.Cols <= p.cols {
		// For a small product the loops below would be a tenth of the time.
		s.multiplyBlock(tiles, c, a, inPlace(b), e, region{})
		return
	}
	for i := 0; i < c.Rows; i += p.rows {
		for k := 0; k < a.Cols; k += p.depth {
			left := a.block(i, k, min(p.rows, a.Rows-i), min(p.depth, a.Cols-k))
			var more Term
			if e.Term != nil && k+p.depth >= a.Cols {
				more.A = e.Term.A.block(e.origin/c.Stride+i, 0, left.Rows, e.Term.A.Cols)
			}
			// A narrow product reads A too few times to repay a copy.
			switch pairs, inPlace := asPairs(&left); {
			case inPlace && more.A.Rows == 0 && c.Cols <= 2*active.tileCols:
				left = pairs
			case p.how == paired:
				left = s.pairA(&left, &more.A)
			case p.how == fast:
				left = s.balanceA(&left, &more.A)
			case p.packA:
				left = s.packA(&left, &more.A, 0)
			}
			// The sums pass from one range of k to the next through C.
			var stage Epilogue
			if k+p.depth >= a.Cols {
				stage = e
			}
			stage.Accumulate = e.Accumulate || k > 0

			for j := 0; j < c.Cols; j += p.cols {
				right := p.blockOfB(b, k, j)
				if right.BF16 != nil && (right.format != BF16 || p.how != paired) {
					right = s.expandB(&right)
				}
				if more.A.Rows > 0 {
					more.B = e.Term.B.block(0, e.origin%c.Stride+j, more.A.Cols, right.Cols)
				}
				panels := inPlace(&right)
				switch {
				case p.how == paired:
					panels = s.pairB(&right, &more.B)
				case p.how == fast:
					panels = s.balanceB(&right, &more.B)
				case p.packB:
					panels = s.packB(&right, &more.B)
				}
				out := c.block(i, j, left.Rows, right.Cols)
				if c.BF16 != nil && a.Cols > p.depth {
					s.carry(&out, j, k+p.depth >= a.Cols)
				}
				if p.how == paired && left.Cols >= amxTile && HasAMX() {
					s.multiplyAMX(&out, &left, panels, stage.from(i, j, c.Stride))
					continue
				}
				ahead := p.after(b, k, j, i+p.rows < c.Rows)
				s.multiplyBlock(tiles, &out, &left, panels, stage.from(i, j, c.Stride), ahead)
			}
		}
	}
}

// multiplyBlock computes a block of C strip by strip, and meanwhile prefetches ahead.
func (s *scratch) multiplyBlock(tiles []tileRoutines, c, a *Matrix, b panelView, e Epilogue, ahead region) {
	height, width := len(tiles), active.tileCols
	panels := c.Cols / width
	whole, rest := panels*width, c.Cols%width
	share := 0
	if ahead.rows > 0 {
		share = ceilDiv(ahead.rows, ceilDiv(c.Rows, height))
	}

	// The routines prefetch one float32 matrix along with C. Each other takes the place of ahead for a tile.
	var warmed []float32
	others := e.Warm
	if len(others) > 0 && others[0].BF16 == nil {
		warmed, others = others[0].Data, others[1:]
	}
	others = others[:min(len(others), max(panels-1, 0))]

	st := &s.strip
	st.depth, st.cStride = a.Cols, c.Stride
	st.aRow, st.aStep = a.steps()
	st.bPanel, st.bStep = b.panel, b.step
	st.accumulate, st.relu = e.Accumulate, e.ReLU
	aim := func(i, j, cols, panel int) {
		st.cols, st.b = cols, b.data[panel*b.panel:]
		if c.Data != nil {
			st.c = c.Data[i*c.Stride+j:]
		}
		if c.BF16 != nil {
			st.cBF16 = c.BF16[i*c.Stride+j:]
		}
		if e.MaskBF16 != nil {
			st.maskBF16 = e.MaskBF16[i*c.Stride+j:]
		}
		if b.terms != nil {
			st.terms = b.terms[2*j:]
		}
		if e.Bias != nil {
			st.bias = e.Bias[j:]
		}
		if e.Mask != nil {
			st.mask = e.Mask[i*c.Stride+j:]
		}
		if st.warm = st.mask; warmed != nil {
			st.warm = warmed[e.origin+i*c.Stride+j:]
		}
	}
	for i := 0; i < c.Rows; i += st.rows {
		// The last two strips share their rows: a short one has too few sums to
		// hide the latency of a multiply-add.
		st.rows = min(height, c.Rows-i)
		if left := c.Rows - i; left > height && left < 2*height {
			st.rows = (left + 1) / 2
		}
		st.a = a.Data[i*st.aRow:]
		routines := &tiles[st.rows-1]
		for panel := range others {
			rows := others[panel].block(0, e.origin+i*c.Stride, st.rows, c.Cols)
			st.ahead = regionOf(&rows)
			aim(i, panel*width, width, panel)
			routines.whole(st)
		}
		if st.ahead = ahead.take(share); whole > 0 {
			aim(i, len(others)*width, whole-len(others)*width, len(others))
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
		if e.Then != nil {
			s.finish(c, &e, i, st.rows)
		}
	}
	st.a, st.b, st.c, st.bias, st.mask, st.warm, st.cBF16, st.maskBF16 = nil, nil, nil, nil, nil, nil, nil, nil
}
