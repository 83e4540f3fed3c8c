package core

import (
	"fmt"
	"slices"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// A command's workers are supervisors, which each run the command once in each generation. They hold no state that
// could be saved, so any change of membership restarts the command on all ranks.

const (
	// Commands that ask for no resources are limited only by these.
	maxStartingOnHead = 8
	maxWorkersOnHead  = 512
)

func (j *job) isCommand() bool { return j.spec.GetCommand() != nil }

func (j *job) isGroup() bool { return rules.IsGroup(j.spec.GetCommand()) }

// workspaceOf returns the workspace of a job with some order, or nil if it has none.
func workspaceOf(spec *proto.JobSpec, order uint64) *proto.Workspace {
	if command := spec.GetCommand(); ownsWorkspace(spec) {
		return &proto.Workspace{
			Job: order, Id: spec.GetId(), WorkingDir: command.GetWorkingDir(), Modules: command.GetModules(),
		}
	}
	return spec.GetParent().GetWorkspace()
}

// ownsWorkspace reports whether a job is a command that has no parent, or other files than its parent.
func ownsWorkspace(spec *proto.JobSpec) bool {
	command, shared := spec.GetCommand(), spec.GetParent().GetWorkspace()
	return command != nil && (shared == nil || command.GetWorkingDir() != shared.GetWorkingDir() ||
		len(command.GetModules()) != len(shared.GetModules()))
}

// A headSlots is the node for commands that ask for no resources, and how many more of them it can start now.
type headSlots struct {
	node *node
	free int
}

// findHeadSlots picks the head's node or, if that has left, any other.
func (c *Core) findHeadSlots(nodes []*node) (l headSlots) {
	if head := c.nodes[rules.HeadNode]; head != nil && head.State == alive {
		nodes = []*node{head}
	}
	if i := slices.IndexFunc(nodes, c.schedulable); i >= 0 {
		l.node, l.free = nodes[i], maxStartingOnHead
		for _, w := range l.node.workers {
			if w.State == starting {
				l.free--
			}
		}
		l.free = min(l.free, maxWorkersOnHead-len(l.node.workers))
	}
	return l
}

// placeOnHead is placeWorkers for a command that asks for no resources. It reserves no node, since it competes with
// nobody.
func (c *Core) placeOnHead(j *job, l *headSlots) bool {
	switch {
	case len(j.activeWorkers()) > 0:
	case l.node == nil:
		j.setWait(forNodes, "the head's node takes no work")
		return false
	case len(j.Unfit) > 0:
		c.fail(j, c.describeExcludedNodes(j))
		return false
	case l.free <= 0:
		j.setWait(forTurn, "the head is starting or running as many commands as it can")
		return false
	default:
		l.free--
		c.launch(j, []*node{l.node})
	}
	j.setWait(notWaiting, "")
	return true
}

// rankInfo returns a supervisor's local rank, node rank and devices, from which it makes torchrun's variables.
func (j *job) rankInfo(w *worker) *proto.Seat {
	info := &proto.Seat{Cpus: w.Cpus, Gpus: w.Gpus, HasCheckpoint: j.Checkpoint != ""}
	var nodes []*node
	var local []int32
	for _, other := range j.activeWorkers() {
		if !slices.Contains(nodes, other.node) {
			nodes = append(nodes, other.node)
		}
		if other == w {
			info.LocalRank, info.NodeRank = info.LocalSize, int32(slices.Index(nodes, w.node))
		}
		if other.node == w.node {
			info.LocalSize, local = info.LocalSize+1, append(local, other.Gpus...)
		}
	}
	// A script picks its GPU by LOCAL_RANK, and NCCL wants to see its neighbours'.
	info.NodeCount = int32(len(nodes))
	if j.spec.GetCommand().GetRanks() && j.demand[resource.GPU] == oneUnit {
		info.Gpus = local
	}
	return info
}

// sendCommand tells some supervisors to run the command.
func (c *Core) sendCommand(j *job, to []*worker) {
	peers := make([]string, j.spec.GetWorkers())
	if j.spec.GetCommand().GetRanks() { // replicas, in contrast, may be placed late
		peers = peers[:j.Size]
	}
	for _, w := range j.activeWorkers() {
		if int(w.Rank) < len(peers) {
			peers[w.Rank] = w.Ring
		}
	}
	for _, w := range to {
		threads := int32(max(1, j.demand[resource.CPU]/oneUnit))
		c.toWorker(w, &proto.WorkerCommand{Command: &proto.WorkerCommand_Begin{Begin: &proto.Begin{
			Job: j.spec, Rank: w.Rank, Peers: peers, Threads: threads, Seat: j.rankInfo(w),
		}}})
	}
}

// resizeCommand starts the replicas that were placed late, and ends the generation if a worker has to leave, or if
// more ranks are ready.
func (c *Core) resizeCommand(j *job) {
	for _, w := range j.workersWhere(func(w *worker) bool { return w.Finished && w.leaving() }) {
		c.release(w, false)
	}
	if leavers := j.workersWhere((*worker).leaving); len(leavers) > 0 {
		// Neither a drain nor a preemption counts as a restart, unless the command may not run twice.
		if j.spec.GetMaxRestarts() == 0 || leavers[0].node.State != draining && !leavers[0].Preempted {
			j.Restarts++
		}
		c.pause(j, c.whyLeaving(leavers[0]))
		return
	}
	ready := j.workersWhere(func(w *worker) bool { return !w.Began && w.State == idle && !j.Finishing })
	if j.spec.GetCommand().GetRanks() {
		if len(ready) > 0 && len(j.inState(starting)) == 0 {
			c.pause(j, moreRoom)
		}
		return
	}
	for _, w := range ready {
		w.State, w.Began = busy, true
		c.storeJob(j.id, j)
		c.sendCommand(j, []*worker{w})
	}
}

// commandReturned handles the exit of one rank's command.
func (c *Core) commandReturned(w *worker, end *proto.End) {
	j := w.job
	switch outcome := end.GetOutcome(); {
	case j.Phase != running:
	case j.stopping() || j.Pausing: // it was told to exit, so its status does not matter
		if len(j.inState(busy)) == 0 {
			c.endGeneration(j)
		}
	case outcome == proto.Outcome_OUTCOME_FINISHED:
		w.Finished, j.Finishing = true, true
		if len(j.inState(busy)) == 0 {
			c.finish(j, end)
		}
	case outcome == proto.Outcome_OUTCOME_BROKEN:
		j.Failure = end
		c.restartAfterFault(j, c.describeWorker(w)+" "+end.GetError())
	default:
		end.Error = c.describeWorker(w) + " " + end.GetError()
		c.finish(j, end)
	}
}

// failOutOfRestarts fails a job that has used up its restarts.
func (c *Core) failOutOfRestarts(j *job) {
	end := &proto.End{}
	if j.Failure != nil {
		end = protobuf.CloneOf(j.Failure)
	}
	end.Outcome, end.Error = proto.Outcome_OUTCOME_FAILED, j.Setback
	if n := int(j.spec.GetMaxRestarts()); !j.isCommand() {
		end.Error += fmt.Sprintf("; giving up after %s with no new checkpoint", counted(n, "restart"))
	} else if n > 0 {
		end.Error += "; giving up after " + counted(n, "restart")
	}
	c.finish(j, end)
}

// CommandOf returns the job of a worker that supervises a command.
func (c *Core) CommandOf(workerID uint64) (JobRef, error) {
	if w := c.workers[workerID]; w != nil && w.job.isCommand() {
		return w.job.ref(), nil
	}
	return JobRef{}, errorf(NotFound, "no worker %d is expected", workerID)
}
