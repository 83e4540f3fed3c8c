package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Fuse merges an element-wise function, or the store of a gradient, into the operation whose result only it reads. The
// merged operation runs where the second one did.
func Fuse(p *ir.Program, gpu bool) {
	readers := map[*ir.Value]int{}
	for _, v := range p.Results {
		readers[v]++
	}
	for _, v := range p.Values {
		for _, in := range v.In {
			readers[in]++
		}
	}
	for _, v := range p.Values {
		for i, from := range v.In {
			// Only an addition takes its inputs in either order.
			if readers[from] != 1 || len(from.More) > 0 || i > 0 && v.Op != ops.Op(ops.Add) {
				continue
			}
			if fused, ok := fusePair(from.Op, v.Op, gpu); ok {
				v.Op, v.In, from.Op = fused, slices.Concat(from.In, v.In[:i], v.In[i+1:]), nil
				break
			}
		}
	}
	dropRetired(p)
}

func fusePair(first, second ops.Op, gpu bool) (ops.Op, bool) {
	switch next := second.(type) {
	case ops.Store:
		product, ok := first.(ops.MatMul)
		product.Store = !next.Overwrite
		return product, ok && product.Epilogue == ops.Epilogue{}
	case ops.Elementwise:
		if product, ok := first.(ops.MatMul); ok && gpu {
			return product.FuseOnGPU(next)
		} else if fusable, ok := first.(ops.Fusable); ok {
			return fusable.Fuse(next)
		}
	}
	return nil, false
}
