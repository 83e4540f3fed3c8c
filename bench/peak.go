package bench

import "time"

// peak returns the float32 operations a second of one core that does nothing but multiply and add, in
// the best of some short turns. It is 0 where there is no such loop.
func peak() (best float64) {
	const turns, loops = 10, 1 << 20
	for range turns {
		began := time.Now()
		operations := multiplyAndAdd(loops)
		best = max(best, operations/max(time.Since(began), 1).Seconds())
	}
	return best
}

// addShare appends what part of the peak a rate of operations is, if the peak is known.
func (s *Samples) addShare(operations float64) {
	if most := peak(); most > 0 {
		*s = append(*s, operations/most)
	}
}
