package kernel

import "math"

// A Format stores values in 16-bit words, in less memory than float32 takes.
type Format uint8

// The formats. The last two are quantized: each [QuantBlock] of values is a bf16 scale, followed by a level for each.
const (
	BF16 Format = iota
	FP16
	Q8 // a level is an int8
	Q4 // a level is one of 16; byte i has the index of value i in its low half, and that of value i+16 in its high half

	// wide is float32, for the routines that take it as one more format.
	wide
)

// QuantBlock is the number of values that share a scale.
const QuantBlock = 32

// blockWords has the size of a QuantBlock of values in each format.
var blockWords = [...]int{BF16: 32, FP16: 32, Q8: 17, Q4: 9, wide: 64}

// q4Levels are QLoRA's NF4, which are quantiles of the normal distribution, times 127. The assembly reads them.
var q4Levels = [16]int8{-127, -88, -67, -50, -36, -23, -12, 0, 10, 20, 31, 43, 56, 71, 92, 127}

// Words returns the memory of n values. If the format is quantized, n must be a multiple of QuantBlock.
func (f Format) Words(n int) int { return n * blockWords[f] / QuantBlock }

// locate returns where the block of a value starts, and the value's place in that block.
func (f Format) locate(index int) (word, place int) {
	if f < Q8 {
		return index, 0
	}
	return index / QuantBlock * blockWords[f], index % QuantBlock
}

// Expand sets dst to the values of src from an index on. Every instruction set gives the same bits.
func (f Format) Expand(dst []float32, src []uint16, from int) {
	word, place := f.locate(from)
	src = src[word:]
	if place > 0 {
		n := min(len(dst), QuantBlock-place)
		f.expandGo(dst[:n], src, place)
		dst, src = dst[n:], src[blockWords[f]:]
	}
	for routine := active.expand[f]; routine != nil && len(dst) >= QuantBlock; {
		n := min(len(dst), span) / QuantBlock * QuantBlock
		routine(dst[:n], src[:f.Words(n)])
		dst, src = dst[n:], src[f.Words(n):]
	}
	f.expandGo(dst, src, 0)
}

func (f Format) expandGo(dst []float32, src []uint16, place int) {
	switch f {
	case BF16:
		fromBF16Go(dst, src[:len(dst)])
		return
	case FP16:
		for i := range dst {
			dst[i] = FromFP16(src[i])
		}
		return
	}
	for ; len(dst) > 0; src, place = src[blockWords[f]:], 0 {
		scale, levels := math.Float32frombits(uint32(src[0])<<16), src[1:blockWords[f]]
		n := min(len(dst), QuantBlock-place)
		for i := range dst[:n] {
			if at := place + i; f == Q8 {
				dst[i] = scale * float32(int8(levels[at/2]>>(at%2*8)))
			} else {
				dst[i] = scale * float32(q4Levels[levels[at%16/2]>>(at%2*8+at/16*4)&15])
			}
		}
		dst = dst[n:]
	}
}

// Compress sets dst to the values of src, rounded. The format must not be FP16. Every processor gives the same bits.
func (f Format) Compress(dst []uint16, src []float32) {
	sameLength(len(dst), f.Words(len(src)))
	if f == BF16 {
		ToBF16(dst, src)
		return
	}
	clear(dst)
	for ; len(src) > 0; dst, src = dst[blockWords[f]:], src[QuantBlock:] {
		f.quantize(dst[:blockWords[f]], src[:QuantBlock])
	}
}

// nearestQ4 has the index of the level that is nearest to each int8, at that number plus 127.
var nearestQ4 = func() (indices [255]uint16) {
	index := uint16(0)
	for i := range indices {
		if index < 15 && 2*(i-127) > int(q4Levels[index])+int(q4Levels[index+1]) {
			index++
		}
		indices[i] = index
	}
	return indices
}()

// quantize fills a block of zeros. The value of the largest magnitude gets the highest level, and then the scale is
// fitted to the levels by least squares.
func (f Format) quantize(block []uint16, x []float32) {
	var peak float32
	for _, v := range x {
		if !(math.Abs(float64(v)) <= math.Abs(float64(peak))) && peak*0 == 0 { // keeps what is not finite
			peak = v
		}
	}
	scale := [1]float32{peak}
	if factor := 127 / float64(peak); peak != 0 && peak*0 == 0 {
		var products, squares float64
		for i, v := range x {
			level := int(math.RoundToEven(float64(v) * factor))
			if f == Q8 {
				block[1+i/2] |= uint16(uint8(level)) << (i % 2 * 8)
			} else {
				index := nearestQ4[level+127]
				block[1+i%16/2] |= index << (i%2*8 + i/16*4)
				level = int(q4Levels[index])
			}
			products, squares = products+float64(v)*float64(level), squares+float64(level*level) // these are exact
		}
		scale[0] = float32(products / squares)
	}
	toBF16Go(block[:1], scale[:])
}

// Matrix views words in this format as a row-major matrix with no gaps between its rows. A product takes such a matrix,
// or its transpose, as its right operand on any processor. It gives the same bits as with the values in float32.
func (f Format) Matrix(words []uint16, rows, cols int) Matrix {
	return Matrix{BF16: words, format: f, Rows: rows, Cols: cols, Stride: cols}
}

// expandB returns a float32 copy of a block that is stored in a Format.
func (s *scratch) expandB(b *Matrix) Matrix {
	rows, cols := b.stored()
	stride := spread(cols)
	values := grow(&s.expanded, rows*stride)
	for i := range rows {
		b.format.Expand(values[i*stride:][:cols], b.BF16, int(b.skip)+i*b.Stride)
	}
	return Matrix{Data: values, Rows: b.Rows, Cols: b.Cols, Stride: stride, Transposed: b.Transposed}
}
