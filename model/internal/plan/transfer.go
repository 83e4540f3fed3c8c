package plan

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/model/internal/op"
)

// A TeamID is an index into a frame's teams.
type TeamID int

// The teams. The replicas have two, so that waiting for weights does not wait for gradients too.
const (
	GradientTeam TeamID = iota
	WeightTeam
	LayerTeam
	FirstTie
)

// A transfer is a Move that goes on while other instructions run. A team of one is nil.
type transfer struct {
	move  op.Move
	team  TeamID
	index int  // of this rank in the team
	last  bool // only a step's last pass makes it
}

func (t transfer) skipped(f *op.Frame) bool { return t.last && !f.Last }

// begin starts a transfer. Its output may be read only after the end, which keeps its input alive.
type begin struct{ transfer }

func (t begin) Run(f *op.Frame, out []float32, in [][]float32) error {
	team := f.Teams[t.team]
	if t.skipped(f) {
		return nil
	} else if (team == nil || t.move == op.Sum) && &out[0] != &in[0][0] {
		copy(out, in[0])
	}
	switch {
	case team == nil:
	case t.move == op.Sum:
		team.Start(out)
	case t.move == op.AllGather:
		team.StartAllGather(out, in[0])
	default:
		team.StartReduceScatter(out, in[0])
	}
	return nil
}

type end struct{ transfer }

func (t end) Run(f *op.Frame, _ []float32, _ [][]float32) error {
	if team := f.Teams[t.team]; team != nil && !t.skipped(f) {
		return team.Wait()
	}
	return nil
}

// inPlace returns the ends of a transfer within a room that has the size of the larger.
func (t transfer) inPlace(room []float32, outSize, inSize int) (out, in []float32) {
	part := func(size int) []float32 {
		if size >= max(outSize, inSize) {
			return room[:size]
		}
		return room[t.index*size:][:size]
	}
	return part(outSize), part(inSize)
}

// marker takes no time. It gives its output a place, or shows where a training pass may pause.
type marker struct{ pause bool }

func (marker) Run(*op.Frame, []float32, [][]float32) error { return nil }

// view returns a part of a value in scratch space.
func view(of *value, offset, size int) *value {
	return &value{within: of, place: place{Scratch, offset, size}}
}

// start emits the beginning of a transfer into out, which is a place or a view.
func (c *compiler) start(t transfer, out, in *value) *value {
	v := c.emit(begin{t}, out.place, in)
	v.within = out.within
	return v
}

// await emits the end of a transfer, and returns its result.
func (c *compiler) await(begun *value) *value {
	v := c.emit(end(begun.op.(begin)), begun.place, begun.in[0], begun)
	if v.place.space == Scratch {
		v.within, v.place.offset = begun, 0
	}
	return v
}

func (c *compiler) exchange(move op.Move, in *value, size int) *value {
	switch move {
	case op.Keep:
		return in
	case op.Take:
		return c.emit(op.Gather(op.NewView(c.layout.Slice*size, op.Axis{N: size, Stride: 1})), place{size: size}, in)
	}
	return c.await(c.start(transfer{move: move, team: LayerTeam, index: c.layout.Slice}, &value{place: place{size: size}}, in))
}

// send starts a finished bucket of gradients on its way to the other replicas, once the one before has arrived.
// From ZeRO's stage 2 on it was built in transit, and each pass adds a shard of its sum to the gradients.
func (c *compiler) send(b *bucket, transit *value) {
	l := c.layout
	c.receive()
	t := transfer{move: op.ReduceScatter, team: GradientTeam, index: l.Replica, last: transit == nil}
	from, offset, size := l.shard(b, OfGradients)
	shard := place{Gradients, offset, size}
	switch {
	case transit != nil:
		begun := c.start(t, view(transit, from-b.offset, size), transit)
		c.arrival = func() { c.emit(store{}, shard, c.await(begun)) }
	case l.Replicas > 1:
		if l.Zero == 0 {
			t.move = op.Sum
		}
		begun := c.start(t, &value{place: shard}, &value{place: place{Gradients, b.offset, b.size}})
		c.arrival = func() { c.await(begun) }
	}
}

func (c *compiler) receive() {
	if c.arrival != nil {
		c.arrival()
		c.arrival = nil
	}
}

// A stay is a bucket of weights in scratch space, from the instruction that first reads it.
type stay struct {
	bucket *bucket
	first  *value
	views  []*value
	begun  *value
}

// stays makes all instructions read their weights from such. A bucket is fetched again if two others were read meanwhile.
func (c *compiler) stays() (all []*stay) {
	var recent []*stay
	for _, v := range c.order {
		for i, in := range v.in {
			if v.op == nil || in.place.space != Weights {
				continue
			}
			b := &c.layout.buckets[in.bucket]
			s := &stay{bucket: b, first: v}
			if k := slices.IndexFunc(recent, func(s *stay) bool { return s.bucket == b }); k < 0 {
				all = append(all, s)
			} else {
				s, recent = recent[k], slices.Delete(slices.Clone(recent), k, k+1)
			}
			recent = append(recent[max(len(recent)-1, 0):], s)
			v.in[i] = view(nil, in.place.offset-b.offset, in.place.size)
			s.views = append(s.views, v.in[i])
		}
	}
	return all
}

// fetch gathers each bucket of sharded weights while the one before is in use. Nothing is under way at a pause.
func (c *compiler) fetch() {
	stays, order := c.stays(), c.order
	pause := slices.IndexFunc(order, func(v *value) bool { return v.op == op.Op(marker{pause: true}) })
	start := func(s *stay) {
		_, offset, size := c.layout.shard(s.bucket, OfWeights)
		s.begun = c.start(transfer{move: op.AllGather, team: WeightTeam, index: c.layout.Replica},
			&value{place: place{size: s.bucket.size}}, &value{place: place{Weights, offset, size}})
		for _, v := range s.views {
			v.within = s.begun
		}
	}
	c.order = nil
	for i, v := range order {
		for ; len(stays) > 0 && stays[0].first == v; stays = stays[1:] {
			if stays[0].begun == nil {
				start(stays[0])
			}
			if c.await(stays[0].begun); len(stays) > 1 && (i > pause || slices.Index(order, stays[1].first) < pause) {
				start(stays[1])
			}
		}
		c.order = append(c.order, v)
	}
}

// Spread returns the plan that gives whole weights the shards that the other replicas have updated, or nil if there are none.
func (l *Layout) Spread() *Plan {
	c := &compiler{layout: l}
	for i := range l.buckets {
		if b := &l.buckets[i]; l.sharded(b) && l.Zero < int(OfWeights) && l.Replicas > 1 {
			_, offset, size := l.shard(b, OfWeights)
			c.await(c.start(transfer{move: op.AllGather, team: WeightTeam, index: l.Replica},
				&value{place: place{Weights, b.offset, b.size}}, &value{place: place{Weights, offset, size}}))
		}
	}
	return c.assemble()
}

// Ties returns the plan that sums the gradients of the parameters that other stages have too, or nil if there are none.
func (l *Layout) Ties() *Plan {
	c := &compiler{layout: l}
	byName := func(a, b bucket) int { return cmp.Compare(a.slots[0].Name, b.slots[0].Name) }
	for _, b := range slices.SortedFunc(slices.Values(l.buckets), byName) {
		if tie := b.slots[0].Tie; tie > 0 && b.role() == Trained {
			_, offset, size := l.shard(&b, OfGradients)
			shard := &value{place: place{Gradients, offset, size}}
			c.await(c.start(transfer{move: op.Sum, team: tie}, shard, shard))
		}
	}
	return c.assemble()
}

// Traffic returns the number of values that a pass sends, in teams of these sizes.
func (p *Plan) Traffic(teams []int, last bool) (values float64) {
	for ; p != nil; p = p.Backward {
		for _, c := range p.code {
			if t, ok := c.op.(begin); ok && (last || !t.last) {
				sent := float64(max(c.out.size, c.in[0].size)) * (1 - 1/float64(teams[t.team]))
				if values += sent; t.move == op.Sum {
					values += sent
				}
			}
		}
	}
	return values
}
