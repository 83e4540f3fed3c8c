package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/proto"
)

// leaving reports whether a worker is about to go, so that its state must be saved first.
func (w *worker) leaving() bool {
	return w.Signalled || w.Preempted || w.node.State == draining && !w.pinned()
}

// pinned reports whether a worker stays on the node of a head that is exiting, because its command may not be
// restarted.
func (w *worker) pinned() bool {
	return w.node.retiring && w.job.isCommand() && w.job.spec.GetMaxRestarts() == 0
}

func (w *worker) staying() bool { return !w.leaving() }

func (j *job) outOfRestarts() bool { return j.Restarts > j.spec.GetMaxRestarts() }

// formGeneration moves a job that is between generations on to the next one, to the queue, or to its end.
func (c *Core) formGeneration(j *job) {
	survivors := j.generationWorkers()
	unsaved := j.Paused == nil && len(survivors) > 0 && !j.isCommand()
	for _, w := range j.workersWhere((*worker).leaving) {
		if !w.Began || !unsaved && w.State == idle {
			c.release(w, w.State == starting)
		}
	}
	members, timedOut := j.activeWorkers(), j.waitFor > replacementTimeout
	switch {
	case c.reschedule: // the scheduler must first see what was just released, and the job then comes here again
	case j.stopping() && !unsaved:
		c.finish(j, j.stoppedEnd())
	case len(j.inState(busy)) > 0:
		// A rank that has not answered yet may know the real cause, such as a panic.
	case j.outOfRestarts():
		c.failOutOfRestarts(j)
	case slices.ContainsFunc(j.children, (*job).stopping):
		// The command would find the last generation's job still writing to its folder.
	case j.publishing > 0:
		// A generation that began now might load an older checkpoint than the one that is about to appear.
	case unsaved && (j.stopping() || timedOut || slices.ContainsFunc(survivors, (*worker).leaving)):
		c.beginGeneration(j, survivors, true)
	case timedOut: // keeping some workers could deadlock it with another job
		for _, w := range members {
			c.release(w, w.State == starting)
		}
		wait, why := j.wait, j.why
		c.setPhase(j, queued)
		j.setWait(wait, why)
	case len(j.inState(starting)) > 0:
	case j.Generation == 0 && len(j.Unfit) > 0:
		c.refuse(j, c.describeExcludedNodes(j))
	case len(members) > int(j.spec.GetWorkers()): // a worker was replaced, and then did not have to leave
		c.release(slices.MinFunc(members, func(a, b *worker) int { return cmp.Compare(b.Id, a.Id) }), false)
	case len(members) >= j.minWorkers():
		c.beginGeneration(j, members, false)
	}
}

// describeExcludedNodes names the nodes that cannot run a job, grouped by reason.
func (c *Core) describeExcludedNodes(j *job) string {
	names := map[string][]string{}
	for id, reason := range j.Unfit {
		if n := c.nodes[id]; n != nil {
			id = n.name()
		}
		names[reason] = append(names[reason], id)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[reason])
		parts = append(parts, fmt.Sprintf("on node %s: %s", strings.Join(names[reason], " and node "), reason))
	}
	return strings.Join(parts, "; ")
}

// beginGeneration starts a generation of some of the job's workers. With saveOnly, they write a checkpoint and take no
// step.
func (c *Core) beginGeneration(j *job, group []*worker, saveOnly bool) {
	j.Generation++
	j.SaveOnly, j.steady, j.Failure, j.Finishing = saveOnly, false, nil, false
	c.setPhase(j, running)
	if !saveOnly {
		if j.Setback != "" {
			size := ""
			if j.minWorkers() < int(j.spec.GetWorkers()) {
				size = " with " + countWorkers(len(group))
			}
			note := fmt.Sprintf("%s; going on as generation %d%s", j.Setback, j.Generation, size)
			c.emit(j, &proto.JobEvent{Event: &proto.JobEvent_Note{Note: note}, Fault: j.faulted})
		}
		j.Size, j.Paused, j.Setback, j.noted, j.faulted = int32(len(group)), nil, "", notWaiting, false
	}
	rank(j, group)
	for _, w := range group {
		w.State, w.Began, w.Finished = busy, true, false
		w.beat, w.waited, w.sinceCollective = nil, 0, 0
		w.waitedBefore, w.reportedSlow = 0, false
	}
	j.began = j.generationWorkers()
	c.sendBegin(j, group)
	c.signalWorkers(j)
}

// rank numbers a generation's workers so that the ranks of one host are adjacent, and changes as few ranks as it can.
// The job's other workers come after them.
func rank(j *job, group []*worker) {
	type place struct{ host, node int }
	firstOfHost, firstOfNode, places := map[string]int{}, map[string]int{}, map[*worker]place{}
	for i, w := range slices.Backward(group) {
		firstOfHost[w.node.Info.GetHost()], firstOfNode[w.Node] = i, i
	}
	for _, w := range j.workers {
		places[w] = place{host: len(group)}
	}
	for _, w := range group {
		places[w] = place{firstOfHost[w.node.Info.GetHost()], firstOfNode[w.Node]}
	}
	slices.SortStableFunc(j.workers, func(a, b *worker) int {
		return cmp.Or(cmp.Compare(places[a].host, places[b].host), cmp.Compare(places[a].node, places[b].node))
	})
	for rank, w := range j.activeWorkers() {
		w.Rank = int32(rank)
	}
}

// generationWorkers returns the workers of the latest generation, which hold the job's state.
func (j *job) generationWorkers() []*worker {
	return j.workersWhere(func(w *worker) bool { return w.Began })
}

// sendBegin tells some workers to begin the running generation.
func (c *Core) sendBegin(j *job, to []*worker) {
	if j.isCommand() {
		c.sendCommand(j, to)
		return
	}
	var peers []string
	onNode := map[*node]int32{}
	for _, w := range j.generationWorkers() {
		peers = append(peers, w.Ring)
		onNode[w.node]++
	}
	for _, w := range to {
		threads := j.spec.GetThreads()
		if threads == 0 {
			threads = max(1, int32(w.node.Info.GetResources()[resource.CPU])/onNode[w.node])
		}
		c.toWorker(w, &proto.WorkerCommand{Command: &proto.WorkerCommand_Begin{Begin: &proto.Begin{
			Job: j.spec, Rank: w.Rank, Peers: peers, Threads: threads, NodeThreads: threads * onNode[w.node],
			SaveOnly: j.SaveOnly,
		}}})
	}
}

// signalWorkers tells each busy worker to stop or to abort, if its job now needs that.
func (c *Core) signalWorkers(j *job) {
	for _, w := range j.inState(busy) {
		c.signalWorker(w)
	}
}

func (c *Core) signalWorker(w *worker) {
	switch j := w.job; {
	case j.Phase != running:
		c.toWorker(w, &proto.WorkerCommand{Command: &proto.WorkerCommand_Abort{Abort: true}})
	case !j.SaveOnly && (j.stopping() || j.Pausing):
		c.toWorker(w, &proto.WorkerCommand{Command: &proto.WorkerCommand_Stop{Stop: true}})
	}
}

const moreRoom = "there is room for more workers"

// resize stops the running generation at its next step, if one of its workers has to leave or new ones are ready.
func (c *Core) resize(j *job) {
	for _, w := range j.workersWhere(func(w *worker) bool { return !w.Began && w.leaving() }) {
		c.release(w, true)
	}
	if j.Pausing || j.SaveOnly || j.stopping() {
		return
	}
	switch leavers, newcomers := j.workersWhere((*worker).leaving), j.workersWhere(func(w *worker) bool {
		return !w.Began
	}); {
	case j.isCommand():
		c.resizeCommand(j)
	case len(leavers) > 0:
		c.pause(j, c.whyLeaving(leavers[0]))
	case len(newcomers) > 0 && len(j.inState(starting)) == 0:
		c.pause(j, moreRoom)
	}
}

func (c *Core) whyLeaving(w *worker) string {
	if w.node.State == draining {
		return fmt.Sprintf("node %s is leaving", w.node.name())
	} else if w.Preempted {
		return "it made way for a job of higher priority"
	}
	return c.describeWorker(w) + " got a signal"
}

func (c *Core) pause(j *job, why string) {
	j.Pausing, j.Setback = true, why
	c.storeJob(j.id, j)
	c.signalWorkers(j)
}

// endGeneration aborts the running generation, so that the next can form.
func (c *Core) endGeneration(j *job) {
	if j.Phase == running {
		c.setPhase(j, forming)
		c.signalWorkers(j)
		c.stopChildren(j)
	}
}

// restartAfterFault is endGeneration after a failure, which counts as a restart.
func (c *Core) restartAfterFault(j *job, why string) {
	if j.Phase == running {
		j.Restarts++
		j.Setback, j.faulted = why, true
		c.endGeneration(j)
	}
}

func countWorkers(n int) string { return counted(n, "worker") }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
