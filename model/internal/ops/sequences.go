package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// sequences says how the positions of a pass divide into sequences.
type sequences struct {
	count, positions int
	starts           []int // or nil, if all have one length
}

// sequences returns the frame's if the operation is packed, and otherwise sequences of the given length.
func (f *Frame) sequences(packed bool, length, positions int) sequences {
	if packed {
		return sequences{len(f.Starts) - 1, positions, f.Starts}
	}
	return sequences{positions / length, positions, nil}
}

func (s sequences) span(i int) (start, length int) {
	if s.starts == nil {
		return i * s.positions / s.count, s.positions / s.count
	}
	return s.starts[i], s.starts[i+1] - s.starts[i]
}

func (s sequences) longest() (most int) {
	for i := range s.count {
		_, length := s.span(i)
		most = max(most, length)
	}
	return most
}

// clearPadding gives zeros to the positions that belong to no sequence.
func (s sequences) clearPadding(results ...Tensor) {
	for i := 0; i < len(results) && s.starts != nil; i++ {
		results[i].clearFrom(results[i].Len / s.positions * s.starts[s.count])
	}
}

// PositionIDs numbers the positions of each of the frame's sequences, starting at First. In generation a sequence goes
// on from its cache. Its input has the shape [1, positions, width], and is not read.
type PositionIDs struct{ First int }

// Shape implements Shaped.
func (PositionIDs) Shape(in [][]int) []int { return in[0][:2] }

// Run implements Op.
func (o PositionIDs) Run(f *Frame, out, _ []Tensor) error {
	ids, s := out[0].F32(), f.sequences(true, 0, out[0].Len)
	for i := range s.count {
		start, length := s.span(i)
		first := o.First
		if f.Caches != nil {
			first += f.Caches[i].Len
		}
		for j := range length {
			ids[start+j] = float32(first + j)
		}
	}
	s.clearPadding(out...)
	return nil
}

// Launch implements Launcher.
func (o PositionIDs) Launch(d *Device, out, _ []buffer) {
	d.PositionIDs(out[0].Len, out[0], d.Tokens, o.First)
}

// ReadsBF16 implements Mixed.
func (PositionIDs) ReadsBF16(int) bool { return true }

// WritesBF16 implements Mixed.
func (PositionIDs) WritesBF16(int) bool { return false }

// Reaches implements Partial.
func (PositionIDs) Reaches(int) bool { return false }

// Grad implements Differentiable.
func (PositionIDs) Grad(gorgonia.Nodes, *gorgonia.Node, *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{nil}
}

// A Pooling says which of a sequence's positions are averaged.
type Pooling uint8

// The poolings.
const (
	PoolFirst Pooling = iota
	PoolLast
	PoolMean
)

// SequencePool gives one row of Width values for each of Count sequences. An empty sequence gives zeros. T and Packed
// are as in [Attention]. If a packed pass has fewer sequences, further rows repeat those of its last row of data.
type SequencePool struct {
	T, Width, Count int
	Packed          bool
	Pooling         Pooling
}

// Shape implements Shaped.
func (o SequencePool) Shape([][]int) []int { return []int{o.Count, o.Width} }

// each visits the positions that go into each row, with their share.
func (o SequencePool) each(f *Frame, positions int, visit func(row, position int, share float32)) {
	s := f.sequences(o.Packed, o.T, positions)
	for row := 0; row < o.Count && s.count > 0; row++ {
		sequence := row
		if row >= s.count {
			sequence = s.count - f.PerRow + row%f.PerRow
		}
		start, length := s.span(sequence)
		if length > 0 && o.Pooling == PoolLast {
			start += length - 1
		}
		if o.Pooling != PoolMean {
			length = min(length, 1)
		}
		for i := range length {
			visit(row, start+i, 1/float32(length))
		}
	}
}

// Run implements Op.
func (o SequencePool) Run(f *Frame, out, in []Tensor) error {
	clear(out[0].F32())
	room := f.Threads.Floats(o.Width)
	o.each(f, in[0].Len/o.Width, func(row, position int, share float32) {
		sum := rowOf(out[0], row, o.Width)
		kernel.Scale(room, in[0].Read(position*o.Width, room), share)
		kernel.Add(sum, sum, room)
	})
	return nil
}

// Launch implements Launcher.
func (o SequencePool) Launch(d *Device, out, in []buffer) {
	x, starts := in[0], cuda.Span[int32]{}
	if o.Pooling != PoolMean {
		x = x.Using(out[0].Len)
	}
	if o.Packed {
		starts = d.Starts
	}
	d.SequencePool(out[0].Len, out[0], x, starts, o.T, o.Width, int(o.Pooling), d.Pass)
}

// ReadsBF16 implements Mixed.
func (SequencePool) ReadsBF16(int) bool { return true }

// WritesBF16 implements Mixed.
func (SequencePool) WritesBF16(int) bool { return false }

// Grad implements Differentiable.
func (o SequencePool) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(sequencePoolGrad{o}, in[0].Shape(), dy)}
}

type sequencePoolGrad struct{ of SequencePool }

func (g sequencePoolGrad) Run(f *Frame, out, in []Tensor) error {
	o := g.of
	clear(out[0].F32())
	room := f.Threads.Floats(o.Width)
	o.each(f, out[0].Len/o.Width, func(row, position int, share float32) {
		sum := rowOf(out[0], position, o.Width)
		kernel.Scale(room, rowOf(in[0], row, o.Width), share)
		kernel.Add(sum, sum, room)
	})
	return nil
}

func (g sequencePoolGrad) Launch(d *Device, out, in []buffer) {
	o := g.of
	d.SequencePoolGrad(out[0].Len, out[0], in[0], d.tokens(o.Packed), o.T, o.Count, o.Width, int(o.Pooling), d.Pass)
}
