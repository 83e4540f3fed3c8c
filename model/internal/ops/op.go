// Package ops has Gyre's operations. Each is a type in one file, with its shape, its CPU kernel, its GPU kernel, its
// gradient and its split rule as methods side by side. Only [Op] is required; the other interfaces here are optional,
// and the passes and back ends find them by type assertion, so there is no list of operations anywhere.
//
// [Call] and [Apply] add an operation to a gorgonia graph.
package ops

import (
	"slices"

	"gorgonia.org/gorgonia"
)

// Op is an operation on tensors whose shapes were fixed when it was made. Unless it is [Typed], it has one float32
// result.
type Op interface {
	// Run computes it on the CPU. It sets all of out from in, which it leaves unchanged. No result overlaps an input.
	Run(f *Frame, out, in []Tensor) error
}

// Shaped is an Op whose result's shape follows from those of its inputs. [Call] needs it.
type Shaped interface {
	Op
	Shape(in [][]int) []int
}

// Launcher is an Op that runs on a GPU too. A model with any other is refused there.
type Launcher interface {
	// Launch is Run as work for a stream. The work may be captured and replayed, so it must not depend on the pass.
	Launch(d *Device, out, in []buffer)
}

// Differentiable is an Op with a derivative.
type Differentiable interface {
	Op
	// Grad adds to the graph the gradient of each input, given dy, the gradient of out. It runs under Guard, and may
	// panic with an error.
	Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes
}

// Partial is a Differentiable whose gradient reaches only some inputs. Grad returns nil for the others.
type Partial interface {
	Differentiable
	Reaches(input int) bool
}

// Reaches reports whether o's gradient reaches one of its inputs.
func Reaches(o Op, input int) bool {
	partial, ok := o.(Partial)
	return !ok || partial.Reaches(input)
}

// Fusable is an Op that can apply an element-wise function to its result while that is still in the cache. The
// function's other input, if it has one, then follows the Op's own.
type Fusable interface {
	Fuse(next Elementwise) (fused Op, ok bool)
}

// Costly is an Op whose time goes into multiplications. Pipeline stages are balanced by them, and a graph is cut into
// stages or recomputed blocks only before such an operation with weights.
type Costly interface {
	MulsPerOutput() int
}

// Splittable is an Op that tensor parallelism may run on a shard of its input. Any other runs whole on every rank.
type Splittable interface {
	SplitRule() SplitRule
}

// A SplitRule says on which shards of its input an operation gives the same shard of its result.
type SplitRule struct {
	// Columns allows an operation between column-parallel and row-parallel linear layers.
	Columns bool
	// Sections, if it is not zero, says that a row of each input has so many sections, each made of Heads. A rank then
	// gets the same heads of every section. A row of the result has Width values.
	Sections, Heads, Width int

	// Sequence allows sequence parallelism, where a rank has some of the positions.
	Sequence bool
	// RowLength, if it is not zero, is the number of values that must stay on one rank.
	RowLength int
	// FirstParam, if it is not zero, is the first of the inputs that every rank needs whole, such as a norm's scale.
	FirstParam int

	// Positional says that the result depends on a value's index in the whole tensor, as a dropout mask does.
	Positional bool
	// Shard, unless it is nil, returns the operation that takes this one's place on one of so many ranks.
	Shard func(rank, ranks int) Op
}

// RuleOf returns o's SplitRule, or the zero one, which allows nothing.
func RuleOf(o Op) SplitRule {
	if s, ok := o.(Splittable); ok {
		return s.SplitRule()
	}
	return SplitRule{}
}

// withLast returns a shape with another length for the last axis.
func withLast(shape []int, length int) []int {
	shape = slices.Clone(shape)
	shape[len(shape)-1] = length
	return shape
}
