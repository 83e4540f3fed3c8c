package passes

import (
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// FuseLowRank finds sums that have both products by a mapped weight and shallow products, as LoRA gives in either pass.
// It merges each of the first kind with one of the second, which then needs no pass over memory of its own.
func FuseLowRank(g *ir.Graph) {
	roots := slices.AppendSeq([]*ir.Node{g.Result, g.ReceivedGradient}, maps.Values(g.Gradients))
	for _, s := range g.Statistics {
		roots = append(roots, s.Value)
	}
	order, readers := ir.Sorted(roots...), map[*ir.Node]int{}
	for _, n := range append(slices.Clip(order), &ir.Node{In: roots}) {
		for _, in := range n.In {
			readers[in]++
		}
	}
	inner := map[*ir.Node]bool{}
	var termsOf func(sum *ir.Node) []*ir.Node
	termsOf = func(sum *ir.Node) (terms []*ir.Node) {
		for _, in := range sum.In {
			if readers[in] == 1 && (in.Op == ops.Op(ops.Add) || in.Op == ops.Op(ops.Identity{})) {
				inner[in], terms = true, append(terms, termsOf(in)...)
			} else {
				terms = append(terms, in)
			}
		}
		return terms
	}
	for _, sum := range slices.Backward(order) { // an outer sum comes before those within it
		if sum.Op != ops.Op(ops.Add) || inner[sum] {
			continue
		}
		all := termsOf(sum)
		if terms := mergeProducts(slices.Clone(all), readers); len(terms) < len(all) {
			total := terms[0]
			for _, term := range terms[1:] {
				total = g.Apply(ops.Add, sum.Shape, total, term)
			}
			sum.Op, sum.In = ops.Identity{}, []*ir.Node{total}
		}
	}
}

// mergeProducts returns the terms of a sum that are left.
func mergeProducts(terms []*ir.Node, readers map[*ir.Node]int) []*ir.Node {
	for _, n := range slices.Clone(terms) {
		deep, ok := n.Op.(ops.MatMul)
		if !ok || readers[n] != 1 || n.In[1].Source.Space != ir.Base {
			continue
		}
		i := slices.IndexFunc(terms, func(other *ir.Node) bool {
			o, ok := other.Op.(ops.MatMul)
			return ok && readers[other] == 1 && other.In[1].Source.Space == ir.Weights &&
				o == ops.MatMul{M: deep.M, N: deep.N, K: min(o.K, kernel.MaxTermDepth), TransB: o.TransB}
		})
		if i >= 0 {
			shallow := terms[i].Op.(ops.MatMul)
			deep.Rank, deep.TransRank = shallow.K, shallow.TransB
			n.Op, n.In = deep, slices.Concat(n.In, terms[i].In)
			terms = slices.Delete(terms, i, i+1)
		}
	}
	return terms
}
