package passes

import (
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// JoinGradients gives SwiGLU one operation for both of its gradients, which a GPU computes in one pass over memory.
func JoinGradients(g *ir.Graph) {
	for _, n := range g.Nodes {
		if n.Op == ops.Op(ops.SwiGLU{}) {
			n.Op = ops.JointSwiGLU{}
		}
	}
}
