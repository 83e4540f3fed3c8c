package passes

import (
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// BindBase moves the parameters that lie outside the model to the space Base. find returns the tensor of such a one, or
// else an empty tensor. It is asked for float32 unless every operation that reads the parameter takes any type.
func BindBase(g *ir.Graph, find func(name string, asFloat32 bool) (ops.Tensor, error)) error {
	needsFloat32 := map[*ir.Node]bool{g.Result: true}
	for _, n := range g.Nodes {
		for i, in := range n.In {
			needsFloat32[in] = needsFloat32[in] || !ops.ReadsAnyType(n.Op, i)
		}
	}
	for _, n := range g.Params() {
		t, err := find(n.Source.Name, needsFloat32[n])
		if err != nil {
			return err
		} else if t.Len > 0 {
			n.Source = ir.Source{Space: ir.Base, Type: t.Type, Name: n.Source.Name, Tensor: t}
		}
	}
	return nil
}
