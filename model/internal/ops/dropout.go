package ops

import (
	"math"
	"sort"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/rng"
)

// Dropout zeroes each value with probability P, rounded to a multiple of 2⁻¹⁵, and divides the rest
// by 1-P. The choice is a function of Key, the step, the row's place in the global batch and the
// column, so the backward pass draws it again instead of storing it.
type Dropout struct {
	Key  rng.Key
	P    float64
	Cols int // values in a row
	// Packed says that the sequences of the frame are the rows. Cols is then the number of values at a position.
	Packed bool
}

// streamOf returns the random stream of one of the pass's sequences, of which a row has so many.
func (o Dropout) streamOf(f *Frame, sequence, perRow int) rng.Key {
	return o.Key.Sub(uint64(f.Step)).Sub(uint64(f.Offset*perRow + min(sequence, f.Rows*perRow-1)))
}

func (o Dropout) threshold() uint64 { return uint64(math.Round(o.P * (1 << 15))) }

// Shape implements Shaped.
func (Dropout) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (o Dropout) Run(f *Frame, out, in []Tensor) error {
	task := taskOf[dropoutTask](f)
	*task = dropoutTask{o, f, out[0].F32(), in[0].F32()}
	f.Threads.Split(out[0].Len, threadGrain, task)
	return nil
}

// Map implements Pointwise.
func (o Dropout) Map(f *Frame, at int, out, x, _ []float32) {
	for mask, threshold := out, o.threshold(); len(mask) > 0; {
		row, perRow, start, end := at/o.Cols, 1, at/o.Cols*o.Cols, (at/o.Cols+1)*o.Cols
		if o.Packed {
			row, perRow = sort.SearchInts(f.Starts, at/o.Cols+1)-1, f.PerRow
			if start, end = f.Starts[row]*o.Cols, math.MaxInt; row+1 < len(f.Starts) {
				end = f.Starts[row+1] * o.Cols
			}
		}
		n := min(len(mask), end-at)
		drawMask(mask[:n], o.streamOf(f, row, perRow), at-start, threshold)
		mask, at = mask[n:], at+n
	}
	kernel.Scale(out, out, float32(1/(1-o.P)))
	kernel.Mul(out, out, x)
}

// Launch implements Launcher.
func (o Dropout) Launch(d *Device, out, in []buffer) {
	d.Dropout(out[0].Len, out[0], in[0], o.Cols, uint64(o.Key), int(o.threshold()), float32(1/(1-o.P)),
		d.tokens(o.Packed), d.Pass)
}

func (Dropout) mixedOnGPU() {}

// Grad implements Differentiable.
func (o Dropout) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(o, in[0].Shape(), dy)}
}

// SplitRule implements Splittable.
func (Dropout) SplitRule() SplitRule {
	return SplitRule{Columns: true, Sequence: true, Positional: true}
}

type dropoutTask struct {
	Dropout
	f       *Frame
	out, in []float32
}

func (t *dropoutTask) Run(lo, end int) {
	for ; lo < end; lo += runValues {
		hi := min(lo+runValues, end)
		t.Map(t.f, lo, t.out[lo:hi], t.in[lo:hi], nil)
	}
}

// masks has the ones and zeros for each choice of which of four values to keep.
var masks = func() (all [16][4]float32) {
	for keep := range all {
		for j := range 4 {
			all[keep][j] = float32(keep >> j & 1)
		}
	}
	return all
}()

// drawMask draws a part of a row's mask, from a column on.
func drawMask(mask []float32, key rng.Key, col int, threshold uint64) {
	i := uint64(col / 4)
	if col%4 > 0 {
		mask, i = mask[copy(mask, masks[kept(key.At(i), threshold)][col%4:]):], i+1
	}
	for ; len(mask) >= 4; mask, i = mask[4:], i+1 {
		four := masks[kept(key.At(i), threshold)] // a local lets the compiler skip memmove
		*(*[4]float32)(mask) = four
	}
	copy(mask, masks[kept(key.At(i), threshold)][:])
}

// kept compares the low 15 bits of each quarter of draws with threshold, all at once, and returns a
// bit for each that is not below it.
func kept(draws, threshold uint64) uint64 {
	const (
		ones   = 0x0001_0001_0001_0001
		gather = 1<<60 | 1<<45 | 1<<30 | 1<<15 // moves each quarter's lowest bit into the top four
	)
	notBelow := ((draws | ones<<15) - threshold*ones) >> 15 & ones
	return notBelow * gather >> 60
}
