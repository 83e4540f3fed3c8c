// Package declared runs a declared job on a worker: it settles the settings, reads the data, chooses how long to train,
// and then drives a trainer of any kind through its epochs. It uses only what a hand-written loop can, and package
// hooks.
package declared

import (
	"context"
	"fmt"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/worker"
)

// A run is a declared job on one rank.
type run struct {
	trainer.Description
	w                 *worker.Worker
	kind              trainer.Kind
	train, validation *data.Dataset
	pretrained        *trainer.Description // of a new run that starts from another's weights
	// source and fit read the training rows, with the preprocessing that the run starts from.
	source data.Source
	fit    func(read func(data.Spec) (train, holdout *data.Dataset, err error)) (_, _ *data.Dataset, _ error)
}

// Train is the training function of every declared job.
func Train(ctx context.Context, w *worker.Worker, request Request) error {
	r := &run{w: w}
	if err := r.load(ctx, request); err != nil {
		return err
	}
	learner, err := r.kind.Fit(ctx, workerView{w, ctx}, r.setup(r.train, r.validation, w.Threads()))
	if err != nil {
		return err
	}
	defer learner.Close()
	return r.epochs(ctx, learner)
}

func (r *run) setup(train, validation *data.Dataset, threads int) trainer.Setup {
	return trainer.Setup{
		Description: &r.Description, Train: train, Validation: validation, Pretrained: r.pretrained,
		Epochs: r.scheduledEpochs(), Threads: threads, GPU: r.w.HasGPU(),
	}
}

// epochs runs those that are still to do, saves each under its score, and stops early.
func (r *run) epochs(ctx context.Context, learner trainer.Learner) error {
	w, rule := r.w, r.stopRule(r.Job.Epochs)
	var stop earlyStop
	if err := worker.Keep(w, "early_stop", &stop); err != nil {
		return err
	} else if stop.Series != w.ScoreSeries() {
		stop = earlyStop{Series: w.ScoreSeries()}
	} else if stop.reached(rule) {
		return nil
	}
	for done := range w.Epochs(rule.most) {
		if err := learner.Epoch(); err != nil {
			return err
		} else if !rule.scores(done + 1) {
			continue
		}
		score, err := r.report(ctx, done+1, learner)
		if err != nil {
			return err
		}
		w.Checkpoint(score)
		if stop.observe(done+1, score, rule); stop.reached(rule) {
			if w.Rank() == 0 {
				w.Notef("stopping early: no epoch has beaten epoch %d for %d", stop.BestEpoch, stop.Stale)
			}
			break
		}
	}
	return nil
}

// notef tells the user something, once for all ranks and generations.
func (r *run) notef(format string, args ...any) {
	if r.w.Rank() == 0 && r.w.Generation() == 1 {
		r.w.Notef("%s", fmt.Sprintf(format, args...))
	}
}
