package core

import (
	"cmp"
	"math"
	"slices"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
)

// amounts are quantities of resources in thousandths, like Kubernetes's millicores, so that sums are exact. None is
// zero.
type amounts map[string]int64

const (
	oneUnit = int64(1 / resource.Grain)
	// maxUnits bounds the CPUs or GPUs of a node that are tracked one by one.
	maxUnits = 4096
)

func amountsOf(set resource.Set) amounts {
	a := amounts{}
	for name, amount := range set {
		// Rounding down lets three workers of a third share one unit.
		if millis := int64(math.Floor(amount/resource.Grain + 1e-6)); millis > 0 {
			a[name] = millis
		}
	}
	return a
}

func (a amounts) add(b amounts, times int64) {
	for name, millis := range b {
		a[name] += times * millis
		if a[name] == 0 {
			delete(a, name)
		}
	}
}

func (a amounts) set() resource.Set {
	set := resource.Set{}
	for name, millis := range a {
		set[name] = float64(millis) / (1 / resource.Grain)
	}
	return set
}

// slots returns how many workers with some demand fit into what is unused of a total.
func slots(demand, total, used amounts) int {
	n := int64(rules.MaxWorkers)
	for name, millis := range demand {
		n = min(n, (total[name]-used[name])/millis)
	}
	return int(max(n, 0))
}

// slotsIfIdle returns how many of a job's workers a node could hold if it were idle.
func (j *job) slotsIfIdle(n *node) int {
	_, unfit := j.Unfit[n.id]
	if platform := j.spec.GetPlatform(); n.State != alive || unfit ||
		platform != "" && platform != n.Info.GetPlatform() {
		return 0
	}
	above := func(w *worker) bool { return w.job == j.parent && !j.spec.GetDetached() }
	return j.usable(min(slots(j.demand, n.total, j.heldByParent(n)), n.gpuSlots(j.demand[resource.GPU], above)), 0)
}

// usable returns how many free slots a job's placement lets it take on a node where it has some workers already.
func (j *job) usable(free, mine int) int {
	switch {
	case j.spec.GetStrict() && j.spec.GetSpread():
		return max(0, min(free, 1-mine))
	case j.spec.GetStrict() && free+mine < j.minWorkers():
		return 0
	}
	return free
}

// An offer is a node's free capacity for one job.
type offer struct {
	node        *node
	slots, mine int
	wasted      int // kinds of resource that the job does not need, and others may
}

// offers returns the offers of the nodes that no other job has reserved, or whose reservation the job may pass, and
// the sum of their slots.
func (c *Core) offers(j *job, nodes []*node, reserved map[*node]*job) (offers []*offer, sum int) {
	mine := map[*node]int{}
	for _, w := range j.activeWorkers() {
		mine[w.node]++
	}
	passes := map[*job]bool{nil: true}
	for _, n := range nodes {
		if !c.schedulable(n) || j.slotsIfIdle(n) == 0 {
			continue
		}
		free := min(slots(j.demand, n.total, n.used), n.gpuSlots(j.demand[resource.GPU], anyWorker))
		if _, known := passes[reserved[n]]; !known && free > 0 {
			passes[reserved[n]] = c.mayPass(j, reserved[n], nodes)
		}
		if !passes[reserved[n]] {
			continue
		}
		o := &offer{node: n, slots: j.usable(free, mine[n]), mine: mine[n]}
		for name := range n.total {
			if j.demand[name] == 0 && name != resource.CPU && name != resource.Memory && name != resource.Head {
				o.wasted++
			}
		}
		if o.slots > 0 {
			offers, sum = append(offers, o), sum+o.slots
		}
	}
	if j.spec.GetStrict() && !j.spec.GetSpread() && len(offers) > 0 {
		only := slices.MaxFunc(offers, func(a, b *offer) int {
			return cmp.Or(cmp.Compare(a.mine, b.mine), cmp.Compare(a.slots, b.slots))
		})
		if only.mine < len(j.activeWorkers()) {
			return nil, 0
		}
		return []*offer{only}, only.slots
	}
	return offers, sum
}

// mayPass reports whether a job may use a node that another has reserved. That one may be waiting for the very command
// that waits for this one.
func (c *Core) mayPass(j, first *job, nodes []*node) bool {
	return c.pass.promised[first] == nil && (j.ancestorHoldsResources() || c.mayBackfill(j, first, nodes))
}

// choose picks a node for each of count workers, by the pack or the spread strategy. The offers must have enough slots.
func choose(offers []*offer, count int, spread bool) (nodes []*node) {
	for len(nodes) < count {
		rest := count - len(nodes)
		best := slices.MinFunc(offers, func(a, b *offer) int {
			if spread {
				return cmp.Or(cmp.Compare(a.mine, b.mine), cmp.Compare(a.wasted, b.wasted),
					cmp.Compare(b.slots, a.slots))
			}
			// Pack: beside the job's other workers; else the tightest fit for the rest; else where the most fit.
			return cmp.Or(cmp.Compare(b.mine, a.mine), cmp.Compare(a.wasted, b.wasted),
				cmp.Compare(min(b.slots, rest), min(a.slots, rest)), cmp.Compare(a.slots, b.slots))
		})
		take := 1
		if !spread {
			take = min(best.slots, rest)
		}
		nodes = append(nodes, slices.Repeat([]*node{best.node}, take)...)
		best.slots, best.mine = best.slots-take, best.mine+take
		offers = slices.DeleteFunc(offers, func(o *offer) bool { return o.slots == 0 })
	}
	return nodes
}

func wholeUnits(millis int64) int64 { return (millis + oneUnit - 1) / oneUnit }

func anyWorker(*worker) bool { return true }

// free returns the thousandths that are left of each of a node's CPUs or GPUs, or nil if there are too many to track.
// of returns the units of a worker, which count only if held is true for it.
func (n *node) free(name string, of func(*worker) []int32, held func(*worker) bool) []int64 {
	total := n.total[name]
	if found := len(n.Info.GetGpus()); name == resource.GPU && found > 0 {
		total = int64(found) * oneUnit
	}
	if wholeUnits(total) > maxUnits {
		return nil
	}
	free := make([]int64, wholeUnits(total))
	for unit := range free {
		if name != resource.GPU || !n.hasFailed(int32(unit)) {
			free[unit] = min(total-int64(unit)*oneUnit, oneUnit)
		}
	}
	for _, w := range n.workers {
		for _, unit := range of(w) {
			if w.State != released && int(unit) < len(free) && held(w) {
				free[unit] -= min(w.job.demand[name], oneUnit)
			}
		}
	}
	return free
}

// assignUnits chooses which of a node's CPUs or GPUs a new worker gets, and prefers those that are liked.
func (n *node) assignUnits(name string, millis int64, of func(*worker) []int32, liked []int32) (units []int32) {
	if millis == 0 {
		return nil
	}
	free, each := n.free(name, of, anyWorker), min(millis, oneUnit)
	for unit := range free {
		units = append(units, int32(unit))
	}
	// Best fit, which leaves whole units free. If it fits nowhere, the emptiest.
	far := func(unit int32) int { return min(slices.Index(liked, unit), 0) }
	slices.SortStableFunc(units, func(a, b int32) int {
		return cmp.Or(cmp.Compare(min(free[b], each), min(free[a], each)), cmp.Compare(far(b), far(a)),
			cmp.Compare(free[a], free[b]))
	})
	return slices.Clone(units[:min(wholeUnits(millis), int64(len(units)))])
}
