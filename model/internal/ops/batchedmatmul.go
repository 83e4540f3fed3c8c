package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// BatchedMatMul multiplies each of a series of matrices by one of another series. Of has no bias and no epilogue.
type BatchedMatMul struct{ Of MatMul }

// Run implements Op.
func (b BatchedMatMul) Run(f *Frame, out, in []Tensor) error {
	o := b.Of
	f.Threads.Each(out[0].Len/(o.M*o.N), func(i int, on *kernel.Thread) {
		left, right := in[0].Matrix(o.M, o.K, o.TransA), in[1].Matrix(o.K, o.N, o.TransB)
		left.Data, right.Data = left.Data[i*o.M*o.K:], right.Data[i*o.K*o.N:]
		f.matMul(on.Solo, kernel.Dense(out[0].F32()[i*o.M*o.N:], o.M, o.N), left, right, kernel.Epilogue{})
	})
	return nil
}

// Launch implements Launcher.
func (b BatchedMatMul) Launch(d *Device, out, in []buffer) {
	o := b.Of
	d.Multiply(
		cuda.Product{Batch: out[0].Len / (o.M * o.N), M: o.M, N: o.N, K: o.K},
		cuda.Dense(
			out[0],
			o.M,
			o.N,
			false,
		),
		cuda.Dense(in[0], o.M, o.K, o.TransA),
		cuda.Dense(in[1], o.K, o.N, o.TransB),
	)
}

// Grad implements Differentiable. It is that of one product, for the whole series.
func (b BatchedMatMul) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return b.Of.operandGrads(in[0], in[1], dy, func(o MatMul) Op { return BatchedMatMul{o} })
}

// MulsPerOutput implements Costly.
func (b BatchedMatMul) MulsPerOutput() int { return b.Of.K }
