package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
)

// A Span is values in the GPU's memory. The zero Span is an absent operand.
type Span[T any] struct {
	address uint64
	Len     int
}

// Floats is the commonest Span. Kernels take it as a [Tensor].
type Floats = Span[float32]

func sizeOf[T any](n int) int { return n * int(unsafe.Sizeof(*new(T))) }

// Slice returns the values from lo to hi-1.
func (s Span[T]) Slice(lo, hi int) Span[T] {
	if lo < 0 || hi < lo || hi > s.Len {
		panic(fmt.Sprintf("cuda: [%d:%d] of %d values", lo, hi, s.Len))
	}
	return Span[T]{s.address + uint64(sizeOf[T](lo)), hi - lo}
}

// Address is for a kernel that finds the span through a [Pass].
func (s Span[T]) Address() uint64 { return s.address }

// From returns the values from lo on.
func (s Span[T]) From(lo int) Span[T] { return s.Slice(lo, s.Len) }

// As views a span as values of another type.
func As[To, From any](s Span[From]) Span[To] {
	return Span[To]{s.address, sizeOf[From](s.Len) / sizeOf[To](1)}
}

// Unplaced returns a span with a made-up address, for a stream that is measuring.
func Unplaced[T any](q *Stream, n int) Span[T] {
	q.unplaced++
	return Span[T]{(q.unplaced%(1<<20) + 1) << 40, n}
}

// Allocate returns n values that may be anything. If they do not fit, the error says what they were for.
func Allocate[T any](n int, what string) (Span[T], error) {
	s := Span[T]{Len: n}
	if n == 0 {
		return s, nil
	}
	err := cuMemAlloc.call(uintptr(unsafe.Pointer(&s.address)), uintptr(sizeOf[T](n)))
	if errors.Is(err, errNoMemory) {
		var free, total uint64
		_ = cuMemGetInfo.call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
		err = fault.Inputf("%w: %s more is needed, and %s of %s is free; it is for %s", errNoMemory,
			resource.Size(float64(sizeOf[T](n))), resource.Size(float64(free)), resource.Size(float64(total)), what)
	}
	if err != nil {
		return Span[T]{}, err
	}
	return s, nil
}

// Free releases what Allocate returned, if anything. No stream may still have work for it.
func (s *Span[T]) Free() {
	if s.address != 0 {
		_ = cuMemFree.call(uintptr(s.address)) // only a lost context refuses, and that takes its memory along
	}
	*s = Span[T]{}
}

// Pinned is memory of the host that streams can copy to and from while they work.
type Pinned[T any] []T

// Pin returns n values that may be anything.
func Pin[T any](n int) (Pinned[T], error) {
	var address uintptr
	err := cuMemAllocHost.call(uintptr(unsafe.Pointer(&address)), uintptr(sizeOf[T](max(n, 1))))
	if errors.Is(err, errNoMemory) {
		return nil, fault.Inputf("the host's memory is full: CUDA could not pin the %s more that is needed; "+
			"free some, or use a smaller model or batch (--batch)", resource.Size(float64(sizeOf[T](n))))
	} else if err != nil {
		return nil, fmt.Errorf("pinning %s of the host's memory: %w", resource.Size(float64(sizeOf[T](n))), err)
	}
	return foreign[T](address, max(n, 1))[:n], nil
}

// Free is like [Span.Free].
func (p *Pinned[T]) Free() {
	if *p != nil {
		_ = cuMemFreeHost.call(uintptr(unsafe.Pointer(unsafe.SliceData(*p))))
	}
	*p = nil
}

// Upload has a stream fill dst. src must not change until that is done.
func Upload[T any](q *Stream, dst Span[T], src Pinned[T]) {
	if dst = dst.Slice(0, len(src)); q.working() && len(src) > 0 {
		q.err = cuMemcpyHtoDAsync.call(uintptr(dst.address), uintptr(unsafe.Pointer(&src[0])),
			uintptr(sizeOf[T](len(src))), q.handle)
	}
}

// Download has a stream fill dst.
func Download[T any](q *Stream, dst Pinned[T], src Span[T]) {
	if src = src.Slice(0, len(dst)); q.working() && len(dst) > 0 {
		q.err = cuMemcpyDtoHAsync.call(uintptr(unsafe.Pointer(&dst[0])), uintptr(src.address),
			uintptr(sizeOf[T](len(dst))), q.handle)
	}
}

// Borrow takes n values of a stream's workspace, until [Stream.Return].
func Borrow[T any](q *Stream, n int) Span[T] {
	const alignment = 256
	from := q.borrowed
	q.borrowed += (sizeOf[T](n) + alignment - 1) / alignment * alignment
	if q.measured != nil {
		q.measured.Workspace = max(q.measured.Workspace, q.borrowed)
		return Unplaced[T](q, n)
	}
	return As[T](q.Workspace.Slice(from, from+sizeOf[T](n)))
}

// Borrowed is the argument for Return that gives back all that is borrowed from now on.
func (q *Stream) Borrowed() int { return q.borrowed }

// Return gives workspace back. The stream's order keeps later work from disturbing earlier.
func (q *Stream) Return(borrowed int) { q.borrowed = borrowed }
