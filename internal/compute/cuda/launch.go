package cuda

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dtype"
)

// A kernel is a plain one, or a variant of a fused one. gen lists them all.
type kernel struct {
	name           string
	threads, items int // of a block

	// These are for a variant. Its family has it with its gradients, which are checked together. size is the widest row
	// or head that it takes, and others is how many tokens attention's items meet at a time.
	entry, family    string
	others           int
	dtype            dtype.Type
	size, capability int
	dropout          bool
	shared           int // bytes of shared memory
	hidden           int // null pointers that follow its own parameters

	// A process has one device, on which function is the loaded kernel.
	function uintptr
	launched atomic.Bool
}

// arguments are those of the next launch. They are in values[:filled], and pointers has the address of each.
type arguments struct {
	values   [64]uint64
	filled   int
	pointers []uintptr
}

// put adds an argument to the next launch. The stream is on the heap, so its address holds.
func put[T any](q *Stream, value T) {
	room := q.values[q.filled : q.filled+(sizeOf[T](1)+7)/8]
	*(*T)(unsafe.Pointer(&room[0])) = value
	q.filled, q.pointers = q.filled+len(room), append(q.pointers, uintptr(unsafe.Pointer(&room[0])))
}

func putSpan[T any](q *Stream, s Span[T], how access) {
	q.touch(s.address, sizeOf[T](s.Len), how)
	put(q, s.address)
}

// putTensor passes a pointer to one type.
func putTensor(q *Stream, t Tensor, want dtype.Type, how access) {
	if t.Type != want && t.Len > 0 {
		panic(fmt.Sprintf("cuda: a %v tensor is passed as %v", t.Type, want))
	}
	q.touchTensor(t, how)
	put(q, t.address)
}

// putValues passes a tensor with its type, as src/values.cuh has it.
func putValues(q *Stream, t Tensor, how access) {
	q.touchTensor(t, how)
	put(q, [2]uint64{t.address, uint64(t.Type)})
}

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// launch starts a kernel on the arguments that have been put. Its grid has enough blocks for the items, in each of so
// many layers.
func (q *Stream) launch(k *kernel, items, layers int) {
	if items > MaxValues {
		q.err = cmp.Or(q.err, fault.Inputf("the GPU's kernel %s would have over %d values; lower the batch (--batch)",
			k.name, MaxValues))
	}
	for range k.hidden {
		put(q, uint64(0))
	}
	if items > 0 && q.working() {
		k.launched.Store(true)
		q.err = cuLaunchKernel.call(k.function, uintptr(ceilDiv(items, k.items)), uintptr(layers), 1,
			uintptr(k.threads), 1, 1, uintptr(k.shared), q.handle, uintptr(unsafe.Pointer(&q.pointers[0])), 0)
	}
	q.endLaunch(k.name, items > 0)
	q.filled, q.pointers = 0, q.pointers[:0]
}
