package net

import (
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/head"
	"github.com/gyre/gyre/internal/compute/metric"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// asksForHeads reports whether a job's settings need more than one plain label.
func asksForHeads(j jobspec.Job) bool {
	return j.SampleWeight != "" || len(j.MoreLabels)+len(j.Quantiles) > 0 ||
		j.Loss != "" && j.Loss != string(head.SquaredError)
}

// checkHeads refuses such settings before the data is read, if the job cannot have them.
func checkHeads(j jobspec.Job, input string) error {
	if asksForHeads(j) && input != "table" {
		return fault.Inputf("sample_weight, several labels, loss and quantiles are for a table, and the input is %s",
			input)
	}
	return nil
}

// heads returns those of the job's network.
func heads(d *trainer.Description) (_ []model.Head, err error) {
	job, all := d.Job, d.Schema.Heads()
	plain := len(job.ClassWeights) == 0 && job.LabelSmoothing == 0
	switch first := &all[0]; {
	case !d.Schema.IsPlain() && !plain:
		err = fault.Inputf("class_weights and label_smoothing are for one label, with one class in a row")
	case !d.Schema.IsPlain(), plain && d.Schema.Task() == data.Regress:
	case plain && len(first.Classes) == 2 && len(d.Schema.Shape()) == 1 && len(job.Layers)+d.Schema.Sequences() == 0:
		// one logit will do
	default:
		first.ClassWeights, err = d.ClassWeights()
		first.Loss, first.Outputs, first.Smoothing = head.CrossEntropy, len(first.ClassWeights), job.LabelSmoothing
	}
	return all, err
}

// objective returns the width of the network's output, and its loss.
func objective(d *trainer.Description) (outputs int, _ model.Loss, _ error) {
	if items := d.Schema.Catalogue(); items != nil {
		return 1, model.InBatchSoftmax(items.Counts()), nil
	} else if d.Schema.Task() == data.Embed {
		const scale = 20 // as in Sentence Transformers
		return 1, model.InBatchCosine(scale), nil
	}
	all, err := heads(d)
	outputs, _ = head.Widths(all)
	return outputs, model.HeadsLoss(all, d.Job.SampleWeight != ""), err
}

// countEqually gives held-out rows a weight of 1 each, if the loss takes weights.
func countEqually(s trainer.Setup) trainer.Setup {
	if s.Job.SampleWeight != "" {
		s.Validation = s.Validation.WithUnitWeights()
	}
	return s
}

// adder returns what adds the outputs and the targets of held-out rows to a tally, which wants no weights among them.
func adder(d *trainer.Description, t *metric.Tally) func(outputs, targets []float32) error {
	if d.Job.SampleWeight == "" {
		return t.AddRows
	}
	_, width := head.Widths(d.Schema.Heads())
	var labels []float32
	return func(outputs, targets []float32) error {
		labels = labels[:0]
		for row := range slices.Chunk(targets, width+1) {
			labels = append(labels, row[:width]...)
		}
		return t.AddRows(outputs, labels)
	}
}
