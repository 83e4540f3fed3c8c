package plan

import (
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/stock"
)

// value is an input or the result of an instruction, while the plan is being made.
type value struct {
	op      op.Op // nil for an input, and once fused into its reader
	in      []*value
	place   place
	readers int
}

type compiler struct {
	graph     *Graph
	layout    *Layout
	values    map[*gorgonia.Node]*value
	order     []*value
	constants []float32
}

// Forward compiles the plan that computes g's result. l must hold all of g's parameters.
func (g *Graph) Forward(l *Layout) (*Plan, error) {
	c := &compiler{graph: g, layout: l, values: map[*gorgonia.Node]*value{}}
	result, err := c.lower(g.result)
	if err != nil {
		return nil, err
	}
	return c.finish(result), nil
}

// Training compiles the plan that computes g's result, a loss, and every gradient of l. It starts
// the reduction of each bucket but the last, which is left to the caller. g is then spent.
func (g *Graph) Training(l *Layout) (*Plan, error) {
	grads, err := g.differentiate(l)
	if err != nil {
		return nil, err
	}
	c := &compiler{graph: g, layout: l, values: map[*gorgonia.Node]*value{}}
	result, err := c.lower(g.result)
	if err != nil {
		return nil, err
	}
	for _, s := range g.staged {
		v, err := c.lower(s.Value)
		if err != nil {
			return nil, err
		}
		slot := l.byName[s.Name]
		c.emit(stage{}, place{Gradients, slot.Offset, slot.Size}, v)
	}
	// Asking for one gradient at a time finishes a layer's before the pass moves to the layer
	// below, and leaves out whatever no parameter needs.
	start := 0
	for _, s := range l.slots {
		if slices.Contains(l.Cuts, s.Offset) {
			c.emit(reduce{}, place{Gradients, start, s.Offset - start})
			start = s.Offset
		}
		var in []*value
		if n := grads[s.Name]; n != nil {
			v, err := c.lower(n)
			if err != nil {
				return nil, err
			}
			in = append(in, v)
		}
		c.emit(store{}, place{Gradients, s.Offset, s.Size}, in...)
	}
	return c.finish(result), nil
}

func (c *compiler) emit(o op.Op, out place, in ...*value) *value {
	for _, v := range in {
		v.readers++
	}
	v := &value{op: o, in: in, place: out}
	c.order = append(c.order, v)
	return v
}

// lower emits the instructions that n needs and that have not been emitted.
func (c *compiler) lower(n *gorgonia.Node) (*value, error) {
	if v, ok := c.values[n]; ok {
		return v, nil
	}
	s, ok, err := source(n, c.graph.sources)
	if err != nil {
		return nil, err
	}
	if ok {
		c.values[n] = c.input(s, op.Size(n))
		return c.values[n], nil
	}
	o, operands, err := stock.Convert(n)
	if err != nil {
		return nil, err
	}
	in := make([]*value, len(operands))
	for i, operand := range operands {
		if in[i], err = c.lower(operand); err != nil {
			return nil, err
		}
	}
	if _, ok := o.(op.Identity); ok {
		c.values[n] = in[0]
	} else {
		c.values[n] = c.emit(o, place{space: Scratch, size: op.Size(n)}, in...)
	}
	return c.values[n], nil
}

func (c *compiler) input(s Source, size int) *value {
	p := place{space: s.Space, size: size}
	switch s.Space {
	case Weights:
		p.offset = c.layout.byName[s.Name].Offset
	case Constants:
		p.offset = len(c.constants)
		c.constants = append(c.constants, s.Data...)
	}
	return &value{place: p}
}

func (c *compiler) finish(result *value) *Plan {
	result.readers++ // the caller
	for _, v := range c.order {
		fuse(v)
	}
	p := &Plan{constants: c.constants}
	var scratch arena
	for _, v := range c.order {
		if v.op == nil {
			continue
		}
		// The output is placed before the inputs are released, so that it overlaps none of them.
		if v.place.space == Scratch {
			v.place.offset = scratch.take(v.place.size)
		}
		code := instruction{op: v.op, out: v.place}
		for _, in := range v.in {
			code.in = append(code.in, in.place)
			if in.readers--; in.readers == 0 && in.place.space == Scratch {
				scratch.release(in.place.offset)
			}
		}
		p.code = append(p.code, code)
		if len(v.in) > len(p.args) {
			p.args = make([][]float32, len(v.in))
		}
	}
	p.result, p.scratch = result.place, scratch.peak
	return p
}

// fuse makes v part of an operation whose result nothing else reads.
func fuse(v *value) {
	for i, from := range v.in {
		if from.readers != 1 || i > 0 && !isAdd(v.op) {
			continue
		}
		if fused, ok := join(from.op, v.op); ok {
			v.op, v.in, from.op = fused, slices.Concat(from.in, v.in[:i], v.in[i+1:]), nil
			return
		}
	}
}

func isAdd(o op.Op) bool {
	m, ok := o.(op.Map)
	return ok && m == op.Add
}

func join(first, second op.Op) (op.Op, bool) {
	switch next := second.(type) {
	case store:
		product, ok := first.(op.MatMul)
		product.Store = true
		return product, ok && product.Tail == op.Tail{}
	case op.Map:
		if fusable, ok := first.(op.Fusable); ok {
			return fusable.Fuse(next)
		}
	}
	return nil, false
}
