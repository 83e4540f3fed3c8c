package declared

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/hf/hub"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
)

// withPretrained completes a new job from its weights. It also finds the published model and the declared run that they
// are of, if they are.
func (s *settled) withPretrained(ctx context.Context, j jobspec.Job) (_ jobspec.Job, err error) {
	var run *trainer.Description
	kind := kinds.Of(j)
	tuner, can := kind.(trainer.FineTuner)
	if j.Weights == "" || !can {
		return j, nil
	}
	if hf.IsHub(j.Weights) {
		if err := hf.CheckHub(ctx, j.Weights); err != nil { // it refuses pickles, before any data is read
			return j, err
		}
	} else if _, err := os.Stat(j.Weights); errors.Is(err, fs.ErrNotExist) && !storage.IsURL(j.Weights) {
		hint := ""
		if _, err := hub.Parse("hf://" + j.Weights); err == nil && strings.Contains(j.Weights, "/") {
			hint = "; for a model on the hub, write hf://" + j.Weights
		}
		return j, fault.Inputf("weights: %s: no such file or folder%s", j.Weights, hint)
	} else if c, err := checkpoint.InspectWeights(ctx, j.Weights); err == nil {
		// Otherwise they are bare weights, or reading them will say what is wrong.
		run, _ = trainer.Describe(&c.Checkpoint)
	}
	if run != nil && kinds.Of(run.Job) != kind {
		return j, fault.Inputf(
			"weights: %s has %s, and only %s can start from weights; to add to a run, resume it with more epochs",
			j.Weights, kinds.Of(run.Job).Name(), kind.Name())
	}
	s.pretrained = run
	j, s.origin, err = tuner.FromPretrained(ctx, j, run)
	return j, err
}

// fit reads the rows to train on with the preprocessing of the run that goes on, or else of the pretrained run, if
// there is one. A job that resets layers fits its label afresh, and may bring other columns.
func (s settled) fit(
	read func(data.Spec) (train, holdout *data.Dataset, err error),
) (train, holdout *data.Dataset, err error) {
	j, kind := s.job, kinds.Of(s.job)
	needs := kind.Data(j)
	spec := needs.Spec
	if spec.Text != nil {
		spec.Text.Tokenizer = s.tokenizer
	} else if spec.Images != nil {
		spec.Images.Preprocessing = s.origin.Preprocessing
	}
	switch {
	case spec.Text != nil && s.earlier != nil && s.earlier.Schema.Sequences() == 0: // it read a stream
		spec.Text.Examples, spec.Text.Documents = false, false
	case spec.Text != nil && s.earlier != nil:
		spec.Base = s.earlier.Schema
	case spec.Text != nil && (s.pretrained == nil || s.pretrained.Schema.Sequences() == 0):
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
