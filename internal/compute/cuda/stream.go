package cuda

import (
	"cmp"
	"unsafe"
)

// A Stream is a queue of work. After its first error it takes no more, and Wait reports that. The zero Stream has no
// device, and can only [Stream.Measure].
type Stream struct {
	// Workspace is what [Borrow] takes from, and Precision that of products, convolutions and attention.
	Workspace Span[byte]
	Precision Precision

	device *Device
	handle uintptr
	err    error
	blas   blasHandle
	dnn    dnnHandle
	event  Event // for After

	borrowed int
	// only, unless it is empty, names the one fused kernel or library that may take the place of plain kernels.
	only string
	arguments
	measuring
}

// NewStream returns a stream that is to be closed, even if it has failed.
func (d *Device) NewStream() *Stream {
	q := &Stream{device: d}
	q.err = cuStreamCreate.call(uintptr(unsafe.Pointer(&q.handle)), streamNonBlocking)
	return q
}

// Close releases a stream that has no work, and its workspace.
func (q *Stream) Close() {
	q.blas.close()
	q.dnn.close()
	q.event.Close()
	if q.Workspace.Free(); q.handle != 0 {
		_ = cuStreamDestroy.call(q.handle)
	}
}

func (q *Stream) working() bool {
	if q.measured != nil {
		return false
	}
	q.err = cmp.Or(q.device.Err(), q.err)
	return q.err == nil
}

// Err returns the first error so far.
func (q *Stream) Err() error { return q.err }

// Wait returns when all work is done.
func (q *Stream) Wait() error {
	if err := q.device.Err(); err != nil {
		return err
	}
	q.err = cmp.Or(q.err, cuStreamSynchronize.call(q.handle))
	return q.err
}

// Done reports whether Wait would return at once.
func (q *Stream) Done() bool { return int32(cuStreamQuery.raw(q.handle)) != notReady }

// An Event marks a place in a stream. The zero Event is ready for use.
type Event struct{ handle uintptr }

// Record puts an event at the end of the stream's work so far.
func (q *Stream) Record(e *Event) {
	if q.working() && e.handle == 0 {
		q.err = cuEventCreate.call(uintptr(unsafe.Pointer(&e.handle)), eventUntimed)
	}
	if q.working() {
		q.err = cuEventRecord.call(e.handle, q.handle)
	}
}

// WaitFor returns when the work before an event of the stream is done.
func (q *Stream) WaitFor(e *Event) error {
	if q.working() {
		q.err = cuEventSynchronize.call(e.handle)
	}
	return q.err
}

// Close releases the event.
func (e *Event) Close() {
	if e.handle != 0 {
		_ = cuEventDestroy.call(e.handle)
	}
}

// After holds the stream's later work back until another's work so far is done.
func (q *Stream) After(other *Stream) {
	other.Record(&other.event)
	if q.err = cmp.Or(q.err, other.err); q.working() {
		q.err = cuStreamWaitEvent.call(q.handle, other.event.handle, 0)
	}
}

// A Graph is a CUDA graph: work that one call replays.
type Graph struct{ handle uintptr }

// Capture makes the stream's work a graph, in place of doing it, until EndCapture.
func (q *Stream) Capture() {
	if q.working() {
		q.err = cuStreamBeginCapture.call(q.handle, captureThreadsAlone)
	}
}

// EndCapture returns the graph.
func (q *Stream) EndCapture() (g Graph) {
	var recorded uintptr
	if q.err = cmp.Or(q.err, cuStreamEndCapture.call(q.handle, uintptr(unsafe.Pointer(&recorded)))); q.err == nil {
		q.err = cuGraphInstantiate.call(uintptr(unsafe.Pointer(&g.handle)), recorded, 0)
	}
	if recorded != 0 {
		_ = cuGraphDestroy.call(recorded)
	}
	return g
}

// Replay adds a graph's work.
func (q *Stream) Replay(g Graph) {
	if q.working() {
		q.err = cuGraphLaunch.call(g.handle, q.handle)
	}
}

// Close releases the graph.
func (g Graph) Close() {
	if g.handle != 0 {
		_ = cuGraphExecDestroy.call(g.handle)
	}
}
