package plan

import "slices"

// arena deals out offsets in the scratch space, lowest first, so that a pass keeps reusing the
// memory that is already in the cache.
type arena struct {
	live []place // by offset
	peak int
}

func (a *arena) take(size int) int {
	size = Align(size)
	offset, i := 0, 0
	for ; i < len(a.live) && a.live[i].offset < offset+size; i++ {
		offset = a.live[i].offset + a.live[i].size
	}
	a.live = slices.Insert(a.live, i, place{offset: offset, size: size})
	a.peak = max(a.peak, offset+size)
	return offset
}

func (a *arena) release(offset int) {
	a.live = slices.DeleteFunc(a.live, func(p place) bool { return p.offset == offset })
}
