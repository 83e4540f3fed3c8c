package core

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/internal/cluster/rules"
)

// A preempted worker leaves as one on a draining node does: its job saves at its next step, and then goes on with the
// others, or goes back to the queue.

func (j *job) priority() int32 { return j.spec.GetPriority() }

// mayPreempt reports whether a job may take another's workers. It never takes those of a served model, or of a command
// that may not run twice.
func (j *job) mayPreempt(victim *job) bool {
	for parent := j.parent; parent != nil; parent = parent.parent {
		if parent == victim {
			return false
		}
	}
	return victim.priority() < j.priority() && (victim.Phase == forming || victim.Phase == running) &&
		victim.spec.GetFunction() != rules.Replica && (!victim.isCommand() || victim.spec.GetMaxRestarts() > 0)
}

// preemptFor makes room for the least workers of a job that waits, if jobs of lower priority hold enough. It takes
// first the workers that elastic jobs can spare, and then whole jobs, the lowest priority and the youngest first.
func (c *Core) preemptFor(j *job, nodes []*node, reserved map[*node]*job) {
	var victims []*job
	for _, other := range c.index.unqueued {
		if j.mayPreempt(other) {
			victims = append(victims, other)
		}
	}
	slices.SortFunc(victims, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(b.Order, a.Order))
	})
	var going []*worker
	var spare, whole [][]*worker
	for _, v := range victims {
		going = append(going, v.workersWhere((*worker).GetPreempted)...)
		staying := v.workersWhere((*worker).staying)
		if len(staying) > v.minWorkers() && len(v.spec.GetCommand().GetReplicas()) == 0 {
			for _, w := range slices.Backward(staying[v.minWorkers():]) {
				spare = append(spare, []*worker{w})
			}
		}
		whole = append(whole, staying)
	}
	fits := func(groups [][]*worker) bool {
		return c.fitsWithout(j, append(slices.Concat(groups...), going...), nodes, reserved)
	}
	groups := append(spare, whole...)
	if len(groups) == 0 || !fits(groups) || fits(nil) {
		return
	}
	for i := len(groups) - 1; i >= 0; i-- { // the costliest is the first to be spared
		if rest := slices.Delete(slices.Clone(groups), i, i+1); fits(rest) {
			groups = rest
		}
	}
	for _, w := range slices.Concat(groups...) {
		w.Preempted = true
		c.markChanged(w.job)
	}
}

// fitsWithout reports whether a job would have its least workers if some others were gone.
func (c *Core) fitsWithout(j *job, gone []*worker, nodes []*node, reserved map[*node]*job) bool {
	for _, w := range gone {
		if was := w.State; was != released {
			w.State = released
			c.account(w, -1)
			defer func() {
				w.State = was
				c.account(w, 1)
			}()
		}
	}
	_, free := c.offers(j, nodes, reserved)
	return len(j.workersWhere((*worker).staying))+free >= j.minWorkers()
}
