package declared

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
	"github.com/gyre/gyre/model"
)

// isComplete is false if some settings depend on what the run had, or on the weights' folder.
func isComplete(j jobspec.Job) bool {
	return !j.Resume && (j.Weights == "" || j.Model != "" || len(j.Layers) > 0)
}

func withDefaults(j jobspec.Job) jobspec.Job {
	kind := kinds.Of(j)
	return jobspec.WithDefaults(kind.Defaults(j), kind.Name())
}

// WithDefaults fills in those that need no data. It leaves a job as it is that takes settings from a run or from its
// weights.
func WithDefaults(j jobspec.Job) jobspec.Job {
	if !isComplete(j) {
		return j
	}
	return withDefaults(j)
}

// ZeroIsDefault reports whether a new run of a job is the same with a zero for the setting as with no value for it.
func ZeroIsDefault(j jobspec.Job, s jobspec.Setting) bool {
	switch s.Key { // their defaults are applied as the run starts, and never enter the job
	case "beta1", "beta2", "staleness", "outer_momentum":
		return false
	case "patience":
		return j.Epochs > 0
	}
	if j.Weights != "" && j.Model == "" { // the defaults depend on what the weights turn out to be
		return false
	}
	s.Copy(&j, new(jobspec.Job))
	complete := func(j jobspec.Job, rows int) jobspec.Job {
		j = kinds.Of(j).DefaultsForData(withDefaults(j), rows, nil)
		j.Given, j.TrainRows, j.ValidationRows = nil, data.Source{}, data.Source{}
		return j
	}
	const fewRows, manyRows = 1000, 1 << 30
	return !slices.ContainsFunc([]int{fewRows, manyRows}, func(rows int) bool {
		return !reflect.DeepEqual(complete(j, rows), complete(j.WithGiven(s.Key), rows))
	})
}

// Check finds what is wrong with a job, short of reading its data, its run or its weights. The workers check the rest.
func Check(j jobspec.Job) error {
	if err := cmp.Or(checkHubURLs(j), jobspec.Check(j)); err != nil || !isComplete(j) {
		return err
	}
	return cmp.Or(checkComplete(withDefaults(j)), checkSplit(j))
}

// CheckLayout finds whether a job that has passed Check can be split among so many workers.
func CheckLayout(j jobspec.Job, workers int, gpu bool) error {
	if estimator, can := kinds.Of(j).(trainer.Estimator); can && isComplete(j) {
		return estimator.CheckLayout(withDefaults(j), workers, gpu)
	}
	return nil
}

// checkComplete checks a job that has its defaults.
func checkComplete(j jobspec.Job) error {
	kind := kinds.Of(j)
	if err := cmp.Or(jobspec.CheckTrainer(j, kind.Name()), kind.Check(j)); err != nil {
		return err
	}
	needs := kind.Data(j)
	if s, found := jobspec.ForOtherInput(j, needs.Input); found {
		all := model.Architectures()
		example := all[slices.IndexFunc(all, func(a model.Architecture) bool { return a.Input == s.Input })]
		return fault.Inputf("%s is for %s, but the model's input is %s; choose one such as %s", s.Key, s.Input,
			needs.Input, example.Name)
	} else if j.Label == "" && (needs.Input == "table" || needs.Input == "graph" || needs.Labelled) {
		return fault.Inputf("there is no label: name the column to predict with label (--label)")
	}
	return cmp.Or(checkMetricNames(j), checkFolds(j), jobspec.Source(j, "").Check(), needs.Spec.Check())
}

// settled is a job with all of the settings that need no data.
type settled struct {
	job jobspec.Job
	// earlier is the run that goes on, and pretrained the run whose weights a new one starts from. Either may be nil.
	earlier, pretrained *trainer.Description
	// changes words how the job differs from the earlier run.
	changes []string
	pins    Pins
	origin  trainer.Origin
	// tokenizer is the job's, as a path. The job has the URL of one on the hub, which is the same on every machine.
	tokenizer string
}

// settle completes a job from its weights, from the state that it goes on from, if there is one, and from the defaults.
func settle(ctx context.Context, request Request, last *checkpoint.Checkpoint) (s settled, err error) {
	if last != nil {
		if s.earlier, err = trainer.Describe(last); err != nil {
			return s, err
		}
		s.pins, s.origin = s.earlier.Pins, s.earlier.Origin
	}
	var job jobspec.Job
	if job, s.pins, err = request.pinned(s.pins); err != nil {
		return s, err
	}
	given := job
	if last == nil || len(last.Weights) == 0 {
		if job, err = s.withPretrained(ctx, job); err != nil {
			return s, err
		}
	}
	if last != nil {
		was := s.earlier.Job
		if was.Weights != "" { // the defaults of fine-tuning are not for a run that began without them
			was = was.WithGiven("clip_norm", "warmup_steps")
		}
		was = withDefaults(was) // a run that is older than a setting had its default
		if tuner, can := kinds.Of(was).(trainer.FineTuner); can {
			job = tuner.Resuming(job, was)
		}
		if job, s.changes, err = jobspec.Resuming(job, was); err != nil {
			return s, err
		}
	}
	s.job = withDefaults(job)
	if err = request.checkFolders(given, s.job); err != nil {
		return s, err
	} else if err = checkComplete(s.job); err == nil && s.earlier == nil {
		err = checkSplit(s.job)
	}
	if err == nil && !s.hasOwnTokenizer() {
		s.tokenizer, err = hf.Settings(ctx, s.job.Tokenizer)
	}
	return s, err
}

// hasOwnTokenizer reports whether the run that goes on has its tokenizer and its chat template in its schema.
func (s *settled) hasOwnTokenizer() bool { return s.earlier != nil && s.earlier.Schema.Sequences() > 0 }

// source says how to read the files at a path.
func source(j jobspec.Job, path string) data.Source {
	src := jobspec.Source(j, path)
	src.Memory = cmp.Or(src.Memory, kinds.Of(j).Data(j).Memory)
	return src
}

// trainingSource is source for the rows to train on, which never include the files to validate on.
func trainingSource(j jobspec.Job, path string) data.Source {
	src := source(j, path)
	src.Except = j.ValidationPath
	return src
}
