package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// A preempted worker leaves as one on a draining node does: its job saves at its next step, and then goes on with the
// others, or goes back to the queue.

// A pass is what one run of the scheduler has found out so far.
type pass struct {
	lowest int32 // priority among the jobs that have workers
	// promised has the node of each worker of the waiting jobs whose room is on its way.
	promised map[*job][]*node
	// tooLong is, for a job that has reserved nodes, the shortest time left that was found to delay it.
	tooLong map[*job]int64
}

func (j *job) priority() int32 { return j.spec.GetPriority() }

// mayPreempt reports whether a job may take another's workers. It never takes those of a served model, or of a command
// that may not run twice. A command's attached children end with it, so the same must hold for them.
func (j *job) mayPreempt(victim *job) bool {
	switch {
	case victim.priority() >= j.priority(), victim.Finishing, victim.spec.GetFunction() == rules.Replica:
		return false
	case victim.isCommand() && victim.spec.GetMaxRestarts() == 0:
		return false
	}
	return !slices.ContainsFunc(victim.children, func(child *job) bool {
		return !child.spec.GetDetached() && !j.mayPreempt(child)
	})
}

// preemptFor makes room for the least workers of a job that waits, if jobs of lower priority hold enough.
func (c *Core) preemptFor(j *job, nodes []*node, reserved map[*node]*job) {
	if j.priority() <= c.pass.lowest {
		return
	}
	going, spare, cores := c.preemptible(j)
	groups := slices.Concat(spare, cores)
	// A job whose room is on its way needs only that, and not all the nodes that it has reserved.
	reserved = maps.Clone(reserved)
	maps.DeleteFunc(reserved, func(_ *node, first *job) bool { return c.pass.promised[first] != nil })
	defer c.suppose(going)()
	defer c.supposePromised()()
	if !c.fits(j, nodes, reserved) {
		undo := make([]func(), len(groups))
		for i, group := range groups {
			undo[i] = c.suppose(group)
		}
		defer func() {
			for _, bringBack := range undo {
				bringBack()
			}
		}()
		if !c.fits(j, nodes, reserved) {
			return
		}
		whole := map[*job]bool{}
		for i, group := range slices.Backward(groups) { // the costliest is the first to be spared
			victim := group[0].job
			if undo[i](); !whole[victim] && c.fits(j, nodes, reserved) {
				undo[i] = func() {}
				continue
			}
			undo[i], whole[victim] = c.suppose(group), whole[victim] || i >= len(spare)
			for _, w := range group {
				w.Preempted = true
			}
			c.markChanged(victim)
		}
	}
	offers, _ := c.offers(j, nodes, reserved)
	c.pass.promised[j] = choose(offers, j.minWorkers()-len(j.workersWhere((*worker).staying)), j.spec.GetSpread())
}

// preemptible returns the workers that are leaving anyway, and those that a job may take, the cheapest first: one at a
// time those that elastic jobs can spare, and together those that each job cannot. Among jobs, the lowest priority and
// then the youngest is the cheapest.
func (c *Core) preemptible(j *job) (going []*worker, spare, cores [][]*worker) {
	others := slices.SortedFunc(maps.Values(c.index.unqueued), func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(b.Order, a.Order))
	})
	for _, other := range others {
		if other.stopping() || other.Phase == ending {
			going = append(going, other.activeWorkers()...)
			continue
		}
		going = append(going, other.workersWhere((*worker).GetPreempted)...)
		staying := other.workersWhere((*worker).staying)
		if len(staying) == 0 || !j.mayPreempt(other) {
			continue
		}
		needed := min(len(staying), other.minWorkers())
		if len(other.spec.GetCommand().GetReplicas()) > 0 {
			needed = len(staying)
		}
		for _, w := range slices.Backward(staying[needed:]) {
			spare = append(spare, []*worker{w})
		}
		cores = append(cores, staying[:needed])
	}
	return going, spare, cores
}

// suppose counts some workers as gone, until undo is called.
func (c *Core) suppose(gone []*worker) (undo func()) {
	states := map[*worker]proto.WorkerState{}
	for _, w := range gone {
		if w.State != released {
			states[w], w.State = w.State, released
			c.account(w, -1)
		}
	}
	return func() {
		for w, state := range states {
			w.State = state
			c.account(w, 1)
		}
	}
}

// supposePromised counts the room that waiting jobs have been promised as used, until undo is called.
func (c *Core) supposePromised() (undo func()) {
	promised := maps.Clone(c.pass.promised)
	add := func(times int64) {
		for j, nodes := range promised {
			for _, n := range nodes {
				n.used.add(j.demand, times)
			}
		}
	}
	add(1)
	return func() { add(-1) }
}

// fits reports whether there is room for the least workers of a job.
func (c *Core) fits(j *job, nodes []*node, reserved map[*node]*job) bool {
	_, free := c.offers(j, nodes, reserved)
	return len(j.workersWhere((*worker).staying))+free >= j.minWorkers()
}
