package ops

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// MatMul multiplies an M×K matrix by a K×N one. Its inputs are the two matrices, then the bias if
// Bias is set.
type MatMul struct {
	M, N, K        int
	TransA, TransB bool // the operand is stored transposed
	Bias           bool

	// The fuse pass sets these. With Store, the result is a parameter's gradient, and accumulates as for a [Store].
	Epilogue
	Store bool
	// Packed says that the second operand is a weight, of which the back end may have a packed copy.
	Packed bool
	// Rank, unless it is zero, adds the product of two further inputs, of M×Rank and Rank×N values. A pass sets it,
	// for the CPU.
	Rank      int
	TransRank bool // the second of those is stored transposed
}

// Shape implements Shaped.
func (o MatMul) Shape(in [][]int) []int {
	if o.TransA {
		return []int{o.M, o.N}
	}
	return withLast(in[0], o.N)
}

// Run implements Op.
func (o MatMul) Run(f *Frame, out, in []Tensor) error {
	o.multiply(f, out[0], in, nil, nil)
	return nil
}

// multiply is Run with the rest of a [Chain], which may be nil, and the tensors to prefetch for that.
func (o MatMul) multiply(f *Frame, out Tensor, in []Tensor, then kernel.Finisher, warm []kernel.Matrix) {
	e := o.forMatMul(in, 0)
	e.Accumulate, e.Then, e.Warm = o.Store && f.Accumulate, then, warm
	if o.Bias {
		e.Bias = in[2].F32()
	}
	if low := in[min(o.firstOfRank(), len(in)):]; o.Rank > 0 {
		e.Term = taskOf[kernel.Term](f)
		*e.Term = kernel.Term{A: low[0].Matrix(o.M, o.Rank, false), B: low[1].Matrix(o.Rank, o.N, o.TransRank)}
	}
	f.matMul(f.Threads, out.Matrix(o.M, o.N, false), in[0].Matrix(o.M, o.K, o.TransA), o.right(f, in[1]), e)
}

// firstOfRank returns the index of the first input that Rank adds.
func (o MatMul) firstOfRank() int {
	if o.Bias {
		return 3
	}
	return 2
}

// right returns the second operand, or its packed copy.
func (o MatMul) right(f *Frame, t Tensor) kernel.Matrix {
	b := t.Matrix(o.K, o.N, o.TransB)
	if o.Packed {
		return f.Weights.Packed(b, o.M)
	}
	return b
}

// ProductsOf returns the products within any Op whose second operand is the Op's second input.
func ProductsOf(o Op) []MatMul {
	switch o := o.(type) {
	case MatMul:
		return []MatMul{o}
	case Chain:
		return ProductsOf(o.Steps[0].Op)
	case LinearCrossEntropy:
		if o.DX {
			return []MatMul{o.Product, o.back()}
		}
		return []MatMul{o.Product}
	}
	return nil
}

// ReadsBF16 implements Mixed.
func (o MatMul) ReadsBF16(input int) bool {
	return (input != 2 || !o.Bias) && (o.Rank == 0 || input != o.firstOfRank()+1)
}

// WritesBF16 implements Mixed.
func (o MatMul) WritesBF16(int) bool { return !o.Store }

// Launch implements Launcher.
func (o MatMul) Launch(d *Device, out, in []buffer) {
	p := cuda.Product{
		Batch: 1, M: o.M, N: o.N, K: o.K, Accumulate: o.Store && d.Accumulate, Bias: optional(in, 2, o.Bias),
		ReLU: o.ReLU && d.Training, // cuBLASLt's may turn a NaN into zero, which in training the gradient still shows
	}
	p.Addend, _ = o.onGPU(in)
	d.Multiply(p, cuda.Dense(out[0], o.M, o.N, false), cuda.Dense(in[0], o.M, o.K, o.TransA),
		cuda.Dense(in[1], o.K, o.N, o.TransB))
	d.finish(out[0], absent, Epilogue{ReLU: o.ReLU && !p.ReLU, Mask: o.Mask}, in)
}

// Fuse implements Fusable. An addend is left to a [Chain].
func (o MatMul) Fuse(next Elementwise) (Op, bool) {
	ok := next != Add && o.take(next)
	return o, ok
}

// FuseOnGPU is Fuse for a GPU, whose product also takes an addend. A weight's gradient takes none, or the cast pass would
// round that as an activation.
func (o MatMul) FuseOnGPU(next Elementwise) (Op, bool) {
	ok := (next != Add || !o.TransA) && o.take(next)
	return o, ok
}

// Grad implements Differentiable.
func (o MatMul) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	grads := o.operandGrads(in[0], in[1], dy, func(product MatMul) Op { return product })
	if o.Bias {
		grads = append(grads, Apply(columnSums{}, in[2].Shape(), dy))
	}
	return grads
}

// operandGrads adds the products that give the gradients of the two matrices. as makes an operation of each.
func (o MatMul) operandGrads(a, b, dy *gorgonia.Node, as func(MatMul) Op) gorgonia.Nodes {
	grads := make(gorgonia.Nodes, 2)
	if o.TransA {
		grads[0] = Apply(as(MatMul{M: o.K, N: o.M, K: o.N, TransA: o.TransB, TransB: true}), a.Shape(), b, dy)
	} else {
		grads[0] = Apply(as(MatMul{M: o.M, N: o.K, K: o.N, TransB: !o.TransB}), a.Shape(), dy, b)
	}
	if o.TransB {
		grads[1] = Apply(as(MatMul{M: o.N, N: o.K, K: o.M, TransA: true, TransB: o.TransA}), b.Shape(), dy, a)
	} else {
		grads[1] = Apply(as(MatMul{M: o.K, N: o.N, K: o.M, TransA: !o.TransA}), b.Shape(), a, dy)
	}
	return grads
}

// MulsPerOutput implements Costly.
func (o MatMul) MulsPerOutput() int { return o.K }

// ColumnParallel returns one rank's product if the ranks take turns at runs of the output's columns. The ranks then
// take turns at runs of weightRun values of the second operand, and at runs of columns values of the bias.
func (o MatMul) ColumnParallel(ranks, columns int) (shard MatMul, weightRun int) {
	o.N /= ranks
	if o.TransB {
		return o, columns * o.K
	}
	return o, columns
}

// RowParallel returns one rank's product if each has an equal part of the first operand's columns. The results must
// be summed, and the bias added after that.
func (o MatMul) RowParallel(ranks int) (shard MatMul, weightRun int) {
	shard = MatMul{M: o.M, N: o.N, K: o.K / ranks, TransB: o.TransB}
	if o.TransB {
		return shard, shard.K
	}
	return shard, shard.K * o.N
}
