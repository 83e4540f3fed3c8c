package plan

import "slices"

// owner returns the value whose memory v has.
func (v *value) owner() *value {
	for v.within != nil {
		v = v.within
	}
	return v
}

// placed returns v's place, once its owner has one.
func (v *value) placed() place {
	p := v.place
	for ; v.within != nil; v = v.within {
		p.offset += v.within.place.offset
	}
	return p
}

// assemble gives each value its memory, and makes the instructions. results are those of the plan's halves.
func (c *compiler) assemble(results ...*value) *Plan {
	order := slices.DeleteFunc(c.order, func(v *value) bool { return v.op == nil })
	if len(order)+len(results) == 0 {
		return nil
	}
	lastUse, arity := map[*value]*value{}, 0
	for _, v := range order {
		for _, in := range v.in {
			lastUse[in.owner()] = v
		}
		arity = max(arity, len(v.in))
	}
	for _, v := range results {
		delete(lastUse, v.owner())
	}

	whole := &Plan{}
	var scratch, room arena
	p, rooms := whole, map[*value]int{}
	for _, v := range order {
		// The output is placed before the inputs are released, so that it overlaps none of them.
		if v.place.space == Scratch && v.within == nil {
			v.place.offset = scratch.take(v.place.size)
		}
		code := instruction{op: v.op, out: v.placed()}
		for _, in := range v.in {
			code.in = append(code.in, in.placed())
			if owner := in.owner(); lastUse[owner] == v && owner.place.space == Scratch {
				scratch.release(owner.place.offset)
			}
		}
		switch o := v.op.(type) {
		case marker:
			if o.pause {
				whole.Backward = &Plan{}
				p = whole.Backward
			}
			continue
		case begin:
			code.room = room.take(max(code.out.size, code.in[0].size))
			rooms[v] = code.room
		case end:
			code.room = rooms[v.in[1]]
			room.release(code.room)
		case store:
			if code.out.space == Gradients && c.layout.Zero == int(OfWeights) {
				code.room = room.take(code.out.size)
				room.release(code.room)
			}
		}
		p.code = append(p.code, code)
	}
	for p = whole; p != nil; p, results = p.Backward, results[min(1, len(results)):] {
		p.constants, p.scratch, p.room, p.args = c.constants, scratch.peak, room.peak, make([][]float32, arity)
		if len(results) > 0 {
			p.result = results[0].placed()
		}
	}
	return whole
}
