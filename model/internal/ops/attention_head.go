package ops

import (
	"math"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// This file has attention's arithmetic on a CPU. A tile of scores has a row for each key and a column for each query,
// which makes the softmax element-wise.

const (
	queryBlock = 32
	// keyBlock is the most keys of a tile in the backward pass. They stay in the second-level cache, with their values
	// and the gradients of both. It is a multiple of queryBlock.
	keyBlock = 256
	// folded is how many rows of a tile the softmax takes as one, since a single row is too short to be fast.
	folded = 8
)

// causalMask hides a block's keys from the queries before them.
var causalMask = func() []float32 {
	mask := make([]float32, queryBlock*queryBlock)
	for i := range mask {
		if i%queryBlock < i/queryBlock {
			mask[i] = float32(math.Inf(-1))
		}
	}
	return mask
}()

// A part is the columns of a tensor that have the queries, the keys or the values, or some result of that shape.
type part struct {
	Tensor
	stride, offset int
	// shared says that it has a head for each key, and not for each query.
	shared bool
}

type qkv struct{ q, k, v part }

// A place is one head of keys in one sequence, and the current one of the heads of queries that share it.
type place struct{ sequence, start, length, key, query int }

// A head works on a place, on one thread.
type head struct {
	*attending
	place
	next place // its length is 0 if there is none
	on   *kernel.Thread

	room, spare, top, sum, mask []float32
}

// attending is what the heads of one run of an operation share.
type attending struct {
	Attention
	f           *Frame
	sequences   sequences
	size, group int // the values in a query, and the heads of queries for each of keys
	scale       float32
	angles      *angles
}

// begin takes the number of all positions, and of those that rotary embeddings must cover.
func (o Attention) begin(f *Frame, positions, longest int) *attending {
	a := taskOf[attending](f)
	*a = attending{Attention: o, f: f, sequences: f.sequences(o.Packed, o.T, positions), size: o.Width / o.Heads}
	a.group, a.scale = o.Heads/o.keyHeads(), float32(1/math.Sqrt(float64(a.size)))
	a.angles = f.angles(o.Rotary, a.size, max(longest, a.sequences.longest()))
	return a
}

// each visits the places.
func (a *attending) each(work func(h head)) {
	a.f.Threads.Each(a.sequences.count*a.keyHeads(), func(index int, on *kernel.Thread) {
		if h := (head{attending: a, place: a.place(index), next: a.place(index + 1), on: on}); h.length > 0 {
			work(h)
		}
	})
}

func (a *attending) place(index int) (p place) {
	if p.sequence, p.key = index/a.keyHeads(), index%a.keyHeads(); p.sequence < a.sequences.count {
		p.start, p.length = a.sequences.span(p.sequence)
	}
	p.query = p.key * a.group
	return p
}

// reserve leaves room for matrices of so many rows in all, for two tiles of so many keys, and for a value for each
// query.
func (h *head) reserve(rows, keys int) {
	tile := (keys + folded) * queryBlock
	h.room = h.on.Floats((rows+queryBlock)*h.size + 3*tile + 2*folded*queryBlock + h.group*h.length + slack)
	h.spare, h.mask = carve(&h.room, queryBlock*h.size), carve(&h.room, tile)
	h.top, h.sum = carve(&h.room, folded*queryBlock), carve(&h.room, folded*queryBlock)
}

// matrix takes room for so many queries, keys or values.
func (h *head) matrix(rows int) kernel.Matrix {
	return kernel.Dense(carve(&h.room, rows*h.size), rows, h.size)
}

// tile takes room for the scores of so many keys.
func (h *head) tile(keys int) []float32 { return carve(&h.room, (keys+folded)*queryBlock) }

// within views a place's columns in a part, at the positions from lo to hi-1.
func (h *head) within(at *place, p *part, lo, hi int) kernel.Matrix {
	m, column := p.Matrix(hi-lo, p.stride, false), at.query
	if m.Cols = h.size; p.shared {
		column = at.key
	}
	return skip(m, (at.start+lo)*p.stride+p.offset+column*h.size)
}

// fetch copies what within views to the first rows of a matrix, and returns those.
func (h *head) fetch(to kernel.Matrix, p *part, lo, hi int) kernel.Matrix {
	to.Rows = hi - lo
	copyMatrix(to, h.within(&h.place, p, lo, hi))
	return to
}

// store undoes fetch.
func (h *head) store(from kernel.Matrix, p *part, lo int) {
	copyMatrix(h.within(&h.place, p, lo, lo+from.Rows), from)
}

// warm prefetches what within views, for a block of positions from lo on. Those past the end are the next place's. The
// calls are spread among the products, which hide their latency.
func (h *head) warm(p *part, lo int) {
	at := &h.place
	if lo >= h.length {
		at, lo = &h.next, lo-h.length
	}
	// Later positions do without: their products are long beside the copies, and would push the rows out of the cache.
	if lo < min(keyBlock, at.length) {
		h.on.PrefetchRows(h.within(at, p, lo, min(lo+queryBlock, at.length)))
	}
}

// scaled multiplies a matrix with no gaps by the factor of the scores.
func (h *head) scaled(m kernel.Matrix) kernel.Matrix {
	kernel.Scale(contents(m), contents(m), h.scale)
	return m
}

// turned applies the rotary embedding to rows that are at a position and those after it. unturned is its gradient.
func (h *head) turned(m kernel.Matrix, first int) kernel.Matrix {
	h.angles.turn(m, h.spare, first, 1, false)
	return m
}

func (h *head) unturned(m kernel.Matrix, first int) kernel.Matrix {
	h.angles.turn(m, h.spare, first, 1, true)
	return m
}

func (h *head) multiply(c, a, b kernel.Matrix, e kernel.Epilogue) { h.f.matMul(h.on.Solo, c, a, b, e) }

// hide masks the keys of a tile that its queries do not see. The first of each are at the given positions.
func (h *head) hide(tile kernel.Matrix, key, query int) {
	n := tile.Cols
	if !h.Bidirectional && key+tile.Rows > query { // the last keys are at the positions of the queries
		last := strided(tile.Data[(tile.Rows-n)*n:], n)
		kernel.Grid{Rows: n, Cols: n}.Add(last, last, strided(causalMask, queryBlock))
	}
	for row := 0; h.Window > 0 && row < tile.Rows && key+row+h.Window < query+n; row++ {
		fill(contents(rowsOf(tile, row, row+1))[max(key+row+h.Window-query, 0):], float32(math.Inf(-1)))
	}
}

// dropout returns the factors of such a tile's weights, or nil if there is no dropout.
func (h *head) dropout(tile kernel.Matrix, key, query int) []float32 {
	if h.Dropout.P == 0 {
		return nil
	}
	mask, stream := h.mask[:tile.Rows*tile.Cols], h.Dropout.streamOf(h.f, h.sequence, max(h.f.PerRow, 1))
	drawMask(mask, stream.Sub(uint64(h.FirstHead+h.query)).Sub(uint64(query)), key*tile.Cols, h.Dropout.threshold())
	kernel.Scale(mask, mask, float32(1/(1-h.Dropout.P)))
	return mask
}

// exponentiate subtracts each column's largest score from a tile and takes the exponentials. It leaves those largest
// scores and the columns' sums at the start of h.top and h.sum.
func (h *head) exponentiate(tile kernel.Matrix) {
	n, top, sum := tile.Cols, h.top, h.sum
	all, rest := kernel.Grid{Rows: ceilDiv(tile.Rows, folded), Cols: folded * n}, kernel.Grid{Rows: folded - 1, Cols: n}
	if padding := tile.Data[tile.Rows*n : all.Rows*all.Cols]; len(padding) > 0 {
		fill(padding, float32(math.Inf(-1)))
	}
	scores := strided(tile.Data, all.Cols)
	copy(top, tile.Data[:all.Cols])
	all.Max(single(top), scores, single(top))
	rest.Max(single(top), strided(top[n:], n), single(top))
	rest.Copy(strided(top[n:], n), single(top))
	clear(sum)
	all.Exp(scores, single(sum), single(top))
	rest.Add(single(sum), strided(sum[n:], n), single(sum))
}

// normalize divides each row of a result by the sum of its weights.
func (h *head) normalize(y kernel.Matrix) kernel.Matrix {
	for i := range y.Rows {
		row := contents(rowsOf(y, i, i+1))
		kernel.Scale(row, row, 1/h.sum[i])
	}
	return y
}

// savedOf returns the current head of queries' share of the saved statistics.
func (h *head) savedOf(saved []float32) []float32 {
	return saved[h.start*h.Heads+h.query*h.length:][:h.length]
}

// forward takes keys that are turned and scaled. The last of them are at the positions of the queries. saved may be
// nil. It needs room for two blocks of queries.
func (h *head) forward(out *part, saved []float32, in *qkv, k, v kernel.Matrix) {
	q, y, scores, past := h.matrix(queryBlock), h.matrix(queryBlock), h.tile(k.Rows), k.Rows-h.length
	for h.query = h.key * h.group; h.query < (h.key+1)*h.group; h.query++ {
		for lo := 0; lo < h.length; lo += queryBlock {
			hi := min(lo+queryBlock, h.length)
			seen := past + hi
			if h.Bidirectional {
				seen = k.Rows
			}
			tile, y := kernel.Dense(scores, seen, hi-lo), rowsOf(y, 0, hi-lo)
			q := h.turned(h.fetch(q, &in.q, lo, hi), past+lo)
			h.warm(out, lo)
			h.multiply(tile, rowsOf(k, 0, seen), q.T(), kernel.Epilogue{})
			h.hide(tile, 0, past+lo)
			h.warm(&in.q, hi)
			h.exponentiate(tile)
			if mask := h.dropout(tile, 0, lo); mask != nil {
				kernel.Mul(contents(tile), contents(tile), mask)
			}
			h.warm(&in.k, h.length+lo)
			h.multiply(y, tile.T(), rowsOf(v, 0, seen), kernel.Epilogue{})
			h.warm(&in.v, h.length+lo)
			for i := 0; i < y.Rows && saved != nil; i++ {
				h.savedOf(saved)[lo+i] = -h.top[i] - float32(math.Log(float64(h.sum[i])))
			}
			h.store(h.normalize(y), out, lo)
		}
	}
}

// backward takes a block of keys at a time, with each block of the queries that see them.
func (h *head) backward(grads, in *qkv, dOut, out *part, saved []float32) {
	keys := min(h.length, keyBlock)
	h.reserve(h.group*h.length+4*keys+3*queryBlock, keys)
	k, v, dk, dv, dqs := h.matrix(keys), h.matrix(keys), h.matrix(keys), h.matrix(keys), h.matrix(h.group*h.length)
	q, y, dy := h.matrix(queryBlock), h.matrix(queryBlock), h.matrix(queryBlock)
	first, second := h.tile(keys), h.tile(keys)
	// For each query this has minus the weighted mean of its weights' gradients.
	allCentres, adding := carve(&h.room, h.group*h.length), kernel.Epilogue{Accumulate: true}
	for from := 0; from < h.length; from += keys {
		to, earliest := min(from+keys, h.length), from
		if h.Bidirectional {
			earliest = 0
		}
		h.scaled(h.turned(h.fetch(k, &in.k, from, to), from))
		h.fetch(v, &in.v, from, to)
		clear(dk.Data)
		clear(dv.Data)
		for member := range h.group {
			h.query = h.key*h.group + member
			dq, centres := rowsOf(dqs, member*h.length, (member+1)*h.length), allCentres[member*h.length:]
			for lo := earliest; lo < h.length; lo += queryBlock {
				hi, seen := min(lo+queryBlock, h.length), to-from
				if !h.Bidirectional {
					seen = min(hi, to) - from
				}
				q, dy := h.turned(h.fetch(q, &in.q, lo, hi), lo), h.fetch(dy, dOut, lo, hi)
				if from == 0 {
					h.fetch(y, out, lo, hi)
					for i := range dy.Rows {
						centres[lo+i] = -kernel.Dot(contents(rowsOf(dy, i, i+1)), contents(rowsOf(y, i, i+1)))
					}
				}
				weights, dScores := kernel.Dense(first, seen, hi-lo), kernel.Dense(second, seen, hi-lo)
				h.warm(&in.q, hi)
				h.multiply(weights, rowsOf(k, 0, seen), q.T(), kernel.Epilogue{Bias: h.savedOf(saved)[lo:hi]})
				h.warm(dOut, hi)
				h.hide(weights, from, lo)
				kernel.Exp(contents(weights), contents(weights))
				h.warm(out, hi)
				h.scoresGrad(dScores, weights, rowsOf(v, 0, seen), dy, centres[lo:hi], h.dropout(weights, from, lo))
				h.warm(&in.k, h.length+lo)
				h.multiply(rowsOf(dv, 0, seen), weights, dy, adding)
				h.warm(&in.v, h.length+lo)
				h.multiply(rowsOf(dk, 0, seen), dScores, q, adding)
				h.warm(&grads.q, lo)
				h.multiply(rowsOf(dq, lo, hi), dScores.T(), rowsOf(k, 0, seen), kernel.Epilogue{Accumulate: from > 0})
				if to == h.length || !h.Bidirectional && hi <= to { // no later key is seen
					h.store(h.unturned(rowsOf(dq, lo, hi), lo), &grads.q, lo)
				}
			}
		}
		h.store(h.unturned(h.scaled(rowsOf(dk, 0, to-from)), from), &grads.k, from)
		h.store(rowsOf(dv, 0, to-from), &grads.v, from)
	}
}

// scoresGrad sets the gradient of a tile's scores. It then applies the dropout mask, if there is one, to the weights.
func (h *head) scoresGrad(dScores, weights, v, dy kernel.Matrix, centres, mask []float32) {
	d, w := contents(dScores), contents(weights)
	if mask == nil {
		h.multiply(dScores, v, dy.T(), kernel.Epilogue{Bias: centres})
		kernel.Mul(d, d, w)
		return
	}
	n := dScores.Cols
	h.multiply(dScores, v, dy.T(), kernel.Epilogue{})
	kernel.Grid{Rows: dScores.Rows, Cols: n}.MulAdd(strided(d, n), strided(d, n), strided(mask, n), single(centres))
	kernel.Mul(d, d, w)
	kernel.Mul(w, w, mask)
}
