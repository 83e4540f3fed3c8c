package core

import (
	"cmp"
	"maps"

	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// WorkerHello handles the first message of a worker's stream, and reports whether the worker is expected. A worker that
// reconnects is sent again whatever it may have missed.
func (c *Core) WorkerHello(h *proto.WorkerHello) bool {
	w := c.workers[h.GetWorker()]
	if w == nil || w.State == released {
		return false
	}
	j := w.job
	w.connected, w.silent = true, 0
	var last *proto.Report
	if r := j.LastReport; r != nil {
		last = &proto.Report{Commit: r.GetCommit(), Index: r.GetIndex()}
	}
	c.toWorker(w, &proto.WorkerCommand{
		Command: &proto.WorkerCommand_Welcome{Welcome: &proto.WorkerWelcome{LastReport: last}},
	})
	switch w.State {
	case starting:
		w.State, w.Pid, w.Ring = idle, h.GetPid(), h.GetRingAddress()
		c.markChanged(j)
		if h.GetUnseen() != "" {
			// Before the first generation the worker stays until all have connected, so that the error names every
			// node.
			c.excludeNode(w, h.GetUnseen())
			if j.Generation > 0 {
				c.release(w, false)
			}
		}
	case busy:
		if j.Phase == running {
			c.sendBegin(j, []*worker{w})
		}
		c.signalWorker(w)
	}
	return true
}

// WorkerDisconnected handles the end of a worker's stream. That alone does not show that the worker is lost: its node's
// report or its missing heartbeats will.
func (c *Core) WorkerDisconnected(workerID uint64) {
	if w := c.workers[workerID]; w != nil {
		w.connected = false
		c.checkUnreachable(w)
	}
}

// WorkerMessage handles any message of a worker after its hello. Stale and repeated ones do no harm.
func (c *Core) WorkerMessage(workerID uint64, message *proto.WorkerMessage) {
	w := c.workers[workerID]
	if w == nil || w.State == released {
		return
	}
	w.silent = 0
	switch m := message.GetMessage().(type) {
	case *proto.WorkerMessage_Heartbeat:
		c.heartbeat(w, m.Heartbeat)
	case *proto.WorkerMessage_FirstStep:
		c.firstStep(w.job, m.FirstStep)
	case *proto.WorkerMessage_Report:
		c.report(w.job, m.Report)
	case *proto.WorkerMessage_Note:
		c.note(w.job, m.Note)
	case *proto.WorkerMessage_Trace:
		c.emit(w.job, &proto.JobEvent{Event: &proto.JobEvent_Trace{Trace: m.Trace}})
	case *proto.WorkerMessage_End:
		c.functionReturned(w, m.End)
	case *proto.WorkerMessage_Signalled:
		c.signalled(w)
	}
}

// signalled handles a signal to a worker, such as a service manager sends to all processes of a service. On a
// persistent cluster it means that one machine is going away. Otherwise it stops the job.
func (c *Core) signalled(w *worker) {
	if !c.persistent {
		c.stop(w.job.id, "a worker got a signal")
		return
	}
	w.Signalled = true
	c.markChanged(w.job)
	c.reschedule = true
}

func (c *Core) heartbeat(w *worker, beat *proto.Heartbeat) {
	j := w.job
	if beat.GetGeneration() != j.Generation || w.State != busy {
		return
	}
	if beat.GetCollectives() != w.beat.GetCollectives() || !beat.GetWaiting() {
		w.waited = 0
	}
	if beat.GetCollectives() != w.beat.GetCollectives() || beat.GetWaiting() {
		w.sinceCollective = 0
	}
	before := w.beat.GetDownload()
	w.beat = beat
	c.showDownload(w, before)
	j.setSplit(w, beat.GetSplit())
	if progress := beat.GetProgress(); w.Rank == 0 && j.Announced == j.Generation &&
		progress.GetStep() > j.Progress.GetStep() {
		j.Progress = progress
		c.addAction(Action{
			Job: j.id, Event: &proto.JobEvent{
				Event: &proto.JobEvent_Progress{Progress: progress}, UnixMs: c.now, Splits: c.splitsIfDue(j),
			},
		})
	}
}

// firstStep announces a generation once. The message may come after the news of a loss that followed the step.
func (c *Core) firstStep(j *job, first *proto.GroupStarted) {
	var workers []*worker
	switch j.Phase {
	case running:
		workers = j.generationWorkers()
	case forming:
		workers = j.began
	}
	if len(workers) == 0 || first.GetGeneration() != j.Generation || j.Announced == j.Generation {
		return
	}
	j.Announced, j.Progress, j.began = j.Generation, cmp.Or(first.GetProgress(), j.Progress), nil
	group := &proto.GroupStarted{
		Generation: j.Generation, Step: first.GetStep(), Progress: first.GetProgress(), WaitedMs: c.pendingMs(j),
	}
	for _, w := range workers {
		group.Pids, group.Nodes = append(group.Pids, w.Pid), append(group.Nodes, w.node.name())
	}
	c.emit(j, &proto.JobEvent{Event: &proto.JobEvent_Group{Group: group}})
	c.reschedule = c.reschedule || j.Size < j.spec.GetWorkers() // it may grow now
}

// maxMetrics bounds the number of a script's metrics whose last values are kept.
const maxMetrics = 1000

// report emits each report once, whichever rank and generation sends it first.
func (c *Core) report(j *job, r *proto.Report) {
	if rules.After(r, j.LastReport) {
		last := r
		if earlier := j.LastReport.GetMetrics(); j.isCommand() && len(earlier) <= maxMetrics {
			// a script reports some at a time
			last = &proto.Report{
				Commit: r.GetCommit(), Index: r.GetIndex(), Epoch: r.GetEpoch(), Metrics: map[string]float64{},
			}
			maps.Copy(last.Metrics, earlier)
			maps.Copy(last.Metrics, r.GetMetrics())
		}
		j.LastReport, j.Progress = last, r.GetProgress()
		c.emit(j, &proto.JobEvent{Event: &proto.JobEvent_Report{Report: r}, Splits: c.splitsIfDue(j)})
	}
}

// functionReturned handles the return of the job's function, or the exit of its command, on one rank.
func (c *Core) functionReturned(w *worker, end *proto.End) {
	j := w.job
	if w.State != busy || end.GetGeneration() != j.Generation {
		return
	}
	w.State, w.beat = idle, nil
	for _, own := range end.GetSplits() {
		j.setSplit(w, own)
	}
	c.markChanged(j)
	if j.isCommand() {
		c.commandReturned(w, end)
		return
	}
	// Rank 0 answers once the last checkpoint is published. Until then the others keep their state,
	// in case it dies.
	switch outcome := end.GetOutcome(); outcome {
	case proto.Outcome_OUTCOME_BROKEN:
		if j.Pausing && j.Announced < j.Generation { // a peer had nothing to save, and did not wait for a step
			c.endGeneration(j)
		}
		c.restartAfterFault(j, end.GetError())
		for _, other := range j.inState(busy) {
			c.checkUnreachable(other)
		}
	case proto.Outcome_OUTCOME_FINISHED:
		if w.Rank == 0 {
			c.finish(j, end)
		}
	case proto.Outcome_OUTCOME_STOPPED, proto.Outcome_OUTCOME_CANCELED:
		if w.Rank == 0 || outcome == proto.Outcome_OUTCOME_CANCELED {
			j.Paused = end
			c.endGeneration(j)
			if after := j.spec.GetStopAfter(); after > 0 && end.GetReports() >= after {
				c.stop(j.id, "it was to stop after "+counted(int(after), "report"))
			}
		}
	default:
		if c.spansNodes() {
			end.Error += " (on node " + w.node.name() + ")"
		}
		c.finish(j, end)
	}
}

// output emits a line that a worker wrote.
func (c *Core) output(o *proto.WorkerOutput) {
	if w := c.workers[o.GetWorker()]; w != nil {
		c.emit(w.job, &proto.JobEvent{
			Event: &proto.JobEvent_Output{Output: &proto.Output{Rank: w.Rank, Line: o.GetLine()}},
		})
	}
}

// maxPendingActions is the number of actions that may wait for the store before workers' output is dropped.
const maxPendingActions = 100_000

// dropsOutput reports whether a node's message is a line that must be dropped, because the store is too far behind.
// The worker's next line that is not dropped, or its exit, is preceded by a line that counts the dropped ones.
func (c *Core) dropsOutput(m *proto.NodeMessage) bool {
	w := c.workers[cmp.Or(m.GetOutput().GetWorker(), m.GetExit().GetWorker())]
	if w == nil {
		return false
	}
	if m.GetOutput() != nil && len(c.pending.actions) > maxPendingActions {
		w.dropped++
		return true
	}
	w.dropped.Mark(func(line []byte) { c.output(&proto.WorkerOutput{Worker: w.Id, Line: line}) })
	return false
}

// RequestProfile gives a request for a pprof profile an id, and sends it to the worker that has a rank of a job.
func (c *Core) RequestProfile(viewer, id string, rank int, request *proto.Profile) error {
	j, err := c.lookUp(viewer, id)
	if err != nil {
		return err
	}
	found := j.workersWhere(func(w *worker) bool { return int(w.Rank) == rank && w.connected })
	if len(found) == 0 || j.isCommand() {
		return errorf(Invalid, "job %s has no worker of Gyre's at rank %d now", id, rank)
	}
	request.Id = c.nextID()
	c.toWorker(found[0], &proto.WorkerCommand{Command: &proto.WorkerCommand_Profile{Profile: request}})
	return nil
}
