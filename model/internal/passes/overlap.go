package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Overlap starts each tensor-parallel collective of the backward pass as soon as its input is there. What came between
// it and the one before, and it does not need, then runs while it is in flight. That is the weights' gradients.
func Overlap(p *ir.Program) {
	from := slices.IndexFunc(p.Values, func(v *ir.Value) bool { return v.Op == ops.Op(ir.Pause{}) }) + 1
	for at := from; from > 0 && at < len(p.Values); at++ {
		if t, ok := p.Values[at].Op.(ops.Begin); !ok || t.Group != ops.TensorGroup {
			continue
		}
		var first, later []*ir.Value
		needed := map[*ir.Value]bool{p.Values[at]: true}
		for _, v := range slices.Backward(p.Values[from : at+1]) {
			if !slices.ContainsFunc(resultsOf(v), func(out *ir.Value) bool { return needed[out] }) {
				later = append(later, v)
				continue
			}
			first = append(first, v)
			for _, in := range v.In {
				needed[in] = true
			}
		}
		order := slices.Concat(later, first)
		slices.Reverse(order)
		copy(p.Values[from:], order)
		from = at + 2 // after the collective's end
	}
}
