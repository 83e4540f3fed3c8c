package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gyre/gyre/proto"
)

// core makes every decision. It has no sockets, goroutines or clock: each method takes one event
// and queues actions, which the server takes and carries out.
type core struct {
	cpus     map[string]int  // of each member of the gossip pool
	attached map[string]bool // nodes with a control stream
	jobs     map[uint64]*job
	procs    map[uint64]*proc
	lastID   uint64
	actions  []action
}

// An action is one message, to a node, a worker or a job's client.
type action struct {
	node     string
	id       uint64 // of the worker or the job
	toNode   *proto.NodeCommand
	toWorker *proto.WorkerCommand
	toClient *proto.JobEvent
}

type phase int

const (
	forming phase = iota // until every rank has an idle worker
	running
	ending // until every worker has exited
)

type job struct {
	id         uint64
	spec       *proto.JobSpec
	phase      phase
	generation uint64
	ranks      []*proc // nil where a worker is wanted
	procs      int     // workers that have not exited, replaced ones included
	restarts   int     // since the last checkpoint
	publishing int     // checkpoints that are on their way into view
	setback    string  // why the last generation ended
	end        *proto.End

	inPhase  time.Duration
	stopping bool
	stopFor  time.Duration

	announced  uint64 // the last generation whose first step the client has heard of
	step       int64  // the last that the client has heard of
	lastReport *proto.Report
}

type procState int

const (
	starting procState = iota
	idle
	busy
	released
)

// A proc is one worker process.
type proc struct {
	id    uint64
	job   *job
	rank  int
	node  string
	state procState
	began bool // it has been in a generation
	pid   int32
	ring  string

	silent      time.Duration // since it was last heard
	collectives uint64
	waiting     bool
	saving      bool
	waited      time.Duration // in its current collective
}

func newCore() *core {
	return &core{attached: map[string]bool{}, jobs: map[uint64]*job{}, procs: map[uint64]*proc{}}
}

// take returns the queued actions.
func (c *core) take() []action {
	actions := c.actions
	c.actions = nil
	return actions
}

// byID returns a map's values in the order of their keys, so that decisions repeat.
func byID[T any](m map[uint64]T) []T {
	var values []T
	for _, id := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[id])
	}
	return values
}

func (c *core) tell(j *job, e *proto.JobEvent) {
	c.actions = append(c.actions, action{id: j.id, toClient: e})
}

func (c *core) note(j *job, text string) {
	c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_Note{Note: text}})
}

func (c *core) command(p *proc, cmd *proto.WorkerCommand) {
	cmd.Generation = p.job.generation
	c.actions = append(c.actions, action{id: p.id, toWorker: cmd})
}

// in returns the job's workers that are in a state.
func (j *job) in(state procState) []*proc {
	return slices.DeleteFunc(slices.Clone(j.ranks), func(p *proc) bool { return p == nil || p.state != state })
}

func (j *job) enter(p phase) { j.phase, j.inPhase = p, 0 }

// submit adds a job, and returns its id.
func (c *core) submit(spec *proto.JobSpec) uint64 {
	c.lastID++
	j := &job{id: c.lastID, spec: spec, ranks: make([]*proc, spec.GetWorkers())}
	c.jobs[j.id] = j
	c.advance(j)
	return j.id
}

// stop asks a job to save its state and end.
func (c *core) stop(id uint64) {
	j := c.jobs[id]
	if j == nil || j.stopping {
		return
	}
	j.stopping = true
	switch {
	case j.generation == 0:
		c.finish(j, &proto.End{Outcome: proto.Outcome_OUTCOME_CANCELED})
	case j.phase == running:
		c.askToStop(j)
	}
	c.advance(j)
}

func (c *core) askToStop(j *job) {
	for _, p := range j.in(busy) {
		c.command(p, &proto.WorkerCommand{Command: &proto.WorkerCommand_Stop{Stop: &proto.Stop{}}})
	}
}

// advance does whatever the job's state now calls for.
func (c *core) advance(j *job) {
	if j.phase == forming {
		c.form(j)
	}
	if j.phase != ending {
		return
	}
	for _, p := range j.in(starting) {
		c.release(p, true)
	}
	for _, p := range j.in(idle) {
		c.release(p, false)
	}
	// The client hears of the end only now, so that no worker outlives its call.
	if j.procs == 0 && j.publishing == 0 {
		c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_End{End: j.end}})
		delete(c.jobs, j.id)
	}
}

func (c *core) form(j *job) {
	if j.restarts > int(j.spec.GetMaxRestarts()) {
		// A rank that has not answered yet may know the real cause, such as a panic.
		if len(j.in(busy)) == 0 {
			c.fail(j, fmt.Sprintf("%s; giving up after %d restarts with no new checkpoint", j.setback, j.spec.GetMaxRestarts()))
		}
		return
	}
	c.place(j)
	// A generation that began now might load an older checkpoint than the one that is about to appear.
	if len(j.in(idle)) == len(j.ranks) && j.publishing == 0 {
		c.begin(j)
	}
}

func (c *core) begin(j *job) {
	j.generation++
	j.enter(running)
	if j.setback != "" {
		c.note(j, fmt.Sprintf("%s; going on as generation %d", j.setback, j.generation))
	}
	peers, load := make([]string, len(j.ranks)), c.load()
	for rank, p := range j.ranks {
		peers[rank] = p.ring
	}
	for _, p := range j.ranks {
		p.state, p.began, p.collectives, p.waiting, p.saving, p.waited = busy, true, 0, false, false, 0
		begin := &proto.Begin{Job: j.spec, Rank: int32(p.rank), Peers: peers, Threads: c.threads(p, load)}
		c.command(p, &proto.WorkerCommand{Command: &proto.WorkerCommand_Begin{Begin: begin}})
	}
	if j.stopping {
		c.askToStop(j)
	}
}

// regroup ends the running generation, so that the next can form.
func (c *core) regroup(j *job, why string) {
	if j.phase == running {
		j.restarts++
		j.setback = why
		j.enter(forming)
		c.abort(j)
	}
}

func (c *core) abort(j *job) {
	for _, p := range j.in(busy) {
		c.command(p, &proto.WorkerCommand{Command: &proto.WorkerCommand_Abort{Abort: &proto.Abort{}}})
	}
}

// finish settles how the job ends. The first verdict stands.
func (c *core) finish(j *job, end *proto.End) {
	if j.phase != ending {
		j.end = end
		j.enter(ending)
		c.abort(j)
	}
}

func (c *core) fail(j *job, why string) {
	c.finish(j, &proto.End{Outcome: proto.Outcome_OUTCOME_FAILED, Error: why})
}

// release takes a worker out of its job, and has its node end it.
func (c *core) release(p *proc, kill bool) {
	p.state, p.job.ranks[p.rank] = released, nil
	c.askToEnd(p, kill)
}

func (c *core) askToEnd(p *proc, kill bool) {
	c.toNode(p.node, &proto.NodeCommand{Command: &proto.NodeCommand_Release{Release: &proto.Release{Worker: p.id, Kill: kill}}})
}

// lose records that a worker, which has left its rank, was lost through no fault of the job's.
func (c *core) lose(p *proc, how string) {
	j := p.job
	if j.phase == forming && !p.began {
		j.restarts++ // or a worker that is killed whenever it starts would be started for ever
	}
	j.setback = p.String() + " " + how
	c.regroup(j, j.setback)
}

func (p *proc) String() string {
	if p.pid == 0 {
		return fmt.Sprintf("rank %d", p.rank)
	}
	return fmt.Sprintf("rank %d (pid %d)", p.rank, p.pid)
}

// exited handles the end of a worker's process.
func (c *core) exited(exit *proto.WorkerExit) {
	p := c.procs[exit.GetWorker()]
	if p == nil {
		return
	}
	j := p.job
	delete(c.procs, p.id)
	j.procs--
	if p.state != released {
		j.ranks[p.rank] = nil
		if exit.GetKilled() {
			c.lose(p, exit.GetCause())
		} else {
			c.finish(j, &proto.End{Outcome: proto.Outcome_OUTCOME_FAILED, Error: p.String() + " " + exit.GetCause(), Stack: exit.GetStack()})
		}
	}
	c.advance(j)
}

// mayPublish reports whether a worker speaks for its job's current generation, and for which job.
// If it does, the job neither regroups nor ends until published is called.
func (c *core) mayPublish(worker, generation uint64) (jobID uint64, ok bool) {
	p := c.procs[worker]
	if p == nil || p.state != busy || generation != p.job.generation {
		return 0, false
	}
	p.job.publishing++
	return p.job.id, true
}

// published records a new checkpoint, or with nil that it failed. A checkpoint is progress for good,
// so restarts count from zero again.
func (c *core) published(jobID uint64, what *proto.Published) {
	j := c.jobs[jobID]
	j.publishing--
	if what != nil {
		if j.phase == running {
			j.restarts = 0
		}
		c.tell(j, &proto.JobEvent{Event: &proto.JobEvent_Published{Published: what}})
	}
	c.advance(j)
}
