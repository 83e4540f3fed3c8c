package passes

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// FuseChains merges element-wise operations that feed each other, and at most one product that feeds them, into an
// [ops.Chain]. The chain runs where its last operation did. Values that others read become its further results.
func FuseChains(p *ir.Program) {
	c := chainer{usesOf(p), map[*ir.Value]*ir.Value{}, map[*ir.Value][]*ir.Value{}}
	for _, v := range p.Values {
		if stepOf(v) == nil {
			continue
		}
		if c.last[v], c.members[v] = v, []*ir.Value{v}; !isMatMul(v) {
			c.grow(v)
		}
	}
	for _, v := range p.Values {
		if len(c.members[v]) > 1 {
			c.merge(v)
		}
	}
	dropRetired(p)
}

// stepOf returns v's operation as a chain would have it, or nil if none can.
func stepOf(v *ir.Value) ops.Op {
	hasIDs := func(in *ir.Value) bool { return in.Place.Type != ops.Float32 && in.Place.Space != ir.Base }
	if !isPlain(v) || slices.ContainsFunc(v.In, hasIDs) {
		return nil
	}
	switch o := v.Op.(type) {
	case ops.AddToRows:
		return ops.Broadcast{Fn: ops.Add, Count: v.In[1].Place.Size, Inner: 1}
	case ops.Pointwise, ops.MatMul:
		return o
	}
	return nil
}

func isMatMul(v *ir.Value) bool {
	_, ok := v.Op.(ops.MatMul)
	return ok
}

// A chainer knows each chain by its last operation.
type chainer struct {
	uses
	last    map[*ir.Value]*ir.Value
	members map[*ir.Value][]*ir.Value
}

// grow adds to v's chain those that feed it, for as long as one can wait for v.
func (c chainer) grow(v *ir.Value) {
	for grown := true; grown; {
		grown = false
		for _, member := range c.members[v] {
			for _, in := range member.In {
				if from := c.last[in]; from != nil && from != v && c.canJoin(from, v) {
					for _, joins := range c.members[from] {
						c.last[joins] = v
					}
					c.members[v], c.members[from], grown = slices.Concat(c.members[from], c.members[v]), nil, true
				}
			}
		}
	}
}

func (c chainer) canJoin(from, v *ir.Value) bool {
	all := slices.Concat(c.members[from], c.members[v])
	if from.Place.Size != v.Place.Size || len(all) > ops.MaxSteps {
		return false
	}
	if i := slices.IndexFunc(all, isMatMul); i >= 0 && slices.ContainsFunc(all[i+1:], isMatMul) {
		return false
	}
	for _, member := range all {
		for _, reader := range c.readers[member] {
			// A product needs all of its operands, and an outsider needs them before its turn.
			if inside := slices.Contains(all, reader); inside && isMatMul(reader) ||
				!inside && c.position[reader] < c.position[v] {
				return false
			}
		}
	}
	return true
}

// merge gives v the operation of its whole chain.
func (c chainer) merge(v *ir.Value) {
	members := c.members[v]
	order := func(member *ir.Value) int {
		if isMatMul(member) {
			return -1
		}
		return c.position[member]
	}
	slices.SortFunc(members, func(a, b *ir.Value) int { return cmp.Compare(order(a), order(b)) })

	var chain ops.Chain
	var inputs, more []*ir.Value
	refs, temporaries := map[*ir.Value]ops.Ref{}, 0
	for _, member := range members {
		step := ops.Step{Op: stepOf(member)}
		for _, in := range member.In {
			ref, known := refs[in]
			if !known {
				ref, inputs = ops.Ref{Kind: ops.InputRef, Index: len(inputs)}, append(inputs, in)
			}
			if step.In = append(step.In, ref); !isMatMul(member) { // whose inputs are its own
				refs[in] = ref
			}
		}
		switch {
		case member == v:
			step.Out = ops.Ref{Kind: ops.ResultRef}
		case slices.ContainsFunc(c.readers[member], func(reader *ir.Value) bool { return c.last[reader] != v }):
			more = append(more, member)
			step.Out = ops.Ref{Kind: ops.ResultRef, Index: len(more)}
		default:
			step.Out = ops.Ref{Kind: ops.TemporaryRef, Index: temporaries}
			temporaries++
		}
		refs[member], chain.Steps = step.Out, append(chain.Steps, step)
		retire(member)
	}
	v.Op, v.In, v.More = chain, inputs, more
}
