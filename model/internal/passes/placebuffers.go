package passes

import (
	"slices"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// PlaceBuffers gives each value in scratch space an offset, reusing memory after a value's last reader, and returns
// the plan. That is nil for an empty program.
func PlaceBuffers(p *ir.Program, l *ir.Layout) *ir.Plan {
	if len(p.Values)+len(p.Results) == 0 {
		return nil
	}
	lastReader := map[*ir.Value]*ir.Value{}
	for _, v := range p.Values {
		for _, in := range v.In {
			lastReader[in.Owner()] = v
		}
	}
	for _, v := range p.Results {
		lastReader[v.Owner()] = &ir.Value{} // the caller
	}

	var scratch, staging arena
	halves, staged := []*ir.Plan{{Received: p.Received}}, map[*ir.Value]int{}
	for _, v := range p.Values {
		// The results are placed before the inputs are released, so that they overlap none of them.
		c := ir.Instruction{Op: v.Op}
		for _, out := range append([]*ir.Value{v}, v.More...) {
			if out.Place.Space == ir.Scratch && out.Within == nil {
				out.Place.Offset = scratch.take(out.Place.Words())
			}
			c.Out = append(c.Out, out.Absolute())
		}
		for _, out := range v.More {
			if lastReader[out] == nil && out.Place.Space == ir.Scratch {
				scratch.release(out.Place.Offset)
			}
		}
		for _, in := range v.In {
			c.In = append(c.In, in.Absolute())
			if owner := in.Owner(); lastReader[owner] == v && owner.Place.Space == ir.Scratch {
				scratch.release(owner.Place.Offset)
			}
		}
		half := halves[len(halves)-1]
		switch v.Op.(type) {
		case ir.Alloc:
			continue
		case ir.Pause:
			half.Backward = &ir.Plan{}
			halves = append(halves, half.Backward)
			continue
		case ops.Begin:
			c.Staging = staging.take(max(c.Out[0].Size, c.In[0].Size))
			staged[v] = c.Staging
		case ops.End:
			c.Staging = staged[v.In[1]]
			staging.release(c.Staging)
		case ops.Store:
			if c.Out[0].Space == ir.Gradients && l.Zero == int(ir.OfWeights) { // which may be offloaded
				c.Staging = staging.take(c.Out[0].Size)
				staging.release(c.Staging)
			}
		}
		half.Code = append(half.Code, c)
	}
	for i, half := range halves {
		half.Constants, half.Base, half.Scratch, half.Staging = p.Constants, p.Base, scratch.peak, staging.peak
		if i < len(p.Results) {
			half.Result = p.Results[i].Absolute()
		}
	}
	return halves[0]
}

// An arena deals out offsets, lowest first, so that a pass keeps reusing the memory that is already in the cache.
type arena struct {
	live []ir.Place // by offset
	peak int
}

func (a *arena) take(size int) int {
	size = ir.Align(max(size, 1)) // so that no two have the same offset
	offset, i := 0, 0
	for ; i < len(a.live) && a.live[i].Offset < offset+size; i++ {
		offset = a.live[i].Offset + a.live[i].Size
	}
	a.live = slices.Insert(a.live, i, ir.Place{Offset: offset, Size: size})
	a.peak = max(a.peak, offset+size)
	return offset
}

func (a *arena) release(offset int) {
	a.live = slices.DeleteFunc(a.live, func(p ir.Place) bool { return p.Offset == offset })
}
