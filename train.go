package gyre

import (
	"context"
	"crypto/rand"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/shell"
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
	s, err := cfg.submission()
	if err != nil {
		return Result{}, err
	}
	if job.TrainPath != "" {
		s.spec.Title = strings.ToValidUTF8(shell.Words("gyre", "train", job.TrainPath, "--label", job.Label), "?")
	}
	d := declaration{Job: job}
	defer d.removeRows()
	if err := d.saveRows(ctx); err != nil {
		return Result{}, err
	}
	if !s.private() {
		if s.files, err = d.nameRows(); err != nil {
			return Result{}, err
		}
	}
	return declared.run(ctx, d, s, options)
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

func trainDeclared(ctx context.Context, w *Worker, d declaration) error {
	r := &declaredRun{w: w}
	if err := r.load(ctx, d); err != nil {
		return err
	}
	job := r.Job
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
	trainer.Compress(job.compression())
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
