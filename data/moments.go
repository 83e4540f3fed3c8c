package data

import (
	"math"

	"github.com/gyre/gyre/data/internal/table"
)

const (
	// headRows is the number of leading training rows that decide each column's offset.
	headRows = 256
	// maxRatio is how many times its range a column may lie from zero and still have no offset.
	maxRatio = 256
)

// chooseOffset returns the offset for a column that starts with head: the first value if they are
// far from zero for their range, or else 0. It returns NaN if all are missing.
func chooseOffset(head []float64) float64 {
	first, low, high := math.NaN(), math.Inf(1), math.Inf(-1)
	for _, v := range head {
		if !math.IsNaN(v) {
			if math.IsNaN(first) {
				first = v
			}
			low, high = min(low, v), max(high, v)
		}
	}
	if math.IsNaN(first) || math.Abs(first) > maxRatio*(high-low) {
		return first
	}
	return 0
}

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

func measureBlock(rows []float32, width int) []moments {
	sums := make([]moments, width)
	for ; len(rows) > 0; rows = rows[width:] {
		for c, v := range rows[:len(sums)] {
			x, s := float64(v), &sums[c]
			if math.IsNaN(x) {
				s.missing++
				continue
			}
			s.sum += x
			// The square of a float32 is exact in a float64, so fusing it with the sum is harmless.
			s.squares += x * x
		}
	}
	return sums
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
