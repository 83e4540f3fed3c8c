package trainer

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/registry"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
)

// A Description is what a declared job's checkpoints say of their model.
type Description struct {
	Job         jobspec.Job  `json:"job"` // with its defaults
	Fingerprint string       `json:"data_fingerprint"`
	Schema      *data.Schema `json:"schema"`
	Choice
	Exposure Exposure `json:"exposure,omitzero"`
	// ValidationFingerprint is that of the rows that the scores are measured on, or "" if those are the training rows.
	ValidationFingerprint string `json:"validation_fingerprint,omitempty"`
	// Resumption names the call of Train that wrote the checkpoint, if that resumed a run.
	Resumption string `json:"resumption,omitempty"`
	Origin     Origin `json:"origin,omitzero"`
	// Pins has the commit that each hf:// branch or tag named when the run began.
	Pins map[string]string `json:"pins,omitempty"`
}

// An Origin is the published model that a run, or an earlier one whose weights it took, has started from.
type Origin struct {
	// Files are its configs, or nil for bare weights.
	Files hf.Files `json:"files,omitempty"`
	// Digest identifies the base of a run with adapters. Unfrozen names the layers that are trained whole beside those,
	// other than the head.
	Digest   string   `json:"digest,omitempty"`
	Unfrozen []string `json:"unfrozen,omitempty"`

	// These matter only until the run has weights of its own. Labels are those of the published head.
	Labels        []string                 `json:"-"`
	Preprocessing *data.ImagePreprocessing `json:"-"`
}

// An Exposure says which rows a model has trained on, so that a run that starts from it can avoid scoring them.
type Exposure struct {
	// Table describes the training table, with any rows that were held out of it.
	Table data.Contents `json:"table,omitzero"`
	// Latest is the last time in TimeColumn that this run, or any that it started from, has trained on. TimeColumn is
	// "" if that is not known.
	TimeColumn string  `json:"time_column,omitempty"`
	Latest     float64 `json:"latest,omitempty"`
}

// A Choice is how a run that was given no epochs came by them.
type Choice struct {
	// HeldOut, unless it is 0, says that one row in so many is held out.
	HeldOut int `json:"held_out,omitempty"`
	// ChosenEpochs are those that cross-validation chose, and CrossValidated the metrics that they reached there.
	ChosenEpochs   int                `json:"chosen_epochs,omitempty"`
	CrossValidated map[string]float64 `json:"cross_validated,omitempty"`
}

// Describe reads a checkpoint's description.
func Describe(c *checkpoint.Checkpoint) (*Description, error) {
	if c.Kind != registry.Declared {
		return nil, fault.Inputf(
			"the checkpoint was written by the function %q, which alone knows its model; read it with checkpoint.Load",
			c.Kind)
	}
	var stored struct {
		Description
		Job json.RawMessage `json:"job"`
	}
	d := &stored.Description
	err := json.Unmarshal(c.Description, &stored)
	if err == nil && stored.Job != nil {
		d.Job, err = jobspec.ReadStored(stored.Job)
	}
	if err != nil {
		return nil, fault.Inputf("the checkpoint's description cannot be read: %w", err)
	}
	if d.Schema == nil {
		return nil, fault.Inputf("the checkpoint's description has no schema")
	}
	if d.Schema, err = d.Schema.Attach(c.Attachment); err != nil {
		return nil, err
	}
	return d, fault.Input(d.Schema.Check())
}

// Encode returns what [Describe] reads: a checkpoint's description, and its attachment.
func (d Description) Encode() (description, attachment []byte, err error) {
	d.Schema, attachment = d.Schema.Detach()
	description, err = json.Marshal(d)
	return description, attachment, err
}

// ClassWeights returns one for each class, or token.
func (d *Description) ClassWeights() ([]float64, error) {
	if d.Schema.Task() == data.Regress {
		return nil, fault.Inputf("class_weights and label_smoothing are for classes, and the task is a regression")
	}
	classes := d.Schema.Classes()
	weights := slices.Repeat([]float64{1}, max(len(classes), d.Schema.Vocabulary()))
	for _, name := range slices.Sorted(maps.Keys(d.Job.ClassWeights)) {
		i := slices.Index(classes, name)
		if i < 0 {
			return nil, fault.Inputf("class_weights: there is no class %q%s", name, suggest.Hint(name, classes))
		} else if weights[i] = d.Job.ClassWeights[name]; !(weights[i] >= 0 && weights[i] <= math.MaxFloat32) {
			return nil, fault.Inputf("class_weights: that of %q is %v; it must be a finite number, 0 or more", name,
				weights[i])
		}
	}
	if slices.Max(weights) <= 0 {
		return nil, fault.Inputf("class_weights: no class has a weight above 0")
	}
	return weights, nil
}

// LogitOffsets returns what class weights have added to each class's logit, or nil if there are none.
func (d *Description) LogitOffsets() ([]float64, error) {
	if len(d.Job.ClassWeights) == 0 {
		return nil, nil
	}
	offsets, err := d.ClassWeights()
	for i, weight := range offsets {
		offsets[i] = math.Log(cmp.Or(weight, 1)) // of a class with no weight, nothing was learned
	}
	return offsets, err
}
