package ops

import (
	"slices"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// A permutation is a view that lists each place of a tensor once, and moves its last axis. It is a series of
// transpositions, such as from PyTorch's order of a convolution's weights to that of [Conv].
type permutation struct {
	axes []Axis
	unit int // the axis that has a stride of 1
}

// permutationOf returns v as one of a tensor of the given size, if it is that and is large enough to gain by it.
func permutationOf(v View, size int) (permutation, bool) {
	p := permutation{v.axes, slices.IndexFunc(v.axes, func(a Axis) bool { return a.Stride == 1 })}
	last := len(v.axes) - 1
	if size < threadGrain || p.unit < 0 || p.unit == last || min(v.axes[p.unit].N, v.axes[last].N) < 8 {
		return p, false
	}
	covered := 1
	for range v.axes {
		next := slices.IndexFunc(v.axes, func(a Axis) bool { return a.Stride == covered })
		if next < 0 {
			return p, false
		}
		covered *= v.axes[next].N
	}
	return p, covered == size
}

// move copies from viewed to dense or, backwards, from dense to viewed.
func (p permutation) move(f *Frame, dense, viewed []float32, backwards bool) {
	// A band of the last axis covers whole cache lines of dense, and few enough lines of viewed to keep them.
	const band = 32
	last, cols, pitch := p.axes[len(p.axes)-1], p.axes[p.unit].N, 1
	for _, a := range p.axes[p.unit+1:] {
		pitch *= a.N
	}
	f.Threads.Each(ceilDiv(last.N, band), func(i int, _ *kernel.Thread) {
		rows := min(band, last.N-i*band)
		for matrix := range len(dense) / last.N / cols {
			inDense, inViewed, step := i*band, i*band*last.Stride, last.N
			for axis := len(p.axes) - 2; axis >= 0; axis-- {
				a := p.axes[axis]
				if axis != p.unit {
					inDense, inViewed, matrix = inDense+matrix%a.N*step, inViewed+matrix%a.N*a.Stride, matrix/a.N
				}
				step *= a.N
			}
			if backwards {
				kernel.Transpose(viewed[inViewed:], dense[inDense:], last.Stride, pitch, cols, rows)
			} else {
				kernel.Transpose(dense[inDense:], viewed[inViewed:], pitch, last.Stride, rows, cols)
			}
		}
	})
}
