package ops

import (
	"slices"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// A Cache is a sequence's KV cache: the keys and values of its first Len positions. The zero value is empty.
type Cache struct {
	// Len is for the caller to advance after a pass. A pass overwrites whatever lies beyond it.
	Len int
	// Ticket, unless it is zero, says that a GPU has the keys and values, and which they are there.
	Ticket uint64

	layers [][]cachedHead
}

// A cachedHead has a row for each position. The keys are turned and scaled.
type cachedHead struct{ keys, values []float32 }

// CachedAttention is a packed, causal [Attention] whose sequences go on from the frame's Caches, to which it adds. It
// has one result.
type CachedAttention struct {
	Of    Attention
	Layer int
}

// Run implements Op.
func (o CachedAttention) Run(f *Frame, out, in []Tensor) error {
	longest := 0
	for i, c := range f.Caches {
		for len(c.layers) <= o.Layer {
			c.layers = append(c.layers, nil)
		}
		if c.layers[o.Layer] == nil {
			c.layers[o.Layer] = make([]cachedHead, o.Of.keyHeads())
		}
		longest = max(longest, c.Len+f.Starts[i+1]-f.Starts[i])
	}
	a, operands, y := o.Of.begin(f, o.Of.T, longest), o.Of.parts(in), o.Of.result(out[0])
	a.each(func(h head) {
		cache := f.Caches[h.sequence]
		own, past := &cache.layers[o.Layer][h.key], cache.Len
		extend := func(rows *[]float32, p *part) (all, added kernel.Matrix) {
			*rows = slices.Grow((*rows)[:past*h.size], h.length*h.size)[:(past+h.length)*h.size]
			all = kernel.Dense(*rows, past+h.length, h.size)
			return all, h.fetch(rowsOf(all, past, all.Rows), p, 0, h.length)
		}
		h.reserve(2*queryBlock, past+h.length)
		k, added := extend(&own.keys, &operands.k)
		v, _ := extend(&own.values, &operands.v)
		if h.scaled(h.turned(added, past)); h.length == 1 {
			h.step(&y, &operands.q, k, v)
		} else {
			h.forward(&y, nil, &operands, k, v)
		}
	})
	a.sequences.clearPadding(out...)
	return nil
}

// step is forward for one position. The heads that share the keys take the place of a block of queries.
func (h *head) step(out, queries *part, k, v kernel.Matrix) {
	position := k.Rows - 1
	if h.Window > 0 && k.Rows > h.Window {
		k, v = rowsOf(k, k.Rows-h.Window, k.Rows), rowsOf(v, v.Rows-h.Window, v.Rows)
	}
	q, y, scores := h.matrix(queryBlock), h.matrix(queryBlock), h.tile(k.Rows)
	for end := h.query + h.group; h.query < end; h.query += queryBlock {
		q.Rows = min(queryBlock, end-h.query)
		y.Rows = q.Rows
		heads := func(p *part) kernel.Matrix {
			m := h.within(&h.place, p, 0, 1)
			m.Rows, m.Stride = q.Rows, h.size
			return m
		}
		tile := kernel.Dense(scores, k.Rows, q.Rows)
		copyMatrix(q, heads(queries))
		h.angles.turn(q, h.spare, position, 0, false)
		h.on.Solo.MatMul(tile, k, q.T(), kernel.Epilogue{})
		h.exponentiate(tile)
		h.on.Solo.MatMul(y, tile.T(), v, kernel.Epilogue{})
		copyMatrix(heads(out), h.normalize(y))
	}
}

// ReadsBF16 implements Mixed.
func (CachedAttention) ReadsBF16(int) bool { return true }

// WritesBF16 implements Mixed.
func (CachedAttention) WritesBF16(int) bool { return true }

// MatVec is a [MatMul] with TransB and no epilogue, for a row from each of the frame's few sequences. It reads the
// weight where it lies. The rows of padding get zeros.
type MatVec struct{ Of MatMul }

// Run implements Op.
func (o MatVec) Run(f *Frame, out, in []Tensor) error {
	p, rows := o.Of, len(f.Starts)-1
	var bias []float32
	if p.Bias {
		bias = in[2].F32()
	}
	f.Threads.MatVec(
		out[0].Matrix(rows, p.N, false),
		in[0].Matrix(rows, p.K, false),
		in[1].Matrix(p.K, p.N, true),
		bias,
	)
	out[0].clearFrom(rows * p.N)
	return nil
}
