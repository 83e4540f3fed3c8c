package ops

import (
	"cmp"

	"gorgonia.org/gorgonia"
)

// Attention is multi-head attention over sequences of T positions. Its result has Width values at each. So have the
// queries, which come in one input with the keys and then the values, unless KeyHeads is set.
//
// It is tiled, as in FlashAttention, so its memory is linear in T. The second result is saved for the backward pass:
// for each query of each head, minus the log-sum-exp of its scores. Added to the scores, that gives the logarithms of
// the weights.
type Attention struct {
	T, Width, Heads int
	// KeyHeads, unless it is zero, is the number of heads of keys and of values, which are then inputs of their own. If
	// that is less than Heads, it is grouped-query attention.
	KeyHeads int
	// Packed says that the T positions have the frame's sequences, which do not see each other.
	Packed bool
	// A query sees its own position and those before it, unless Bidirectional is set. Window, unless it is zero, is the
	// most that it sees of those.
	Bidirectional bool
	Window        int
	Rotary        Rotary
	// Dropout is that of the weights, with only a Key and P. Its choices go by a head's index plus FirstHead.
	Dropout   Dropout
	FirstHead int
}

func (o Attention) keyHeads() int { return cmp.Or(o.KeyHeads, o.Heads) }

// parts finds the queries, keys and values in the inputs, or their gradients in the results.
func (o Attention) parts(t []Tensor) qkv {
	if o.KeyHeads == 0 {
		row := 3 * o.Width
		return qkv{part{t[0], row, 0, false}, part{t[0], row, o.Width, true}, part{t[0], row, 2 * o.Width, true}}
	}
	row := o.Width / o.Heads * o.KeyHeads
	return qkv{o.result(t[0]), part{t[1], row, 0, true}, part{t[2], row, 0, true}}
}

func (o Attention) result(t Tensor) part { return part{Tensor: t, stride: o.Width} }

// Shape implements Shaped.
func (o Attention) Shape(in [][]int) []int { return withLast(in[0], o.Width) }

// Results implements Typed.
func (o Attention) Results(size int) []Result {
	return []Result{{Float32, size}, {Float32, size / o.Width * o.Heads}}
}

// Run implements Op.
func (o Attention) Run(f *Frame, out, in []Tensor) error {
	a, operands, y := o.begin(f, out[0].Len/o.Width, 0), o.parts(in), o.result(out[0])
	a.each(func(h head) {
		h.reserve(2*h.length+2*queryBlock, h.length)
		k := h.scaled(h.turned(h.fetch(h.matrix(h.length), &operands.k, 0, h.length), 0))
		h.forward(&y, out[1].F32(), &operands, k, h.fetch(h.matrix(h.length), &operands.v, 0, h.length))
	})
	a.sequences.clearPadding(out...)
	return nil
}

// ReadsBF16 implements Mixed.
func (Attention) ReadsBF16(int) bool { return true }

// WritesBF16 implements Mixed.
func (Attention) WritesBF16(result int) bool { return result == 0 }

// Grad implements Differentiable.
func (o Attention) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	operands := append(append(gorgonia.Nodes{dy}, in...), out, OutputOf(out, 1))
	grads := gorgonia.Nodes{Apply(attentionGrad{o}, in[0].Shape(), operands...)}
	for i := 1; i < len(in); i++ {
		grads = append(grads, Reshape(OutputOf(grads[0], i), in[i].Shape()))
	}
	return grads
}

// SplitRule implements Splittable. Each rank takes whole heads of the keys and the values, with their queries.
func (o Attention) SplitRule() SplitRule {
	shard := func(rank, ranks int) Op {
		o := o
		if o.Width, o.Heads, o.KeyHeads = o.Width/ranks, o.Heads/ranks, o.KeyHeads/ranks; o.Dropout.P > 0 {
			o.FirstHead = rank * o.Heads
		}
		return o
	}
	rule := SplitRule{Columns: true, Sections: 3, Heads: o.keyHeads(), Width: o.Width, Shard: shard}
	if o.KeyHeads > 0 {
		rule.Sections = 1
	}
	return rule
}

// MulsPerOutput implements Costly.
func (o Attention) MulsPerOutput() int { return o.T }

// attentionGrad takes the gradient of the result, the inputs, and both results. It gives a gradient for each input.
type attentionGrad struct{ of Attention }

func (g attentionGrad) Results(size int) []Result {
	if o := g.of; o.KeyHeads > 0 {
		keys := Result{Float32, size / o.Heads * o.KeyHeads}
		return []Result{{Float32, size}, keys, keys}
	}
	return []Result{{Float32, size}}
}

func (g attentionGrad) Run(f *Frame, out, in []Tensor) error {
	o := g.of
	a, grads, operands := o.begin(f, in[0].Len/o.Width, 0), o.parts(out), o.parts(in[1:])
	dy, y, saved := o.result(in[0]), o.result(in[len(in)-2]), in[len(in)-1].F32()
	a.each(func(h head) { h.backward(&grads, &operands, &dy, &y, saved) })
	a.sequences.clearPadding(out...)
	return nil
}

func (g attentionGrad) ReadsBF16(input int) bool { return input < 3 || g.of.KeyHeads > 0 && input < 5 }
func (attentionGrad) WritesBF16(int) bool        { return true }
