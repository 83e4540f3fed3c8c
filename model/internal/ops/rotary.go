package ops

import (
	"math"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Rotary is a rotary position embedding (RoPE), as Transformers applies it: value i of a head turns with the value half
// a head further on. The zero Rotary turns nothing.
type Rotary struct {
	// Theta is the base of the frequencies.
	Theta float64
	// Scaling is "", "linear", "llama3" or "yarn". It divides the low frequencies by Factor, or with "linear" all.
	Scaling string
	Factor  float64
	// Original is the context before the scaling. A frequency that makes fewer than Low turns over it is divided, and
	// one that makes more than High is kept. Those between are blended.
	Original  int
	Low, High float64
	// Magnitude, unless it is zero, multiplies the queries and the keys.
	Magnitude float64
}

// frequency returns the i-th of a head. It rounds where Transformers does, since an angle multiplies the error.
func (r Rotary) frequency(i, size int) float32 {
	plain := 1 / float32(math.Pow(r.Theta, float64(float32(2*i)/float32(size))))
	var kept float64
	switch r.Scaling {
	case "":
		return plain
	case "llama3":
		kept = (float64(r.Original)*float64(plain)/(2*math.Pi) - r.Low) / (r.High - r.Low)
	case "yarn":
		index := func(turns float64) float64 {
			return float64(size) * math.Log(float64(r.Original)/(2*math.Pi*turns)) / (2 * math.Log(r.Theta))
		}
		first, last := max(math.Floor(index(r.High)), 0), min(math.Ceil(index(r.Low)), float64(size-1))
		kept = 1 - (float64(i)-first)/max(last-first, 0.001)
	}
	kept = min(max(kept, 0), 1)
	return float32(float64(plain) * (kept + (1-kept)/r.Factor))
}

// frequencies returns those of a head.
func (r Rotary) frequencies(size int) []float32 {
	all := make([]float32, size/2)
	for i := range all {
		all[i] = r.frequency(i, size)
	}
	return all
}

// angles has a row of a head's size for each position: the cosines twice, and the sines first negated and then not.
type angles struct {
	of           Rotary
	size         int
	frequencies  []float32
	cosine, sine []float32
}

// angles returns a table that covers so many positions, or nil for the zero Rotary. The frame's tasks keep it.
func (f *Frame) angles(r Rotary, size, positions int) *angles {
	if r.Theta == 0 {
		return nil
	}
	a := taskOf[angles](f)
	if a.of != r || a.size != size {
		*a = angles{of: r, size: size, frequencies: r.frequencies(size)}
	}
	magnitude := r.Magnitude
	if magnitude == 0 {
		magnitude = 1
	}
	for position := len(a.cosine) / size; position < positions; position++ {
		a.cosine, a.sine = append(a.cosine, make([]float32, size)...), append(a.sine, make([]float32, size)...)
		cosine, sine := a.cosine[position*size:], a.sine[position*size:]
		for i, frequency := range a.frequencies {
			s, c := math.Sincos(float64(float32(position) * frequency))
			cosine[i], sine[size/2+i] = float32(c*magnitude), float32(s*magnitude)
			cosine[size/2+i], sine[i] = cosine[i], -sine[size/2+i]
		}
	}
	return a
}

// turn rotates the rows of m in place, or back. The first row is at a position, and each is step further on. spare has
// room for a block of queries. A nil table does nothing.
func (a *angles) turn(m kernel.Matrix, spare []float32, position, step int, back bool) {
	for lo := 0; a != nil && lo < m.Rows; lo += queryBlock {
		n, half, at := a.size, a.size/2, (position+lo*step)*a.size
		x, rows := m.Data[lo*m.Stride:], min(queryBlock, m.Rows-lo)
		first, second := a.sine[at:], a.sine[at+half:]
		if back {
			first, second = second, first
		}
		halves, all := kernel.Grid{Rows: rows, Cols: half}, strided(x, m.Stride)
		halves.Mul(strided(spare, n), strided(x[half:], m.Stride), strided(first, step*n))
		halves.Mul(strided(spare[half:], n), all, strided(second, step*n))
		kernel.Grid{Rows: rows, Cols: n}.MulAdd(all, all, strided(a.cosine[at:], step*n), strided(spare, n))
	}
}
