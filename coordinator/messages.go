package coordinator

import (
	"cmp"

	"github.com/gyre/gyre/proto"
)

// hello handles a worker's first message, and reports whether the worker is wanted.
func (c *core) hello(h *proto.WorkerHello) bool {
	p := c.procs[h.GetWorker()]
	if p == nil || p.state != starting {
		return false
	}
	p.state, p.pid, p.ring, p.silent = idle, h.GetPid(), h.GetRingAddress(), 0
	c.advance(p.job)
	return true
}

// heard handles any later message. Stale and repeated ones do no harm.
func (c *core) heard(worker uint64, message *proto.WorkerMessage) {
	p := c.procs[worker]
	if p == nil || p.state == released {
		return
	}
	p.silent = 0
	switch m := message.GetMessage().(type) {
	case *proto.WorkerMessage_Heartbeat:
		c.heartbeat(p, m.Heartbeat)
	case *proto.WorkerMessage_FirstStep:
		c.firstStep(p.job, m.FirstStep)
	case *proto.WorkerMessage_Report:
		c.report(p.job, m.Report)
	case *proto.WorkerMessage_Note:
		c.note(p.job, m.Note)
	case *proto.WorkerMessage_End:
		c.ended(p, m.End)
	case *proto.WorkerMessage_Stop:
		c.stop(p.job.id)
	}
}

func (c *core) heartbeat(p *proc, beat *proto.Heartbeat) {
	j := p.job
	if beat.GetGeneration() != j.generation {
		return
	}
	if beat.GetCollectives() != p.collectives || !beat.GetWaiting() {
		p.waited = 0
	}
	p.collectives, p.waiting, p.saving = beat.GetCollectives(), beat.GetWaiting(), beat.GetSaving()
	if progress := beat.GetProgress(); p.rank == 0 && j.announced == j.generation && progress.GetStep() > j.step {
		j.step = progress.GetStep()
		c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_Progress{Progress: progress}})
	}
}

func (c *core) firstStep(j *job, group *proto.GroupStarted) {
	if j.phase != running || group.GetGeneration() != j.generation || j.announced == j.generation {
		return
	}
	j.announced, j.step = j.generation, group.GetProgress().GetStep()
	for _, p := range j.ranks {
		group.Pids = append(group.Pids, p.pid)
	}
	c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_Group{Group: group}})
}

// report passes each report on once, whichever rank and generation sends it first.
func (c *core) report(j *job, r *proto.Report) {
	if after(r, j.lastReport) {
		j.lastReport, j.step = r, r.GetProgress().GetStep()
		c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_Report{Report: r}})
	}
}

// after reports whether report a comes after b, which may be nil.
func after(a, b *proto.Report) bool {
	return b == nil || cmp.Or(cmp.Compare(a.GetCommit(), b.GetCommit()), cmp.Compare(a.GetIndex(), b.GetIndex())) > 0
}

// ended handles the return of the job's function on one rank.
func (c *core) ended(p *proc, end *proto.End) {
	j := p.job
	if p.state != busy || end.GetGeneration() != j.generation {
		return
	}
	p.state, p.waiting = idle, false
	switch end.GetOutcome() {
	case proto.Outcome_OUTCOME_BROKEN:
		c.regroup(j, end.GetError())
	case proto.Outcome_OUTCOME_FINISHED, proto.Outcome_OUTCOME_STOPPED:
		// Rank 0 answers once the last checkpoint is published. Until then the others keep their
		// state, in case it dies.
		if p.rank == 0 {
			c.finish(j, end)
		}
	default:
		c.finish(j, end)
	}
	c.advance(j)
}

// output passes on a line that a worker wrote.
func (c *core) output(o *proto.WorkerOutput) {
	if p := c.procs[o.GetWorker()]; p != nil {
		c.tell(p.job, &proto.JobEvent{Event: &proto.JobEvent_Output{Output: &proto.Output{Rank: int32(p.rank), Line: o.GetLine()}}})
	}
}
