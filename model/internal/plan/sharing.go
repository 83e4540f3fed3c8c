package plan

// Sharing is a rank's part in a model that is split. Its zero value is plain data parallelism, where a Reducer
// sums the gradients and a plan has no transfers.
type Sharing struct {
	Split bool
	// The replicas of a stage each hold a shard of every bucket in the first Zero of the optimizer's state, the gradients
	// and the weights.
	Zero              int
	Replica, Replicas int
	// Slice is the rank's place among those that share its layers.
	Slice int
}

// A Buffer is laid out like the weights. Its value is the ZeRO stage from which a rank has only its shards of it, and
// also the number of roles that it has.
type Buffer int

// The buffers.
const (
	OfState Buffer = iota + 1
	OfGradients
	OfWeights
)

func (s Sharing) shards() int {
	if s.Zero == 0 {
		return 1
	}
	return s.Replicas
}

// Length returns that of a buffer.
func (l *Layout) Length(of Buffer) int {
	n := [...]int{OfState: l.Ends[Trained], OfGradients: l.Ends[Staged], OfWeights: l.Size}[of]
	if l.Zero >= int(of) {
		n /= l.shards()
	}
	return n
}

// sharded is false for a bucket that every replica answers for alike. Frozen weights never have to be spread.
func (l *Layout) sharded(b *bucket) bool {
	return l.Zero == int(OfWeights) || l.Zero > 0 && b.role() != Frozen
}

// shard returns the part of a bucket that this rank updates: its offset in the layout and in a buffer, and its size.
func (l *Layout) shard(b *bucket, of Buffer) (from, offset, size int) {
	if !l.sharded(b) {
		return b.offset, b.offset, b.size
	}
	size = b.size / l.Replicas
	if from = b.offset + l.Replica*size; l.Zero >= int(of) {
		return from, b.offset / l.Replicas, size
	}
	return from, from, size
}

// A Holding is the values of a slot that a rank updates: Size of them at Offset in a buffer, which follow the first Skip.
type Holding struct {
	Offset, Size, Skip int
	Spare              bool // another rank answers for them
}

// Holding returns this rank's of a slot.
func (l *Layout) Holding(s Slot, of Buffer) Holding {
	b := &l.buckets[s.bucket]
	from, offset, size := l.shard(b, of)
	lo, hi := max(from, s.Offset), min(from+size, s.Offset+s.Size)
	if lo >= hi {
		return Holding{}
	}
	return Holding{offset + lo - from, hi - lo, lo - s.Offset, s.Spare || l.Replica > 0 && !l.sharded(b)}
}

// A Span is values of one role that follow each other in all three buffers.
type Span struct {
	Role                            Role
	Weights, Gradients, State, Size int
}

// Spans returns what this rank updates. With own it leaves out what is spare, so that the spans of all ranks have each value once.
func (l *Layout) Spans(own bool) (spans []Span) {
	for _, b := range l.buckets {
		for _, s := range b.slots {
			s.Size = Align(s.Size)
			h := l.Holding(s, OfWeights)
			if s.Role == Frozen || h.Size == 0 || own && h.Spare {
				continue
			}
			next := Span{s.Role, h.Offset, l.Holding(s, OfGradients).Offset, l.Holding(s, OfState).Offset, h.Size}
			if n := len(spans); n > 0 && spans[n-1].continues(next) {
				spans[n-1].Size += next.Size
			} else {
				spans = append(spans, next)
			}
		}
	}
	return spans
}

func (s Span) continues(next Span) bool {
	return next == Span{s.Role, s.Weights + s.Size, s.Gradients + s.Size, s.State + s.Size, next.Size}
}
