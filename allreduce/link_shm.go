package allreduce

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// A segment is the memory of one link: a queue of chunks with one writer and one
// reader, mapped by both. Go's atomics order the plain accesses to the slots on
// every architecture, between processes as within one.
type segment struct {
	writer, reader side
	slots          [sharedSlots]struct {
		header [cacheLine]byte
		chunk  [chunkSize]byte
	}
}

const (
	segmentSize = int(unsafe.Sizeof(segment{}))
	// cacheLine is two lines of most processors, which fetch them in pairs.
	cacheLine = 128
)

// A side is what one end of a link shows the other.
type side struct {
	count  atomic.Uint32 // of chunks written or read; it wraps around
	_      [cacheLine - 4]byte
	asleep atomic.Uint32 // a futex, which is 1 while this end may be sleeping
	_      [cacheLine - 4]byte
}

func (s *side) wake() {
	if s.asleep.Load() == 1 && s.asleep.Swap(0) == 1 {
		futexWake(&s.asleep)
	}
}

// A wait spins before it sleeps, since waking a thread takes longer than most
// waits last. But spinning is pure loss while the peer has no core, so the
// allowance halves whenever it runs out and doubles whenever it does not. Now
// and then a wait gets longer than a wake-up takes, to see if things have changed.
const (
	minSpin    = 2 * time.Microsecond
	maxSpin    = 400 * time.Microsecond
	probeSpin  = 100 * time.Microsecond
	probeEvery = 64
)

// shmEnd is what the two ends have in common.
type shmEnd struct {
	memory      *segment
	own, peer   *side
	count       uint32 // own.count
	interrupted atomic.Bool
	spin        time.Duration
	waits       uint
}

// waitWhile waits as long as the peer's count is blocked.
func (e *shmEnd) waitWhile(blocked uint32) error {
	ready := func() bool { return e.peer.count.Load() != blocked || e.interrupted.Load() }
	if !ready() && !e.spinUntil(ready) {
		// Either the waker sees asleep set, or this side sees what the waker did before it looked. That needs Swap
		// on both sides: under the race detector, a Store to mapped memory may be passed by the Load after it.
		for e.own.asleep.Swap(1); !ready(); e.own.asleep.Swap(1) {
			futexWait(&e.own.asleep, 1)
		}
		e.own.asleep.Store(0)
	}
	if e.interrupted.Load() {
		return errInterrupted
	}
	return nil
}

func (e *shmEnd) spinUntil(ready func() bool) bool {
	allowance := e.spin
	if e.waits++; e.waits%probeEvery == 0 {
		allowance = max(allowance, probeSpin)
	}
	for start := time.Now(); !ready(); {
		if time.Since(start) > allowance {
			e.spin = max(e.spin/2, minSpin)
			return false
		}
	}
	e.spin = min(2*allowance, maxSpin)
	return true
}

// advance hands the current slot to the peer.
func (e *shmEnd) advance() {
	e.count++
	e.own.count.Swap(e.count) // see waitWhile
	e.peer.wake()
}

func (e *shmEnd) interrupt() {
	e.interrupted.Store(true)
	e.own.wake()
}

func (e *shmEnd) close() { e.memory.unmap() }

type shmSender struct{ shmEnd }

func newShmSender(s *segment) *shmSender {
	return &shmSender{shmEnd{memory: s, own: &s.writer, peer: &s.reader, spin: maxSpin}}
}

func (o *shmSender) reserve() ([]byte, error) {
	return o.memory.slots[o.count%sharedSlots].chunk[:], o.waitWhile(o.count - sharedSlots)
}

func (o *shmSender) send(h header, chunk []byte) {
	slot := &o.memory.slots[o.count%sharedSlots]
	h.put(slot.header[:])
	place(slot.chunk[:], chunk)
	o.advance()
}

// flush has nothing to wait for: the reader's own mapping keeps the memory alive.
func (o *shmSender) flush() {}

type shmReceiver struct {
	shmEnd
	fragments [1][]byte
}

func newShmReceiver(s *segment) *shmReceiver {
	return &shmReceiver{shmEnd: shmEnd{memory: s, own: &s.reader, peer: &s.writer, spin: maxSpin}}
}

func (in *shmReceiver) receive() (header, [][]byte, error) {
	if err := in.waitWhile(in.count); err != nil {
		return header{}, nil, err
	}
	slot := &in.memory.slots[in.count%sharedSlots]
	h, err := parseHeader(slot.header[:])
	in.fragments[0] = slot.chunk[:h.size]
	return h, in.fragments[:], err
}

func (in *shmReceiver) release() { in.advance() }
