package ops

import (
	"github.com/gyre/gyre/internal/compute/kernel"
)

// LinearCrossEntropy is a [MatMul] that gives logits, with their [CrossEntropy] and the backward pass of both. It goes
// a chunk of the product's rows at a time, so the logits are never whole in memory. The loss's gradient is [LossGrad],
// which is known beforehand. So each chunk turns into its own gradient at once, and no product is repeated. Rows
// whose target is ignored take no part.
//
// Its inputs are the product's, and then the targets. Its results are the losses, memory for a chunk, and then the
// gradients that are wanted, in the order of the product's inputs.
type LinearCrossEntropy struct {
	Product MatMul // with no epilogue, and without TransA
	Loss    CrossEntropy
	// These say which gradients are wanted.
	DX, DWeight, DBias bool
	// With Store, the weight's gradient accumulates as for a [Store].
	Store bool
}

// chunkRows is how many rows of logits exist at once. With fewer, the products would wait for the weights.
const chunkRows = 256

// CanChunk reports whether a product and the loss of its result can be a [LinearCrossEntropy].
func CanChunk(product MatMul, loss CrossEntropy) bool {
	const leastClasses = 256 // since it goes a row at a time
	return !product.TransA && product.N == len(loss.Weights) && product.N >= leastClasses
}

// WorthChunking reports whether a product gives so many logits that they crowd the second-level cache.
func WorthChunking(product MatMul) bool { return product.M*product.N >= 1<<17 }

func (o LinearCrossEntropy) String() string {
	text := "LinearCrossEntropy{" + Describe(o.Product)
	for i, set := range [...]bool{o.DX, o.DWeight, o.DBias, o.Store} {
		if set {
			text += [...]string{" DX", " DWeight", " DBias", " Store"}[i]
		}
	}
	return text + "}"
}

// chunk returns the most rows of a chunk, and the distance from one to the next, which is whole cache lines.
func (o LinearCrossEntropy) chunk() (rows, stride int) {
	m := o.Product.M
	return ceilDiv(m, ceilDiv(m, chunkRows)), (ceilDiv(o.Product.N, 16) | 1) * 16
}

// Results implements Typed.
func (o LinearCrossEntropy) Results(size int) []Result {
	p := o.Product
	rows, stride := o.chunk()
	results := []Result{{Float32, size}, {Float32, rows * stride}}
	for i, wanted := range [...]bool{o.DX, o.DWeight, o.DBias} {
		if wanted {
			results = append(results, Result{Float32, [...]int{p.M * p.K, p.K * p.N, p.N}[i]})
		}
	}
	return results
}

// Run implements Op.
func (o LinearCrossEntropy) Run(f *Frame, out, in []Tensor) error {
	p, losses, targets := o.Product, out[0].F32(), in[len(in)-1].F32()
	x, weight := in[0].Matrix(p.M, p.K, false), p.right(f, in[1])
	var forward kernel.Epilogue
	if p.Bias {
		forward.Bias = in[2].F32()
	}
	clear(losses)
	f.Targets, f.Denominator = 0, 0
	t := taskOf[logitsTask](f)
	t.scorer, t.trains, t.dy = o.Loss.scorer(), len(out) > 2, f.lossGrad(len(losses))
	t.scored = t.scored[:0]
	for row, target := range targets {
		if target >= 0 {
			t.scored = append(t.scored, row)
		}
	}
	grads := out[2:]
	if o.DX && len(t.scored) < p.M {
		clear(grads[0].F32())
	}
	if len(t.scored) == 0 { // one row gives the gradients their zeros
		t.scored = append(t.scored, 0)
	}
	most, stride := o.chunk()
	rows := ceilDiv(len(t.scored), ceilDiv(len(t.scored), most))
	for lo := 0; lo < len(t.scored); lo += rows {
		t.rows, t.targets = t.scored[lo:min(lo+rows, len(t.scored))], targets
		t.logits = kernel.Matrix{Data: out[1].F32(), Rows: len(t.rows), Cols: p.N, Stride: stride}
		x := gatherRows(f, x, t.rows)
		f.matMul(f.Threads, t.logits, x, weight, forward)
		f.Threads.Split(len(t.rows), ceilDiv(threadGrain, p.N), t)
		for i, row := range t.rows {
			if targets[row] >= 0 {
				o.Loss.tally(f, losses, row/(p.M/len(losses)), int(targets[row]), t.losses[i], t.hits[i])
			}
		}
		o.backward(f, grads, in[1], t.logits, x, t.rows, lo > 0)
	}
	t.logits, t.targets = kernel.Matrix{}, nil
	return nil
}

func adjacent(rows []int) bool { return rows[len(rows)-1]-rows[0] == len(rows)-1 }

// gatherRows returns some rows of x, which are in order. Unless they are adjacent, it copies them to the threads'
// scratch memory.
func gatherRows(f *Frame, x kernel.Matrix, rows []int) kernel.Matrix {
	if adjacent(rows) {
		return rowsOf(x, rows[0], rows[0]+len(rows))
	}
	gathered := kernel.Dense(f.Threads.Floats(len(rows)*x.Cols), len(rows), x.Cols)
	for i, row := range rows {
		copyMatrix(rowsOf(gathered, i, i+1), rowsOf(x, row, row+1))
	}
	return gathered
}

// ReadsBF16 implements Mixed.
func (LinearCrossEntropy) ReadsBF16(input int) bool { return input == 0 }

// WritesBF16 implements Mixed.
func (LinearCrossEntropy) WritesBF16(int) bool { return false }

// back returns the product that gives the gradient of the first input.
func (o LinearCrossEntropy) back() MatMul {
	p := o.Product
	return MatMul{M: p.M, N: p.K, K: p.N, TransB: !p.TransB, Packed: p.Packed}
}

// backward adds a chunk's part to the gradients, given dy, that of its logits, and x, its rows of the first input.
func (o LinearCrossEntropy) backward(
	f *Frame,
	grads []Tensor,
	weight Tensor,
	dy, x kernel.Matrix,
	rows []int,
	adds bool,
) {
	p := o.Product
	if o.DX {
		// The chunk's rows are computed from its first on, and then moved down to their own.
		dx := kernel.Dense(grads[0].F32()[rows[0]*p.K:], x.Rows, p.K)
		f.matMul(f.Threads, dx, dy, o.back().right(f, weight), kernel.Epilogue{})
		for i := len(rows) - 1; rows[i] > rows[0]+i; i-- {
			from := contents(rowsOf(dx, i, i+1))
			copy(grads[0].F32()[rows[i]*p.K:], from)
			clear(from)
		}
		grads = grads[1:]
	}
	if o.DWeight {
		e := kernel.Epilogue{Accumulate: adds || o.Store && f.Accumulate}
		if p.TransB {
			f.matMul(f.Threads, kernel.Dense(grads[0].F32(), p.N, p.K), dy.T(), x, e)
		} else {
			f.matMul(f.Threads, kernel.Dense(grads[0].F32(), p.K, p.N), x.T(), dy, e)
		}
		grads = grads[1:]
	}
	if o.DBias {
		kernel.ColumnSums(grads[0].F32(), dy, adds)
	}
}

// A logitsTask scores the rows of a chunk, and in training replaces them by their gradients.
type logitsTask struct {
	scorer
	logits  kernel.Matrix
	targets []float32
	// scored has the rows of the product that have a target, and rows those of the chunk.
	scored, rows []int
	trains       bool
	dy           float32
	losses       [chunkRows]float32
	hits         [chunkRows]bool
}

func (t *logitsTask) Run(lo, hi int) {
	for i := lo; i < hi; i++ {
		row, class := t.logits.Data[i*t.logits.Stride:][:t.logits.Cols], int(t.targets[t.rows[i]])
		if class < 0 {
			clear(row)
			continue
		}
		top := kernel.Largest(row)
		loss, hit := t.score(row, class, top)
		var sum float64
		for from := 0; from < len(row); from += runValues {
			run := row[from:min(from+runValues, len(row))]
			kernel.ShiftScale(run, run, -top, 1)
			kernel.Exp(run, run)
			sum += float64(kernel.Sum(run))
		}
		t.losses[i], t.hits[i] = loss+t.normalizer(class, float32(sum)), hit
		if t.trains {
			t.grad(row, row, class, float32(sum), t.dy)
		}
	}
}
