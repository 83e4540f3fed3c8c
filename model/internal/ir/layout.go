package ir

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/model/internal/ops"
)

// bucketFloats is the size, 1 MiB, from which a bucket is worth a collective of its own.
const bucketFloats = 1 << 18

// Slot is a parameter's place among the weights, and its gradient's among the gradients.
type Slot struct {
	Name         string
	Offset, Size int
	Role         Role
	// Duplicate is set if another rank of the same replica has these values too, and owns them.
	Duplicate bool
	// TiedGroup, unless it is zero, is the pipeline stages that share the parameter.
	TiedGroup ops.GroupID
	// RowWidth, unless it is zero, makes it a table of such rows, which is updated lazily. See package sparse.
	RowWidth int

	// Bucket is its index in the layout's Buckets.
	Bucket int
}

// A Role says what changes a parameter. A layout has them in this order.
type Role uint8

// The roles.
const (
	Trained Role = iota // by its gradient
	Running             // by a statistic of the forward pass, as in BatchNorm
	// by a gradient that is a set of rows. Neither that nor its optimizer state is in the flat buffers. If the
	// layout is split, the slot has only this replica's rows
	Sparse
	Frozen
	// Mapped is frozen, and lies outside the model. It has no slot.
	Mapped
)

// Has reports whether a buffer has tensors for the parameters of this role.
func (r Role) Has(of Buffer) bool {
	return r == Trained || r == Sparse || r == Running && of != OfState || of == OfWeights && r != Mapped
}

// A Bucket is slots of one role that are sent together.
type Bucket struct {
	Offset, Size int
	Slots        []Slot
}

// Role returns the role that all its slots have.
func (b *Bucket) Role() Role { return b.Slots[0].Role }

// takes reports whether s may join the bucket. A tied weight and a sparse table each have one to themselves.
func (b *Bucket) takes(s Slot) bool {
	return s.Role == b.Role() && s.Role != Sparse && s.TiedGroup == 0 && b.Slots[0].TiedGroup == 0 &&
		b.Size < bucketFloats
}

// Align rounds a count of floats up to a whole number of cache lines.
func Align(n int) int { return (n + 15) &^ 15 }

// Layout places a rank's parameters in one flat buffer and cuts it into buckets. All of the
// model's plans share it. Sizes are in floats, with the zeros that align each slot.
type Layout struct {
	Sharding

	Size int
	Ends [Frozen]int // where the parameters of a role end
	Cuts []int       // where each bucket of gradients but the last ends

	// Tables has the slots with a RowWidth. Either all have the role Sparse, or none.
	Tables []Slot

	Buckets    []Bucket
	byName     map[string]Slot
	lastBucket int // where the last bucket of gradients starts
}

// Place gives each slot its offset. List the trained ones in the order in which their gradients are completed.
func (l *Layout) Place(slots []Slot) {
	l.byName = map[string]Slot{}
	slices.SortStableFunc(slots, func(a, b Slot) int { return cmp.Compare(a.Role, b.Role) })
	for i, s := range slots {
		if len(l.Buckets) == 0 || !l.Buckets[len(l.Buckets)-1].takes(s) {
			l.Buckets = append(l.Buckets, Bucket{Offset: l.Size})
			if i > 0 && s.Role == Trained {
				l.Cuts, l.lastBucket = append(l.Cuts, l.Size), l.Size
			}
		}
		b := &l.Buckets[len(l.Buckets)-1]
		s.Offset, s.Bucket = b.Offset, len(l.Buckets)-1
		if n := len(b.Slots); n > 0 {
			s.Offset = b.Slots[n-1].Offset + Align(b.Slots[n-1].Size)
		}
		unit := Align(1) * l.shards()
		b.Size = (s.Offset + s.Size - b.Offset + unit - 1) / unit * unit
		if s.Role == Sparse && l.Zero == int(OfWeights) { // the slot is one shard of its bucket
			s.Offset, b.Size = b.Offset/l.Replicas, Align(s.Size)*l.Replicas
		}
		b.Slots = append(b.Slots, s)
		l.byName[s.Name], l.Size = s, b.Offset+b.Size
		if s.RowWidth > 0 {
			l.Tables = append(l.Tables, s)
		}
		for role := s.Role; role < Frozen; role++ {
			l.Ends[role] = l.Size
		}
	}
}

// Slot returns the place of the named parameter.
func (l *Layout) Slot(name string) (Slot, bool) {
	s, ok := l.byName[name]
	return s, ok
}

// SparseSize returns the number of this rank's weights whose role is Sparse.
func (l *Layout) SparseSize() int {
	size := l.Ends[Sparse] - l.Ends[Running]
	if l.Zero == int(OfWeights) {
		return size / l.Replicas
	}
	return size
}

// LastBucket returns where the last bucket starts.
func (l *Layout) LastBucket() int { return l.lastBucket }
