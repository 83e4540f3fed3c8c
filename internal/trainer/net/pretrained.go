package net

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
)

// namesOnly reports whether a job gives its architecture no arguments, and an earlier run had the same architecture.
func namesOnly(j, was jobspec.Job) bool { return j.Model != "" && j.Model == architecture(was).Name }

// Resuming knows of two ways in which a run chooses sizes: by its data, and from its weights' folder.
func (Kind) Resuming(j, was jobspec.Job) jobspec.Job {
	if namesOnly(j, was) && (hasRecipe(j) || fineTunes(j)) {
		j.Model = was.Model
	}
	j.Base = absolute(j.Base)
	return j
}

// FromPretrained takes the model and the preprocessing, unless the job gives them.
func (Kind) FromPretrained(
	ctx context.Context, j jobspec.Job, run *trainer.Description,
) (_ jobspec.Job, origin trainer.Origin, err error) {
	if run == nil {
		j, origin, err = fromPublished(ctx, j)
	} else {
		origin = run.Origin
		j, err = fromRun(j, run)
	}
	if j.LoRA > 0 {
		origin.Unfrozen = slices.Concat(origin.Unfrozen, j.Reset)
	}
	return j, origin, err
}

func fromRun(j jobspec.Job, run *trainer.Description) (_ jobspec.Job, err error) {
	was := run.Job
	if was.LoRA > 0 {
		j.Base, j.Quantize = cmp.Or(absolute(j.Base), was.Base), cmp.Or(j.Quantize, was.Quantize)
		if j, err = withAdapter(j, loRA(was)); err != nil {
			return j, err
		}
	} else if j.LoRA > 0 {
		return j, fault.Inputf("lora needs weights that stay, and a run deletes its checkpoints; "+
			"export %s first (gyre export --format hf), and start from that folder", j.Weights)
	}
	if namesOnly(j, was) && hasRecipe(j) {
		j.Model = was.Model
	} else if j.Model == "" && len(j.Layers) == 0 {
		j.Model, j.Layers = was.Model, was.Layers
		j.Activation, j.Input = cmp.Or(j.Activation, was.Activation), cmp.Or(j.Input, was.Input)
		jobspec.SetDefault(&j, &j.Dropout, was.Dropout)
	}
	now, _ := needs(j)
	if before, _ := needs(was); now.Input != before.Input {
		return j, nil
	}
	if j = jobspec.Inheriting(j, was); was.Normalize != j.Normalize {
		return j, fault.Inputf("normalize is %q, and the weights of %s are for %q; leave it out", j.Normalize,
			j.Weights, was.Normalize)
	}
	return j, nil
}

// CheckPretrained compares the heads, the tokens, the columns and the classes.
func (Kind) CheckPretrained(_ context.Context, d, run *trainer.Description) (notes []string, _ error) {
	if run == nil {
		return headNotes(d), checkTokenizer(d)
	}
	const sample = "The 12 quick,\nbrown foxes"
	now, _ := needs(d.Job)
	was, _ := needs(run.Job)
	ours, _ := d.Schema.Encode(sample)
	theirs, _ := run.Schema.Encode(sample)
	columns, before := d.Schema.Features(), run.Schema.Features()
	switch {
	case now.Input != was.Input:
	case now.Heads != was.Heads:
		return nil, fault.Inputf("the model has %d heads, and that of %s had %d; leave the model out", now.Heads,
			d.Job.Weights, was.Heads)
	case ours != nil && theirs != nil && !slices.Equal(ours, theirs) && len(d.Job.Reset) == 0:
		return nil, fault.Inputf(
			"%s was trained on other tokens; give the same tokenizer (--tokenizer), or reset the embedding",
			d.Job.Weights)
	case !slices.Equal(columns, before):
		notes = append(notes, fmt.Sprintf("the weights were trained on other columns, or in another order: %q",
			before[:min(len(before), 10)]))
	}
	if (!d.Schema.IsPlain() || !run.Schema.IsPlain()) && len(d.Job.Reset) == 0 &&
		!reflect.DeepEqual(d.Schema.Heads(), run.Schema.Heads()) {
		return nil, fault.Inputf("%s was trained for other labels, classes or losses (%s); "+
			"give the same, or name its last layer in reset (--reset)", d.Job.Weights, run.Schema.Summary())
	}
	if classes := run.Schema.Classes(); !slices.Equal(classes, d.Schema.Classes()) && len(d.Job.Reset) == 0 {
		notes = append(notes,
			fmt.Sprintf("the weights were trained for other classes, so consider --reset for the last layer: %q",
				classes[:min(len(classes), 10)]))
	}
	return notes, nil
}

// checkTokenizer refuses to read text by byte for weights that were trained elsewhere, unless nothing says that they
// have other tokens.
func checkTokenizer(d *trainer.Description) error {
	const byteTokens = 256
	if ids, _ := d.Schema.Encode("text"); ids == nil || d.Job.Tokenizer != "" {
		return nil
	}
	if hf.IsHub(d.Job.Weights) || d.Origin.Files != nil || d.Schema.Vocabulary() > byteTokens {
		return fault.Inputf("the data is text, and %s comes with no tokenizer; "+
			"put its tokenizer.json, or its vocab.json and merges.txt, "+
			"in its folder, or name them with tokenizer (--tokenizer)", d.Job.Weights)
	}
	return nil
}
