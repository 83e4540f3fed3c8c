// Package ir is Gyre's intermediate representation of a model, in the three forms that it takes on its way to a back
// end. Each has a String method that prints it.
//
//   - A [Graph] is operations with shapes, in no order.
//   - A [Program] is the operations in the order in which they run, with stores and collectives.
//   - A [Plan] is a Program whose values have places in memory.
//
// Package passes turns each into the next. A [Layout] places the parameters, and a [Backend] runs a Plan.
package ir

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model/internal/ops"
)

// A Node is one of a graph's inputs, or the result of an operation.
type Node struct {
	Op     ops.Op // nil for an input
	In     []*Node
	Shape  []int
	Source Source // of an input
}

// Size returns the number of values in n.
func (n *Node) Size() int { return dims.Product(n.Shape) }

// Source says where the value of one of a graph's inputs comes from.
type Source struct {
	Space  Space
	Type   ops.Type
	Name   string     // of the parameter, in Weights or Base
	Data   []float32  // in Constants
	Tensor ops.Tensor // in Base
}

// A Statistic is the value towards which a step moves a running statistic.
type Statistic struct {
	Name  string
	Value *Node
}

// A Graph computes a result from features, targets, parameters and constants.
type Graph struct {
	// Nodes is in order of creation, which decides the order in which gradients are added up, and so their rounding.
	Nodes      []*Node
	Result     *Node
	Statistics []Statistic

	// Received is the input that the previous pipeline stage sends, if there is one. Sends says that the next stage
	// takes Result, and gives back its gradient.
	Received *Node
	Sends    bool

	// Differentiation sets these: the gradients by parameter name, and that of Received.
	Gradients        map[string]*Node
	ReceivedGradient *Node
}

// Input adds an input.
func (g *Graph) Input(s Source, shape []int) *Node { return g.add(&Node{Source: s, Shape: shape}) }

// Apply adds an operation.
func (g *Graph) Apply(o ops.Op, shape []int, in ...*Node) *Node {
	return g.add(&Node{Op: o, In: slices.Clone(in), Shape: shape})
}

func (g *Graph) add(n *Node) *Node {
	g.Nodes = append(g.Nodes, n)
	return n
}

// Reshape returns n with exactly the given shape, which must have as many values.
func (g *Graph) Reshape(n *Node, shape []int) *Node {
	if slices.Equal(n.Shape, shape) {
		return n
	} else if n.Size() != dims.Product(shape) {
		panic(fmt.Errorf("a value of shape %v stands where %v is needed", n.Shape, shape))
	}
	return g.Apply(ops.Identity{}, shape, n)
}

// Sorted returns the roots and all that they depend on, each after its inputs. It skips nil roots.
func Sorted(roots ...*Node) (order []*Node) {
	seen := map[*Node]bool{nil: true}
	var visit func(nodes []*Node)
	visit = func(nodes []*Node) {
		for _, n := range nodes {
			if !seen[n] {
				seen[n] = true
				visit(n.In)
				order = append(order, n)
			}
		}
	}
	visit(roots)
	return order
}

// Forward returns the operations that the result needs, each after its inputs.
func (g *Graph) Forward() []*Node {
	return slices.DeleteFunc(Sorted(g.Result), func(n *Node) bool { return n.Op == nil })
}

// Params returns the inputs that are parameters, in order of first use.
func (g *Graph) Params() []*Node {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return n.Source.Space != Weights })
}

// BackwardOrder names the parameters that the graph reads, in the order in which a backward pass completes their
// gradients.
func (g *Graph) BackwardOrder() (names []string) {
	for _, n := range slices.Backward(g.Params()) {
		names = append(names, n.Source.Name)
	}
	return names
}

// Widest returns the most values that an operation gives for each of the graph's rows. It leaves out one node,
// which may be nil.
func (g *Graph) Widest(rows int, except *Node) int {
	size := 1
	for _, n := range g.Nodes {
		if n != except && n.Source.Space != Weights && len(n.Shape) > 1 && n.Shape[0] == rows {
			size = max(size, n.Size()/rows)
		}
	}
	return size
}

// String prints what the graph's outputs need, a node on each line, and then the outputs.
func (g *Graph) String() string {
	labels, outputs := []string{"result"}, []*Node{g.Result}
	output := func(label string, n *Node) { labels, outputs = append(labels, label), append(outputs, n) }
	if g.Sends {
		labels[0] = "send"
	}
	for _, s := range g.Statistics {
		output("statistic "+s.Name, s.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(g.Gradients)) {
		output("gradient "+name, g.Gradients[name])
	}
	if g.ReceivedGradient != nil {
		output("send back", g.ReceivedGradient)
	}
	var text strings.Builder
	names := map[*Node]string{}
	for i, n := range Sorted(outputs...) {
		names[n] = fmt.Sprint("%", i)
		what := strings.TrimSpace(n.Source.Space.String() + " " + n.Source.Name)
		if n == g.Received {
			what = "received"
		} else if n.Op != nil {
			what = call(n.Op, n.In, func(in *Node) string { return names[in] })
		}
		fmt.Fprintf(&text, "%s %v = %s\n", names[n], n.Shape, what)
	}
	for i, n := range outputs {
		fmt.Fprintf(&text, "%s: %s\n", labels[i], names[n])
	}
	return text.String()
}

// call prints an operation with its inputs.
func call[T any](o ops.Op, in []T, name func(T) string) string {
	return ops.Describe(o) + "(" + list(in, name) + ")"
}

func list[T any](values []T, name func(T) string) string {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = name(v)
	}
	return strings.Join(names, ", ")
}
