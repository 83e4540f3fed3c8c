package plan

import (
	"fmt"
	"slices"
	"strconv"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/stock"
)

// Source says where the value of one of a graph's inputs comes from.
type Source struct {
	Space Space
	Name  string    // of the parameter, in Weights
	Data  []float32 // in Constants

	handed bool // the features are the result of the stage before
}

// A Statistic is the value towards which a step moves a staged parameter.
type Statistic struct {
	Name  string
	Value *gorgonia.Node
}

// Graph is an expression in which every operation is an op.Op. Its methods and Import must run
// under op.Guard.
type Graph struct {
	graph   *gorgonia.ExprGraph
	result  *gorgonia.Node
	sources map[*gorgonia.Node]Source
	params  gorgonia.Nodes // in order of first use
	staged  []Statistic

	// These are for a stage of a pipeline.
	handed  *gorgonia.Node // what the stage before gives
	handsOn bool
}

func newGraph() *Graph {
	return &Graph{graph: stock.NewGraph(), sources: map[*gorgonia.Node]Source{}}
}

func (g *Graph) input(s Source, shape tensor.Shape) *gorgonia.Node {
	n := op.Input(g.graph, "input"+strconv.Itoa(len(g.sources)), shape)
	if g.sources[n] = s; s.Space == Weights {
		g.params = append(g.params, n)
	} else if s.handed {
		g.handed = n
	}
	return n
}

// Import copies what result depends on into a new graph. Differentiating the copy avoids the stock
// derivatives that are wrong, and the rewrites that gorgonia applies to its own operations.
func Import(result *gorgonia.Node, staged []Statistic, sources map[*gorgonia.Node]Source) (*Graph, error) {
	g := newGraph()
	var err error
	copies := map[*gorgonia.Node]*gorgonia.Node{}
	g.result, err = g.adopt(result, sources, copies)
	for _, s := range staged {
		if err == nil {
			s.Value, err = g.adopt(s.Value, sources, copies)
			g.staged = append(g.staged, s)
		}
	}
	return g, err
}

// Widest returns the most values that an operation gives for each of the graph's rows.
func (g *Graph) Widest(rows int) int {
	size := 1
	for _, n := range g.graph.AllNodes() {
		if g.sources[n].Space != Weights && n.Dims() > 1 && n.Shape()[0] == rows {
			size = max(size, op.Size(n)/rows)
		}
	}
	return size
}

// source returns where n comes from, and false if it is computed.
func source(n *gorgonia.Node, sources map[*gorgonia.Node]Source) (Source, bool, error) {
	if s, ok := sources[n]; ok {
		return s, true, nil
	}
	if n.IsVar() {
		return Source{}, false, fmt.Errorf("input %q is not in the builder's graph", n.Name())
	}
	data, err := stock.Constant(n)
	return Source{Space: Constants, Data: data}, data != nil, err
}

func (g *Graph) adopt(n *gorgonia.Node, sources map[*gorgonia.Node]Source, copies map[*gorgonia.Node]*gorgonia.Node) (*gorgonia.Node, error) {
	if c, ok := copies[n]; ok {
		return c, nil
	}
	s, ok, err := source(n, sources)
	if err != nil {
		return nil, err
	}
	if ok {
		copies[n] = g.input(s, n.Shape())
		return copies[n], nil
	}
	o, in, err := stock.Convert(n)
	if err != nil {
		return nil, err
	}
	for i := range in {
		if in[i], err = g.adopt(in[i], sources, copies); err != nil {
			return nil, err
		}
	}
	copies[n] = op.Apply(o, n.Shape(), in...)
	return copies[n], nil
}

// BackwardOrder names the parameters that the result uses, in the order in which a backward pass
// completes their gradients.
func (g *Graph) BackwardOrder() []string {
	var names []string
	for _, n := range slices.Backward(g.params) {
		names = append(names, g.sources[n].Name)
	}
	return names
}

// Params names those that the graph reads or stages.
func (g *Graph) Params() []string {
	names := g.BackwardOrder()
	for _, s := range g.staged {
		names = append(names, s.Name)
	}
	return names
}

// Learns reports whether a gradient reaches a parameter that is trained.
func (g *Graph) Learns(trained func(name string) bool) bool { return len(g.learning(trained)) > 0 }

// learning returns the inputs whose gradients are wanted. One that no gradient reaches is left out, since gorgonia takes it for an error.
func (g *Graph) learning(trained func(name string) bool) gorgonia.Nodes {
	reached := map[*gorgonia.Node]bool{}
	reach(g.result, reached)
	inputs := slices.DeleteFunc(slices.Clone(g.params), func(n *gorgonia.Node) bool { return !reached[n] || !trained(g.sources[n].Name) })
	if reached[g.handed] {
		inputs = append(inputs, g.handed)
	}
	return inputs
}

// differentiate has gorgonia derive the gradients: by parameter name, and that of what the stage before gives.
func (g *Graph) differentiate(l *Layout) (grads map[string]*gorgonia.Node, handedBack *gorgonia.Node, _ error) {
	inputs := g.learning(func(name string) bool { return l.byName[name].Role == Trained })
	if len(inputs) == 0 {
		return nil, nil, nil
	}
	dy := op.Apply(upstream{}, g.result.Shape(), g.result)
	if g.handsOn {
		dy = g.input(Source{Space: Targets}, g.result.Shape())
	}
	nodes, err := gorgonia.Backpropagate(gorgonia.Nodes{g.result}, gorgonia.Nodes{dy}, inputs)
	if err != nil {
		return nil, nil, err
	}
	grads = map[string]*gorgonia.Node{}
	for i, n := range inputs {
		if grad := op.Reshape(nodes[i], n.Shape()); n == g.handed {
			handedBack = grad
		} else {
			grads[g.sources[n].Name] = grad
		}
	}
	return grads, handedBack, nil
}

func reach(n *gorgonia.Node, reached map[*gorgonia.Node]bool) {
	if reached[n] {
		return
	}
	reached[n] = true
	if d, ok := n.Op().(gorgonia.SDOp); ok {
		in := stock.Operands(n)
		for i, flows := range d.DiffWRT(len(in)) {
			if flows {
				reach(in[i], reached)
			}
		}
	}
}
