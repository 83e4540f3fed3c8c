// Package predict opens what a declared job saved, and predicts with it in the calling process.
//
// It is all that a service needs to run a model, and links none of the cluster: no gRPC, memberlist or NVML. Package
// gyre has the same names, for a program that trains too.
package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/inorder"
	"github.com/gyre/gyre/internal/trainer"
)

// ErrBadInput is wrapped by errors that the caller can mend, such as a bad row or a damaged checkpoint.
var ErrBadInput = fault.ErrInput

// A Predictor is a trained model with the preprocessing that was fitted for it. It is safe for concurrent use.
type Predictor struct {
	schema  *data.Schema
	model   trainer.Model
	classes []string
	offsets []float64        // of each class's logit, from class weights
	heads   []data.LabelHead // nil for one plain label
	threads int              // that are worth using

	items   *catalogue // nil unless the model retrieves
	options Options

	batcher          *batcher // nil unless the model generates
	generationConfig string

	instances *sync.Pool
}

// A Prediction is the model's answer for one row.
type Prediction struct {
	// Class is a classification's likeliest label, once class weights are counted. Probabilities has one for each of
	// [Predictor.Classes], which they do not change. For a language model Class is the likeliest next token.
	Class         string
	Probabilities []float64
	// Value is a regression's answer, in the label's own units.
	Value float64
	// Values has a sentence embedding, or the raw outputs of a hand-written loop's network that gives several. Value is
	// then the first.
	Values []float32 `json:",omitempty"`
	// Tokens is how many a sentence embedding was made from.
	Tokens int `json:",omitempty"`
	// Answers has one for each of [Predictor.Heads], if there are any. The fields above then have the first's.
	Answers []Answer `json:",omitempty"`
	// Items are the best for a row, the best first, if the model retrieves. Class is then the first one's id.
	Items []Item `json:",omitempty"`
	// Outputs has the named outputs that [Predictor.With] asked for.
	Outputs map[string][]float32 `json:",omitempty"`
	// File is the file that an image came from.
	File string `json:",omitempty"`
	// Copied has the row's values in the source's Copy columns, even if the row was skipped.
	Copied []data.Cell `json:",omitempty"`
	// Part is the one that has the row, if the source has a Share.
	Part data.Part `json:",omitzero"`
	// Skipped, if it is not nil, says what is wrong with a row that the source's SkipBadRows, or
	// PredictJSON, let by. There is then no answer.
	Skipped error `json:"-"`
}

// UseGPU moves a network to the first GPU that the process sees. Trees stay on the CPU. Call it before the predictor is
// used.
func (p *Predictor) UseGPU() error {
	moved, err := p.model.UseGPU()
	if moved {
		p.threads = 1
	}
	return err
}

// UsePrecision has a network compute in "float32", which is the default however it was trained, or in "bf16", which is
// faster on a processor that has it and rounds more coarsely. Trees ignore it. Call it before the predictor is used.
func (p *Predictor) UsePrecision(precision string) error {
	if precision != "float32" && precision != "bf16" {
		return fault.Inputf("a model predicts in float32 or bf16, not in %q", precision)
	}
	if m, ok := p.model.(trainer.MixedPrecision); ok {
		m.UsePrecision(precision)
	}
	return nil
}

// Close releases the model's memory. Generations that are under way end with an error.
func (p *Predictor) Close() {
	if p.batcher != nil {
		p.batcher.close()
	}
	p.model.Close()
}

// Features returns the names of the columns that the model reads.
func (p *Predictor) Features() []string { return p.schema.Features() }

// Images reports whether the model reads images.
func (p *Predictor) Images() bool { return len(p.schema.Shape()) == 3 }

// Embeds reports whether the model gives sentence embeddings.
func (p *Predictor) Embeds() bool { return p.schema.Task() == data.Embed }

// Classes returns a classification's labels, and nil for a regression.
func (p *Predictor) Classes() []string { return slices.Clone(p.classes) }

// Values returns the length of each [Prediction].Values, which is 0 for most models.
func (p *Predictor) Values() int {
	if m, ok := p.model.(trainer.RowModel); ok && len(p.classes)+len(p.heads) == 0 && !p.Generates() &&
		m.Outputs() > 1 {
		return m.Outputs() / max(p.schema.Sequences(), 1)
	}
	return 0
}

// Predict answers for each row of a source, in order, and reads as it goes. The rows need no label
// column. The source's Threads each take a run of rows at a time, and change no bit. An error ends
// the sequence.
func (p *Predictor) Predict(ctx context.Context, src data.Source) iter.Seq2[Prediction, error] {
	runs := func(yield func(data.Scanned, error) bool) {
		for run, err := range data.Scan(ctx, src, p.schema) {
			if run.X = slices.Clone(run.X); !yield(run, err) {
				return
			}
		}
	}
	return func(yield func(Prediction, error) bool) {
		rows, part := 0, data.Part{}
		for predictions, err := range inorder.Map(runs, cmp.Or(max(src.Threads, 0), p.threads), p.predictRun) {
			for _, prediction := range predictions {
				if rows++; prediction.Part != part {
					rows, part = 1, prediction.Part
				}
				if _, refused := errors.AsType[refusal](prediction.Skipped); refused {
					where := cmp.Or(src.Path, "the rows")
					if src.Share != nil {
						where = fmt.Sprintf("part %d of file %d of %s", part.Index, part.File, where)
					}
					err = fault.Inputf("row %d of %s: %w", rows, where, prediction.Skipped)
					break
				} else if !yield(prediction, nil) {
					return
				}
			}
			if err != nil {
				yield(Prediction{}, err)
				return
			}
		}
	}
}

// A refusal is the model's own reason to give a row no answer. Unlike a bad row, it is never skipped in a file.
type refusal struct{ error }

var errOutput = refusal{
	errors.New("the model's output is not finite; the row's values are far outside those that it was trained on"),
}

// predictRun skips a row whose output is not finite.
func (p *Predictor) predictRun(run data.Scanned) ([]Prediction, error) {
	if p.Generates() {
		return p.predictTokens(run)
	}
	out, refused, err := p.model.Predict(run.X, run.Rows)
	if err != nil {
		return nil, err
	}
	predictions, probabilities := make([]Prediction, run.Rows), make([]float64, run.Rows*len(p.classes))
	width, n := len(out)/run.Rows, len(p.classes)
	for i := range predictions {
		switch outputs := out[i*width:][:width]; {
		case run.Skipped != nil && run.Skipped[i] != nil:
			predictions[i].Skipped = run.Skipped[i]
		case refused[i] != nil:
			predictions[i].Skipped = refusal{refused[i]}
		case !finite(outputs):
			predictions[i].Skipped = errOutput
		case p.heads != nil:
			predictions[i] = p.decode(outputs, p.newAnswers())
		case n == 0:
			predictions[i] = p.regress(outputs)
		default:
			predictions[i] = p.classify(outputs, probabilities[i*n:][:n:n])
		}
		if p.Embeds() {
			predictions[i].Tokens = slices.Index(run.X[i*p.schema.Inputs():], -1) // the second run is empty
		}
		if run.Files != nil {
			predictions[i].File = run.Files[i]
		}
		cells := len(run.Copied) / run.Rows
		predictions[i].Copied, predictions[i].Part = run.Copied[i*cells:][:cells:cells], run.Part
	}
	return predictions, p.complete(predictions, run.X, out)
}

func finite(x []float32) bool {
	return !slices.ContainsFunc(x, func(v float32) bool { return v*0 != 0 })
}

func (p *Predictor) regress(outputs []float32) Prediction {
	if p.Embeds() { // the second half is for a pair's second text
		return Prediction{Value: float64(outputs[0]), Values: slices.Clip(outputs[:len(outputs)/2])}
	}
	answer := Prediction{Value: p.schema.Target(outputs[0])}
	if len(outputs) > 1 {
		answer.Values = slices.Clip(outputs)
	}
	return answer
}

// classify turns one row's logits into an answer.
func (p *Predictor) classify(logits []float32, probabilities []float64) Prediction {
	return Prediction{Class: p.classes[softmax(logits, p.offsets, probabilities)], Probabilities: probabilities}
}

// softmax sets the probabilities, less any offsets, and returns the class of the largest logit.
func softmax(logits []float32, offsets, probabilities []float64) int {
	if len(logits) == 1 {
		logits = []float32{0, logits[0]} // the one logit is the second class's lead
	}
	best, sum := slices.Index(logits, slices.Max(logits)), 0.0
	for i, v := range logits {
		if probabilities[i] = float64(v); offsets != nil {
			probabilities[i] -= offsets[i]
		}
	}
	top := slices.Max(probabilities)
	for i, v := range probabilities {
		probabilities[i] = math.Exp(v - top)
		sum += probabilities[i]
	}
	for i := range probabilities {
		probabilities[i] /= sum
	}
	return best
}
