// Package rules has the limits, names and orderings that the coordinator's core shares with nodes, workers and clients.
// It does no I/O, so the core can import it. Package protocol has the gRPC side.
package rules

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/proto"
)

const (
	// Beat is the heartbeat interval, and the length of one tick of the coordinator's clock.
	Beat = 200 * time.Millisecond
	// LaunchLimit is how long the processes that a launcher starts wait for one another.
	LaunchLimit = 5 * time.Minute
	// MaxWorkers is the largest world size of a job.
	MaxWorkers = 1024

	// HeadNode is the id of the head's own node.
	HeadNode = "head"
	// Replica is the name of the function that a deployment's replica runs.
	Replica = "gyre.serve"
)

// TaskName returns the node name of one of a launcher's processes.
func TaskName(rank int) string { return "task-" + strconv.Itoa(rank) }

// StateName returns a node's state in lower case, such as "alive".
func StateName(state proto.NodeState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "NODE_STATE_"))
}

// FinalState returns the state of an ended job, as Ray names it.
func FinalState(end *proto.End) string {
	switch end.GetOutcome() {
	case proto.Outcome_OUTCOME_FINISHED:
		return "SUCCEEDED"
	case proto.Outcome_OUTCOME_STOPPED, proto.Outcome_OUTCOME_CANCELED:
		return "STOPPED"
	}
	return "FAILED"
}

// After reports whether report a comes after b, which may be nil.
func After(a, b *proto.Report) bool {
	return b == nil || cmp.Or(cmp.Compare(a.GetCommit(), b.GetCommit()), cmp.Compare(a.GetIndex(), b.GetIndex())) > 0
}

// MaxPriority bounds a job's priority, in both directions.
const MaxPriority = 100

// CheckPriority refuses a priority that is out of range.
func CheckPriority(priority int) error {
	if priority < -MaxPriority || priority > MaxPriority {
		return fault.Inputf("priority is %d; it must be from -%d to %[2]d", priority, MaxPriority)
	}
	return nil
}

// TimeIsUp begins the reason of a job that was stopped at its time limit.
const TimeIsUp = "it reached its time limit"

// CeilMs returns a limit in milliseconds, rounded up so that a short one does not become none.
func CeilMs(limit time.Duration) int64 {
	return limit.Milliseconds() + int64(min(limit%time.Millisecond, 1))
}

// IsGroup reports whether a command runs as several processes that work together, as ranks or replicas.
func IsGroup(c *proto.Command) bool { return c.GetRanks() || len(c.GetReplicas()) > 0 }

// Dropped counts consecutive lines of a worker's output that were dropped.
type Dropped int

// Mark calls put with a line that says how many were dropped, if any were, and resets the count.
func (d *Dropped) Mark(put func(line []byte)) {
	if *d > 0 {
		put([]byte("gyre: " + strconv.Itoa(int(*d)) +
			" lines were dropped here, since they came faster than the head took them"))
		*d = 0
	}
}

// Packages returns the names that a workspace's uploads have in the file store.
func Packages(w *proto.Workspace) (names []string) {
	if w.GetWorkingDir() != "" {
		names = append(names, w.GetWorkingDir())
	}
	for _, module := range w.GetModules() {
		names = append(names, module.GetFile())
	}
	return names
}
