package ops

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/sparse"
)

// Frame is what the operations of one forward or training pass share.
type Frame struct {
	// The CPU back end sets these three.
	Threads *kernel.Team
	Tasks   *Tasks
	Weights WeightPacker
	// WeightsChanged says that something other than the optimizer may have written to the weights since the last pass.
	WeightsChanged bool
	// Precision is how products may round their operands. On a CPU only bf16 has an effect.
	Precision cuda.Precision
	// Training lets the rounding of a row depend on the size of its batch.
	Training bool
	// LossScale multiplies the gradients on a GPU.
	LossScale float32

	Step   int64
	Offset int // index of the first row in the global batch
	Total  int // rows of the global batch, in training
	Rows   int // rows of data; further rows of the graph repeat the last

	// Starts is for a packed pass, whose rows each have PerRow sequences, end to end. It has the position at which each
	// sequence starts, and then that at which padding does.
	Starts []int
	PerRow int
	// Positions is their number, with the padding.
	Positions int
	// Caches, in generation, has that of each sequence.
	Caches []*Cache

	// Unread is the number of values at the end of the result that the caller has no use for.
	Unread int

	Weight     float64 // this micro-batch's share of the global batch
	Accumulate bool    // add to the stored gradients instead of replacing them
	// Reducer starts the all-reduce of a bucket of gradients. It is nil unless this is the step's last micro-batch.
	Reducer interface{ Start(bucket []float32) }

	// Sparse has the gradients of the sparse tables, in the layout's order.
	Sparse []sparse.Rows

	// These are for a model that is split.
	Groups []Group // by GroupID; nil for a group of one
	Tables *sparse.Exchange
	Last   bool // this is the step's last micro-batch
	Slot   int  // which scratch space it has, among the micro-batches that are in flight

	// Sum all-reduces values over the replicas at once, for SyncBatchNorm and AllGatherRows. It is nil where there
	// are no others.
	Sum func(values []float64) error

	// A loss sets those of these that it knows better.
	Correct, Targets int64
	Denominator      float64 // of the mean loss
}

// A WeightPacker keeps copies of the weights for bf16 products.
type WeightPacker interface {
	// Packed returns the weight b, or its packed copy, as the right operand of a product with so many rows.
	Packed(b kernel.Matrix, rows int) kernel.Matrix
}

// matMul is a product in the pass's precision. Its shapes must not depend on the number of threads.
func (f *Frame) matMul(team *kernel.Team, c, a, b kernel.Matrix, e kernel.Epilogue) {
	switch {
	case f.Precision == cuda.BF16:
		team.MatMulBF16(c, a, b, e)
	case f.Training:
		team.MatMulFast(c, a, b, e)
	default:
		team.MatMul(c, a, b, e)
	}
}
