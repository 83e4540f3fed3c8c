package kernel

import "math"

// A bf16 value is the upper half of a float32, and is stored as a uint16. Every instruction set gives the same bits.

// ToBF16 rounds src to the nearest bf16 values, ties to even. Denormal values become zero.
func ToBF16(dst []uint16, src []float32) {
	sameLength(len(dst), len(src))
	if !HasBF16() {
		toBF16Go(dst, src)
		return
	}
	eachSpan(0, len(dst), func(lo, hi int) { active.toBF16(dst[lo:hi], src[lo:hi]) })
}

// FromBF16 widens src, which is exact.
func FromBF16(dst []float32, src []uint16) {
	sameLength(len(dst), len(src))
	if !HasBF16() {
		BF16.Expand(dst, src, 0)
		return
	}
	eachSpan(0, len(dst), func(lo, hi int) { active.fromBF16(dst[lo:hi], src[lo:hi]) })
}

func toBF16Go(dst []uint16, src []float32) {
	const sign, exponent, quiet = 1 << 31, 0xff << 23, 1 << 22
	for i, v := range src {
		switch bits := math.Float32bits(v); {
		case bits&^sign > exponent:
			dst[i] = uint16((bits | quiet) >> 16)
		case bits&exponent == 0:
			dst[i] = uint16(bits & sign >> 16)
		default:
			dst[i] = uint16((bits + 0x7fff + bits>>16&1) >> 16)
		}
	}
}

func fromBF16Go(dst []float32, src []uint16) {
	for i, v := range src {
		dst[i] = math.Float32frombits(uint32(v) << 16)
	}
}

// FromFP16 returns the value of one IEEE binary16.
func FromFP16(h uint16) float32 {
	const infinity, dropped, rebias = 0x7c00, 13, (127 - 15) << 23
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude >= infinity:
		return math.Float32frombits(sign | 0xff<<23 | magnitude<<dropped)
	case magnitude >= 1<<10:
		return math.Float32frombits(sign | (magnitude<<dropped + rebias))
	}
	return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
}
