package net

import (
	"cmp"
	"context"
	"math"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/metric"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/sys/sysmem"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

func order(j jobspec.Job) data.Order {
	return data.Order{Batch: j.BatchSize * j.Accumulate, Seed: j.Seed, Sequential: !*j.Shuffle}
}

// A learner trains a network by minibatch gradient descent.
type learner struct {
	trainer.Setup
	worker  trainer.Worker
	shard   *data.Shard
	model   *model.Model
	network trainer.Network
	held    heldRows
	eager   bool
}

// Fit builds this rank's part of the model.
func (Kind) Fit(ctx context.Context, w trainer.Worker, s trainer.Setup) (_ trainer.Learner, err error) {
	l := &learner{Setup: countEqually(s), worker: w}
	if l.shard, err = w.Shard(s.Train, order(s.Job)); err != nil {
		return nil, err
	}
	if l.held, err = chooseHeldRows(ctx, l.Setup); err != nil {
		return nil, err
	}
	// The worker gives the other ranks these weights, if they have the same part, or all of them a state to go on from.
	last := w.LastCheckpoint()
	fresh := (w.Rank() == 0 || w.Place().Splits()) && (last == nil || len(last.Weights) == 0)
	if l.model, err = build(ctx, s, w.Place(), fresh); err != nil {
		return nil, err
	}
	o := optimizer(s.Job, s.Epochs, l.shard.Steps(), w.Place())
	l.network, err = w.PrepareNetwork(l.model, o, s.Job.GradientCompression)
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *learner) Epoch() error {
	every := int64(l.Job.CheckpointEvery)
	for batch := range l.worker.Batches(l.shard) {
		if _, err := l.network.Step(batch); err != nil {
			return err
		}
		// Each new length of a pass leaves a graph behind. Collecting is rare enough once the activations are there.
		if l.Schema.Sequences() > 0 && !l.eager {
			l.eager = true
			sysmem.CollectEagerly()
		}
		if every > 0 && l.worker.Step()%every == 0 {
			l.worker.Checkpoint(math.NaN())
		}
	}
	return nil
}

func (l *learner) Scores() (train, validation trainer.Score, err error) {
	train = score(l.Schema, l.network.Epoch())
	if l.Validation == nil {
		return train, validation, nil
	}
	validation, err = l.held.score(l.network.Evaluate)
	return train, validation, err
}

func score(schema *data.Schema, sums model.Sums) trainer.Score {
	s := trainer.Score{Rows: int(sums.Rows), Loss: sums.Mean(), Accuracy: sums.Accuracy()}
	if schema.Task() == data.Regress {
		s.RMSE = math.Sqrt(s.Loss) * schema.TargetScale()
	}
	return s
}

func (l *learner) Measure(t *metric.Tally) error {
	add, err := ranking(l.Schema, l.model, adder(l.Description, t))
	if err != nil {
		return err
	}
	return l.network.EachOutput(l.held.measured, add)
}

func (l *learner) Close() { l.model.Close() }

type foldLearner struct {
	*model.Model
	ctx       context.Context
	described *trainer.Description
	train     *data.Shard
	held      heldRows
	trainer   *model.Trainer
}

// FitFold builds the whole model.
func (Kind) FitFold(ctx context.Context, s trainer.Setup) (trainer.FoldLearner, error) {
	train, err := s.Train.Shard(order(s.Job), 0, 1)
	held, heldErr := chooseHeldRows(ctx, countEqually(s))
	if err = cmp.Or(err, heldErr); err != nil {
		return nil, err
	}
	l := &foldLearner{ctx: ctx, described: s.Description, train: train, held: held}
	if l.Model, err = build(ctx, s, model.Place{}, true); err != nil {
		return nil, err
	}
	l.trainer, err = model.NewTrainer(l.Model, optimizer(s.Job, s.Epochs, train.Steps(), model.Place{}), nil)
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *foldLearner) Epoch(epoch int) error {
	for i := range l.train.Steps() {
		batch, err := l.train.Batch(l.ctx, epoch, i)
		if err == nil {
			_, err = l.trainer.Step(int64(epoch*l.train.Steps()+i), model.Batch(batch), false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *foldLearner) Score() (trainer.Score, error) {
	return l.held.score(func(d *data.Dataset) (all model.Sums, err error) {
		err = eachBatch(l.ctx, d, func(batch data.Batch) error {
			s, err := l.Evaluate(model.Batch(batch))
			all.Add(s)
			return err
		})
		return all, err
	})
}

func (l *foldLearner) Measure(t *metric.Tally) error {
	add, err := ranking(l.described.Schema, l.Model, adder(l.described, t))
	if err != nil {
		return err
	}
	return eachBatch(l.ctx, l.held.measured, trainer.OutputVisitor(l.Model, trainer.EvaluationRows, add))
}
