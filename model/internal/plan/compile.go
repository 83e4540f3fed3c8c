package plan

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/stock"
)

// value is an input or the result of an instruction, while the plan is being made.
type value struct {
	op    op.Op // nil for an input, and once fused into its reader
	in    []*value
	place place
	// within, unless it is nil, has the value's memory, and the place's offset counts from there.
	within  *value
	bucket  int // of a weight
	readers int
}

type compiler struct {
	graph     *Graph
	layout    *Layout
	values    map[*gorgonia.Node]*value
	order     []*value
	constants []float32
	arrival   func() // emits the end of the gradients' transfer that is under way
}

// Forward compiles the plan that computes g's result.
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
//
// If l is split, the plan sums all gradients over the replicas itself, and it comes in two halves. On a stage before the last the
// result is what the next stage takes for its features, and the backward half takes the gradient of that for its targets.
// On a stage after the first, that half's result is the gradient of the features.
func (g *Graph) Training(l *Layout) (*Plan, error) {
	forgotten := g.recomputed(l.Recompute)
	grads, handedBack, err := g.differentiate(l)
	if err != nil {
		return nil, err
	}
	c := &compiler{graph: g, layout: l, values: map[*gorgonia.Node]*value{}}
	result, err := c.lower(g.result)
	if err != nil {
		return nil, err
	}
	statistics := map[string]*gorgonia.Node{}
	for _, s := range g.staged {
		statistics[s.Name] = s.Value
	}
	if err := c.fillAll(Staged, statistics); err != nil {
		return nil, err
	}
	if l.Split {
		c.emit(marker{pause: true}, place{space: Constants})
	}
	for _, n := range forgotten {
		delete(c.values, n)
	}
	if err := c.fillAll(Trained, grads); err != nil || g.handed == nil {
		return c.finish(result), err
	} else if handedBack == nil {
		return c.finish(result, c.emit(store{fresh: true}, place{size: op.Size(g.handed)})), nil
	}
	back, err := c.lower(handedBack)
	if err != nil {
		return nil, err
	}
	return c.finish(result, back), nil
}

// fillAll stores the gradients or the statistics. Asking for one gradient at a time finishes a layer's before the
// pass moves to the layer below, and leaves out whatever no parameter needs.
func (c *compiler) fillAll(role Role, nodes map[string]*gorgonia.Node) error {
	for i := range c.layout.buckets {
		if b := &c.layout.buckets[i]; b.role() == role {
			if err := c.fill(b, nodes); err != nil {
				return err
			}
		}
	}
	c.receive()
	return nil
}

func (c *compiler) fill(b *bucket, nodes map[string]*gorgonia.Node) error {
	var transit *value
	fresh := c.layout.Zero >= int(OfGradients)
	for i, s := range b.slots {
		var in []*value
		var o op.Op = store{fresh}
		if n := nodes[s.Name]; n != nil {
			v, err := c.lower(n)
			if err != nil {
				return err
			} else if in = append(in, v); s.Role == Staged {
				o = stage{fresh}
			}
		}
		if !fresh {
			c.emit(o, place{Gradients, s.Offset, s.Size}, in...)
			continue
		} else if transit == nil {
			transit = c.emit(marker{}, place{size: b.size})
		}
		c.emit(o, place{Scratch, s.Offset - b.offset, s.Size}, in...).within = transit
		gap, next := s.Offset+s.Size, b.offset+b.size
		if i+1 < len(b.slots) {
			next = b.slots[i+1].Offset
		}
		if gap < next {
			c.emit(store{fresh}, place{Scratch, gap - b.offset, next - gap}).within = transit
		}
	}
	if c.layout.Split {
		c.send(b, transit)
	} else if b.offset < c.layout.open {
		c.emit(reduce{}, place{Gradients, b.offset, b.size})
	}
	return nil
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
		c.values[n], err = c.input(s, op.Size(n))
		return c.values[n], err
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
	switch o := o.(type) {
	case op.Identity:
		c.values[n] = in[0]
	case op.Exchange:
		c.values[n] = c.exchange(o.Forward, in[0], op.Size(n))
	default:
		c.values[n] = c.emit(o, place{space: Scratch, size: op.Size(n)}, in...)
	}
	return c.values[n], nil
}

func (c *compiler) input(s Source, size int) (*value, error) {
	v := &value{place: place{space: s.Space, size: size}}
	switch s.Space {
	case Weights:
		slot := c.layout.byName[s.Name]
		if slot.Size != size {
			return nil, fmt.Errorf("parameter %q is used otherwise than in training, so the model cannot be split", s.Name)
		}
		v.place.offset, v.bucket = slot.Offset, slot.bucket
	case Constants:
		v.place.offset = len(c.constants)
		c.constants = append(c.constants, s.Data...)
	}
	return v, nil
}

func (c *compiler) finish(results ...*value) *Plan {
	for _, v := range results {
		v.readers++ // the caller
	}
	for _, v := range c.order {
		fuse(v)
	}
	if c.layout.Zero == int(OfWeights) {
		c.fetch()
	}
	p := c.assemble(results...)
	if c.graph.handed != nil {
		p.Handed = op.Size(c.graph.handed)
	}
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
		product.Store = !next.fresh
		return product, ok && product.Tail == op.Tail{}
	case op.Map:
		if fusable, ok := first.(op.Fusable); ok {
			return fusable.Fuse(next)
		}
	}
	return nil, false
}
