// Package trainer is the interface between a declared job and the kinds of model that it can train.
//
// A kind is a folder beside this file that implements [Kind], and a line in package kinds. Package declared runs any
// kind on a worker, and package predict runs what it saved. Neither this package nor a kind may import the cluster's
// packages, so that a program that only predicts stays small. That is why the worker comes as an interface.
package trainer

import (
	"context"
	"io"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/metric"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/model"
)

// A Kind is a way to train, such as neural networks or boosted trees. The methods from Check on are given a job that
// has its defaults.
type Kind interface {
	// Name is a plural, as in the trainer tags of [jobspec.Job].
	Name() string
	// Claims reports whether the job's model is of this kind.
	Claims(jobspec.Job) bool
	// Defaults fills in those that the settings' tags cannot give, and that need no data.
	Defaults(jobspec.Job) jobspec.Job
	// Check finds what is wrong with the settings, short of reading the data.
	Check(jobspec.Job) error
	// Data says how to read the rows.
	Data(jobspec.Job) DataNeeds
	// DefaultsForData fills in the rest of the defaults, for so many training rows. The schema may be nil.
	DefaultsForData(job jobspec.Job, rows int, schema *data.Schema) jobspec.Job
	// Length says how long to train on so many rows if the job gives no epochs.
	Length(job jobspec.Job, rows int) Length
	// Fit makes this rank's learner. It resumes from the worker's last checkpoint, if there is one.
	Fit(context.Context, Worker, Setup) (Learner, error)
	// FitFold makes a learner for cross-validation, which trains alone.
	FitFold(context.Context, Setup) (FoldLearner, error)
	// Load makes a model that predicts, and reads a checkpoint's tensors into it.
	Load(context.Context, *Description, *checkpoint.Stored) (Model, error)
}

// DataNeeds says how a kind wants a job's rows.
type DataNeeds struct {
	// Input is "table", "images", "text" or "graph".
	Input string
	Spec  data.Spec
	// Labelled says that text needs a label.
	Labelled bool
	// Memory is the default budget for the rows, or 0 for all that is free. With one, streaming goes unmentioned.
	Memory int64
}

// Length has the bounds within which the number of epochs is chosen.
type Length struct {
	// Fixed is the number for a run that has no rows to hold out.
	Fixed int
	// Planned says that a new run takes that number even if it has some, unless it stops improving.
	Planned bool
	// Most is the limit, and Patience the epochs to go on for without progress.
	Most, Patience int
	// SmallEpochs says that each epoch changes little, so that late ones need not all be scored and saved.
	SmallEpochs bool
}

// Setup is what a learner starts from.
type Setup struct {
	*Description
	// Validation may be nil, but not for a fold.
	Train, Validation *data.Dataset
	// Pretrained is the run that the first weights come from, if there is one.
	Pretrained *Description
	// Epochs is the number that a learning rate schedule spans.
	Epochs  int
	Threads int
	GPU     bool
}

// A Learner trains on one rank of a group. All ranks make the same calls.
type Learner interface {
	// Epoch trains for one more.
	Epoch() error
	// Scores returns those of the last epoch, on the training rows and on the validation rows if there are any.
	Scores() (train, validation Score, err error)
	HeldOut
	Close()
}

// HeldOut is a learner's validation rows.
type HeldOut interface {
	// Measure adds this rank's share of them to a tally, with the outputs of the model as it is now.
	Measure(*metric.Tally) error
}

// LabelOf says what a model's outputs mean under a schema, given its [Description.LogitOffsets].
func LabelOf(s *data.Schema, offsets []float64) metric.Label {
	if s.Task() == data.Retrieve {
		return metric.Label{Ranks: true}
	} else if !s.IsPlain() {
		return metric.Label{Heads: s.Heads()}
	}
	return metric.Label{Classes: max(len(s.Classes()), s.Vocabulary()), Offsets: offsets, Scale: s.TargetScale()}
}

// A Score is over all ranks. Only a classification has Accuracy, and only a regression RMSE, in the label's own units.
type Score struct {
	Rows                 int
	Loss, Accuracy, RMSE float64
	// NoLoss says that Loss is NaN because no row has one, as when all of a retrieval's items are unknown.
	NoLoss bool
}

// A FoldLearner learns from the rows outside one fold.
type FoldLearner interface {
	// Epoch trains for one more, which counts from 0.
	Epoch(epoch int) error
	// Score returns that of the fold's rows.
	Score() (Score, error)
	HeldOut
	Close()
}

// A Model is a trained one. It is safe for concurrent use, but for UseGPU.
type Model interface {
	// Predict returns the logits or values of so many rows, one row's after another's. refused has the reason for each
	// row that must get no answer.
	Predict(x []float32, rows int) (outputs []float32, refused map[int]error, err error)
	// UseGPU moves the model to a GPU if it can run on one, and reports whether it has.
	UseGPU() (bool, error)
	Close()
}

// A Kind or a Model may also implement any of the following.

// A FineTuner is a [Kind] that can start from the weights that a job names.
type FineTuner interface {
	// FromPretrained completes a new job from the run that its weights are of or, for nil, from their folder.
	FromPretrained(ctx context.Context, job jobspec.Job, run *Description) (jobspec.Job, Origin, error)
	// Identify gives a new run's Origin its Digest, if it needs one. That may download the weights.
	Identify(context.Context, *Description) error
	// CheckPretrained refuses what the weights' shapes would not show, once the data has been read, and notes what may
	// be a mistake.
	CheckPretrained(ctx context.Context, d, run *Description) (notes []string, err error)
	// Resuming gives a job that names only its architecture the sizes that the run had chosen for it.
	Resuming(job, was jobspec.Job) jobspec.Job
}

// An Estimator is a [Kind] whose model can be split among workers, and whose memory is known beforehand.
type Estimator interface {
	// CheckLayout tries the job's layout with made-up data. The workers find whatever that hides.
	CheckLayout(job jobspec.Job, workers int, gpu bool) error
	// Estimate returns the needs of one rank, and its passes for each batch, if so many replicas share a batch.
	Estimate(d *Description, place model.Place, replicas int, gpu bool) (_ model.Estimate, passes int, _ error)
}

// An Importer is a [Kind] that reads models in another program's format.
type Importer interface {
	// Import returns a nil Model and no error if the path is not such a file.
	Import(ctx context.Context, path string) (*Description, Model, error)
}

// A MixedPrecision is a [Model] that can compute in bf16.
type MixedPrecision interface {
	// UsePrecision takes a model.Config's Precision. It is not safe for concurrent use.
	UsePrecision(precision string)
}

// A LanguageModel is a [Model] that may predict tokens.
type LanguageModel interface {
	// Next returns the logits of the token that follows a sequence.
	Next(sequence []float32) ([]float32, error)
	// Context returns the most tokens that it sees.
	Context() int
	// NewDecoder returns a copy that uses all cores, for one caller to generate with and then close.
	NewDecoder() (*model.Model, error)
}

// A LossScorer is a [Model] that can measure its loss on examples of text.
type LossScorer interface {
	// NewScorer returns a copy that uses all cores, for one caller to evaluate with and then close.
	NewScorer(*data.Schema) (*model.Model, error)
}

// An Ensemble is a [Model] of trees.
type Ensemble interface {
	WriteXGBoost(io.Writer) error
	Importance() []Importance
}

// An Importance says how much trees make of one input, by XGBoost's measures of these names.
type Importance struct {
	Feature string `json:"feature"`
	// Weight is the number of splits on it.
	Weight int `json:"weight"`
	// TotalGain is the fall in the loss that they brought, and TotalCover the sum of their rows' Hessians.
	TotalGain  float64 `json:"total_gain"`
	TotalCover float64 `json:"total_cover"`
}
