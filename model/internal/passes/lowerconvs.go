package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// LowerConvs turns each 1×1 convolution of stride 1 into a product by its weight as that is stored. It then needs no
// reordered copy of the weight or of its gradient, and has a product's fusions and bf16.
func LowerConvs(g *ir.Graph) {
	for _, n := range g.Forward() {
		conv, ok := n.Op.(ops.Conv)
		if !ok {
			continue
		}
		order, isGather := n.In[1].Op.(ops.Gather)
		if !isGather || n.In[1].In[0].Size() != n.In[1].Size() {
			continue
		}
		if product, ok := conv.AsProduct(ops.View(order)); ok {
			n.Op, n.In = product, slices.Concat(n.In[:1], n.In[1].In, n.In[2:])
		}
	}
}
