package declared

import (
	"context"
	"errors"
	"fmt"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
)

// withPretrained completes a new job from its weights. It also returns the declared run that they are of, if they are.
func withPretrained(ctx context.Context, j jobspec.Job) (_ jobspec.Job, run *trainer.Description, err error) {
	kind := kinds.Of(j)
	tuner, can := kind.(trainer.FineTuner)
	if j.Weights == "" || !can {
		return j, nil, nil
	}
	if hf.IsHub(j.Weights) {
		if _, err := hf.WeightBytes(ctx, j.Weights); err != nil { // it refuses pickles, before any data is read
			return j, nil, err
		}
	} else if c, err := checkpoint.InspectWeights(ctx, j.Weights); err == nil {
		// Otherwise they are bare weights, or reading them will say what is wrong.
		run, _ = trainer.Describe(&c.Checkpoint)
	}
	if run != nil && kinds.Of(run.Job) != kind {
		return j, nil, fault.Inputf(
			"weights: %s has %s, and only %s can start from weights; to add to a run, resume it with more epochs",
			j.Weights, kinds.Of(run.Job).Name(), kind.Name())
	}
	j, err = tuner.FromPretrained(ctx, j, run)
	return j, run, err
}

// fit reads the rows to train on with the preprocessing of the run that goes on, or else of the pretrained run, if
// there is one. A job that resets layers fits its label afresh, and may bring other columns.
func (s settled) fit(
	read func(data.Spec) (train, holdout *data.Dataset, err error),
) (train, holdout *data.Dataset, err error) {
	j, kind := s.job, kinds.Of(s.job)
	needs := kind.Data(j)
	spec := needs.Spec
	switch {
	case spec.Text != nil:
		spec.Text.Tokenizer = s.tokenizer
	case s.earlier != nil && (s.earlier.Schema.IsLegacy() || j.Weights != ""):
		spec.Base = s.earlier.Schema // any other is fitted as before, which the cache may have
	case s.earlier == nil && s.pretrained != nil && kind.Data(s.pretrained.Job).Input == needs.Input:
		spec.Base, spec.NewLabel = s.pretrained.Schema, len(j.Reset) > 0
	}
	train, holdout, err = read(spec)
	switch {
	case !errors.Is(err, data.ErrOtherColumns):
		return train, holdout, err
	case s.earlier != nil:
		return nil, nil, fmt.Errorf("the data has changed: %w; restore it, or start a new run in another folder", err)
	case len(j.Reset) == 0:
		return nil, nil, fmt.Errorf("weights: %w; give the columns of %s, or name its first layer in reset (--reset)",
			err, j.Weights)
	}
	return read(needs.Spec)
}
