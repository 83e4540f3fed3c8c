package model

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

// InBatchSoftmax is the sampled softmax of retrieval, with the logQ correction (Yi et al., 2019). The network gives a
// query's vector and then its item's, of one width, and the target is the item's id. counts has the number of training
// rows for each id, of which less than one counts as one.
//
// A row's negatives are the items of the whole global batch, but for copies of its own. Each logit is a dot product
// less the logarithm of the item's count, since a popular item is a negative so much more often.
func InBatchSoftmax(counts []float32) Loss {
	logCounts := make([]float32, len(counts))
	for id, count := range counts {
		logCounts[id] = float32(math.Log(max(float64(count), 1)))
	}
	return inBatchLoss(func(b *Builder, query, item, ids *gorgonia.Node) (_, _, offsets *gorgonia.Node) {
		table := gorgonia.Must(b.Constant(logCounts, len(logCounts), 1))
		return query, item, ops.Reshape(ops.Call(ops.Embedding{PerRow: 1, Width: 1}, ids, table), []int{b.rows, 1})
	})
}

// InBatchCosine is the loss of sentence embeddings, which Sentence Transformers calls MultipleNegativesRankingLoss. It
// is [InBatchSoftmax] whose logits are cosines times a scale, with no correction. An id need only tell copies apart.
func InBatchCosine(scale float64) Loss {
	return inBatchLoss(func(b *Builder, query, item, _ *gorgonia.Node) (_, _, offsets *gorgonia.Node) {
		return ops.WithScalar(ops.Mul, unitLength(b, query), float32(scale)), unitLength(b, item), nil
	})
}

// inBatchLoss takes what turns the two vectors into those whose dot products are the logits. It may also return an
// offset to subtract for each item.
func inBatchLoss(prepare func(b *Builder, query, item, ids *gorgonia.Node) (_, _, offsets *gorgonia.Node)) Loss {
	return LossFunc(1, func(b *Builder, out, ids *gorgonia.Node) (*gorgonia.Node, error) {
		width := lastWidth(out) / 2
		if out.Dims() != 2 || lastWidth(out) != 2*width {
			return nil, fmt.Errorf("retrieval needs two vectors of one width side by side, and the network gives %s",
				b.describe(out))
		}
		query, item, offsets := prepare(b, gorgonia.Must(Columns(0, width).Apply(b, out)),
			gorgonia.Must(Columns(width, 2*width).Apply(b, out)), ids)
		positive := sumRuns(b, ops.Call(ops.Mul, query, item), 1)
		items := gorgonia.Must(b.AllGather(item))
		total := items.Shape()[0]
		negatives := ops.Call(ops.MatMul{M: b.rows, N: total, K: width, TransB: true}, query, items)
		if offsets != nil {
			positive = ops.Call(ops.Sub, positive, offsets)
			negatives = ops.Call(ops.Broadcast{Fn: ops.Sub, Count: total, Inner: 1}, negatives,
				gorgonia.Must(b.AllGather(offsets)))
		}
		negatives = ops.Call(ops.Sub, negatives, maskOfCopies(b, ids))
		// The mask covers a row's own item too, which comes first instead. So no rank needs its place in the batch.
		first := gorgonia.Must(b.Constant(make([]float32, b.rows), b.rows, 1))
		return CrossEntropy().apply(b, joinColumns(b, positive, negatives), first)
	})
}

// maskOfCopies returns [rows, global rows], with a huge number where the two have the same id, and otherwise 0.
func maskOfCopies(b *Builder, ids *gorgonia.Node) *gorgonia.Node {
	const huge = 1e30
	all := gorgonia.Must(b.AllGather(ids))
	total := ops.Size(all)
	inEachRow := ops.Gather(ops.NewView(0, ops.Axis{N: b.rows}, ops.Axis{N: total, Stride: 1}))
	gap := ops.Call(ops.Broadcast{Fn: ops.Sub, Count: b.rows, Inner: total},
		ops.Apply(inEachRow, []int{b.rows, total}, all), ids)
	// Ids are whole, so this is gap == 0, from kernels that are vectorized.
	same := ops.Call(ops.ReLU, ops.WithScalar(ops.Add, ops.Call(ops.Neg, ops.Call(ops.Abs, gap)), 1))
	return ops.WithScalar(ops.Mul, same, huge)
}
