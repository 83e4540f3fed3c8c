package tune

import (
	"encoding/json"
	"math"

	"github.com/gyre/gyre/internal/observe/leaderboard"
	"github.com/gyre/gyre/jobs"
)

// A State is how far a trial is.
type State string

const (
	// Running is also the state of a trial that waits for resources, or that a resume would go on with.
	Running State = "running"
	// Paused is the state of a trial that waits for the scheduler's decision. Once the search is over, it counts as
	// Stopped.
	Paused State = "paused"
	// Finished means that the trial ran to its own end.
	Finished State = "finished"
	// Stopped means that the scheduler stopped the trial early.
	Stopped State = "stopped"
	// Failed includes a trial whose metric ends as NaN or an infinity.
	Failed State = "failed"
)

// A Trial is one setting of the parameters, and what came of it.
type Trial struct {
	ID     int    `json:"trial"` // from 1
	State  State  `json:"state"`
	Params Params `json:"params"`
	// Reports is the number of reports so far; a declared job reports once an epoch. Metrics has each metric's last
	// value.
	Reports int          `json:"reports"`
	Metrics jobs.Metrics `json:"metrics,omitempty"`
	// Checkpoint is the directory of the trial's latest checkpoint. A command's is on the head, unless the trial is the
	// best.
	Checkpoint string `json:"checkpoint,omitempty"`
	// JobID names its latest job, if it ran on a cluster.
	JobID string `json:"job_id,omitempty"`
	Error string `json:"error,omitempty"`
	// Schedule, in population-based training, lists all the values that its weights were trained with.
	Schedule []Stage `json:"schedule,omitempty"`
}

// A Stage is a part of a trial's schedule.
type Stage struct {
	After  int    `json:"after"` // so many reports
	Trial  int    `json:"trial"` // that trained it
	Params Params `json:"params"`
}

// A trial is a Trial with the search's own state. Its maps and slices are replaced and never changed, except the
// scores.
type trial struct {
	Trial
	// Limit is the report after which the trial pauses, or 0 for none.
	Limit int `json:"limit,omitempty"`
	// Copies is how often PBT has given it another trial's checkpoint. Each copy has its own folder.
	Copies int `json:"copies,omitempty"`
	// From is the job whose checkpoint a command resumes from, and Base the number of reports up to that checkpoint.
	From string `json:"from,omitempty"`
	Base int    `json:"base,omitempty"`
	// Launches counts its jobs.
	Launches int `json:"launches,omitempty"`
	// Open has the ids of the jobs that were launched since the search last saw one end.
	Open []string `json:"open,omitempty"`

	// scores has the metric at each report, with the sign that makes lower better, and +Inf for NaN. sums has their
	// running totals.
	scores, sums []float64
	reached      int // its reports when it last paused
	before       int // the number of the report before its last
}

// observe records the score of a report. One that was missed, or lacks the metric, counts as the last that had it.
func (t *trial) observe(report int, score float64) {
	t.rewind(report - 1)
	for len(t.scores) < report {
		next, sum := score, 0.0
		if n := len(t.scores); n > 0 {
			if sum = t.sums[n-1]; n < report-1 {
				next = t.scores[n-1]
			}
		}
		t.scores, t.sums = append(t.scores, next), append(t.sums, sum+next)
	}
}

// rewind keeps only the scores of the first reports.
func (t *trial) rewind(reports int) {
	n := min(reports, len(t.scores))
	t.scores, t.sums = t.scores[:n], t.sums[:n]
}

func (t *trial) score() float64 {
	if len(t.scores) == 0 || t.State == Failed {
		return math.Inf(1)
	}
	return t.scores[len(t.scores)-1]
}

// compare puts the better trial first.
func compare(a, b *trial) int { return leaderboard.Compare(a.place(), b.place()) }

func (t *trial) place() leaderboard.Standing {
	return leaderboard.Standing{Trial: t.ID, Reports: t.Reports, Score: t.score(), Failed: t.State == Failed}
}

// label returns the metadata of the trial's next job, which the dashboard reads.
func (t *trial) label(cfg Config) map[string]string {
	params, _ := json.Marshal(t.Params)
	return leaderboard.Label{Metric: cfg.Metric, Mode: cfg.Mode, Params: params, Base: t.Base}.Entry()
}
