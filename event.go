package gyre

import (
	"cmp"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/hf/hub"
)

// An EventKind says what an [Event] tells of. More may be added.
type EventKind string

// The kinds of event, and the fields that each sets.
const (
	// EventAccepted: a cluster has put the job in its queue. JobID.
	EventAccepted EventKind = "accepted"
	// EventStart: the job has its folder, and waits for its workers. JobID, its title as Message, and a declared job's
	// Params.
	EventStart EventKind = "start"
	// EventDownload comes a few times a second while workers download a model from the hub. Download.
	EventDownload EventKind = "download"
	// EventGroup: a generation has finished its first step. Generation, PIDs, Nodes, and the Step
	// that it began at.
	EventGroup EventKind = "group"
	// EventProgress comes a few times a second. Step, TotalSteps, RowsPerSecond and Elapsed. Now and then it has
	// the Metrics "step_loss" and "rows_per_s", over the steps since it last had.
	EventProgress EventKind = "progress"
	// EventReport: the ranks have reported, as a declared job does after each epoch. Report, Epoch, Rows,
	// Metrics, and the fields of EventProgress.
	EventReport EventKind = "report"
	// EventCheckpoint: a checkpoint is durable. Checkpoint and Step.
	EventCheckpoint EventKind = "checkpoint"
	// EventNote: something that the user should know, such as the inferred task. Message.
	EventNote EventKind = "note"
	// EventOutput: a worker wrote a line to its standard output or error. Rank and Message.
	EventOutput EventKind = "output"
	// EventEnd follows every EventStart, unless the job is detached or cannot be followed to its end. Status, Step,
	// Checkpoint, and as Message the [Result]'s Verdict.
	EventEnd EventKind = "end"
)

// An Event is something that happened in a run.
type Event struct {
	Kind EventKind
	Time time.Time

	JobID      string
	Generation uint64
	PIDs       []int    // by rank
	Nodes      []string // likewise
	Rank       int

	Step          int64
	TotalSteps    int64 // 0 if not known
	RowsPerSecond float64
	Elapsed       time.Duration // since the run's first finished step

	Report  int   // counts the reports from 1, including those before a resume
	Epoch   int   // from 1; 0 for a report made outside an epoch
	Rows    int64 // that the report stands for, over all ranks
	Metrics map[string]float64

	Download   Download
	Checkpoint string
	Message    string
	Params     map[string]string // the job's settings and known defaults, by their keys
	Status     string            // "SUCCEEDED", "STOPPED" or "FAILED"
}

// A Download is how far the slowest worker has fetched the weights of a Model: Done of Total bytes. Ended is set in the
// last event of a download.
type Download = hub.Progress

// A Result is how far a run came. Steps, Epochs, Reports and Rows include those before a resume.
type Result struct {
	// JobID names the job on its cluster, if it ran on one.
	JobID string

	Steps   int64
	Epochs  int
	Reports int
	Rows    int64
	// RowsPerSecond runs from the first finished step to the last.
	RowsPerSecond float64
	// Checkpoint is the directory of the checkpoint that stands for the run: Best for a declared job that
	// had validation and has finished, and otherwise Latest.
	Checkpoint string
	// Metrics are those of the last report before that checkpoint, and WeightsSHA256 is the hash of its
	// model.safetensors.
	Metrics       map[string]float64
	WeightsSHA256 string
	// Latest and Best are the directories of the latest checkpoint and of the one with the
	// lowest score, or empty. Like Checkpoint, they are set even when the run failed.
	Latest, Best string
	// Verdict says in a line what limited the run's speed, and where its time went. It is empty after fewer than two
	// steps.
	Verdict string
}

// An Option changes how the caller starts or follows a run.
type Option func(*follower)

// OnEvent calls f with each event as it happens, in order, on the goroutine that started the run.
// Training does not wait for f, but the run's return does; [WithTracker] is for a callback that may be slow.
func OnEvent(f func(Event)) Option {
	return func(fl *follower) { fl.handlers = append(fl.handlers, f) }
}

// WithLogger logs the run's events, with progress and internals at the debug level. Without it
// nothing is logged.
func WithLogger(log *slog.Logger) Option {
	return func(fl *follower) {
		if log != nil {
			fl.log = log
		}
	}
}

// WithToken gives the token of a cluster, or of a launcher's group. Without it the token comes from
// GYRE_TOKEN, from the file in GYRE_TOKEN_FILE, or from ~/.gyre/token. As in those, it must have 16 to 1,024 bytes.
func WithToken(token string) Option {
	return func(fl *follower) {
		if fl.token = strings.TrimSpace(token); fl.token != "" && fl.token != auth.Public {
			var err error
			fl.token, err = auth.Check(token, "WithToken")
			fl.refusal = cmp.Or(fl.refusal, err)
		}
	}
}

// WithJobID names the run's job on its cluster, where no other may have that id. Without it the id is a new one.
func WithJobID(id string) Option { return func(fl *follower) { fl.job = id } }

// WithParams adds to the settings that a run's record, its trackers and the dashboard show. Without it a function has
// none.
func WithParams(params map[string]string) Option {
	return func(fl *follower) { maps.Copy(fl.params, params) }
}

// StopAfter has the run save and stop at the end of the turn of its loop in which it makes its nth report, counting
// those before a resume. Unless that turn was its last, the error wraps [ErrStopped]. 0 means never.
func StopAfter(n int) Option { return func(fl *follower) { fl.stopAfter = int64(n) } }

// WithProfile has the run leave trace.json in its folder, for Perfetto: what each rank did in about the first 2,000
// steps of each generation.
func WithProfile() Option { return func(fl *follower) { fl.profile = true } }

// A PanicError is the error of a run whose training function panicked.
type PanicError struct {
	// Message names the rank and the panic's value.
	Message string
	// Stack is the worker's stack trace.
	Stack string
}

func (e *PanicError) Error() string { return e.Message }
