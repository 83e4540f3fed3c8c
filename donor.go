package gyre

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/fault"
)

// A job's donor is the declared run that its first weights come from.

// withDonor takes the model from the donor, or from a Hugging Face folder, unless the job gives one.
func (j Job) withDonor(ctx context.Context) (_ Job, donor *description, err error) {
	if j.Weights == "" {
		return j, nil, nil
	}
	if c, err := checkpoint.Inspect(ctx, j.Weights); err == nil { // or else they are bare weights, or reading them will say what is wrong
		donor, _ = describe(&c.Checkpoint)
	}
	if donor == nil {
		j, err = j.withConfig(ctx)
		return j, nil, err
	}
	was := donor.Job
	if was.isTrees() {
		return j, nil, fault.Inputf("weights: %s has trees, and only a network can start from weights; to add trees to a run, resume it with more epochs", j.Weights)
	} else if j.Model == "" && len(j.Layers) == 0 {
		j.Model, j.Layers, j.Activation, j.Input = was.Model, was.Layers, cmp.Or(j.Activation, was.Activation), cmp.Or(j.Input, was.Input)
	}
	return j, donor, nil
}

// checkDonor refuses what the weights' shapes would not show, and notes what may be meant.
func (d *description) checkDonor(donor *description) (notes []string, _ error) {
	const sample = "The 12 quick,\nbrown foxes"
	now, _ := d.Job.needs()
	was, _ := donor.Job.needs()
	ours, _ := d.Schema.Encode(sample)
	theirs, _ := donor.Schema.Encode(sample)
	columns, before := d.Schema.Features(), donor.Schema.Features()
	switch {
	case now.Input != was.Input:
	case now.Heads != was.Heads:
		return nil, fault.Inputf("the model has %d heads, and that of %s had %d; leave the model out", now.Heads, d.Job.Weights, was.Heads)
	case ours != nil && theirs != nil && !slices.Equal(ours, theirs) && len(d.Job.Reset) == 0:
		return nil, fault.Inputf("%s was trained on other tokens; give the same tokenizer (--tokenizer), or reset the embedding", d.Job.Weights)
	case !slices.Equal(columns, before):
		notes = append(notes, fmt.Sprintf("the weights were trained on other columns, or in another order: %q", before[:min(len(before), 10)]))
	}
	if classes := donor.Schema.Classes(); !slices.Equal(classes, d.Schema.Classes()) && len(d.Job.Reset) == 0 {
		notes = append(notes, fmt.Sprintf("the weights were trained for other classes, so consider --reset for the last layer: %q", classes[:min(len(classes), 10)]))
	}
	return notes, nil
}
