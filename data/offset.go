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

// lateValue is a held-out value that came before its column had an offset.
type lateValue struct {
	row, column int
	value       float64
}

// addFeatures stores a row's features, shifted by the offsets known so far.
func (f *fitter) addFeatures(p *part, held bool, c *table.Chunk, row int) error {
	values := c.Values[row*c.RowStep:]
	for i := 0; i < len(f.waiting); i++ {
		column := f.waiting[i]
		switch v := values[column*c.FeatureStep]; {
		case notFinite(float32(v)):
		case held:
			f.late = append(f.late, lateValue{p.x.rows, column, v})
		default:
			f.encoder.offsets[column] = v
			f.waiting = append(f.waiting[:i], f.waiting[i+1:]...)
			i--
		}
	}
	if err := f.encoder.shiftRow(p.x.grow(), c, row); err != nil || f.headDone {
		return err
	}
	for i := range f.features {
		f.head = append(f.head, values[i*c.FeatureStep])
	}
	f.headHeld = append(f.headHeld, held)
	if f.train.x.rows == headRows {
		f.settleOffsets()
	}
	return nil
}

// settleOffsets chooses the offsets from the head's training rows, and shifts the head again.
func (f *fitter) settleOffsets() {
	width := len(f.features)
	values := make([]float64, 0, headRows)
	for column := range width {
		values = values[:0]
		for row, held := range f.headHeld {
			if !held {
				values = append(values, f.head[row*width+column])
			}
		}
		offset := chooseOffset(values)
		if math.IsNaN(offset) {
			f.waiting, offset = append(f.waiting, column), 0
		}
		f.encoder.offsets[column] = offset
	}
	trained := 0
	for row, held := range f.headHeld {
		values := f.head[row*width:]
		if !held {
			f.encoder.shift(f.train.x.row(trained), values, 1)
			trained++
			continue
		}
		f.encoder.shift(f.holdout.x.row(row-trained), values, 1)
		for _, column := range f.waiting {
			f.late = append(f.late, lateValue{row - trained, column, values[column]})
		}
	}
	f.head, f.headHeld, f.headDone = nil, nil, true
}
