package declared

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/metric"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/retrieval"
	"github.com/gyre/gyre/internal/trainer/ring"
	"github.com/gyre/gyre/model"
)

// loss is what training lowers. Each kind computes its own, so package metric does not have it.
var loss = metric.Metric{Name: "loss", Key: "loss"}

// Monitored returns the metric that chooses a job's best epoch. It is the loss for a name that Check refuses.
func Monitored(j jobspec.Job) metric.Metric {
	name := j.Monitor
	if a, _ := (model.Spec{Arch: j.Model}).Architecture(); a.Retrieves {
		name = cmp.Or(name, usualRecall)
	}
	if m, err := metric.Named(name); err == nil {
		return m
	}
	return loss
}

// usualRecall is what a retrieval reports and monitors without being asked.
var usualRecall = fmt.Sprint("recall_", retrieval.DefaultTop)

// monitored is Monitored once the data is known. With too few items, the usual recall is the same in every epoch.
func (r *run) monitored() metric.Metric {
	if items := r.Schema.Catalogue(); r.Job.Monitor == "" && items != nil && items.Len() <= retrieval.DefaultTop {
		return loss
	}
	return Monitored(r.Job)
}

// scoreOf returns the monitored one of some metrics, negated if need be so that lower is better.
func (r *run) scoreOf(values map[string]float64) float64 {
	m := r.monitored()
	if m.Higher {
		return -values[m.Key]
	}
	return values[m.Key]
}

// errUndefined is for a monitored metric that is NaN although the loss is not.
func (r *run) errUndefined(rows string) error {
	return fault.Inputf("monitor: %s is not defined on %s, which are too few, or lack a class or a known item; "+
		"hold out more rows, or monitor another metric", r.monitored().Name, rows)
}

// askedMetrics returns the names of those that a job lists or monitors.
func askedMetrics(j jobspec.Job) []string {
	if j.Monitor == "" || j.Monitor == loss.Name || slices.Contains(j.Metrics, j.Monitor) {
		return slices.Clone(j.Metrics)
	}
	return append(slices.Clone(j.Metrics), j.Monitor)
}

func checkMetricNames(j jobspec.Job) error {
	for _, name := range askedMetrics(j) {
		if _, err := metric.Named(name); err != nil && name == j.Monitor {
			return fmt.Errorf("monitor: %w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) newTally(names []string) (*metric.Tally, error) {
	offsets, err := r.LogitOffsets()
	if err != nil {
		return nil, err
	}
	return metric.NewTally(trainer.LabelOf(r.Schema, offsets), names...)
}

// metricNames returns those that are asked for, and the usual ones of the model's heads.
func (r *run) metricNames() []string {
	if asked := askedMetrics(r.Job); r.Schema.Task() == data.Retrieve && !slices.Contains(asked, usualRecall) {
		return append(asked, usualRecall)
	}
	if r.Schema.IsPlain() && r.Schema.Task() == data.Regress && r.hasOwnLoss() {
		return append(askedMetrics(r.Job), "rmse")
	}
	return append(askedMetrics(r.Job), trainer.LabelOf(r.Schema, nil).Usual()...)
}

// hasOwnLoss reports whether the loss is the architecture's, from which no other metric follows.
func (r *run) hasOwnLoss() bool { return model.Spec{Arch: r.Job.Model}.HasLoss() }

// checkMetrics holds the metrics to the data, before the first epoch is spent.
func (r *run) checkMetrics() error {
	_, err := r.newTally(askedMetrics(r.Job))
	return err
}

// checkValidation refuses metrics that no rows would be measured on, once the run's length is settled.
func (r *run) checkValidation() error {
	names := askedMetrics(r.Job)
	if r.ChosenEpochs > 0 { // by the monitored one
		names = r.Job.Metrics
	}
	if len(names) > 0 && r.validation == nil && r.Job.Folds == 0 {
		return fault.Inputf("the metric %s needs data to validate on (--validation or --folds)", names[0])
	}
	return nil
}

// basics returns the metrics that need no asking.
func (r *run) basics(s trainer.Score, heldOut bool) map[string]float64 {
	values := map[string]float64{loss.Key: s.Loss}
	switch {
	case !r.Schema.IsPlain(): // its heads have their own
		return values
	case r.Schema.Task() == data.Classify, r.Schema.Task() == data.Embed:
		values["accuracy"] = s.Accuracy
	case heldOut && r.Schema.Task() == data.Regress && !r.hasOwnLoss():
		values["rmse"] = s.RMSE
	}
	if r.Schema.Vocabulary() > 0 && r.Job.LabelSmoothing == 0 && !r.hasOwnLoss() {
		values["perplexity"] = math.Exp(s.Loss)
	}
	return values
}

// measure returns all of the job's metrics for held-out rows that have the given score. With a group, they are over all
// of its ranks.
func (r *run) measure(
	ctx context.Context, s trainer.Score, rows trainer.HeldOut, group metric.Group,
) (map[string]float64, error) {
	values := r.basics(s, true)
	names := slices.DeleteFunc(r.metricNames(), func(name string) bool {
		_, known := values[name]
		return known
	})
	if len(names) == 0 {
		return values, nil
	}
	tally, err := r.newTally(names)
	if err == nil {
		err = rows.Measure(tally)
	}
	if err == nil && group != nil {
		err = tally.Reduce(ctx, group)
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(values, tally.Values())
	return values, nil
}

// report validates, reports the epoch's metrics, and returns its score.
func (r *run) report(ctx context.Context, epoch int, learner trainer.Learner) (score float64, err error) {
	train, validation, err := learner.Scores()
	if err != nil {
		return 0, err
	}
	metrics, score := r.basics(train, false), train.Loss
	if r.validation != nil {
		values, err := r.measure(ctx, validation, learner, ring.Group{Group: r.w.Group()})
		if err != nil {
			return 0, err
		} else if score = r.scoreOf(values); math.IsNaN(score) &&
			(validation.Loss < math.Inf(1) || validation.NoLoss) {
			return 0, r.errUndefined("the validation rows")
		}
		for key, v := range values {
			metrics["val_"+key] = v
		}
	}
	if epoch == cmp.Or(r.ChosenEpochs, r.Job.Epochs) {
		maps.Copy(metrics, r.CrossValidated)
	}
	// The sums are over all ranks already, so one rank speaks for the rows.
	if r.w.Rank() != 0 {
		train.Rows = 0
	}
	_, err = r.w.Report(train.Rows, metrics)
	return score, err
}
