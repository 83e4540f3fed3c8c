package gpu

import (
	"slices"
	"sync/atomic"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ops"
)

// maxCaches is how many sequences have their KV caches on the GPU. One that has lost its own is computed again.
const maxCaches = 128

// A kvCache has a row for each position of a sequence, with the keys and the values of every layer.
type kvCache struct {
	ticket uint64
	rows   cuda.Floats
}

var tickets atomic.Uint64

// Holds reports whether the GPU has a sequence's cache. That counts as a use of it.
func (b *Backend) Holds(c *ops.Cache) bool {
	i := slices.IndexFunc(b.caches, func(k *kvCache) bool { return k.ticket == c.Ticket })
	if i >= 0 {
		found := b.caches[i]
		b.caches = append(slices.Delete(b.caches, i, i+1), found)
	}
	return i >= 0
}

// dropCaches frees all but the most recently used.
func (b *Backend) dropCaches(keep int) {
	for ; len(b.caches) > keep; b.caches = b.caches[1:] {
		b.caches[0].rows.Free()
	}
}

// placeCaches gives each of the frame's caches room for its new tokens, and tells the pass where they are.
func (b *Backend) placeCaches(p *program, pass *cuda.Pass) error {
	const leastPositions = 256
	for i, c := range b.frame.Caches {
		if !b.Holds(c) {
			if c.Ticket = tickets.Add(1); len(b.caches) < maxCaches {
				b.caches = append(b.caches, new(kvCache))
			} else {
				b.caches = append(b.caches[1:], b.caches[0])
			}
			b.caches[len(b.caches)-1].ticket = c.Ticket
		}
		k, positions := b.caches[len(b.caches)-1], c.Len+b.frame.Starts[i+1]-b.frame.Starts[i]
		if positions*p.cacheRow > cuda.MaxValues {
			return fault.Inputf("the KV cache of %d tokens has over %d values, which is the limit on a GPU", positions,
				cuda.MaxValues)
		} else if positions*p.cacheRow > k.rows.Len {
			if err := b.growCache(
				k,
				c.Len*p.cacheRow,
				max(positions+positions/2, leastPositions)*p.cacheRow,
			); err != nil {
				return err
			}
		}
		pass.Caches[i] = k.rows.Address()
	}
	return nil
}

// growCache keeps the first values of a cache. If memory is short, the caches that no step can be using go first.
func (b *Backend) growCache(k *kvCache, kept, size int) error {
	const what = "a KV cache; generate for fewer or shorter texts at once"
	rows, err := cuda.Allocate[float32](size, what)
	if inUse := len(cuda.Pass{}.Caches); err != nil && len(b.caches) > inUse {
		b.dropCaches(inUse)
		rows, err = cuda.Allocate[float32](size, what)
	}
	if err != nil {
		return err
	}
	b.main.Write(cuda.TensorOf(rows.Slice(0, kept)), cuda.TensorOf(k.rows.Slice(0, kept)))
	err = b.main.Wait()
	k.rows.Free()
	k.rows = rows
	return err
}
