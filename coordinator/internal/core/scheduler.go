package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// A waitKind is why a job has no workers, or too few.
type waitKind int

const (
	notWaiting waitKind = iota
	forLauncher
	forQuota
	forRoom  // other jobs hold the resources
	forTurn  // it would fit, but an earlier job does not yet
	forNodes // the cluster is too small
)

func (j *job) setWait(kind waitKind, why string) {
	// A shortage of nodes has its own deadline, so the wait is counted from when that begins.
	if kind == notWaiting || j.Phase != forming && kind == forNodes && j.wait != forNodes {
		j.waitFor = 0
	}
	j.wait, j.why = kind, why
}

// schedule hands out the free resources by priority. At each priority, jobs that have lost workers come before queued
// jobs. Last come elastic jobs that can grow. It is a gang scheduler: a job gets its minimum number of workers, or none.
// A job that waits reserves the nodes that it could use, so that a stream of small jobs cannot starve it.
func (c *Core) schedule() {
	nodes := slices.DeleteFunc(slices.Collect(maps.Values(c.nodes)), (*node).gone)
	slices.SortFunc(nodes, compareNames)
	reserved := map[*node]*job{}
	held := map[string]int{} // workers, by tenant
	jobs, onHead := byOrder(c.index.unqueued), c.findHeadSlots(nodes)
	tryPlace := func(j *job, want int32) bool {
		if j.spec.GetCommand().GetOnHead() {
			return c.placeOnHead(j, &onHead)
		}
		return c.placeWorkers(j, int(want), nodes, reserved)
	}
	c.pass = pass{lowest: rules.MaxPriority, promised: map[*job][]*node{}, tooLong: map[*job]int64{}}
	forms, queues := map[int32][]*job{}, map[int32][]*jobQueue{} // by priority
	for _, j := range jobs {
		switch {
		case j.stopping():
		case j.Phase == claiming:
			c.admit(j, nodes)
		case j.Phase == forming && !j.outOfRestarts() && (j.Generation > 0 || len(j.Unfit) == 0):
			forms[j.priority()] = append(forms[j.priority()], j)
		}
		if workers := len(j.activeWorkers()); workers > 0 {
			held[j.spec.GetTenant()] += workers
			c.pass.lowest = min(c.pass.lowest, j.priority())
		}
	}
	for class, q := range c.index.queues {
		queues[class.priority] = append(queues[class.priority], q)
	}
	priorities := slices.AppendSeq(slices.Collect(maps.Keys(forms)), maps.Keys(queues))
	slices.Sort(priorities)
	for _, priority := range slices.Backward(slices.Compact(priorities)) {
		for _, j := range forms[priority] {
			before := len(j.activeWorkers())
			tryPlace(j, j.Size)
			held[j.spec.GetTenant()] += len(j.activeWorkers()) - before
		}
		c.scheduleQueues(queues[priority], held, tryPlace)
	}
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(b.priority(), a.priority()) })
	for _, j := range jobs {
		if j.canGrow() && tryPlace(j, j.spec.GetWorkers()) {
			j.Size = max(j.Size, int32(len(j.workersWhere((*worker).staying))))
		}
	}
}

// scheduleQueues tries to place the queued jobs in fair-share order: next is the earliest job of the tenant that holds
// the fewest workers for its weight. It skips the rest of a queue once two of its jobs have had to wait. The first may
// reserve nodes, and the second gives the reason for all jobs behind it.
func (c *Core) scheduleQueues(queues []*jobQueue, held map[string]int, tryPlace func(*job, int32) bool) {
	fronts := map[string][]*job{} // the next job of each queue, by tenant and then by order
	share := func(id string) float64 { return float64(held[id]) / cmp.Or(c.tenants[id].Weight, 1) }
	for _, q := range queues {
		q.lastTried = 0
		fronts[q.class.tenant] = append(fronts[q.class.tenant], q.jobs[0])
	}
	for _, jobs := range fronts {
		slices.SortFunc(jobs, func(a, b *job) int { return compareOrder(a, b.Order) })
	}
	for len(fronts) > 0 {
		tenant := slices.MinFunc(slices.Collect(maps.Keys(fronts)), func(a, b string) int {
			return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(fronts[a][0].Order, fronts[b][0].Order))
		})
		j, rest := fronts[tenant][0], fronts[tenant][1:]
		q, more := j.queue, true
		if tryPlace(j, j.spec.GetWorkers()) {
			j.Size = int32(len(j.activeWorkers()))
			held[tenant] += int(j.Size)
			c.setPhase(j, forming)
		} else if j.Phase == queued {
			more = q.lastTried == 0
			q.lastTried, q.wait, q.why = j.Order, j.wait, j.why
		}
		if next := q.position(j.Order + 1); more && next < len(q.jobs) {
			at, _ := slices.BinarySearchFunc(rest, q.jobs[next].Order, compareOrder)
			rest = slices.Insert(rest, at, q.jobs[next])
		}
		fronts[tenant] = rest
		if len(rest) == 0 {
			delete(fronts, tenant)
		}
	}
}

// canGrow reports whether a running job could use more workers now.
func (j *job) canGrow() bool {
	training := j.Phase == running && j.Announced == j.Generation
	leaving := j.Pausing || j.Finishing || j.stopping() || j.outOfRestarts()
	return training && !leaving && len(j.activeWorkers()) < int(j.spec.GetWorkers())
}

// admit refuses a new job that can never fit. For any other, it asks for the job's folder to be opened.
func (c *Core) admit(j *job, nodes []*node) {
	joined, awaited := 0, max(1, int(j.spec.GetAwaitNodes()))
	for _, n := range c.nodes {
		if n.admitted || c.persistent {
			joined++
		}
	}
	switch room := j.capacity(nodes) + c.providerSlots(j, nodes); {
	case j.opening:
	case j.spec.GetCommand().GetUnusable() != "":
		c.finish(j, &proto.End{
			Outcome: proto.Outcome_OUTCOME_BAD_INPUT, Error: j.spec.GetCommand().GetUnusable(), SetupFailed: true,
		})
	case j.demand[resource.GPU] > oneUnit && j.demand[resource.GPU]%oneUnit != 0:
		c.refuse(j, "a worker can have a fraction of one GPU or a whole number of them, not "+j.demand.set().String())
	case c.quotaSlots(j, j.heldByParent(nil)) < j.minWorkers():
		c.refuse(j, "the job can never fit: "+c.describeQuota(j, j.heldByParent(nil)))
	case joined < awaited:
		j.setWait(forLauncher, fmt.Sprintf("%d of the %d processes have joined, and not process %d", joined, awaited,
			c.firstMissingRank(awaited)))
	case c.folderWriter(j) != nil:
		c.refuse(j,
			fmt.Sprintf(
				"another run is writing to %s: wait for %s, end it with `gyre job stop`, or choose another folder",
				j.spec.GetStoragePath(), c.nameFor(j, c.folderWriter(j))))
	case room >= j.minWorkers() || j.isCommand() && j.spec.GetDetached():
		// As on Ray, a command waits for the cluster to grow, unless a client is waiting for it.
		j.opening = true
		j.setWait(notWaiting, "")
		c.addAction(Action{Job: j.id, Open: &OpenFolder{Spec: j.spec}})
	case !c.persistent || c.uptime >= bootGrace:
		c.refuse(j, "the job can never fit: "+c.describeShortage(j, nodes, room))
	}
}

// firstMissingRank returns the lowest rank among a launcher's processes that has not joined.
func (c *Core) firstMissingRank(size int) (rank int) {
	present := map[string]bool{}
	for _, n := range c.nodes {
		present[n.name()] = n.admitted
	}
	for rank < size-1 && present[rules.TaskName(rank)] {
		rank++
	}
	return rank
}

// folderWriter returns the live job that has claimed the folder which a new job names, or nil.
func (c *Core) folderWriter(j *job) *job { return c.index.writers[j.spec.GetStoragePath()] }

// placeWorkers launches workers until a job has want of them, or as many as fit, and reports whether it then has its
// minimum.
func (c *Core) placeWorkers(j *job, want int, nodes []*node, reserved map[*node]*job) bool {
	have := len(j.workersWhere((*worker).staying))
	if have >= want {
		j.setWait(notWaiting, "")
		return true
	}
	held := c.held[j.spec.GetTenant()]
	allowed := c.quotaSlots(j, held)
	if have+allowed < j.minWorkers() && j.Phase != running {
		j.setWait(forQuota, c.describeQuota(j, held))
		return false
	}
	offers, free := c.offers(j, nodes, reserved)
	free = min(free, allowed)
	if have+free >= j.minWorkers() {
		j.setWait(notWaiting, "")
		if free > 0 {
			c.launch(j, choose(offers, min(free, want-have), j.spec.GetSpread()))
		}
		return true
	}
	if j.Phase == running { // a worker is leaving, so it will form again
		return false
	}
	if room := j.capacity(nodes); room < j.minWorkers() {
		j.setWait(forNodes, c.describeShortage(j, nodes, room))
		return false
	}
	c.preemptFor(j, nodes, reserved)
	j.setWait(forRoom, fmt.Sprintf("it needs %s, and there is room for %d now", j.describeDemand(), have+free))
	if i := slices.IndexFunc(nodes, func(n *node) bool { return j.slotsIfIdle(n) > 0 && !c.schedulable(n) }); i >= 0 {
		j.why += fmt.Sprintf("; node %s takes no work, since %s", nodes[i].name(), c.unschedulableReason(nodes[i]))
	}
	for _, n := range nodes {
		switch first := reserved[n]; {
		case j.slotsIfIdle(n) == 0:
		case first == nil:
			reserved[n] = j
		default:
			j.setWait(forTurn, "it is behind "+c.nameFor(j, first))
		}
	}
	return false
}

// capacity returns how many of a job's workers some nodes could hold if they were idle.
func (j *job) capacity(nodes []*node) (room int) {
	for _, n := range nodes {
		room += j.slotsIfIdle(n)
	}
	return room
}

func (j *job) describeDemand() string {
	text := countWorkers(j.minWorkers())
	if len(j.demand) > 0 {
		text += fmt.Sprintf(" with %v each", j.demand.set())
	}
	if j.spec.GetStrict() {
		text += map[bool]string{false: ", all on one node", true: ", no two on one node"}[j.spec.GetSpread()]
	}
	return text
}

// describeShortage explains why the nodes, which have room for so many of a job's workers, are not enough.
func (c *Core) describeShortage(j *job, nodes []*node, room int) string {
	why := fmt.Sprintf("it needs %s, and the whole cluster has room for %d", j.describeDemand(), room)
	if !c.spansNodes() {
		why = fmt.Sprintf("it needs %s, and this machine has room for %d", j.describeDemand(), room)
	}
	most, platforms := amountsOf(c.provider.Resources), map[string]bool{}
	for _, n := range nodes {
		platforms[n.Info.GetPlatform()] = true
		for name, millis := range n.total {
			most[name] = max(most[name], millis)
		}
	}
	if platform := j.spec.GetPlatform(); platform != "" && len(nodes) > 0 && !platforms[platform] {
		return fmt.Sprintf(
			"its program is built for %s, and the nodes run %s; build it with their GOOS and GOARCH, and run it there",
			platform, strings.Join(slices.Sorted(maps.Keys(platforms)), " and "))
	}
	for _, name := range slices.Sorted(maps.Keys(j.demand)) {
		if len(nodes) > 0 && most[name] == 0 {
			why += fmt.Sprintf("; no node has any %s", name)
		} else if len(nodes) > 0 && most[name] < j.demand[name] {
			why += fmt.Sprintf("; no node has more than %v", resource.Set{name: most.set()[name]})
		}
	}
	if j.demand[resource.GPU] > 0 && most[resource.GPU] > 0 {
		all := amounts{}
		for _, n := range nodes {
			all.add(n.total, 1)
		}
		why += fmt.Sprintf("; there is %v in all", resource.Set{resource.GPU: all.set()[resource.GPU]})
	}
	if held := j.heldByParent(nil); len(held) > 0 {
		why += fmt.Sprintf("; job %s, which waits for it, holds %v", j.parent.id, held.set())
	}
	if c.providerShortfall != "" {
		why += "; " + c.providerShortfall
	}
	if len(j.Unfit) > 0 {
		why += "; " + c.describeExcludedNodes(j)
	}
	return why
}
