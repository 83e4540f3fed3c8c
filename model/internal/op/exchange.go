package op

import (
	"errors"

	"gorgonia.org/gorgonia"
)

// A Team is some of the ranks. What its methods start runs in order, and has ended when Wait returns.
type Team interface {
	Start(values []float32)
	StartAllGather(dst, src []float32)
	StartReduceScatter(dst, src []float32)
	Wait() error
}

// A Move is what becomes of the values that the ranks of a team each have.
type Move uint8

// The moves.
const (
	Keep          Move = iota // nothing
	Sum                       // all get their sum
	AllGather                 // all get them all, in order of rank
	ReduceScatter             // each gets its own part of their sum
	Take                      // each keeps its own part of its own
)

// Exchange is one Move among the ranks that share a layer, whose gradient takes another. A plan turns it into transfers.
type Exchange struct{ Forward, Backward Move }

// Run implements Op.
func (Exchange) Run(*Frame, []float32, [][]float32) error {
	return errors.New("an exchange between ranks runs only in a plan")
}

// Grad implements Differentiable.
func (o Exchange) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(Exchange{Forward: o.Backward}, in[0].Shape(), dy)}
}
