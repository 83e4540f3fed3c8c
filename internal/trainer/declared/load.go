package declared

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
)

// load settles the job's settings and its length, reads its data, and checks them against the state that it goes on
// from.
func (r *run) load(ctx context.Context, request Request) error {
	s, err := settle(ctx, request, r.w.LastCheckpoint())
	if err != nil {
		return err
	}
	r.Job, r.kind, r.pretrained, r.Resumption = s.job, kinds.Of(s.job), s.pretrained, request.Resumption
	r.Pins = s.pins
	r.Origin = s.origin
	ofTraining, err := r.readTraining(ctx, cmp.Or(rowsPath(request.TrainRows), r.Job.TrainPath), s)
	if err != nil {
		return err
	}
	validationPath := cmp.Or(rowsPath(request.ValidationRows), r.Job.ValidationPath)
	ofValidation, err := r.readValidation(ctx, validationPath)
	if err == nil {
		err = r.checkValidationFile(ctx, validationPath)
	}
	if err != nil {
		return err
	}
	for _, note := range slices.Concat(s.changes, ofTraining, ofValidation) {
		r.notef("%s", note)
	}
	if err := r.checkMetrics(); err != nil {
		return err
	} else if err := cmp.Or(r.checkTablesFit(), r.checkModelFits()); err != nil { // before any download or fold
		return err
	}
	if tuner, can := r.kind.(trainer.FineTuner); can && r.Origin.Digest == "" {
		if err := tuner.Identify(ctx, &r.Description); err != nil {
			return err
		}
	}
	if s.earlier != nil {
		r.Exposure = s.earlier.Exposure
		if r.Choice = s.earlier.Choice; r.ChosenEpochs == 0 && r.Job.Epochs != s.earlier.Job.Epochs {
			r.CrossValidated = nil // the folds were trained for the earlier number
		}
	} else if err := r.chooseLength(ctx); err != nil {
		return err
	} else if err := r.holdOutByColumn(ctx); err != nil {
		return err
	} else if err := r.checkOverlap(); err != nil {
		return err
	} else {
		r.Exposure = r.exposure()
	}
	if err := r.holdOut(); err != nil {
		return err
	} else if err := r.checkValidation(); err != nil {
		return err
	}
	if r.validation != nil {
		r.ValidationFingerprint = r.validation.Fingerprint()
		if jobspec.IsGiven(&r.Job, &r.Job.Keep) && r.Job.Keep <= 0 {
			r.notef("keep is 0, so the best checkpoint is not kept, and the result is the last; --keep 1 keeps it")
		}
	}
	if s.earlier != nil {
		if same, err := r.validatesAsBefore(s.earlier); err != nil {
			return err
		} else if !same { // nothing may fail between this and Describe, or a later generation would forget again
			r.w.ForgetScores()
			r.notef("the validation data is not the run's earlier one, so the earlier scores are forgotten")
		}
	}
	encoded, attachment, err := r.Encode()
	r.w.Describe(encoded)
	r.w.Attach(attachment)
	return err
}

func (r *run) readTraining(ctx context.Context, path string, s settled) (notes []string, err error) {
	r.source, r.fit = trainingSource(r.Job, path), s.fit
	r.train, r.validation, err = r.fit(func(spec data.Spec) (*data.Dataset, *data.Dataset, error) {
		return r.w.Fit(ctx, r.source, spec)
	})
	if err != nil {
		return nil, err
	}
	r.Fingerprint, r.Schema = r.train.Fingerprint(), r.train.Schema()
	r.Job = r.kind.DefaultsForData(r.Job, r.train.Rows(), r.Schema)
	switch tuner, canTune := r.kind.(trainer.FineTuner); {
	case s.earlier != nil && s.earlier.Fingerprint != r.Fingerprint:
		err = fault.Inputf(
			"the data has changed: the rows of %s are not those that the run was trained on; "+
				"restore them, or start a new run in another folder", path)
		if s.earlier.Schema.IsLegacy() && r.Job.ValidationPath != "" {
			err = fmt.Errorf(
				"%w. If they include the validation files, the run trained on those too, and cannot go on honestly",
				err)
		}
	case canTune && r.Job.Weights != "" && (s.earlier == nil || s.pretrained != nil):
		notes, err = tuner.CheckPretrained(ctx, &r.Description, s.pretrained)
	}
	return append(notes, r.trainingNotes()...), err
}

func (r *run) trainingNotes() []string {
	notes := slices.Concat([]string{r.Schema.Summary()}, r.Schema.Decisions(), r.train.Notes())
	if r.train.Streamed() && r.kind.Data(r.Job).Memory == 0 {
		notes = append(notes, fmt.Sprintf("streaming %d rows, which do not fit the memory budget", r.train.Rows()))
	}
	return notes
}

func (r *run) readValidation(ctx context.Context, path string) (notes []string, err error) {
	if path == "" {
		return nil, nil
	} else if r.validation != nil {
		return nil, fault.Inputf("cannot resume with data to validate on: the run holds out a validation_fraction")
	}
	src := source(r.Job, path)
	src.Memory /= 4
	if r.validation, err = r.w.Load(ctx, src, r.Schema); err != nil {
		return nil, err
	}
	for _, note := range r.validation.Notes() {
		notes = append(notes, "validation: "+note)
	}
	return notes, nil
}

// validatesAsBefore reports whether the scores of the state that the run goes on from were measured on the rows that it
// now validates on. It refuses other rows in the middle of a run.
func (r *run) validatesAsBefore(earlier *trainer.Description) (bool, error) {
	same := earlier.ValidationFingerprint == r.ValidationFingerprint
	if earlier.ValidationFingerprint == "" { // it had none, or is older than the fingerprint
		was := earlier.Job
		had := was.ValidationPath != "" || was.ValidationFraction != 0 || r.w.LastCheckpoint().Validated()
		same = had == (r.validation != nil) &&
			filepath.Clean(was.ValidationPath) == filepath.Clean(r.Job.ValidationPath)
	}
	if !same && earlier.Resumption == r.Resumption {
		return false,
			fault.Inputf("the validation data has changed during the run: "+
				"the rows of %s are not those that it began with; "+
				"restore them, or resume the run (--resume), which forgets the earlier scores",
				cmp.Or(r.Job.ValidationPath, "ValidationRows"))
	}
	return same, nil
}
