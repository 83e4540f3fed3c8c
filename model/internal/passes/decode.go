package passes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// A Decoding is a kind of pass in generation.
type Decoding uint8

// The kinds. The zero Decoding is none.
const (
	Prefill Decoding = iota + 1 // adds many tokens to one sequence
	Step                        // adds one token to each of a few
)

// CheckPacked refuses a packed inference graph in which one sequence could see another.
func CheckPacked(g *ir.Graph) error {
	perToken, tokens := map[*ir.Node]bool{}, 0
	for _, n := range ir.Sorted(g.Result) {
		if n.Source.Space == ir.Features {
			perToken[n], tokens = true, n.Size()
		}
		if !slices.ContainsFunc(n.In, func(in *ir.Node) bool { return perToken[in] }) {
			continue
		}
		apart := ops.RuleOf(n.Op).Sequence
		switch o := n.Op.(type) {
		case ops.SequencePool:
			continue
		case ops.MatMul:
			apart = !o.TransA && !perToken[n.In[1]]
		case ops.Attention:
			apart = o.Packed
		case ops.Embedding, ops.PositionIDs:
			apart = true
		}
		if perToken[n] = true; !apart || len(n.Shape) < 2 || n.Shape[0] != 1 || n.Shape[1] != tokens {
			return fmt.Errorf("%s mixes the positions of a sequence, so the network cannot take packed examples",
				ops.Describe(n.Op))
		}
	}
	return nil
}

// IsCausal reports whether a graph has causal attention.
func IsCausal(g *ir.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool {
		o, ok := n.Op.(ops.Attention)
		return ok && !o.Bidirectional
	})
}

// Decode changes a packed inference graph for generation, and changes nothing for the zero Decoding. Attention reads
// and extends the KV caches, and the result has only the last position of each of up to so many sequences.
func Decode(g *ir.Graph, kind Decoding, sequences int, gpu bool) error {
	if kind == 0 {
		return nil
	} else if err := CheckPacked(g); err != nil {
		return err
	}
	last := g.Result
	head, ok := last.Op.(ops.MatMul)
	if !ok || len(last.Shape) != 3 {
		return errors.New("the network does not end in a product for each position")
	}
	if kind == Prefill {
		pool := ops.SequencePool{Width: head.K, Count: sequences, Packed: true, Pooling: ops.PoolLast}
		head.M = sequences
		last.Op, last.Shape, last.In[0] = head, []int{sequences, head.N}, g.Apply(pool, pool.Shape(nil), last.In[0])
	}
	layers := 0
	for _, n := range g.Forward() {
		switch o := n.Op.(type) {
		case ops.Attention:
			if o.Bidirectional {
				return errors.New("the network's attention is not causal")
			}
			n.Op, layers = ops.CachedAttention{Of: o, Layer: layers}, layers+1
		case ops.MatMul:
			if !gpu && o.TransB && (kind == Step || n == last) {
				n.Op = ops.MatVec{Of: o}
			}
		}
	}
	return nil
}
