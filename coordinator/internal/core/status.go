package core

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/proto"
)

// shownBytes is how much of an entrypoint a status has, so that the status of all jobs fits in one message.
const shownBytes = 200

// Status describes the cluster to a viewer. The result stays valid, since the core replaces the parts that it shares
// and never modifies them.
func (c *Core) Status(viewer string) *proto.ClusterStatus {
	s := &proto.ClusterStatus{WantedNodes: int32(c.wantedNodes())}
	withOutputs := c.nodesWithOutputs()
	for _, n := range slices.SortedFunc(slices.Values(byKey(c.nodes)), compareNames) {
		status := &proto.NodeStatus{
			Info: n.Info, State: n.State, Reason: n.Reason, Used: n.used.set(), Workers: int32(len(n.workers)),
		}
		if n.State == alive {
			status.Reason, status.IdleMs = c.unschedulableReason(n), n.idleFor.Milliseconds()
		}
		if withOutputs[n.name()] { // otherwise a provider would remove it, and its disk
			status.IdleMs = 0
		}
		for gpu, free := range n.free(resource.GPU, (*worker).GetGpus, anyWorker) {
			if n.hasFailed(int32(gpu)) {
				free = oneUnit
			}
			status.GpusReserved = append(status.GpusReserved, float64(oneUnit-free)/float64(oneUnit))
		}
		s.Nodes = append(s.Nodes, status)
	}
	for _, j := range c.visible(viewer) {
		s.Jobs = append(s.Jobs, c.jobStatus(j))
	}
	s.Usage = slices.DeleteFunc(byKey(c.usage), func(u *proto.Usage) bool {
		return viewer != "" && u.GetTenant() != viewer
	})
	return s
}

func (c *Core) jobStatus(j *job) *proto.JobStatus {
	j.queue.copyWaitReason(j)
	status := &proto.JobStatus{
		Id: j.id, Function: j.spec.GetFunction(), Tenant: j.spec.GetTenant(), State: j.state(), Reason: j.reason(),
		MinWorkers: j.spec.GetMinWorkers(), MaxWorkers: j.spec.GetWorkers(), Generation: j.Generation,
		Progress: cmp.Or(j.End.GetProgress(), j.Paused.GetProgress(), j.Progress), SubmittedMs: j.SubmittedMs,
		EndedMs: j.EndedMs, Checkpoint: j.Checkpoint,
		Namespace: j.spec.GetNamespace(), Parent: j.spec.GetParent().GetJob(), Entrypoint: j.title(),
		Priority: j.priority(),
	}
	if j.wait >= forRoom && c.providerFault != "" {
		status.Reason += "; " + c.providerFault
	}
	for _, w := range j.activeWorkers() {
		status.Nodes = append(status.Nodes, w.node.name())
	}
	return status
}

func (j *job) title() string {
	title := cmp.Or(j.spec.GetTitle(), j.spec.GetCommand().GetEntrypoint())
	return strings.ToValidUTF8(title[:min(len(title), shownBytes)], "")
}

func (j *job) state() string {
	switch {
	case j.Phase <= queued ||
		j.Phase != ended && (j.Generation == 0 || j.isCommand() && j.Announced == 0 || j.wait != notWaiting):
		return "PENDING"
	case j.Phase != ended:
		return "RUNNING"
	}
	return rules.FinalState(j.End)
}

// reason says why a job is not training.
func (j *job) reason() string {
	switch {
	case j.Phase >= ending && j.End.GetOutcome() == proto.Outcome_OUTCOME_FINISHED:
		return ""
	case j.Phase >= ending:
		return cmp.Or(j.End.GetError(), j.StopReason)
	case j.why != "" && j.Setback != "":
		return j.Setback + "; " + j.why
	}
	return cmp.Or(j.why, j.StopReason, j.Setback)
}

// A Job describes one job in full. Its parts are shared with the core, and must not be modified.
type Job struct {
	*proto.JobStatus
	Spec       *proto.JobSpec
	End        *proto.End // nil until the job has ended
	LastReport *proto.Report
	Splits     []*proto.Split // step times by rank, while the job is live
	Outputs    []*proto.OutputsPart
	WaitedMs   int64 // the time for which it was PENDING
}

func (c *Core) describe(j *job) Job {
	d := Job{
		JobStatus:  c.jobStatus(j),
		Spec:       j.spec,
		LastReport: j.LastReport,
		Splits:     j.allSplits(),
		Outputs:    j.Outputs,
		WaitedMs:   c.pendingMs(j),
	}
	if j.Phase == ended {
		d.End = j.End
	}
	return d
}

// Job describes one of a viewer's jobs.
func (c *Core) Job(viewer, id string) (Job, error) {
	j, err := c.lookUp(viewer, id)
	if err != nil {
		return Job{}, err
	}
	return c.describe(j), nil
}

// Jobs describes a viewer's jobs, in the order of submission.
func (c *Core) Jobs(viewer string) (jobs []Job) {
	for _, j := range c.visible(viewer) {
		jobs = append(jobs, c.describe(j))
	}
	return jobs
}

// A JobRef identifies a job, and has what is needed to find its events and its log. It is cheaper to make than a [Job].
type JobRef struct {
	ID    string
	Order uint64 // tells the job from a later one with the same id
	Spec  *proto.JobSpec

	Ended      bool
	LastEvent  uint64 // the number of its last event, which may not be stored yet
	LogLost    int64  // as last given to [Core.SetLogLost]
	LogDropped bool   // its log was deleted to make room
}

// IsCommand reports whether the job runs a shell command.
func (r JobRef) IsCommand() bool { return r.Spec.GetCommand() != nil }

func (j *job) ref() JobRef {
	return JobRef{j.id, j.Order, j.spec, j.Phase == ended, j.Events, j.LogLost, j.LogDropped}
}

// Find returns a reference to one of a viewer's jobs.
func (c *Core) Find(viewer, id string) (JobRef, error) {
	j, err := c.lookUp(viewer, id)
	if err != nil {
		return JobRef{}, err
	}
	return j.ref(), nil
}
