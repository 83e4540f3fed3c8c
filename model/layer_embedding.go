package model

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("embedding", layerType{
		input: "text", required: []string{"out"}, optional: []string{"context", "sparse"},
		build: func(l LayerSpec, c listContext) Layer {
			if l.Sparse != nil {
				return SparseGradients(*l.Sparse, Embedding(c.outputs, l.Out))
			}
			return Embedding(c.outputs, l.Out)
		},
	})
	registerLayer("positions", layerType{
		input: "text",
		build: func(_ LayerSpec, c listContext) Layer { return Positions(c.context) },
	})
}

// maxTokens is the most whole numbers that a float32 tells apart.
const maxTokens = 1 << 24

// Embedding replaces each value, a whole number from 0 to count-1, by that row of "weight", along a new last axis.
// A large table has [SparseGradients].
func Embedding(count, width int) Layer { return embedding(count, width, 1) }

// embedding draws its initial values with the given standard deviation.
func embedding(count, width int, std float64) Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		table := b.param("weight", Normal(std), count, width)
		b.tables[table.Name()] = b.sparse
		return ops.Call(ops.Embedding{PerRow: max(ops.Size(x)/b.rows, 1), Width: width}, x, table), nil
	})
}

// checkFloatIDs refuses a table that has more rows than its ids can address.
func checkFloatIDs(g *ir.Graph) error {
	for _, n := range g.Forward() {
		if _, looksUp := n.Op.(ops.Embedding); !looksUp || n.In[1].Shape[0] <= maxTokens {
			continue
		}
		ids, table := n.In[0], n.In[1]
		for ids.Op == ops.Op(ops.Identity{}) {
			ids = ids.In[0]
		}
		if ops.ResultsOf(ids.Op, ids.Size())[0].Type == ops.Float32 {
			return fmt.Errorf("the table %q has %d rows, and the limit is %d for ids that are float32; "+
				"give it an int32 or int64 input in NamedInputs, or use fewer rows",
				table.Source.Name, table.Shape[0], maxTokens)
		}
	}
	return nil
}

// Positions is a learned position embedding. It adds to each position of a sequence, [rows, length, width], its own row
// of "weight", which has most rows.
func Positions(most int) Layer { return positions(most, 0, 1) }

// positions leaves the first skipped rows of the table unused.
func positions(most, skipped int, std float64) Layer {
	return overSequence("Positions", func(b *Builder, x *gorgonia.Node, length, width int) (*gorgonia.Node, error) {
		if b.isPacked(x) {
			length = b.config.Inputs / max(b.config.Sequences, 1)
		}
		if length > most {
			return nil, fmt.Errorf("Positions takes at most [rows, %d, %d]", most, width)
		}
		table := b.param("weight", Normal(std), skipped+most, width)
		if b.isPacked(x) {
			ids := ops.Call(ops.PositionIDs{First: skipped}, x)
			return ops.Call(ops.Add, x, ops.Call(ops.Embedding{PerRow: b.tokens, Width: width}, ids, table)), nil
		} else if length < skipped+most {
			table = ops.Part(table, skipped*width, length*width)
		}
		return ops.Call(ops.AddToRows{}, x, table), nil
	})
}
