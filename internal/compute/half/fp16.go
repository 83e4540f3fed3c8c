package half

import (
	"encoding/binary"
	"math"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// FP16 is IEEE binary16, with 11 significant bits, after a float32 unit that the
// values are multiples of. The unit is the power of two that puts the block's
// largest finite magnitude in [2^14, 2^15). So no finite value becomes infinite,
// values down to 2^-28 of the largest keep all 11 bits, and only those below
// 2^-39 of it can vanish.
type FP16 struct{}

const (
	unitSize = 4

	fp16Sign     = 0x8000
	fp16Infinity = 0x7c00
	fp16NaN      = 0x7e00
	fp16Normal   = 0x0400 // the least that is not subnormal
	fp16Dropped  = 13     // bits of a float32's fraction
	fp16Rebias   = (bias - 15) << fractionBits

	// fp16Limit is the largest float32 of 11 significant bits. Rounding a larger
	// one up would make it infinite once decoded.
	fp16Limit = infinity - 1<<fp16Dropped
)

// Size implements [Format].
func (FP16) Size(n int) int { return unitSize + 2*n }

// Encode implements [Format].
func (f FP16) Encode(block []byte, src []float32) {
	checkSize(block, f.Size(len(src)))
	n, peak := vectorPart(len(src)), uint32(0)
	if n > 0 {
		// The assembly is only for values that need no special care.
		if peak = peakBits(src[:n]); peak > fp16Limit {
			n, peak = 0, 0
		}
	}
	for _, v := range src[n:] {
		if magnitude := math.Float32bits(v) &^ signBit; magnitude < infinity {
			peak = max(peak, magnitude)
		}
	}
	// The least normal unit is fine enough for every subnormal float32.
	exponent := max(int(peak>>fractionBits)-bias-14, 1-bias)
	binary.LittleEndian.PutUint32(block, math.Float32bits(powerOfTwo(exponent)))
	values, scale := block[unitSize:], powerOfTwo(-exponent)
	if n > 0 {
		encodeFP16(values, src[:n], scale)
	}
	for i := n; i < len(src); i++ {
		binary.LittleEndian.PutUint16(values[2*i:], toFP16(limited(src[i])*scale))
	}
}

// Decode implements [Format].
func (f FP16) Decode(dst []float32, block []byte) {
	unit, values := f.open(block, len(dst))
	widenFP16(dst, values, unit)
}

func widenFP16(dst []float32, values []byte, unit float32) {
	n := vectorPart(len(dst))
	if n > 0 {
		decodeFP16(dst[:n], values, unit)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = FromFP16(binary.LittleEndian.Uint16(values[2*i:])) * unit
	}
}

// Add implements [Format].
func (f FP16) Add(dst []float32, block []byte) {
	unit, values := f.open(block, len(dst))
	n := vectorPart(len(dst))
	if n > 0 {
		addFP16(dst[:n], values, unit)
	}
	for i := n; i < len(dst); i++ {
		// The conversion forbids a fused multiply-add.
		dst[i] += float32(FromFP16(binary.LittleEndian.Uint16(values[2*i:])) * unit)
	}
}

func (f FP16) open(block []byte, n int) (unit float32, values []byte) {
	checkSize(block, f.Size(n))
	return math.Float32frombits(binary.LittleEndian.Uint32(block)), block[unitSize:]
}

func powerOfTwo(exponent int) float32 {
	return math.Float32frombits(uint32(exponent+bias) << fractionBits)
}

func limited(v float32) float32 {
	bits := math.Float32bits(v)
	if magnitude := bits &^ signBit; magnitude > fp16Limit && magnitude < infinity {
		return math.Float32frombits(bits&signBit | fp16Limit)
	}
	return v
}

// toFP16 rounds v, which if finite is below 2^16.
func toFP16(v float32) uint16 {
	bits := math.Float32bits(v)
	sign, magnitude := uint16(bits>>16)&fp16Sign, bits&^signBit
	switch {
	case magnitude > infinity:
		return fp16NaN
	case magnitude == infinity:
		return sign | fp16Infinity
	case magnitude >= fp16Rebias+fp16Normal<<fp16Dropped:
		return sign | uint16(shiftToEven(magnitude-fp16Rebias, fp16Dropped))
	}
	// Above 0.5, float32 values are 2^-24 apart, as binary16's subnormals are.
	return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
}

// WidenFP16 sets dst to plain binary16 values, which have no unit.
func WidenFP16(dst []float32, values []byte) {
	checkSize(values, 2*len(dst))
	widenFP16(dst, values, 1)
}

// FromFP16 returns the value of one binary16.
func FromFP16(h uint16) float32 { return kernel.FromFP16(h) }
