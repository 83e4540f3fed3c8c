package predict

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/inorder"
	"github.com/gyre/gyre/internal/compute/metric"
	"github.com/gyre/gyre/internal/observe/evaluation"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// An Evaluation says how well a model does on some rows. Its Save method stores it in a run's folder, for the
// dashboard.
type Evaluation = evaluation.Evaluation

// EvaluateOptions are those of [Predictor.Evaluate]. The zero value has the defaults.
type EvaluateOptions struct {
	// Metrics lists further ones, such as top_5.
	Metrics []string
	// NoImportance leaves out the columns' importance, which takes the most time for a small table.
	NoImportance bool
	// SampleRows is the most rows that importance is measured on. The default is 10,000, or fewer for over 50 columns.
	SampleRows int
	// Seed chooses the samples and the shuffles.
	Seed uint64
}

// Evaluate scores the model on a source's labelled rows, which it reads once. The source's Threads change no bit.
func (p *Predictor) Evaluate(ctx context.Context, src data.Source, o EvaluateOptions) (*Evaluation, error) {
	if p.schema.Sequences() > 0 && (p.Generates() || p.Embeds()) {
		return p.evaluateLoss(ctx, src, o)
	} else if n := p.Values(); n > 0 {
		return nil, fault.Inputf("the network gives %d raw outputs for a row, and no label to score them by", n)
	}
	p = p.labelled()
	label := trainer.LabelOf(p.schema, p.offsets)
	names := label.Metrics()
	if p.Retrieves() {
		names = []string{"recall_1", "recall_10", "recall_100"}
	} else if p.Generates() { // most tokens are too rare for an F1 score
		names = slices.DeleteFunc(names, func(name string) bool { return name == "f1" })
	}
	tally, err := metric.NewTally(label, append(names, o.Metrics...)...)
	if err != nil {
		return nil, err
	}
	e := p.newEvaluation(&src)
	batches := p.loaded(ctx, src, p.batchRows())
	var sample *data.Sample
	if p.schema.IsTable() {
		if sample, err = data.NewSample(p.schema, o.sampleRows(len(p.Features())), o.Seed); err != nil {
			return nil, err
		}
		batches = sample.Stream(ctx, src)
	}

	threads, mistakes := cmp.Or(max(src.Threads, 0), p.threads), p.newMistakes(o.Seed)
	for b, err := range inorder.Map(copied(batches), threads, p.answer) {
		if err == nil {
			err = tally.AddRows(b.outputs, b.Y)
		}
		if err != nil {
			return nil, err
		}
		if e.Rows += int64(b.Rows); mistakes != nil {
			mistakes.add(b.outputs, b.Y)
		}
	}
	if e.Metrics = tally.Values(); mistakes != nil {
		mistakes.describe(e)
	}
	if sample != nil && sample.Rows() > 1 {
		if e.Importance, err = p.permutationImportance(ctx, sample, o.Seed, threads); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// newEvaluation has the source's notes go into the result too.
func (p *Predictor) newEvaluation(src *data.Source) *Evaluation {
	e := &Evaluation{Version: evaluation.Version, Data: storage.Bare(src.Path), Label: p.schema.Label()}
	notify := src.Notify
	src.Notify = func(note string) {
		if e.Notes = append(e.Notes, note); notify != nil {
			notify(note)
		}
	}
	return e
}

// evaluateLoss scores examples of text as validation does: a language model by the tokens of the answers, whose logits
// are never whole, and sentence embeddings by telling each pair's second text from the others in its batch.
func (p *Predictor) evaluateLoss(ctx context.Context, src data.Source, o EvaluateOptions) (*Evaluation, error) {
	const rows = 32
	scorer, err := p.model.(trainer.LossScorer).NewScorer(p.schema)
	if err != nil {
		return nil, err
	}
	defer scorer.Close()
	metrics := func(sums model.Sums) map[string]float64 {
		if p.Embeds() {
			return map[string]float64{"loss": sums.Mean()}
		}
		return map[string]float64{
			"loss":       sums.Mean(),
			"log_loss":   sums.Mean(),
			"perplexity": math.Exp(sums.Mean()),
			"accuracy":   sums.Accuracy(),
		}
	}
	for _, name := range o.Metrics {
		if known := slices.Sorted(maps.Keys(metrics(model.Sums{}))); !slices.Contains(known, name) {
			return nil, fault.Inputf("the metric %q is not measured on examples of text, only %q", name, known)
		}
	}
	e, total := p.newEvaluation(&src), model.Sums{}
	for b, err := range p.loaded(ctx, src, rows) {
		if err != nil {
			return nil, err
		}
		sums, err := scorer.Evaluate(model.Batch{X: b.X, Y: b.Y, Rows: b.Rows})
		if err != nil {
			return nil, err
		}
		total.Add(sums)
	}
	if e.Rows, e.Metrics = total.Rows, metrics(total); math.IsNaN(total.Loss * 0) {
		return nil, fault.Inputf("a row cannot be scored: %w", errOutput)
	}
	return e, nil
}

func (o EvaluateOptions) sampleRows(columns int) int {
	const fewest, most, cells = 500, 10_000, 500_000
	if o.NoImportance {
		return 0
	}
	return cmp.Or(o.SampleRows, min(max(cells/columns, fewest), most))
}

// batchRows bounds the memory of a batch's inputs and outputs.
func (p *Predictor) batchRows() int {
	const mostRows, mostValues = 256, 1 << 22
	return min(max(mostValues/max(p.schema.Inputs(), 1)/max(p.schema.Vocabulary(), 1), 1), mostRows)
}

// loaded yields images, text or a graph, which are decoded first: into memory or, past the budget, into a file.
func (p *Predictor) loaded(ctx context.Context, src data.Source, rows int) iter.Seq2[data.Batch, error] {
	return func(yield func(data.Batch, error) bool) {
		d, err := data.Load(ctx, src, p.schema)
		if err != nil {
			yield(data.Batch{}, err)
			return
		}
		defer func() { _ = d.Close() }()
		for _, note := range d.Notes() {
			src.Notify(note)
		}
		shard, err := d.Shard(data.Order{Batch: rows, Sequential: true}, 0, 1)
		if err != nil {
			yield(data.Batch{}, err)
			return
		}
		for step := range shard.Steps() {
			if b, err := shard.Batch(ctx, 0, step); !yield(b, err) || err != nil {
				return
			}
		}
	}
}

// copied yields batches that stay valid.
func copied(batches iter.Seq2[data.Batch, error]) iter.Seq2[data.Batch, error] {
	return func(yield func(data.Batch, error) bool) {
		for b, err := range batches {
			if b.X, b.Y = slices.Clone(b.X), slices.Clone(b.Y); !yield(b, err) {
				return
			}
		}
	}
}

type answered struct {
	data.Batch
	outputs []float32
}

// answer fails if any row has no answer, since a score of the others would flatter the model.
func (p *Predictor) answer(b data.Batch) (answered, error) {
	outputs, refused, err := p.model.Predict(b.X, b.Rows)
	switch {
	case err != nil:
	case len(refused) > 0:
		err = fault.Inputf("a row cannot be scored: %w", refused[slices.Min(slices.Collect(maps.Keys(refused)))])
	case !finite(outputs):
		err = fault.Inputf("a row cannot be scored: %w", errOutput)
	case p.Retrieves():
		outputs = p.items.Ranks(outputs, b.Y)
	}
	return answered{b, outputs}, err
}

// A scorer is a metric.Tally, or the like for the loss.
type scorer interface {
	AddRows(outputs, targets []float32) error
	Values() map[string]float64
}

func (p *Predictor) tallyOf(name string) (scorer, error) {
	if name == "loss" {
		return &lossTally{heads: p.heads}, nil
	}
	return metric.NewTally(trainer.LabelOf(p.schema, p.offsets), name)
}

// permutationImportance measures how much worse the sample's score is with each column shuffled.
func (p *Predictor) permutationImportance(
	ctx context.Context, sample *data.Sample, seed uint64, threads int,
) (*evaluation.Importance, error) {
	const repeats = 3
	result := &evaluation.Importance{Metric: "log_loss", Rows: sample.Rows(), Repeats: repeats, Seed: seed}
	switch {
	case p.heads != nil:
		result.Metric = "loss"
	case p.schema.Task() == data.Regress:
		result.Metric = "rmse"
	case p.Retrieves():
		result.Metric = "miss_rate_10"
	}
	score := func(feature, repeat int) (float64, error) {
		tally, err := p.tallyOf(result.Metric)
		if err != nil {
			return 0, err
		}
		for b, err := range sample.Shuffled(feature, repeat) {
			var a answered
			if err = cmp.Or(err, ctx.Err()); err == nil {
				a, err = p.answer(b)
			}
			if err == nil {
				err = tally.AddRows(a.outputs, a.Y)
			}
			if err != nil {
				return 0, err
			}
		}
		return tally.Values()[result.Metric], nil
	}
	base, err := score(-1, 0)
	if err != nil {
		return nil, err
	}
	names := p.Features()
	features := func(yield func(int, error) bool) {
		for feature := range names {
			if !p.describesItem(names[feature]) && !yield(feature, nil) {
				return
			}
		}
	}
	measure := func(feature int) (evaluation.Column, error) {
		column, increases := evaluation.Column{Name: names[feature]}, make([]float64, repeats)
		for repeat := range increases {
			shuffled, err := score(feature, repeat)
			if err != nil {
				return column, err
			}
			increases[repeat] = shuffled - base
		}
		column.Increase, column.Std = metric.Spread(increases)
		return column, nil
	}
	for column, err := range inorder.Map(features, threads, measure) {
		if err != nil {
			return nil, err
		}
		result.Columns = append(result.Columns, column)
	}
	slices.SortStableFunc(result.Columns, func(a, b evaluation.Column) int {
		return cmp.Compare(b.Increase, a.Increase)
	})
	return result, nil
}
