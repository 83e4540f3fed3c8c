package gyre

import (
	"cmp"
	"context"
	"math"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/ranking"
	"github.com/gyre/gyre/internal/trees"
)

// boost trains trees. A round is an epoch of one step.
func (r *declaredRun) boost(ctx context.Context) (err error) {
	w := r.w
	c := trees.Config{Params: r.Job.treeParams(), Group: w.Group(), Threads: w.Threads(), Train: r.train, Validation: r.validation}
	if len(r.Job.ClassWeights) > 0 {
		if c.ClassWeights, err = r.classWeights(); err != nil {
			return err
		}
	}
	if last := w.LastCheckpoint(); last != nil {
		c.From = last.Weights
	}
	b, err := trees.New(ctx, c)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := w.KeepWeights(b.Tensors); err != nil {
		return err
	}
	return r.epochs(func() (float64, error) {
		if err := w.Pass(r.train.Rows(), b.Round); err != nil {
			return 0, err
		}
		return r.reportRound(ctx, b)
	})
}

// reportRound reports what a network would, and returns the round's score.
func (r *declaredRun) reportRound(ctx context.Context, b *trees.Booster) (score float64, err error) {
	metrics := map[string]float64{}
	add := func(prefix string, s trees.Score) {
		score = s.Loss / cmp.Or(b.Variance, 1)
		if metrics[prefix+"loss"] = score; r.Schema.Task() == data.Classify {
			metrics[prefix+"accuracy"] = s.Accuracy
		}
	}
	if add("", b.Trained); r.validation != nil {
		if add("val_", b.Validated); r.Schema.Task() == data.Regress {
			metrics["val_rmse"] = math.Sqrt(b.Validated.Loss)
		}
	}
	targets := ranking.Targets(b.Targets)
	return score, r.send(r.train.Rows(), metrics,
		func(k int) (float64, error) { return targets.TopK(ctx, r.w.Group(), k) },
		func() (float64, error) { return targets.AUC(ctx, r.w.Group()) })
}
