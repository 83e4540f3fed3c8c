package tune

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/proto"
)

// A Target is what a search tunes. [Job], [Function], [Command] and [Callback] make one.
type Target interface {
	info() targetInfo
	// check returns an error if no trial can have these values.
	check(Params) error
	// mayChange reports whether a checkpoint can go on with another value.
	mayChange(key string) bool
	open(context.Context, Config) (runner, error)
}

// targetInfo is what is known of a target before any trial runs.
type targetInfo struct {
	settings json.RawMessage // an object with those that decide a trial's result
	reports  int             // of a whole trial, or 0
	metric   string          // the usual one, or ""
	data     []string        // the paths that it reads
	// oldDefaults has the value of each setting that a journal may lack, because it was the default when that was
	// written.
	oldDefaults map[string]json.RawMessage
	// normalize, unless it is nil, gives the same text for values of a setting that mean the same. "" is no value.
	normalize func(key, value string) string
	// pin, unless it is nil, finds the commits of the models on the hub that any trial may start from.
	pin func(context.Context, map[string]Space) (map[string]string, error)
	// holdsOut is set if trials validate on a share of their rows, unless their epochs are tuned.
	holdsOut bool
	// monitored is the metric that a declared job goes by, without a prefix such as "val_".
	monitored string
	folded    bool // the job has folds
	folder    string
	resume    bool
}

// reportsLast reports whether a metric is that of a job's folds, which only its last epoch reports.
func (t targetInfo) reportsLast(metric string) bool {
	return t.folded && strings.HasPrefix(metric, "cv_")
}

// A runner runs the trials of one search. It is safe for concurrent use.
type runner interface {
	// slots is how many trials the machine or the cluster has room for.
	slots(context.Context) int
	// run takes a trial from where it is to its limit or its end. If ctx ends first, the trial saves and stops.
	run(context.Context, launch) outcome
	// inherit prepares t, in a new folder, to resume from the source's checkpoint.
	inherit(ctx context.Context, t, source *trial, folder string) error
	// fetch puts a job's checkpoint at a path, and returns where it is on this machine.
	fetch(ctx context.Context, checkpoint, job, path string) (string, error)
	close()
}

// A launch is one job of a trial.
type launch struct {
	trial
	folder string
	job    string // the id for it
	labels map[string]string
	// leftover has the ids of jobs that a killed search may have left. A runner reattaches to one, or stops it first.
	leftover  []string
	log       io.Writer
	report    func(number int, metrics map[string]float64)
	settle    func() // returns once the search has acted on the reports so far
	waits     func(why string)
	downloads func(gyre.Download)
	pins      map[string]string
}

// An outcome is how a launch ended.
type outcome struct {
	finished    bool // or else it has stopped, or failed with err
	err         error
	notAccepted bool // the cluster never accepted the job
	fullDisk    bool // its log tells of one, whatever err says
	began       bool // it took a step
	checkpoint  string
	job         string // on a cluster
	// saved is the number of reports up to the checkpoint.
	saved int
}

// diskFull reports whether a launch failed because a disk was full.
func (o outcome) diskFull() bool {
	return o.err != nil && (o.fullDisk || fault.TellsOfFullDisk(o.err.Error()))
}

// clusterFailed reports whether the cluster is to blame for a failure. The search then ends, and leaves the trial for a
// resume.
func (o outcome) clusterFailed() bool {
	return errors.As(o.err, new(*client.UnreachableError)) || errors.Is(o.err, client.ErrLost) ||
		o.notAccepted && o.err != nil && !errors.Is(o.err, fault.ErrInput)
}

// slotsOn is how many trials fit on the nodes, given their workers and what each worker needs.
func slotsOn(nodes []resource.Set, workers int, each resource.Set) int {
	total := 0.0
	for _, node := range nodes {
		most := float64(maxTrials)
		for name, amount := range each {
			if amount > 0 && name != resource.Head { // which no node lists
				most = min(most, math.Floor(node[name]/amount+1e-9))
			}
		}
		total += most
	}
	return max(1, int(total)/max(workers, 1))
}

// clusterSlots is slotsOn for a cluster, plus one, so that a trial is always queued and an autoscaler sees the demand.
func clusterSlots(ctx context.Context, c *client.Client, workers int, each resource.Set) int {
	status, _ := c.Status(ctx, new(proto.Empty)) // a trial will say what is wrong
	var nodes []resource.Set
	for _, n := range status.GetNodes() {
		if n.GetState() == proto.NodeState_NODE_STATE_ALIVE {
			nodes = append(nodes, n.GetInfo().GetResources())
		}
	}
	return slotsOn(nodes, workers, each) + 1
}
