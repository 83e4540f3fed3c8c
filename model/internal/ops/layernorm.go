package ops

import (
	"cmp"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// LayerNorm standardizes each row of N values, and scales and shifts each column. Its inputs are the values, the scale
// and, unless RMS is set, the bias. Its second result is saved for the backward pass: for each row, the shift and then
// the factor that standardize it. With RMS that shift is zero.
type LayerNorm struct {
	N   int
	RMS bool
	// Epsilon is added to the variance. 0 stands for the constant of that name.
	Epsilon float64
	// With Residual, which a pass sets, the values are the sum of the first input and a further, last one. That sum is
	// a third result.
	Residual bool
}

// Shape implements Shaped.
func (LayerNorm) Shape(in [][]int) []int { return in[0] }

// Results implements Typed.
func (o LayerNorm) Results(size int) []Result {
	results := []Result{{Float32, size}, {Float32, 2 * size / o.N}}
	if o.Residual {
		return append(results, results[0])
	}
	return results
}

// rowOf returns one of a tensor's rows of n values.
func rowOf(t Tensor, row, n int) []float32 { return t.F32()[row*n:][:n] }

// Run implements Op.
func (o LayerNorm) Run(f *Frame, out, in []Tensor) error {
	moments, scale, bias := out[1].F32(), in[1].F32(), f.zeros(o.N)
	if !o.RMS {
		bias = in[2].F32()
	}
	f.eachRow(out[0].Len/o.N, o.N, func(row int, on *kernel.Thread) {
		at, room := row*o.N, on.Floats(2*o.N+slack)
		first, second := carve(&room, o.N), carve(&room, o.N)
		x := in[0].Read(at, first)
		if o.Residual {
			sum := out[2].Target(at, first)
			kernel.Add(sum, x, in[len(in)-1].Read(at, second))
			out[2].Write(at, sum)
			x = out[2].Read(at, first) // rounded, as the backward pass will find it
		}
		s, y := o.standard(x, second), out[0].Target(at, second)
		s.Normalize(y, x, scale, bias)
		out[0].Write(at, y)
		moments[2*row], moments[2*row+1] = s.Shift, s.Factor
	})
	return nil
}

// ReadsBF16 implements Mixed. The scale and the bias are left out.
func (o LayerNorm) ReadsBF16(input int) bool { return input != 1 && (input != 2 || o.RMS) }

// WritesBF16 implements Mixed.
func (LayerNorm) WritesBF16(result int) bool { return result != 1 }

// standard measures a row. It overwrites room, which is as long.
func (o LayerNorm) standard(x, room []float32) (s kernel.Standard) {
	if !o.RMS {
		s.Shift = -kernel.Sum(x) / float32(o.N)
		kernel.ShiftScale(room, x, s.Shift, 1)
		x = room
	}
	s.Factor = float32(1 / math.Sqrt(float64(kernel.Dot(x, x)/float32(o.N))+cmp.Or(o.Epsilon, Epsilon)))
	return s
}

// Launch implements Launcher.
func (o LayerNorm) Launch(d *Device, out, in []buffer) {
	d.Normalize(cuda.Norm{Cols: o.N, Epsilon: float32(cmp.Or(o.Epsilon, Epsilon)), RMS: o.RMS}, out[0], out[1],
		optional(out, 2, o.Residual), in[0], optional(in, len(in)-1, o.Residual), in[1], optional(in, 2, !o.RMS))
}

// Grad implements Differentiable.
func (o LayerNorm) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	dx := Apply(LayerNormGrad{N: o.N, RMS: o.RMS}, in[0].Shape(), dy, in[0], OutputOf(out, 1), in[1])
	if o.RMS {
		return gorgonia.Nodes{dx, OutputOf(dx, 1)}
	}
	return gorgonia.Nodes{dx, OutputOf(dx, 1), OutputOf(dx, 2)}
}

// SplitRule implements Splittable.
func (o LayerNorm) SplitRule() SplitRule {
	return SplitRule{Columns: true, Sequence: true, RowLength: o.N, FirstParam: 1}
}

// LayerNormGrad gives the gradients of a [LayerNorm]'s values, scale and bias, in one pass over the rows. Its inputs
// are dy, the values, what the norm saved, and the scale.
type LayerNormGrad struct {
	N   int
	RMS bool
	// With Residual, which a pass sets, a fifth input is added to the gradient of the values.
	Residual bool
}

// Results implements Typed.
func (o LayerNormGrad) Results(size int) []Result {
	return []Result{{Float32, size}, {Float32, o.N}, {Float32, o.N}}
}

// Run implements Op.
func (o LayerNormGrad) Run(f *Frame, out, in []Tensor) error {
	moments, scale, zeros := in[2].F32(), in[3].F32(), f.zeros(o.N)
	sums := f.total(2*o.N, out[0].Len/o.N, out[0].Len, func(sums []float32, row int, on *kernel.Thread) {
		at, room := row*o.N, on.Floats(4*o.N+slack)
		dy, x := in[0].Read(at, carve(&room, o.N)), in[1].Read(at, carve(&room, o.N))
		addend, products := zeros, carve(&room, o.N)
		if o.Residual {
			addend = in[4].Read(at, carve(&room, o.N))
		}
		s := kernel.Standard{Shift: moments[2*row], Factor: moments[2*row+1]}
		s.Sums(products, sums[:o.N], sums[o.N:], dy, x)
		var mean float32
		if !o.RMS {
			mean = kernel.Dot(dy, scale) / float32(o.N)
		}
		slope, dx := kernel.Dot(products, scale)/float32(o.N), out[0].Target(at, products)
		s.Grad(dx, dy, x, scale, addend, mean, slope)
		out[0].Write(at, dx)
	})
	copy(out[1].F32(), sums)
	copy(out[2].F32(), sums[o.N:])
	return nil
}

// ReadsBF16 implements Mixed.
func (LayerNormGrad) ReadsBF16(input int) bool { return input != 2 && input != 3 }

// WritesBF16 implements Mixed.
func (LayerNormGrad) WritesBF16(result int) bool { return result == 0 }

// Launch implements Launcher.
func (o LayerNormGrad) Launch(d *Device, out, in []buffer) {
	d.NormalizeGrad(cuda.Norm{Cols: o.N, RMS: o.RMS}, out[0], out[1], out[2], in[0], in[1], optional(in, 4, o.Residual),
		in[2], in[3])
}

type zeroRow []float32

// zeros returns n zeros, which must not be changed.
func (f *Frame) zeros(n int) []float32 {
	row := taskOf[zeroRow](f)
	if len(*row) < n {
		*row = kernel.Floats(n)
	}
	return (*row)[:n]
}
