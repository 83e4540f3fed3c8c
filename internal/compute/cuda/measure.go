package cuda

import (
	"cmp"
	"slices"
)

// A Measurement says what some work needs.
type Measurement struct {
	Workspace int // in bytes
	Launches  []Launch
}

// A Launch is one of a kernel, or a call of a library.
type Launch struct {
	Name string
	// Bytes counts each value that it reads, and each that it writes, once.
	Bytes int64
	// Operations counts the multiplications and additions of its matrix products, which are in a Precision.
	Operations int64
	Precision  Precision
}

type measuring struct {
	measured *Measurement // nil unless the stream is measuring
	next     Launch
	read     []uint64 // the addresses that next reads
	unplaced uint64   // counts the made-up addresses
}

// Measure returns what some work needs, without doing it. A stream with no device takes it that every fused kernel
// passes its check, and that cuDNN is there.
func (q *Stream) Measure(work func()) (m Measurement, err error) {
	before := q.err
	q.measured = &m
	work()
	err, q.err, q.measured = q.err, before, nil
	return m, err
}

// An access is what a kernel does with an operand.
type access int

const (
	reads access = iota
	writes
	updates
)

func (q *Stream) touch(address uint64, bytes int, how access) {
	if q.measured == nil || how == reads && slices.Contains(q.read, address) {
		return
	} else if how == reads {
		q.read = append(q.read, address)
	}
	q.next.Bytes += int64(bytes) * max(int64(how), 1)
}

func (q *Stream) touchTensor(t Tensor, how access) {
	q.touch(t.address, t.Type.Bytes(cmp.Or(t.used, t.Len)), how)
}

// multiplies says that the next launch has so many multiply-adds.
func (q *Stream) multiplies(count int, p Precision) {
	q.next.Operations, q.next.Precision = 2*int64(count), p
}

func (q *Stream) endLaunch(name string, counts bool) {
	if q.next.Name = name; q.measured != nil && counts {
		q.measured.Launches = append(q.measured.Launches, q.next)
	}
	q.next, q.read = Launch{}, q.read[:0]
}
