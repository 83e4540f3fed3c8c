package order

// Holdout picks the rows to hold out as they go by, without knowing how many will come. It cuts
// them into runs of 1/fraction rows and takes one at random from each, so the count is within one
// row of the fraction and a sorted file is covered evenly. Past one half it picks the rows to keep.
type Holdout struct {
	key      uint64
	fraction float64
	inverted bool
	row      int
	// run is the number of runs begun, end the row after the last of them, and pick its chosen row.
	run, end, pick int
}

// NewHoldout returns a picker for a fraction in [0, 1).
func NewHoldout(fraction float64, seed uint64) *Holdout {
	return &Holdout{key: derive(seed, streamHoldout), fraction: min(fraction, 1-fraction), inverted: fraction > 0.5}
}

// Next reports whether the next row is held out.
func (h *Holdout) Next() bool {
	if h.fraction == 0 {
		return false
	}
	if h.row == h.end {
		h.run++
		// The margin keeps a quotient such as 7/0.07 from falling just short of its whole number.
		h.end = int(min(float64(h.run)/h.fraction+1e-6, 1<<62))
		h.pick = h.row + int(derive(h.key, uint64(h.run))%uint64(h.end-h.row))
	}
	picked := h.row == h.pick
	h.row++
	return picked != h.inverted
}
