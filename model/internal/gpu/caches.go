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

// dropCaches frees all but some, and reports whether there were any.
func (b *Backend) dropCaches(keep []*ops.Cache) bool {
	before := len(b.caches)
	b.caches = slices.DeleteFunc(b.caches, func(k *kvCache) bool {
		dropped := !slices.ContainsFunc(keep, func(c *ops.Cache) bool { return c.Ticket == k.ticket })
		if dropped {
			k.rows.Free()
		}
		return dropped
	})
	return len(b.caches) < before
}

// makingRoom allocates. If that fails, it tries again without the caches that the pass does not use.
func (b *Backend) makingRoom(allocate func() error) error {
	err := allocate()
	if err != nil && b.dropCaches(b.frame.Caches) {
		return allocate()
	}
	return err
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

// growCache keeps the first values of a cache.
func (b *Backend) growCache(k *kvCache, kept, size int) error {
	var rows cuda.Floats
	err := b.makingRoom(
		func() error { return grow(&rows, size, "a KV cache; generate for fewer or shorter texts at once") },
	)
	if err != nil {
		return err
	}
	b.main.Write(cuda.TensorOf(rows.Slice(0, kept)), cuda.TensorOf(k.rows.Slice(0, kept)))
	err = b.main.Wait()
	k.rows.Free()
	k.rows = rows
	return err
}
