package passes

import (
	"fmt"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Schedule orders the graph's operations, and leaves out those that nothing needs.
//
// For training it also stores each statistic and gradient, a bucket at a time, and starts the all-reduce of each
// bucket but the last, which is left to the caller. If the layout is split, the program sums all buckets over the
// replicas itself, and has a Pause before the backward pass.
func Schedule(g *ir.Graph, l *ir.Layout, training bool) (*ir.Program, error) {
	for _, n := range g.Params() {
		if slot, _ := l.Slot(n.Source.Name); slot.Size != n.Size() {
			return nil, fmt.Errorf("parameter %q is used otherwise than in training, so the model cannot be split",
				n.Source.Name)
		}
	}
	s := &scheduler{Program: &ir.Program{}, layout: l, values: map[*ir.Node]*ir.Value{}}
	s.Results = []*ir.Value{s.value(g.Result)}
	if g.Received != nil {
		s.Received = g.Received.Size()
	}
	if !training {
		return s.Program, nil
	}
	statistics := map[string]*ir.Node{}
	for _, statistic := range g.Statistics {
		statistics[statistic.Name] = statistic.Value
	}
	s.storeAll(ir.Running, statistics)
	if l.Split {
		s.Emit(ir.Pause{}, ir.Place{Space: ir.Constants})
	}
	s.storeAll(ir.Trained, g.Gradients)
	for _, table := range l.Tables {
		if table.Role == ir.Sparse { // its gradient is a store
			s.value(g.Gradients[table.Name]).Place = ir.Place{Space: ir.Gradients}
		}
	}
	if g.ReceivedGradient != nil {
		s.Results = append(s.Results, s.value(g.ReceivedGradient))
	} else if g.Received != nil {
		s.Results = append(s.Results, s.Emit(ops.Store{Overwrite: true}, ir.Place{Size: s.Received}))
	}
	return s.Program, nil
}

type scheduler struct {
	*ir.Program
	layout *ir.Layout
	values map[*ir.Node]*ir.Value
	// inFlight, unless it is nil, emits the end of the transfer of a bucket of gradients.
	inFlight func()
}

// value emits the operations that n needs and that have not been emitted.
func (s *scheduler) value(n *ir.Node) *ir.Value {
	if v, ok := s.values[n]; ok {
		return v
	}
	in := make([]*ir.Value, len(n.In))
	for i := range in {
		in[i] = s.value(n.In[i])
	}
	switch o := n.Op.(type) {
	case nil:
		s.values[n] = s.input(n)
	case ops.Identity:
		s.values[n] = in[0]
	case ops.Output:
		s.values[n] = in[0].More[o.Index-1]
	case ops.Exchange:
		s.values[n] = s.exchange(o.Forward, in[0], n.Size())
	default:
		s.values[n] = s.Compute(o, n.Size(), in...)
	}
	return s.values[n]
}

func (s *scheduler) input(n *ir.Node) *ir.Value {
	v := &ir.Value{Place: ir.Place{Space: n.Source.Space, Size: n.Size(), Type: n.Source.Type}}
	switch n.Source.Space {
	case ir.Weights:
		slot, _ := s.layout.Slot(n.Source.Name)
		v.Place.Offset, v.Bucket = slot.Offset, slot.Bucket
	case ir.Constants:
		v.Place.Offset = len(s.Constants)
		s.Constants = append(s.Constants, n.Source.Data...)
	case ir.Base:
		v.Place.Offset, s.Base = len(s.Base), append(s.Base, n.Source.Tensor)
	}
	return v
}

// exchange emits a collective of the tensor-parallel group.
func (s *scheduler) exchange(c ops.Collective, in *ir.Value, size int) *ir.Value {
	rank, out := s.layout.TensorRank, ir.Place{Size: size}
	switch c {
	case ops.NoOp:
		return in
	case ops.KeepShard:
		return s.Emit(ops.Gather(ops.NewView(rank*size, ops.Axis{N: size, Stride: 1})), out, in)
	}
	return s.Await(s.Begin(ops.Transfer{Collective: c, Group: ops.TensorGroup, Rank: rank}, &ir.Value{Place: out}, in))
}

// storeAll stores the gradients or the statistics. Asking for one gradient at a time finishes a layer's before the
// backward pass moves to the layer below.
func (s *scheduler) storeAll(role ir.Role, nodes map[string]*ir.Node) {
	l := s.layout
	for i := range l.Buckets {
		switch b := &l.Buckets[i]; {
		case b.Role() != role:
		case l.Zero >= int(ir.OfGradients):
			s.storeSharded(b, nodes)
		default:
			s.storeWhole(b, nodes)
		}
	}
	s.awaitBucket()
}

// storeOf returns the operation that stores a slot's gradient or statistic, and its inputs. n is nil for zeros.
func (s *scheduler) storeOf(slot ir.Slot, n *ir.Node, overwrite bool) (ops.Op, []*ir.Value) {
	switch {
	case n == nil:
		return ops.Store{Overwrite: overwrite}, nil
	case slot.Role == ir.Running:
		return ops.StoreStatistic{Overwrite: overwrite}, []*ir.Value{s.value(n)}
	}
	return ops.Store{Overwrite: overwrite}, []*ir.Value{s.value(n)}
}

// storeWhole accumulates a bucket in the gradients, and sends it in the step's last micro-batch.
func (s *scheduler) storeWhole(b *ir.Bucket, nodes map[string]*ir.Node) {
	for _, slot := range b.Slots {
		o, in := s.storeOf(slot, nodes[slot.Name], false)
		s.Emit(o, ir.Place{Space: ir.Gradients, Offset: slot.Offset, Size: slot.Size}, in...)
	}
	l, whole := s.layout, ir.Place{Space: ir.Gradients, Offset: b.Offset, Size: b.Size}
	switch {
	case !l.Split && b.Offset < l.LastBucket():
		s.Emit(ops.ReduceBucket{}, whole)
	case l.Split && l.Replicas > 1:
		t := ops.Transfer{Collective: ops.ReduceScatter, Group: ops.GradientGroup, Rank: l.Replica, OnlyLast: true}
		if l.Zero == 0 {
			t.Collective = ops.AllReduce
		}
		s.awaitBucket()
		begun := s.Begin(t, &ir.Value{Place: l.ShardPlace(b, ir.Gradients)}, &ir.Value{Place: whole})
		s.inFlight = func() { s.Await(begun) }
	}
}

// storeSharded is for ZeRO's stages 2 and 3. It builds a bucket in scratch space, reduce-scatters it in every
// micro-batch, and accumulates only this rank's shard.
func (s *scheduler) storeSharded(b *ir.Bucket, nodes map[string]*ir.Node) {
	var whole *ir.Value
	for i, slot := range b.Slots {
		o, in := s.storeOf(slot, nodes[slot.Name], true)
		if whole == nil { // as late as can be
			whole = s.Emit(ir.Alloc{}, ir.Place{Size: b.Size})
		}
		s.Emit(o, ir.Place{Offset: slot.Offset - b.Offset, Size: slot.Size}, in...).Within = whole
		end, next := slot.Offset+slot.Size, b.Offset+b.Size
		if i+1 < len(b.Slots) {
			next = b.Slots[i+1].Offset
		}
		if end < next { // zeros for the padding
			s.Emit(ops.Store{Overwrite: true}, ir.Place{Offset: end - b.Offset, Size: next - end}).Within = whole
		}
	}
	s.awaitBucket()
	l := s.layout
	from, _, size := l.Shard(b, ir.OfGradients)
	t := ops.Transfer{Collective: ops.ReduceScatter, Group: ops.GradientGroup, Rank: l.Replica}
	begun := s.Begin(t, ir.View(whole, from-b.Offset, size), whole)
	s.inFlight = func() { s.Emit(ops.Store{}, l.ShardPlace(b, ir.Gradients), s.Await(begun)) }
}

// awaitBucket ends the transfer that is in flight, so that there is never more than one.
func (s *scheduler) awaitBucket() {
	if s.inFlight != nil {
		s.inFlight()
		s.inFlight = nil
	}
}
