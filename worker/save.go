package worker

import (
	"fmt"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/jsonfloat"
)

// Checkpoint asks for a checkpoint of the prepared model and the kept values, as they are when the
// current turn of the loop ends. All ranks must ask. The score ranks it among the run's others:
// lower is better, and NaN is worst. It is written in the background.
//
// A job also saves when it finishes or is stopped. With no storage path, nothing is kept.
func (w *Worker) Checkpoint(score float64) {
	w.at.Due, w.at.Score = true, jsonfloat.Float(score)
}

// save checks that all ranks hold the same state, and returns it. It writes the state if a checkpoint
// is due, or if it is the last and this process has not written it: a rank 0 that died may have
// taken its copy with it. The state must be at a commit.
func (w *Worker) save(last bool) (*checkpoint.Checkpoint, error) {
	w.committed = w.at // if the check is cut short, the checkpoint is still due in the next generation
	if err := w.compareReplicas(); err != nil {
		return nil, err
	}
	write := w.at.Due || last && w.process.onDisk != w.at.Commits
	if w.at.Due {
		w.at.Due, w.at.Scored = false, w.at.Commits
		w.committed = w.at
	}
	state, err := w.snapshot()
	if err != nil || !write || w.writer == nil {
		return state, err
	}
	if w.at.Scored == w.at.Commits {
		state.Score = float64(w.at.Score)
	}
	w.process.onDisk = w.at.Commits
	return state, w.writer.Save(state)
}

// compareReplicas hashes only the weights, to keep the pause short: every step carries any
// difference in the optimizer's state into them.
func (w *Worker) compareReplicas() error {
	if w.WorldSize() == 1 {
		return nil
	}
	var state checkpoint.Checkpoint
	if w.trainer != nil {
		if err := w.trainer.model.Sync(); err != nil {
			return err
		}
		state.Weights = w.trainer.weights
	}
	all := make([]int64, 2*w.WorldSize())
	if err := allreduce.AllGather(w.ctx, w.Group(), all, []int64{w.at.Step, int64(state.Checksum())}); err != nil {
		return fmt.Errorf("comparing the ranks' state: %w", err)
	}
	for rank := range w.WorldSize() {
		if step := all[2*rank]; step != all[0] {
			return fmt.Errorf("rank %d is at step %d and rank 0 at step %d; all ranks must take the same steps", rank, step, all[0])
		}
		if all[2*rank+1] != all[1] {
			return fmt.Errorf("the model on rank %d differs from rank 0's; all ranks must change it alike", rank)
		}
	}
	return nil
}
