// Package passes compiles a gorgonia graph into a plan. Each pass is a file, and they run in this order:
//
//	Import          gorgonia graph → Graph  Gyre's operations in place of gorgonia's
//	TensorParallel  Graph → Graph           one rank's shard of each linear and attention layer
//	PipelineStage   Graph → Graph           one stage's layers
//	BindBase        Graph                   frozen weights that are read where they are mapped
//	Decode          Graph                   for generation, attention over a KV cache
//	LowerConvs      Graph                   1×1 convolutions as products
//	SaveArgmax      Graph                   max pooling that keeps its argmax instead of its input
//	JoinGradients   Graph                   for a GPU, SwiGLU's two gradients as one operation
//	Differentiate   Graph                   adds the gradients
//	Recompute       Graph                   activation checkpointing
//	SparseGradients Graph                   a large table's gradient as the rows that were looked up
//	ShardTables     Graph                   lookups in a table that is sharded by rows as exchanges
//	FuseLowRank     Graph                   an adapter's second product into that by the frozen weight
//	Schedule        Graph → Program         an order, with stores and the gradients' collectives
//	PackWeights     Program                 bf16 products read packed copies of the weights
//	FuseLoss        Program                 the last product with its cross-entropy, and their gradients
//	Fuse            Program                 element-wise functions and stores into the operation before
//	FuseChains      Program                 element-wise operations with each other, and with a product
//	FuseNorms       Program                 a residual's addition into a norm, or into its gradient
//	Overlap         Program                 for a GPU, the weights' gradients during tensor parallelism's collectives
//	Cast            Program                 activations and their gradients in bf16
//	GatherWeights   Program                 the all-gathers of ZeRO's stage 3
//	PlaceBuffers    Program → Plan          an offset for every value
//
// The caller runs the first five, since it lays the parameters out and holds their memory. [Compile] runs the others.
// All must run under ops.Guard.
package passes

import "github.com/gyre/gyre/model/internal/ir"

// Options say what [Compile] makes of a graph.
type Options struct {
	// Training adds the backward pass. The graph's result must then be a loss, unless it goes to a later stage.
	Training bool
	// Segment, unless it is zero, turns activation checkpointing on. See [Recompute].
	Segment int
	// GPU says that the plan is for a GPU. Such a plan cannot run on the CPU, nor the other way round.
	GPU bool
	// BF16 stores activations in bf16. The plan then needs a frame in that precision, and on the CPU kernel.HasBF16.
	BF16 bool
}

// Compile makes the plan of g, for parameters that are laid out as l says. It changes g.
func Compile(g *ir.Graph, l *ir.Layout, o Options) (*ir.Plan, error) {
	LowerConvs(g)
	if o.Training {
		trained := func(name string) bool {
			slot, _ := l.Slot(name)
			return slot.Role == ir.Trained || slot.Role == ir.Sparse
		}
		if o.GPU {
			JoinGradients(g)
		} else {
			SaveArgmax(g)
		}
		if err := Differentiate(g, trained); err != nil {
			return nil, err
		}
		Recompute(g, o.Segment)
		if err := SparseGradients(g, l); err != nil {
			return nil, err
		}
	}
	if err := ShardTables(g, l); err != nil {
		return nil, err
	}
	if !o.GPU { // where a product takes any addend
		FuseLowRank(g)
	}
	p, err := Schedule(g, l, o.Training)
	if err != nil {
		return nil, err
	}
	// ZeRO is there to save memory, which a GPU trades for speed as long as it has all the weights.
	if o.BF16 && (l.Zero == 0 || o.GPU && l.Zero < int(ir.OfWeights)) {
		PackWeights(p)
	}
	FuseLoss(p)
	Fuse(p, o.GPU)
	if !o.GPU {
		FuseChains(p)
	}
	if FuseNorms(p); o.GPU {
		Overlap(p)
	}
	if o.BF16 {
		Cast(p, o.GPU)
	}
	GatherWeights(p, l)
	return PlaceBuffers(p, l), nil
}
