package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// Timeouts are counted in ticks, and not read from a clock, so that a head that was suspended does not wake to find
// every worker overdue.
const (
	bootGrace        = time.Second      // for the nodes of a head that has just started to attach
	heartbeatTimeout = 8 * time.Second  // between the heartbeats of a worker or a node
	suspectTimeout   = 4 * time.Second  // the same, for a node that the gossip pool has declared failed
	lateHeartbeat    = 2 * time.Second  // a node that is silent for longer gets no new workers
	reconnectTimeout = 2 * time.Second  // for a node whose streams have all closed to open one
	rejoinInterval   = 2 * time.Second  // between requests that a node join the gossip pool again
	startTimeout     = time.Minute      // for a new worker to connect
	fetchTimeout     = 10 * time.Minute // the same, if its node must download files first

	waitNoteDelay      = time.Second       // before a job says why it waits
	replacementTimeout = 5 * time.Second   // for lost workers to be replaced, before the job gives up the rest
	scaleUpTimeout     = 15 * time.Minute  // for a cluster that is too small for a job to grow
	torchxTimeout      = 100 * time.Second // the same for TorchX, as in its own driver
	clientTimeout      = 30 * time.Second  // for the client of an attached job to reconnect
	pauseTimeout       = 10 * time.Second  // for a job to reach a step when one of its workers has to leave

	deadlockInterval = 30 * time.Second // between checks of a child job that waits

	abortTimeout = 30 * time.Second // for a surviving worker to leave an aborted generation
	stopTimeout  = 30 * time.Second // for a job to reach a step, save and end
	exitTimeout  = 3 * time.Second  // for the other ranks of a failed job to return
	saveTimeout  = 10 * time.Minute // replaces the last three for a rank that is only writing a checkpoint

	// A rank is a straggler if its peers spend stragglerShare more of a window waiting than it does.
	stragglerWindow = 5 * time.Second
	stragglerShare  = 0.4
)

// timeoutFor returns the usual timeout for some workers, or a longer one if any of them is still writing a checkpoint.
func timeoutFor(limit time.Duration, workers ...*worker) time.Duration {
	if slices.ContainsFunc(workers, func(w *worker) bool {
		return w.beat.GetSaving() && w.silent <= heartbeatTimeout
	}) {
		return saveTimeout
	}
	return limit
}

// Tick advances the clock by [rules.Beat], and enforces every timeout.
func (c *Core) Tick() {
	c.uptime += rules.Beat
	c.reschedule = c.reschedule || c.uptime == bootGrace
	for _, n := range byKey(c.nodes) {
		if !n.gone() {
			c.tickNode(n)
		}
	}
	for _, j := range byOrder(c.jobs) {
		j.inPhase += rules.Beat
		for _, w := range j.activeWorkers() {
			c.tickWorker(w)
		}
		j.queue.copyWaitReason(j)
		c.tickWait(j)
		c.tickRunTime(j)
		c.tickStop(j)
		if j.Phase == running {
			c.detectStuckRank(j)
			c.detectStraggler(j)
		}
	}
}

func (c *Core) tickNode(n *node) {
	n.silent, n.sinceClosed, n.idleFor = n.silent+rules.Beat, n.sinceClosed+rules.Beat, n.idleFor+rules.Beat
	if len(n.workers) > 0 {
		n.idleFor = 0
	}
	switch {
	case n.silent > heartbeatTimeout:
		c.markDead(n, fmt.Sprintf("it sent no heartbeat for %v", heartbeatTimeout))
	case n.suspected && n.silent > suspectTimeout:
		c.markDead(n, fmt.Sprintf("the gossip pool gave up on it, and it sent no heartbeat for %v", suspectTimeout))
	case n.closed && n.sinceClosed > reconnectTimeout && !n.hasConnected():
		c.markDead(n, "its connection closed")
	case n.attached && !c.pool[n.gossipName] && c.uptime%rejoinInterval == 0:
		c.toNode(n, &proto.NodeCommand{Command: &proto.NodeCommand_Rejoin{Rejoin: true}})
	}
}

func (c *Core) tickWorker(w *worker) {
	j := w.job
	w.silent += rules.Beat
	if w.beat.GetWaiting() {
		w.waited += rules.Beat
	} else if w.beat != nil {
		w.sinceCollective += rules.Beat
	}
	switch {
	case w.State == starting:
		limit := startTimeout
		if len(Files(j.spec)) > 0 {
			limit = fetchTimeout
		}
		if w.silent > limit {
			c.release(w, true)
			if c.persistent && j.Generation > 0 {
				c.excludeNode(w, fmt.Sprintf("a worker did not call in within %v", limit))
			} else {
				c.fail(j, fmt.Sprintf("%s did not call in within %v; gyre.Main must come first in main",
					c.describeWorker(w), limit))
			}
		}
	case j.Phase == ending:
		if j.inPhase > timeoutFor(exitTimeout, w) {
			c.release(w, true)
		}
	case w.silent > heartbeatTimeout:
		c.release(w, true)
		c.workerLost(w, fmt.Sprintf("sent no heartbeat for %v", heartbeatTimeout))
	case j.Phase == forming && w.State == busy && j.inPhase > timeoutFor(abortTimeout, w):
		c.release(w, true)
		c.workerLost(w, fmt.Sprintf("did not leave generation %d within %v", j.Generation, timeoutFor(abortTimeout, w)))
	}
}

func (c *Core) tickWait(j *job) {
	if j.wait == notWaiting {
		return
	}
	c.keepIdleNodesFor(j)
	j.waitFor += rules.Beat
	limit := scaleUpTimeout
	if !c.persistent {
		limit = startTimeout
	} else if len(j.spec.GetCommand().GetReplicas()) > 0 {
		limit = torchxTimeout
	}
	switch {
	case j.wait == forLauncher && j.waitFor > rules.LaunchLimit:
		c.fail(j, fmt.Sprintf("after %v, only %s", rules.LaunchLimit, j.why))
	case j.wait == forNodes && j.waitFor > limit:
		c.fail(j, fmt.Sprintf("%s, and no node has come for %v", j.reason(), limit))
	case j.waitsUnderParent() && j.wait != forNodes && j.waitFor%deadlockInterval == 0 && c.deadlocked(j):
		c.fail(j,
			j.reason()+
				"; the rest is held by commands that wait for their own jobs, so give those commands fewer "+
				"resources, or none")
	case j.waitFor >= waitNoteDelay && j.noted != j.wait:
		j.noted = j.wait
		c.note(j, "waiting: "+j.reason())
	case j.Phase == forming && j.waitFor > replacementTimeout:
		c.changed[j.id] = j
	}
}

func (c *Core) tickStop(j *job) {
	if j.followers == 0 && !j.spec.GetDetached() {
		j.withoutClient += rules.Beat
		if j.withoutClient > clientTimeout {
			c.stop(j.id, fmt.Sprintf("its client had been gone for %v", clientTimeout))
		}
	}
	if j.stopping() {
		j.stopFor += rules.Beat
		if j.stopFor > timeoutFor(stopTimeout, j.workers...) {
			why := fmt.Sprintf("the workers did not reach a step and save within %v, and were killed",
				timeoutFor(stopTimeout, j.workers...))
			c.finish(j, &proto.End{Outcome: proto.Outcome_OUTCOME_CANCELED, Error: why})
		}
	}
	// After an abort the workers still hold their last complete step, which is saved before any of them leaves.
	if j.Pausing && len(j.workersWhere((*worker).leaving)) > 0 {
		j.pauseFor += rules.Beat
		if j.pauseFor > pauseTimeout {
			c.endGeneration(j)
		}
	}
}

// detectStuckRank fails the job when one rank has waited too long in a collective that another live rank has not
// entered. That is a bug in the job's code, so a new worker would not help. The wait for a rank that is
// downloading does not count, since a download has timeouts of its own.
func (c *Core) detectStuckRank(j *job) {
	limit, group := time.Duration(j.spec.GetStepTimeoutMs())*time.Millisecond, j.inState(busy)
	if slices.ContainsFunc(group, (*worker).downloading) {
		for _, w := range group {
			w.waited, w.sinceCollective = 0, 0
		}
	}
	for _, waiter := range group {
		if waiter.waited <= limit {
			continue
		}
		for _, w := range group {
			// Ranks that are in different subgroups enter different numbers of collectives.
			behind := w.beat.GetCollectives() < waiter.beat.GetCollectives() || w.sinceCollective > limit
			// A rank that has gone quiet may be frozen, and is better replaced.
			if w.beat != nil && behind && !w.beat.GetWaiting() && w.silent <= 2*rules.Beat {
				c.fail(j, fmt.Sprintf("%s is stuck after step %d: rank %d has waited %v for it in a collective; "+
					"if it is only slow, raise the step timeout", c.describeWorker(w), j.Progress.GetStep(),
					waiter.Rank, limit))
				return
			}
		}
	}
}

// detectStraggler reports the rank that the others spend much of their time waiting for. It reports each rank at most
// once in a generation.
func (c *Core) detectStraggler(j *job) {
	if j.inPhase%stragglerWindow != 0 {
		return
	}
	group := j.generationWorkers()
	// A window counts only if all ranks were training, and heard from, throughout.
	fair := j.steady && len(group) > 1
	j.steady = j.Announced == j.Generation
	waits := make([]int64, len(group))
	for i, w := range group {
		waits[i], w.waitedBefore = w.beat.GetWaitedMs()-w.waitedBefore, w.beat.GetWaitedMs()
		if w.beat == nil || w.silent > 2*rules.Beat {
			fair, j.steady = false, false
		}
	}
	if !fair {
		return
	}
	slowest := group[slices.Index(waits, slices.Min(waits))]
	slices.Sort(waits)
	if share := float64(waits[(len(waits)+1)/2]-waits[0]) / float64(stragglerWindow.Milliseconds()); share >=
		stragglerShare && !slowest.reportedSlow {
		slowest.reportedSlow = true
		c.note(j, fmt.Sprintf("%s is slow: the others spent %.0f%% of the last %v waiting for it",
			c.describeWorker(slowest), 100*min(share, 1), stragglerWindow))
	}
}
