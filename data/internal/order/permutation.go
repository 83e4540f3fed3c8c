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

func (p permutation) at(i int) int {
	a, b := uint32(i)/p.side, uint32(i)%p.side
	for {
		key := p.key
		for range 3 {
			a = round(a, b, p.side, key)
			b = round(b, a, p.side, key+golden)
			key = key*golden + 1
		}
		if j := a*p.side + b; j < p.n {
			return int(j)
		}
	}
}

// round adds a keyed hash of b to a, modulo side.
func round(a, b, side uint32, key uint64) uint32 {
	h := (key ^ uint64(b)) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>32) * 0x94d049bb133111eb
	a += uint32((h >> 32) * uint64(side) >> 32)
	return min(a, a-side)
}
