package gyre

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"runtime"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/tensors"
	"github.com/gyre/gyre/model"
)

// A Predictor is a trained model with the preprocessing that was fitted for it. It runs in the
// calling process, and is safe for concurrent use.
type Predictor struct {
	schema  *data.Schema
	classes []string
	model   *model.Model
}

// A Prediction is the model's answer for one row.
type Prediction struct {
	// Class is a classification's likeliest label, and Probabilities has one for each of
	// [Predictor.Classes].
	Class         string
	Probabilities []float64
	// Value is a regression's answer, in the label's own units.
	Value float64
	// Skipped, if it is not nil, says what is wrong with a row that the source's SkipBadRows let
	// by. There is then no answer.
	Skipped error `json:"-"`
}

// Open loads a checkpoint of a declared job or, given a run's folder, its latest one. It does not
// need [Main].
func Open(ctx context.Context, path string) (*Predictor, error) {
	c, err := checkpoint.Load(ctx, path)
	if err != nil {
		return nil, err
	}
	d, err := describe(c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m, err := d.build(runtime.GOMAXPROCS(0))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := tensors.Restore(tensors.View(m.Params()), c.Weights); err != nil {
		m.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Predictor{schema: d.Schema, classes: d.Schema.Classes(), model: m}, nil
}

// Close stops the predictor's threads.
func (p *Predictor) Close() { p.model.Close() }

// Features returns the names of the columns that a row must have.
func (p *Predictor) Features() []string { return p.schema.Features() }

// Classes returns a classification's labels, and nil for a regression.
func (p *Predictor) Classes() []string { return slices.Clone(p.classes) }

// Predict answers for each row of a source, in order, and reads as it goes. The rows need no label
// column. An error ends the sequence.
func (p *Predictor) Predict(ctx context.Context, src data.Source) iter.Seq2[Prediction, error] {
	return func(yield func(Prediction, error) bool) {
		var out []float32
		width, row := p.model.Outputs(), 0
		for run, err := range data.Scan(ctx, src, p.schema) {
			if err == nil {
				out = slices.Grow(out[:0], run.Rows*width)[:run.Rows*width]
				err = p.model.Predict(out, run.X, run.Rows)
			}
			if err != nil {
				yield(Prediction{}, err)
				return
			}
			for i := range run.Rows {
				var prediction Prediction
				if row++; run.Skipped != nil && run.Skipped[i] != nil {
					prediction.Skipped = run.Skipped[i]
				} else if prediction, err = p.interpret(out[i*width:][:width]); err != nil {
					err = fmt.Errorf("row %d of %s: %w", row, cmp.Or(src.Path, "the rows"), err)
				}
				if !yield(prediction, err) || err != nil {
					return
				}
			}
		}
	}
}

// interpret turns one row's raw outputs into an answer.
func (p *Predictor) interpret(outputs []float32) (Prediction, error) {
	for _, v := range outputs {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return Prediction{}, fault.Inputf("the model's output is %v; the row's values are far outside those that it was trained on", v)
		}
	}
	if p.classes == nil {
		return Prediction{Value: p.schema.Target(outputs[0])}, nil
	}
	if len(p.classes) == 2 {
		outputs = []float32{0, outputs[0]} // the one logit is the second class's lead
	}
	best := slices.Index(outputs, slices.Max(outputs))
	probabilities, sum := make([]float64, len(outputs)), 0.0
	for i, v := range outputs {
		probabilities[i] = math.Exp(float64(v) - float64(outputs[best]))
		sum += probabilities[i]
	}
	for i := range probabilities {
		probabilities[i] /= sum
	}
	return Prediction{Class: p.classes[best], Probabilities: probabilities}, nil
}
