package checkpoint

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/gyre/gyre/internal/compute/half"
)

// A dtype is a type of element in a safetensors file.
type dtype struct {
	size  int
	widen func(dst []float32, src []byte)
}

// convertedAtOnce is how many values go to a vector routine, which cannot be preempted.
const convertedAtOnce = 1 << 16

// convert fills dst from the start of src.
func (e dtype) convert(dst []float32, src []byte) {
	for lo := 0; lo < len(dst); lo += convertedAtOnce {
		hi := min(lo+convertedAtOnce, len(dst))
		e.widen(dst[lo:hi], src[lo*e.size:hi*e.size])
	}
}

// dtypes are the element types that other programs' files have: those of weights, and of PyTorch's counters and masks.
var dtypes = map[string]dtype{
	"F32":         {4, func(dst []float32, src []byte) { copy(floatBytes(dst), src) }},
	"BF16":        {2, half.BF16{}.Decode},
	"F16":         {2, half.WidenFP16},
	"F64":         scalar(8, func(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }),
	"F8_E4M3":     byTable(e4m3),
	"F8_E5M2":     byTable(func(b byte) float64 { return float64(half.FromFP16(uint16(b) << 8)) }),
	"F8_E4M3FNUZ": byTable(func(b byte) float64 { return nanIf(b == 0x80, float8(b, 3, 8)) }),
	"F8_E5M2FNUZ": byTable(func(b byte) float64 { return nanIf(b == 0x80, float8(b, 2, 16)) }),
	"F8_E8M0":     byTable(func(b byte) float64 { return nanIf(b == 0xff, math.Ldexp(1, int(b)-127)) }),
	"I64":         scalar(8, func(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b)) }),
	"I32":         scalar(4, func(b []byte) int32 { return int32(binary.LittleEndian.Uint32(b)) }),
	"I16":         scalar(2, func(b []byte) int16 { return int16(binary.LittleEndian.Uint16(b)) }),
	"I8":          scalar(1, func(b []byte) int8 { return int8(b[0]) }),
	"U64":         scalar(8, binary.LittleEndian.Uint64),
	"U32":         scalar(4, binary.LittleEndian.Uint32),
	"U16":         scalar(2, binary.LittleEndian.Uint16),
	"U8":          scalar(1, func(b []byte) uint8 { return b[0] }),
	"BOOL":        scalar(1, func(b []byte) uint8 { return b[0] }),
}

type number interface {
	float64 | int64 | int32 | int16 | int8 | uint64 | uint32 | uint16 | uint8
}

func scalar[T number](size int, read func([]byte) T) dtype {
	return dtype{size, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(read(src[i*size:]))
		}
	}}
}

// byTable returns a type of one byte.
func byTable(value func(byte) float64) dtype {
	table := sync.OnceValue(func() *[256]float32 {
		var values [256]float32
		for b := range values {
			values[b] = float32(value(byte(b)))
		}
		return &values
	})
	return dtype{1, func(dst []float32, src []byte) {
		values := table()
		for i, b := range src {
			dst[i] = values[b]
		}
	}}
}

func e4m3(b byte) float64 { return nanIf(b&0x7f == 0x7f, float8(b, 3, 7)) }

// float8 reads a sign, an exponent and a fraction as a finite number.
func float8(b byte, fractionBits, bias int) float64 {
	exponent, fraction := int(b&0x7f)>>fractionBits, int(b)&(1<<fractionBits-1)
	if exponent > 0 {
		fraction |= 1 << fractionBits
	}
	return math.Copysign(math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits), float64(int8(b)))
}

func nanIf(isNaN bool, value float64) float64 {
	if isNaN {
		return math.NaN()
	}
	return value
}
