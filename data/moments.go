package data

import (
	"math"

	"github.com/gyre/gyre/data/internal/table"
)

// moments sums a column's shifted values. The offset has brought them near enough to zero for
// plain float64 sums to give an accurate variance.
type moments struct {
	sum, squares float64
	missing      int
}

// measure sums each block by itself and then the blocks in order, so threads changes no bit.
func measure(m *matrix, threads int) []moments {
	total := make([]moments, m.width)
	const round = 64 // blocks at a time, to bound the memory for partial sums
	for from := 0; from < len(m.blocks); from += round {
		parts := make([][]moments, min(round, len(m.blocks)-from))
		table.Each(len(parts), threads, func(i int) { parts[i] = measureBlock(m.blocks[from+i], m.width) })
		for _, part := range parts {
			for c, p := range part {
				total[c].sum += p.sum
				total[c].squares += p.squares
				total[c].missing += p.missing
			}
		}
	}
	return total
}

// measureBlock takes four rows at a time where none is missing. The square of a float32 is exact in
// a float64, so a processor that fuses it with a sum gives the same bits.
func measureBlock(rows []float32, width int) []moments {
	sums := make([]moments, width)
	for ; len(rows) >= 4*width; rows = rows[4*width:] {
		r0, r1, r2, r3 := rows[:width], rows[width:][:width], rows[2*width:][:width], rows[3*width:][:width]
		for i := range sums {
			a, b, c, d, s := float64(r0[i]), float64(r1[i]), float64(r2[i]), float64(r3[i]), &sums[i]
			if sum := (a + b) + (c + d); !math.IsNaN(sum) {
				s.sum += sum
				s.squares += (a*a + b*b) + (c*c + d*d)
				continue
			}
			s.add(a)
			s.add(b)
			s.add(c)
			s.add(d)
		}
	}
	for i, v := range rows {
		sums[i%width].add(float64(v))
	}
	return sums
}

func (m *moments) add(x float64) {
	if math.IsNaN(x) {
		m.missing++
		return
	}
	m.sum += x
	m.squares += x * x
}

// fit sets the column's scaling from its moments over rows rows.
func (c *column) fit(m moments, rows int, standardize bool) {
	n := float64(rows - m.missing)
	if n == 0 {
		return
	}
	c.Fill, c.Scale = m.sum/n, 1
	if standardize {
		// The conversion keeps the product from being fused with the difference.
		c.Center, c.Scale = c.Fill, math.Sqrt(max(m.squares/n-float64(c.Fill*c.Fill), 0))
	}
}
