package strategy

import (
	"fmt"
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/jsonfloat"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker/internal/comm"
	"github.com/gyre/gyre/worker/internal/progress"
	"github.com/gyre/gyre/worker/internal/store"
)

// independent is the base of the strategies whose ranks step without waiting for each other. Each rank advances its
// own position. At a rendezvous, an all-gather tells every rank what the others have done and why they have come.
type independent struct {
	allReduce
	flat tensors.FlatTrainer
	// average exchanges the weights when a rank comes for that. It is nil in a strategy whose ranks never do.
	average func() error
	writer  store.Writer // this rank's, if the strategy needs to know when it is busy

	local     model.Sums // over this rank's steps since the last rendezvous
	broke     bool       // some rank has left the loop early
	anySaving bool       // at the last rendezvous, some rank was still writing a checkpoint
}

// prepareReplica is the start of Prepare, for a rank that has a whole model and does not sum gradients.
func (d *independent) prepareReplica(m *model.Model, optimizer model.Optimizer, from Origin) (Tensors, error) {
	t, err := d.newTrainer(m, optimizer, nil)
	if err != nil {
		return t, err
	}
	d.flat = tensors.Flat(d.trainer)
	return t, d.initReplica(t, from, d.Comm.Rank)
}

// stepLocally runs step on this rank's rows, if it has any, and keeps the sums for the next rendezvous.
func (d *independent) stepLocally(
	batch data.Batch, step func(model.Batch) (model.StepResult, error),
) (model.StepResult, error) {
	if batch.Rows <= 0 {
		return model.StepResult{}, nil
	}
	result, err := step(model.Batch{X: batch.X, Y: batch.Y, Rows: batch.Rows})
	if err != nil {
		return model.StepResult{}, err
	}
	d.local.Add(result.Sums)
	d.State.LocalRows += result.Rows
	return result, nil
}

func (d *independent) EmptyStep(ownRows, _ int) (stop bool, _ error) {
	d.State.LocalRows += int64(ownRows)
	return false, nil
}

// A reason is why a rank comes to a rendezvous. When ranks come for different reasons, the lowest is served first.
type reason int

const (
	toAverage    reason = iota // the ranks that wait for something else take part in the averaging
	toCheckpoint               // the checkpoint is put off unless all ranks have come for it
	toCollective
	toFinish
)

// A rankStatus is what a rank contributes to a rendezvous. A flag is 0 or 1.
type rankStatus struct {
	reason, step, batch, commits, reports, score float64
	stepped, unsynced, stop, broke, saving, due  float64
	rows, loss, correct, targets, weight         float64 // as in [model.Sums]
	allRows                                      float64 // with those of empty steps
}

func (s *rankStatus) fields() []*float64 {
	return []*float64{
		&s.reason, &s.step, &s.batch, &s.commits, &s.reports, &s.score,
		&s.stepped, &s.unsynced, &s.stop, &s.broke, &s.saving, &s.due,
		&s.rows, &s.loss, &s.correct, &s.targets, &s.weight, &s.allRows,
	}
}

func oneIf(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func (d *independent) status(why reason) rankStatus {
	state, now := d.State, &d.State.Now
	return rankStatus{
		reason: float64(why), step: float64(now.Step), batch: float64(now.Batch), commits: float64(now.Commits),
		reports: float64(state.Reports), score: float64(now.Score),

		stepped: oneIf(state.Stepped), unsynced: oneIf(now.Unsynced), stop: oneIf(state.StopRequested.Load()),
		broke: oneIf(d.broke), saving: oneIf(d.writer != nil && d.writer.Busy()), due: oneIf(now.Due),

		rows: float64(d.local.Rows), loss: d.local.Loss, correct: float64(d.local.Correct),
		targets: float64(d.local.Targets), weight: d.local.Weight, allRows: float64(state.LocalRows),
	}
}

// exchangeStatus all-gathers the ranks' statuses, and adds their local steps to the progress. It returns each rank's
// reason, and the maximum of each field.
func (d *independent) exchangeStatus(why reason) (reasons []reason, most rankStatus, _ error) {
	state, own := d.State, d.status(why)
	var values []float64
	for _, field := range own.fields() {
		values = append(values, *field)
	}
	all, err := comm.AllGather(d.Ctx, d.Comm.World, values...)
	if err != nil {
		return nil, most, err
	}
	d.local, state.LocalRows = model.Sums{}, 0
	reasons = make([]reason, len(all))
	for rank, values := range slices.Backward(all) { // so that the lowest rank's score is the one that stays
		var s rankStatus
		for i, largest := range most.fields() {
			*s.fields()[i], *largest = values[i], max(*largest, values[i])
		}
		reasons[rank] = reason(s.reason)
		sums := model.Sums{
			Rows: int64(s.rows), Loss: s.loss, Correct: int64(s.correct), Targets: int64(s.targets), Weight: s.weight,
		}
		// These steps count even if the current iteration is never committed.
		for _, position := range []*progress.Position{&state.Now, &state.Committed} {
			position.Add(sums)
			position.Rows += int64(s.allRows)
		}
		if s.due > 0 {
			state.Now.Due, state.Now.Score = true, jsonfloat.Float(s.score)
		}
	}
	state.Stopping = state.Stopping || most.stop > 0
	d.broke, d.anySaving = most.broke > 0, most.saving > 0
	return reasons, most, nil
}

// rendezvous returns once this rank may continue, and reports whether all ranks came for the same reason. If they did,
// all are now at the position of the rank that took the most steps.
func (d *independent) rendezvous(why reason) (together bool, _ error) {
	state, now := d.State, &d.State.Now
	for {
		reasons, most, err := d.exchangeStatus(why)
		if err != nil {
			return false, err
		}
		switch first := slices.Min(reasons); {
		case first == toAverage:
			if err := d.average(); err != nil || why == toAverage {
				return false, err
			}
		case first == slices.Max(reasons):
			now.Step, now.Batch, now.Commits = int64(most.step), int(most.batch), int64(most.commits)
			now.Unsynced = most.unsynced > 0
			state.Reports, state.Stepped = int64(most.reports), most.stepped > 0
			d.Loop.ShowPosition()
			return true, nil
		case first == toCheckpoint && why == toCheckpoint:
			return false, nil
		case first == toCheckpoint || state.Stopping && why == toFinish: // wait for the others to come again
		case state.Stopping:
			return false, progress.ErrStopped
		default:
			return false, fmt.Errorf(
				"rank %d has finished, and rank %d waits for it; all ranks must report, evaluate and end epochs alike",
				slices.Index(reasons, toFinish), slices.Index(reasons, toCollective))
		}
	}
}
