package kernel

import (
	"slices"
	"sync"
)

// Intel's AMX multiplies tiles of 16 rows by 16 pairs of bf16 values, which is how the operands of a bf16 product are
// packed already. It takes k in whole steps of 16 pairs. The AVX-512 routines then add what is left of k, and apply
// the epilogue. Blocks of k are whole steps too, so the bits depend only on an element's row and column.
const amxTile = 16

// HasAMX reports whether MatMulBF16 uses AMX. Its first call asks Linux for the tile registers, which makes signal
// frames larger, and tries a product on them.
func HasAMX() bool { return extras && HasBF16() && amxWorks() }

var amxWorks = sync.OnceValue(func() bool { return requestAMX() && checkAMX() })

// An amxStrip is the work of one call of an AMX routine: up to two tiles' rows of C, over some panels of one width.
// Distances are in float32 values. The routine configures the registers and releases them, so a thread keeps no state.
type amxStrip struct {
	shapes        tileConfig
	c, a, b       *float32
	cStride, aRow int
	bPanel, bStep int
	panels, steps int // neither is zero
	accumulate    bool
}

// tileConfig is the operand of LDTILECFG. A register that is not used has no rows and no bytes.
type tileConfig struct {
	palette uint8
	_       [15]byte
	bytes   [16]uint16
	rows    [16]uint8
}

// configFor shapes the registers for a panel of C, which is at most two tiles each way. gen/amx.go numbers them.
func configFor(rows, cols int) tileConfig {
	config := tileConfig{palette: 1}
	shape := func(register, rows, cols int) {
		if rows > 0 && cols > 0 {
			config.rows[register], config.bytes[register] = uint8(min(rows, amxTile)), uint16(4*min(cols, amxTile))
		}
	}
	for i := range 2 {
		shape(2*i, rows-i*amxTile, cols)
		shape(2*i+1, rows-i*amxTile, cols-amxTile)
		shape(4+i, rows-i*amxTile, amxTile)
		shape(6+i, amxTile, cols-i*amxTile)
	}
	return config
}

// multiplyAMX is multiplyBlock for packed pairs, of which a has at least a tile's width.
func (s *scratch) multiplyAMX(c, a *Matrix, b panelView, e Epilogue) {
	const side = 2 * amxTile
	steps := a.Cols / amxTile
	done, restOfB := steps*amxTile, b
	restOfB.data = b.data[done*b.step:]
	finished := done == a.Cols && c.BF16 == nil && e.Bias == nil && !e.ReLU && e.Mask == nil && e.MaskBF16 == nil

	for i := 0; i < c.Rows; i += side {
		rows := min(side, c.Rows-i)
		band := c.block(i, 0, rows, c.Cols)
		if c.Data != nil {
			band.Data = c.Data[i*c.Stride:]
		} else {
			band.Data = grow(&s.partial, rows*c.Stride)
		}
		run := func(j, cols, panels int) {
			runAMX(rows > amxTile, cols > amxTile, &amxStrip{
				shapes: configFor(rows, cols), c: &band.Data[j], a: &a.Data[i*a.Stride], b: &b.data[j/side*b.panel],
				cStride: c.Stride, aRow: a.Stride, bPanel: b.panel, bStep: b.step,
				panels: panels, steps: steps, accumulate: e.Accumulate,
			})
		}
		if c.Cols >= side {
			run(0, side, c.Cols/side)
		}
		if cols := c.Cols % side; cols > 0 {
			run(c.Cols-cols, cols, 1)
		}

		rest := e.from(i, 0, c.Stride)
		if rest.Accumulate = true; !finished {
			restOfA := Matrix{Data: a.Data[i*a.Stride+done:], Rows: rows, Cols: a.Cols - done, Stride: a.Stride}
			s.multiplyBlock(active.pairTiles, &band, &restOfA, restOfB, rest, region{})
		} else if e.Then != nil {
			s.finish(&band, &rest, 0, rows)
		}
	}
}

// checkAMX reports whether each AMX routine is right on small whole numbers, whose sums are exact in any order.
func checkAMX() bool {
	const m, n, k = 41, 77, 70
	matrix := func(rows, cols, period int) Matrix {
		x := Dense(make([]float32, rows*cols), rows, cols)
		for i := range x.Data {
			x.Data[i] = float32(i%period - period/2)
		}
		return x
	}
	s, a, b := newScratch(), matrix(m, k, 11), matrix(k, n, 13)
	left, right := s.pairA(&a, new(Matrix)), s.pairB(&b, new(Matrix))
	for _, accumulate := range []bool{false, true} {
		got, want := matrix(m, n, 17), matrix(m, n, 17)
		s.multiplyAMX(&got, &left, right, Epilogue{Accumulate: accumulate})
		s.multiplyBlock(active.tiles, &want, &a, inPlace(&b), Epilogue{Accumulate: accumulate}, region{})
		if !slices.Equal(got.Data, want.Data) {
			return false
		}
	}
	return true
}
