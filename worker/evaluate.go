package worker

import (
	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/ranking"
	"github.com/gyre/gyre/model"
)

// evaluationRows is the number of rows that a rank fetches at a time.
const evaluationRows = 256

// eachBatch visits this rank's share of the rows of d.
func (t *Trainer) eachBatch(d *data.Dataset, visit func(data.Batch) error) error {
	w := t.w
	if err := w.arrive(); err != nil {
		return err
	} else if d != t.evaluated {
		replica, replicas := w.Place().Replica()
		shard, err := d.Shard(data.Order{Batch: evaluationRows * replicas, Sequential: true}, replica, replicas)
		if err != nil {
			return err
		}
		t.evaluated, t.shard = d, shard
	}
	for index := range t.shard.Steps() {
		batch, err := w.fetch(t.shard, 0, index)
		if err == nil {
			err = visit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Evaluate shares the rows of d among the ranks, and returns sums that count each row once. All
// ranks must call it.
func (t *Trainer) Evaluate(d *data.Dataset) (model.Sums, error) {
	var total [5]float64
	err := t.eachBatch(d, func(batch data.Batch) error {
		s, err := t.model.Evaluate(model.Batch(batch))
		if !t.model.Place().Leads() {
			return err
		}
		for i, v := range [...]float64{float64(s.Rows), s.Loss, float64(s.Correct), float64(s.Targets), s.Weight} {
			total[i] += v
		}
		return err
	})
	if err == nil {
		err = allreduce.Sum(t.w.ctx, t.w.Group(), total[:])
	}
	return model.Sums{Rows: int64(total[0]), Loss: total[1], Correct: int64(total[2]), Targets: int64(total[3]), Weight: total[4]}, t.w.fail(err)
}

// eachTarget visits the class and the logits of each of this rank's targets that is not ignored. One
// logit is presented as two.
func (t *Trainer) eachTarget(d *data.Dataset, visit func(class int, logits []float32) error) error {
	const mostOutputs = 1 << 22
	m := t.model
	rows := max(mostOutputs/m.Outputs(), 1)
	out, width, pair := make([]float32, min(rows, evaluationRows)*m.Outputs()), m.Outputs()/max(m.Targets(), 1), []float32{0, 0}
	return t.eachBatch(d, func(b data.Batch) error {
		for from := 0; from < evaluationRows; from += rows { // as often on every rank, since a split model needs them all
			lo, hi, inputs := min(from, b.Rows), min(from+rows, b.Rows), len(b.X)/max(b.Rows, 1)
			if err := m.Predict(out, b.X[lo*inputs:hi*inputs], hi-lo); err != nil {
				return err
			} else if !m.Place().Leads() {
				continue
			}
			for i, y := range b.Y[lo*m.Targets() : hi*m.Targets()] {
				logits := out[i*width:][:width]
				if width == 1 {
					pair[1], logits = logits[0], pair
				}
				if y == model.Ignore {
					continue
				} else if class := int(y); class < 0 || class >= len(logits) || float32(class) != y {
					return fault.Inputf("this metric is for classes, and a target is %v", y)
				} else if err := visit(class, logits); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (t *Trainer) targets(d *data.Dataset) ranking.Targets {
	return func(visit func(int, []float32) error) error { return t.eachTarget(d, visit) }
}

// TopK is like [Trainer.Evaluate], for the share of the targets that are among the k likeliest classes.
// Of equal logits, the earlier class is the likelier.
func (t *Trainer) TopK(d *data.Dataset, k int) (float64, error) {
	share, err := t.targets(d).TopK(t.w.ctx, t.w.Group(), k)
	return share, t.w.fail(err)
}

// AUC is like [Trainer.Evaluate], for the area under the ROC curve of two classes. It is exact, since every rank
// gathers all scores of the second class, and NaN if a class has no rows.
func (t *Trainer) AUC(d *data.Dataset) (float64, error) {
	area, err := t.targets(d).AUC(t.w.ctx, t.w.Group())
	return area, t.w.fail(err)
}
