package cuda

import (
	"math"

	"github.com/gyre/gyre/internal/compute/dtype"
)

// Attention describes that of some tokens, whose sequences lie end to end.
type Attention struct {
	Tokens, Heads, KeyHeads, Size int
	// Ranges and Streams are what [Stream.AttentionRanges] gives. Seen is about how many keys a query sees.
	Ranges  Span[int32]
	Streams Span[uint64]
	Seen    int
	// These are for dropout, as in AttentionShape.
	FirstHead, Threshold int
	Boost                float32
}

// RangeRows is the number of values that [Stream.AttentionRanges] gives for each token.
const RangeRows = 6

// QKV has queries, keys and values, or their gradients, with a row for each token. The last two have one stride.
type QKV struct{ Q, K, V Matrix }

func (a Attention) extents(x QKV) (q, k, v Tensor) {
	keys := a.KeyHeads * a.Size
	return x.Q.extent(1, a.Tokens, a.Heads*a.Size), x.K.extent(1, a.Tokens, keys), x.V.extent(1, a.Tokens, keys)
}

func (a Attention) shape(x QKV) AttentionShape {
	return AttentionShape{
		Tokens: int32(a.Tokens), Heads: int32(a.Heads), Size: int32(a.Size), Group: int32(a.Heads / a.KeyHeads),
		QueryStride: int32(x.Q.Stride), KeyStride: int32(x.K.Stride), Scale: float32(1 / math.Sqrt(float64(a.Size))),
		FirstHead: int32(a.FirstHead), Threshold: int32(a.Threshold), Boost: a.Boost,
	}
}

// items returns those of a plain kernel that goes over so many heads.
func (a Attention) items(heads int) int { return a.Tokens * heads * ceilDiv(a.Size, 128) }

// fusedAttention is [Stream.fused] for a kernel that has so many matrix products, which it also counts.
func (q *Stream) fusedAttention(entry string, products int, a Attention, operands ...Tensor) *kernel {
	t := operands[0].Type
	k := q.fused(need{entry, t, a.Size, a.Threshold > 0}, a.Size%8 == 0 && areAligned(t, operands...))
	switch count := products * a.Tokens * a.Seen * a.Heads * a.Size; {
	case k == nil:
		q.multiplies(count, "")
	case t == dtype.BF16:
		q.multiplies(count, BF16)
	default: // for float32's accuracy
		q.multiplies(3*count, TF32)
	}
	return k
}

// Attend sets y to the attention's result, and saves a statistic of each head of each token.
func (q *Stream) Attend(a Attention, y, saved Tensor, x QKV) {
	s := a.shape(x)
	queries, keys, values := a.extents(x)
	if k := q.fusedAttention("attend", 2, a, y, queries, keys, values); k != nil {
		q.fusedAttend(k, a.Tokens, a.Heads, y, saved, queries, keys, values, a.Ranges, a.Streams, a.Tokens, a.Size,
			x.Q.Stride, x.K.Stride, int(s.Group), s.Scale, a.FirstHead, a.Threshold, a.Boost)
	} else {
		q.PlainAttend(a.items(a.Heads), y, saved, queries, keys, values, a.Ranges, a.Streams, s)
	}
}

// AttendGrad gives the gradients of the operands of [Stream.Attend].
func (q *Stream) AttendGrad(a Attention, grads QKV, dy, y, saved Tensor, x QKV) {
	defer q.Return(q.Borrowed())
	s, centres := a.shape(x), q.Borrow(dtype.Float32, saved.Len)
	queries, keys, values := a.extents(x)
	dq, dk, dv := a.extents(grads)
	if k := q.fusedAttention("attend_query_grad", 3, a, dq, dy, y, queries, keys, values); k != nil {
		q.fusedAttendQueryGrad(k, a.Tokens, a.Heads, dq, centres, dy, y, saved, queries, keys, values, a.Ranges,
			a.Streams, a.Tokens, a.Size, x.Q.Stride, x.K.Stride, grads.Q.Stride, int(s.Group), s.Scale, a.FirstHead,
			a.Threshold, a.Boost)
	} else {
		q.PlainQueryGrad(a.items(a.Heads), dq, centres, dy, y, saved, queries, keys, values, a.Ranges, a.Streams, s,
			grads.Q.Stride)
	}
	if k := q.fusedAttention("attend_key_grad", 4, a, dk, dv, dy, queries, keys, values); k != nil {
		q.fusedAttendKeyGrad(k, a.Tokens, a.KeyHeads, dk, dv, centres, dy, saved, queries, keys, values, a.Ranges,
			a.Streams, a.Tokens, a.Size, x.Q.Stride, x.K.Stride, grads.K.Stride, int(s.Group), s.Scale, a.FirstHead,
			a.Threshold, a.Boost)
	} else {
		q.PlainKeyGrad(a.items(a.KeyHeads), dk, dv, centres, dy, saved, queries, keys, values, a.Ranges, a.Streams, s,
			grads.K.Stride)
	}
}

// AttendCached adds the keys and the values to the KV caches of the tokens' sequences, and attends to those. A cache
// has a row of so many floats for each position, in which this layer's start at a place.
func (q *Stream) AttendCached(a Attention, y Tensor, x QKV, place, row int, tokens Span[Token], pass Span[Pass]) {
	s, width := a.shape(x), a.KeyHeads*a.Size
	queries, keys, values := a.extents(x)
	q.ExtendCaches(a.Tokens*width, keys, values, tokens, width, x.K.Stride, place, row, pass)
	s.KeyStride = int32(row)
	q.AttendToCache(a.items(a.Heads), y, queries, a.Ranges, s, tokens, place, pass)
}

// RoPE turns so many heads of each token by its [Stream.Angles], or with direction -1 back. y may be x.
func (q *Stream) RoPE(a Attention, y, x Matrix, heads int, angles Tensor, direction float32) {
	to, from, half := y.extent(1, a.Tokens, heads*a.Size), x.extent(1, a.Tokens, heads*a.Size), a.Size/2
	fits := a.Size%8 == 0 && areAligned(to.Type, to, from)
	if k := q.fused(need{entry: "rope", dtype: to.Type, size: a.Size}, fits); k != nil {
		q.fusedRope(k, a.Tokens, 1, to, from, angles, a.Tokens, heads, half, y.Stride, x.Stride, direction)
	} else {
		q.Turn(a.Tokens*heads*half, to, from, angles, heads, half, y.Stride, x.Stride, direction)
	}
}
