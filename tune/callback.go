package tune

import (
	"context"
	"encoding/json"
)

// Callback tunes a function of this program, which runs a trial wherever it likes and keeps the checkpoints itself. It
// is called once for each trial, and again when the scheduler or a resume goes on with one. It returns whether the trial
// came to its own end, and must return soon after ctx ends. Unless Config.MaxConcurrent is set, one runs at a time.
//
// With "pbt", the search perturbs no Params: the function does that, whenever Copies has grown.
func Callback(run func(ctx context.Context, a *Attempt) (finished bool, err error)) Target {
	return callback(run)
}

// An Attempt is one call of a [Callback]'s function.
type Attempt struct {
	// Trial is as the attempt finds it. The function may set its Checkpoint to any text that tells where to go on from.
	Trial
	// Limit is the report after which the function should save and return, or 0.
	Limit int
	// Copies is how often "pbt" has replaced the Checkpoint with another trial's.
	Copies int

	launch launch
}

// Report gives the search the metrics of the report with some number, from 1. If the scheduler then stops the trial,
// the attempt's context has ended when Report returns.
func (a *Attempt) Report(number int, metrics map[string]float64) {
	a.launch.report(min(number, maxReports), metrics)
	a.launch.settle()
}

type callback func(context.Context, *Attempt) (bool, error)

func (callback) info() targetInfo                               { return targetInfo{settings: json.RawMessage("{}")} }
func (callback) check(Params) error                             { return nil }
func (callback) mayChange(string) bool                          { return false }
func (c callback) open(context.Context, Config) (runner, error) { return c, nil }
func (callback) slots(context.Context) int                      { return 1 }
func (callback) close()                                         {}

func (c callback) run(ctx context.Context, l launch) outcome {
	a := &Attempt{Trial: l.Trial, Limit: l.Limit, Copies: l.Copies, launch: l}
	finished, err := c(ctx, a)
	return outcome{finished: finished, err: err, checkpoint: a.Checkpoint}
}

func (callback) inherit(_ context.Context, t, source *trial, _ string) error {
	t.Checkpoint = source.Checkpoint
	return nil
}

func (callback) fetch(_ context.Context, checkpoint, _, _ string) (string, error) {
	return checkpoint, nil
}
