package plan

import (
	"cmp"

	"github.com/gyre/gyre/internal/kernel"
)

// bucketFloats is the size, 1 MiB, from which a bucket is worth a collective of its own.
const bucketFloats = 1 << 18

// Slot is a parameter's place among the weights, and its gradient's among the gradients.
type Slot struct {
	Name         string
	Offset, Size int
	Role         Role
}

// A Role says what changes a parameter. A layout has them in this order.
type Role uint8

// The roles.
const (
	Trained Role = iota // by its gradient
	Staged              // by a statistic of the forward pass
	Frozen
)

// Layout places a model's parameters in one flat buffer and cuts it into buckets. All of the
// model's plans share it. Sizes are in floats, with the zeros that align each slot.
type Layout struct {
	Size int
	Ends [Frozen]int // where the parameters of a role end
	Cuts []int       // where each bucket but the last ends

	slots  []Slot // that are trained
	byName map[string]Slot
	open   int // where the last bucket starts
}

// Add appends a parameter. Add the trained ones in the order in which their gradients are completed.
func (l *Layout) Add(name string, size int, role Role) {
	if l.byName == nil {
		l.byName = map[string]Slot{}
	}
	s := Slot{name, l.Size, size, role}
	if role == Trained {
		if l.slots = append(l.slots, s); l.Size-l.open >= bucketFloats {
			l.Cuts, l.open = append(l.Cuts, l.Size), l.Size
		}
	}
	l.byName[name] = s
	l.Size += Align(size)
	for ; role < Frozen; role++ {
		l.Ends[role] = l.Size
	}
}

// Slot returns the place of the named parameter.
func (l *Layout) Slot(name string) (Slot, bool) {
	s, ok := l.byName[name]
	return s, ok
}

// LastBucket returns where the last bucket starts.
func (l *Layout) LastBucket() int { return l.open }

// Reducer is that of package model.
type Reducer interface {
	Start(bucket []float32)
	Wait() error
}

// ReduceLast sums the last bucket of some gradients, unless the passes failed, and waits for all. The statistics
// follow the gradients, and then room for the tally. Compression spares both.
func (l *Layout) ReduceLast(r Reducer, gradients, tally []float32, failure error) error {
	copy(gradients[l.Ends[Staged]:], tally)
	switch sparing, ok := r.(interface{ StartExact(bucket []float32, n int) }); {
	case failure != nil:
	case ok:
		sparing.StartExact(gradients[l.open:], len(gradients)-l.Ends[Trained])
	default:
		r.Start(gradients[l.open:])
	}
	err := r.Wait()
	copy(tally, gradients[l.Ends[Staged]:])
	return cmp.Or(failure, err)
}

// An Update is a step of one of two optimizers. It also moves the statistics a share of the way to the batch's.
type Update struct {
	Adam  *kernel.AdamStep
	SGD   *kernel.SGDStep
	Share float32
}
