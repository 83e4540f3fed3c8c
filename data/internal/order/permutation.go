package order

import "math"

const golden = 0x9e3779b97f4a7c15

// derive returns the n-th key under key. It is SplitMix64's output function.
func derive(key, n uint64) uint64 {
	z := key + (n+1)*golden
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// permutation is a keyed bijection of [0, n): a six-round Feistel network on a square grid that
// just covers n, applied again while the result falls outside.
type permutation struct {
	n, side uint32
	key     uint64
}

// minSide keeps the grid large enough for six rounds to mix a small n evenly.
const minSide = 16

func newPermutation(n int, key uint64) permutation {
	// IEEE 754 rounds a square root correctly, so side is the same on every processor.
	side := uint32(math.Ceil(math.Sqrt(float64(n))))
	return permutation{n: uint32(n), side: max(side, minSide), key: key}
}

// apply replaces each value by its image.
func (p permutation) apply(values []int32) {
	for len(values) > 0 {
		part := values[:min(len(values), group)]
		p.pass(part)
		for i := range part {
			for uint32(part[i]) >= p.n {
				p.pass(part[i : i+1])
			}
		}
		values = values[len(part):]
	}
}

// group is how many values go through the rounds together, which lets the processor overlap them.
const group = 16

// pass sends up to group values through the network once.
func (p permutation) pass(values []int32) {
	var as, bs [group]uint32
	a, b := as[:len(values)], bs[:len(values)]
	for i, v := range values {
		a[i], b[i] = uint32(v)/p.side, uint32(v)%p.side
	}
	key := p.key
	for range 6 {
		for i := range values {
			a[i], b[i] = b[i], round(a[i], b[i], p.side, key)
		}
		key = key*golden + 1
	}
	for i := range values {
		values[i] = int32(a[i]*p.side + b[i])
	}
}

// round adds a keyed hash of b to a, modulo side.
func round(a, b, side uint32, key uint64) uint32 {
	h := (key ^ uint64(b)) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>32) * 0x94d049bb133111eb
	a += uint32((h >> 32) * uint64(side) >> 32)
	return min(a, a-side)
}
