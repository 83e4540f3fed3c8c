package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/proto"
)

func (c *Core) addWorker(j *job, n *node, record *proto.WorkerRecord) *worker {
	w := &worker{WorkerRecord: record, job: j, node: n}
	c.workers[w.Id], n.workers[w.Id], j.workers = w, w, append(j.workers, w)
	if w.State != released {
		c.account(w, 1)
	}
	return w
}

// account adds a worker's resources to those that its node and its tenant use or, for -1, subtracts them.
func (c *Core) account(w *worker, times int64) {
	w.node.used.add(w.job.demand, times)
	if id := w.job.spec.GetTenant(); c.tenants[id].Quota != nil {
		if c.held[id] == nil {
			c.held[id] = amounts{}
		}
		c.held[id].add(w.job.demand, times)
	}
}

// launch starts one worker of a job on each of some nodes, at the lowest free ranks.
func (c *Core) launch(j *job, nodes []*node) {
	taken := map[int32]bool{}
	for _, w := range j.activeWorkers() {
		taken[w.Rank] = true
	}
	rank := int32(0)
	for _, n := range nodes {
		for taken[rank] {
			rank++
		}
		taken[rank] = true
		record := &proto.WorkerRecord{Id: c.nextID(), Node: n.id, Rank: rank, State: starting}
		record.Gpus = n.assignUnits(resource.GPU, j.demand[resource.GPU], (*worker).GetGpus, nil)
		if cpus := j.demand[resource.CPU]; j.isGroup() && cpus%oneUnit == 0 {
			record.Cpus = n.assignUnits(resource.CPU, cpus, (*worker).GetCpus, n.nearCPUs(record.Gpus))
		}
		c.sendLaunch(c.addWorker(j, n, record))
	}
	slices.SortStableFunc(j.workers, func(a, b *worker) int { return cmp.Compare(a.Rank, b.Rank) })
	c.markChanged(j)
}

func (c *Core) sendLaunch(w *worker) {
	spec := w.job.spec
	c.toNode(w.node, &proto.NodeCommand{Command: &proto.NodeCommand_Launch{Launch: &proto.Launch{
		Worker: w.Id, WorkingDir: spec.GetWorkingDir(), Program: spec.GetProgram(), Files: spec.GetFiles(),
		Inputs:     spec.GetInputs(),
		Supervisor: w.job.isCommand(), Workspace: workspaceOf(spec, w.job.Order), Folder: spec.GetParent().GetFolder(),
		EnvVars: spec.GetParent().GetEnvVars(),
		Gpus:    w.Gpus, OwnCpus: len(w.Cpus) > 0, Memory: int64(spec.GetResources()[resource.Memory]),
		Secrets: secretsOf(spec),
	}}})
}

// secretsOf names a job's secrets. The core never has their values.
func secretsOf(spec *proto.JobSpec) *proto.Secrets {
	if len(spec.GetSecrets()) == 0 {
		return nil
	}
	return &proto.Secrets{Tenant: spec.GetTenant(), Names: spec.GetSecrets()}
}

// freeResources takes a worker out of its job, and frees its share of its node.
func (c *Core) freeResources(w *worker) {
	if w.State != released {
		w.State = released
		c.account(w, -1)
	}
	c.markChanged(w.job)
	c.reschedule = true
}

// release frees a worker's resources, and tells its node to end it.
func (c *Core) release(w *worker, kill bool) {
	c.freeResources(w)
	c.sendRelease(w.node, w.Id, kill)
}

func (c *Core) sendRelease(n *node, workerID uint64, kill bool) {
	c.toNode(n, &proto.NodeCommand{
		Command: &proto.NodeCommand_Release{Release: &proto.Release{Worker: workerID, Kill: kill}},
	})
}

// workerLost handles the loss of a worker through no fault of the job's. Its resources must have been freed.
func (c *Core) workerLost(w *worker, how string) {
	j := w.job
	if why := c.describeWorker(w) + " " + how; j.Phase == forming && j.Paused == nil {
		j.Setback = why // this is more informative than a survivor's error
	} else if w.Began && !w.Finished {
		c.restartAfterFault(j, why)
	}
}

// removeWorker forgets a worker that has exited, or is unreachable for good.
func (c *Core) removeWorker(w *worker) {
	c.freeResources(w)
	delete(c.workers, w.Id)
	delete(w.node.workers, w.Id)
	w.job.workers = slices.DeleteFunc(w.job.workers, func(other *worker) bool { return other == w })
}

// exited handles the end of a worker's process.
func (c *Core) exited(exit *proto.WorkerExit) {
	w := c.workers[exit.GetWorker()]
	if w == nil {
		return
	}
	j, expected := w.job, w.State == released
	c.removeWorker(w)
	switch why := c.describeWorker(w) + " " + exit.GetCause(); {
	case expected || w.Finished && j.Phase == running:
	case exit.GetKilled() && !w.Began:
		j.Restarts++ // otherwise a worker that is always killed at its start would be restarted forever
		j.Setback = why
	case exit.GetKilled():
		c.workerLost(w, exit.GetCause())
	case !w.Began && c.persistent && j.Generation > 0:
		c.excludeNode(w, "a worker "+exit.GetCause())
	default:
		c.finish(j, &proto.End{
			Outcome: proto.Outcome_OUTCOME_FAILED, Error: why, Stack: exit.GetStack(),
			SetupFailed: j.isCommand() && !w.Began,
		})
	}
}

// excludeNode keeps a job off a node where its worker could not start.
func (c *Core) excludeNode(w *worker, reason string) {
	j := w.job
	if j.Unfit == nil {
		j.Unfit = map[string]string{}
	}
	if _, known := j.Unfit[w.Node]; !known && j.Generation > 0 {
		c.note(j, fmt.Sprintf("keeping off node %s: %s", w.node.name(), reason))
	}
	j.Unfit[w.Node] = reason
	c.markChanged(j)
}

// spansNodes reports whether messages should say which node they mean.
func (c *Core) spansNodes() bool { return c.persistent || len(c.nodes) > 1 }

func (c *Core) describeWorker(w *worker) string {
	name := fmt.Sprintf("rank %d", w.Rank)
	if w.job.isCommand() && !w.job.isGroup() {
		name = "the command"
	} else if w.Pid != 0 && !w.job.isCommand() {
		name += fmt.Sprintf(" (pid %d)", w.Pid)
	}
	if c.spansNodes() {
		name += " on node " + w.node.name()
	}
	return name
}
