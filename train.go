package gyre

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/model"
)

var declared = Register(declaredKind, trainDeclared)

// Train runs a declared job, as [Function.Run] runs a function. After each epoch it reports "loss"
// and, for a classification, "accuracy"; with validation also "val_loss", and "val_accuracy" or
// "val_rmse". A regression's losses are in standardized units, and val_rmse in the label's own.
func Train(ctx context.Context, job Job, options ...Option) (Result, error) {
	if err := job.check(); err != nil {
		return Result{}, err
	}
	cfg, err := job.runConfig()
	if err != nil {
		return Result{}, err
	}
	if cfg.StoragePath == "" && !cfg.Resume {
		cfg.StoragePath = filepath.Join("runs", time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:4]))
	}
	return declared.Run(ctx, job, cfg, options...)
}

// earlyStop is the declared trainer's own state.
type earlyStop struct {
	BestEpoch int     `json:"best_epoch"` // from 1; 0 until there is a finite score
	BestScore float64 `json:"best_score"`
	Stale     int     `json:"stale"` // epochs since then
}

func (s *earlyStop) observe(epoch int, score float64) {
	s.Stale++
	if score < math.Inf(1) && (s.BestEpoch == 0 || score < s.BestScore) {
		*s = earlyStop{BestEpoch: epoch, BestScore: score}
	}
}

func (s *earlyStop) reached(patience int) bool { return patience > 0 && s.Stale >= patience }

// declaredRun is a declared job on one rank. It uses only what a hand-written loop can.
type declaredRun struct {
	description
	w                 *Worker
	train, validation *data.Dataset
}

func trainDeclared(ctx context.Context, w *Worker, job Job) error {
	r := &declaredRun{w: w}
	defer r.close()
	if err := r.load(ctx, job); err != nil {
		return err
	}
	job = r.Job
	shard, err := w.Shard(r.train, data.Order{Batch: job.BatchSize * job.Accumulate, Seed: job.Seed, Sequential: !*job.Shuffle})
	if err != nil {
		return err
	}
	m, err := r.build(w.Threads())
	if err != nil {
		return err
	}
	defer m.Close()
	trainer, err := w.Prepare(m, job.optimizer(int64(job.Epochs)*int64(shard.Steps())))
	if err != nil {
		return err
	}
	var stop earlyStop
	if err := Keep(w, "early_stop", &stop); err != nil || stop.reached(job.Patience) {
		return err
	}

	for epoch := range w.Epochs(job.Epochs) {
		for batch := range w.Batches(shard) {
			if _, err := trainer.Step(batch); err != nil {
				return err
			}
			if job.CheckpointEvery > 0 && w.Step()%int64(job.CheckpointEvery) == 0 {
				w.Checkpoint(math.NaN())
			}
		}
		score, err := r.report(trainer)
		if err != nil {
			return err
		}
		w.Checkpoint(score)
		if stop.observe(epoch+1, score); stop.reached(job.Patience) {
			if w.Rank() == 0 {
				w.Notef("stopping early: no epoch has beaten epoch %d for %d", stop.BestEpoch, stop.Stale)
			}
			break
		}
	}
	return nil
}

// load settles the job's settings, reads its data, and checks both against the state it goes on from.
func (r *declaredRun) load(ctx context.Context, job Job) (err error) {
	var before *description
	var notes []string
	if c := r.w.LastCheckpoint(); c != nil {
		if before, err = describe(c); err != nil {
			return err
		}
		if job, notes, err = job.resuming(before.Job); err != nil {
			return err
		}
	}
	job = job.withDefaults()
	if err := job.checkSettings(); err != nil {
		return err
	}

	source := data.Source{Path: job.TrainPath, Format: job.Format, Threads: r.w.Threads()}
	r.train, r.validation, err = data.Fit(ctx, source, data.Spec{
		Label: job.Label, Exclude: job.Exclude, Task: data.Task(job.Task),
		Normalize: job.Normalize, Holdout: job.ValidationFraction, Seed: job.Seed,
	})
	if err != nil {
		return err
	}
	r.description = description{Job: job, Fingerprint: r.train.Fingerprint(), Schema: r.train.Schema()}
	if before != nil && before.Fingerprint != r.Fingerprint {
		return fault.Inputf("the rows of %s are not those that the run was trained on; restore them, or start a new run in another folder", job.TrainPath)
	}
	notes = append(append(notes, r.Schema.Summary()), r.train.Notes()...)
	if job.ValidationPath != "" {
		if r.validation != nil {
			return fault.Inputf("cannot resume with validation_path: the run holds out a validation_fraction")
		}
		source.Path = job.ValidationPath
		if r.validation, err = data.Load(ctx, source, r.Schema); err != nil {
			return err
		}
		for _, note := range r.validation.Notes() {
			notes = append(notes, "validation: "+note)
		}
	}
	if r.w.Rank() == 0 && r.w.Generation() == 1 {
		for _, note := range notes {
			r.w.Notef("%s", note)
		}
	}
	encoded, err := json.Marshal(r.description)
	r.w.Describe(encoded)
	return err
}

// report validates, reports the epoch's metrics, and returns its score.
func (r *declaredRun) report(trainer *Trainer) (score float64, err error) {
	metrics := map[string]float64{}
	add := func(prefix string, sums model.Sums) {
		score = sums.Loss / float64(sums.Rows)
		metrics[prefix+"loss"] = score
		if r.Schema.Task() == data.Classify {
			metrics[prefix+"accuracy"] = float64(sums.Correct) / float64(sums.Rows)
		}
	}
	trained := trainer.Epoch()
	add("", trained)
	if r.validation != nil {
		sums, err := trainer.Evaluate(r.validation)
		if err != nil {
			return 0, err
		}
		add("val_", sums)
		if r.Schema.Task() == data.Regress {
			metrics["val_rmse"] = math.Sqrt(score) * r.Schema.TargetScale()
		}
	}
	// The sums are over all ranks already, so one rank speaks for the rows.
	if r.w.Rank() != 0 {
		trained.Rows = 0
	}
	_, err = r.w.Report(int(trained.Rows), metrics)
	return score, err
}

func (r *declaredRun) close() {
	for _, d := range []*data.Dataset{r.train, r.validation} {
		if d != nil {
			_ = d.Close()
		}
	}
}
