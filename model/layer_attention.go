package model

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("attention", layerType{
		input: "text", required: []string{"heads"},
		build: func(l LayerSpec, _ listContext) Layer { return Attention(l.Heads) },
	})
}

// Attention is causal multi-head self-attention over [rows, length, width], in memory that is linear in
// the length. Its projections are GPT-2's: "c_attn" and "c_proj", whose weights are [in, out].
func Attention(heads int) Layer { return attention(heads, 0, 0) }

// attention takes the std of each of its two linear layers.
func attention(heads int, inputStd, outputStd float64) Layer {
	return overSequence("Attention", func(b *Builder, x *gorgonia.Node, length, width int) (*gorgonia.Node, error) {
		if heads < 1 || width%heads != 0 {
			return nil, fmt.Errorf("Attention cannot share a width of %d among %d heads", width, heads)
		}
		qkv, err := b.Apply("c_attn", linear{out: 3 * width, inByOut: true, std: inputStd}, x)
		if err != nil {
			return nil, err
		}
		mixed := ops.Call(ops.Attention{T: length, Width: width, Heads: heads, Packed: b.isPacked(x)}, qkv)
		return b.Apply("c_proj", linear{out: width, inByOut: true, std: outputStd}, mixed)
	})
}
