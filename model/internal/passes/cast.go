package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Cast stores activations and their gradients in bf16. One is stored so if the backward pass needs it saved, or if the
// operation that writes it and all that read it are [ops.Mixed]. Any other operation gets a float32 copy that lives
// only while it runs. Every reader of a stored value sees it rounded, so the two passes agree on it.
func Cast(p *ir.Program, gpu bool) {
	f := flowOf(p, gpu)
	activations, order := f.activations(), p.Values
	c := caster{Program: p, rounded: map[*ir.Value]*ir.Value{}, widened: map[*ir.Value]widening{}}
	p.Values = nil
	for at, v := range order {
		if at == f.backward {
			clear(c.widened)
		}
		for i, in := range v.In {
			if rounded := c.rounded[in]; rounded != nil && ops.ReadsBF16(v.Op, i, gpu) {
				v.In[i] = rounded
			} else if rounded != nil {
				v.In[i] = c.widen(rounded, at)
			}
		}
		p.Values = append(p.Values, v)
		for i, out := range resultsOf(v) {
			switch writes := ops.WritesBF16(v.Op, i, gpu); {
			case !activations[out] || f.pinned[out] || !f.saved[out] && (!writes || f.readAsFloat32[out]):
			case writes:
				out.Place.Type, c.rounded[out] = ops.BF16, out
			default:
				c.rounded[out] = p.Emit(ops.Cast{}, ir.Place{Size: out.Place.Size, Type: ops.BF16}, out)
			}
		}
	}
}

// PackWeights lets the products whose right operand is a weight read the back end's copy of it in bf16.
func PackWeights(p *ir.Program) {
	for _, v := range p.Values {
		if product, ok := v.Op.(ops.MatMul); ok && v.In[1].Place.Space == ir.Weights {
			product.Packed = true
			v.Op = product
		}
	}
}

type caster struct {
	*ir.Program
	rounded map[*ir.Value]*ir.Value // the bf16 value that stands for one of the original program
	widened map[*ir.Value]widening  // by bf16 value
}

// A widening is a float32 copy, and the index of the last operation that read it.
type widening struct {
	copy *ir.Value
	at   int
}

// widen returns a float32 copy of v for the operation at an index. Operations that are close together share one.
func (c *caster) widen(v *ir.Value, at int) *ir.Value {
	const reach = 3
	w, ok := c.widened[v]
	if !ok || at-w.at > reach {
		w.copy = c.Emit(ops.Cast{}, ir.Place{Size: v.Place.Size}, v)
	}
	c.widened[v] = widening{w.copy, at}
	return w.copy
}

func resultsOf(v *ir.Value) []*ir.Value { return append([]*ir.Value{v}, v.More...) }

func isProduct(v *ir.Value) bool {
	_, ok := v.Op.(ops.Costly)
	return ok || ops.ProductsOf(v.Op) != nil
}

// A flow says how a program uses its values.
type flow struct {
	gpu      bool
	values   []*ir.Value
	backward int // the index at which the backward pass starts

	// A pinned value keeps its type, because something other than an operation's kernel reads or writes it.
	pinned, saved, readAsFloat32 map[*ir.Value]bool
	// leadsToProduct counts only the products of the value's own pass. An operand is a product's first input.
	leadsToProduct, operand map[*ir.Value]bool
}

func flowOf(p *ir.Program, gpu bool) *flow {
	set := func() map[*ir.Value]bool { return map[*ir.Value]bool{} }
	f := &flow{gpu, p.Values, 0, set(), set(), set(), set(), set()}
	forward, readInItsPass := set(), set()
	for at, v := range p.Values {
		if slices.Contains(resultsOf(v), p.Results[0]) || v.Op == ops.Op(ir.Pause{}) {
			f.backward = at + 1
		}
	}
	for _, v := range p.Values[:f.backward] {
		for _, out := range resultsOf(v) {
			forward[out] = true
		}
	}
	for _, v := range p.Results {
		f.pinned[v.Owner()] = true
	}
	for _, v := range slices.Backward(p.Values) {
		_, transfers := v.Op.(ops.Begin)
		leads := isProduct(v)
		for _, out := range resultsOf(v) {
			leads = leads || f.leadsToProduct[out]
			if transfers || out.Within != nil || out.Place.Space != ir.Scratch || out.Place.Type != ops.Float32 {
				f.pinned[out], f.pinned[out.Owner()] = true, true
			}
		}
		for _, out := range v.More {
			if !readInItsPass[out] { // it is only saved, as the input of a fused activation is
				f.leadsToProduct[out] = f.leadsToProduct[v]
			}
		}
		for i, in := range v.In {
			readInItsPass[in] = readInItsPass[in] || forward[in] == forward[v]
			f.pinned[in.Owner()] = f.pinned[in.Owner()] || transfers || in.Within != nil
			f.saved[in] = f.saved[in] || forward[in] && !forward[v]
			f.readAsFloat32[in] = f.readAsFloat32[in] || !ops.ReadsBF16(v.Op, i, gpu)
			f.leadsToProduct[in] = f.leadsToProduct[in] || leads && forward[in] == forward[v]
			f.operand[in] = f.operand[in] || i == 0 && isProduct(v)
		}
	}
	return f
}

// activations finds the values that may be rounded. They lie between two products, which leaves out ids, the
// network's outputs, losses and the weights' gradients. Of those they are a product's result or operand, or come from
// an activation of the same size, which leaves out statistics.
func (f *flow) activations() map[*ir.Value]bool {
	activations, followsProduct := map[*ir.Value]bool{}, map[*ir.Value]bool{}
	for _, v := range f.values {
		follows := isProduct(v) || slices.ContainsFunc(v.In, func(in *ir.Value) bool { return followsProduct[in] })
		_, exact := v.Op.(ops.Exact)
		for i, out := range resultsOf(v) {
			followsProduct[out] = follows
			if !follows || !f.leadsToProduct[out] || exact || i > 0 && !ops.WritesBF16(v.Op, i, f.gpu) {
				continue
			}
			activations[out] = isProduct(v) || f.operand[out] || slices.ContainsFunc(v.In, func(in *ir.Value) bool {
				return activations[in] && in.Place.Size == out.Place.Size
			})
		}
	}
	return activations
}
