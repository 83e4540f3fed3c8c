package net

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// build makes the model to train. Unless it is fresh, the caller will overwrite its weights. A job that trains in bf16
// also validates in it.
func build(ctx context.Context, s trainer.Setup, place model.Place, fresh bool) (*model.Model, error) {
	c, err := config(s.Description, s.Threads, s.GPU, place)
	if err != nil {
		return nil, err
	}
	if s.Job.Precision == "bf16" {
		c.Precision = s.Job.Precision
	}
	from, err := newStart(ctx, s.Description, s.Pretrained, c, fresh)
	if err != nil {
		return nil, err
	}
	from.config.Loaded = func(name string) bool { return !fresh || from.fills(name) }
	m, err := model.New(from.config)
	if err != nil || !fresh {
		return m, err
	} else if err := from.fill(tensors.Weights(m)); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func loRA(j jobspec.Job) model.LoRA {
	return model.LoRA{Rank: j.LoRA, Alpha: j.LoRAAlpha, Dropout: j.LoRADropout, Targets: j.LoRATargets}
}

func config(d *trainer.Description, threads int, gpu bool, place model.Place) (c model.Config, err error) {
	outputs, loss, err := objective(d)
	if err != nil {
		return c, err
	}
	s := fitted(d)
	net, err := s.Build(outputs)
	n, _ := s.Needs()
	return model.Config{
		Inputs: d.Schema.Inputs(), Sequences: d.Schema.Sequences(), Context: n.Context, Net: net, Loss: s.Loss(loss),
		Seed: d.Job.Seed, Frozen: d.Job.Freeze, LoRA: loRA(d.Job), Threads: threads, GPU: gpu, Place: place,
	}, err
}

// fitted returns the spec of a job's network for its data.
func fitted(d *trainer.Description) model.Spec {
	s := spec(d.Job)
	if d.Schema.Sequences() == 0 {
		s.Shape = d.Schema.Shape()
	}
	for _, e := range d.Schema.Embeddings() {
		s.Embeddings, s.Lengths = append(s.Embeddings, e.Rows), append(s.Lengths, e.Length)
	}
	for _, c := range d.Schema.EncodedColumns() {
		s.Columns = append(s.Columns, model.Column(c))
	}
	return s
}

// optimizer describes that of a run of so many epochs, of so many steps each.
func optimizer(j jobspec.Job, epochs, steps int, place model.Place) model.Optimizer {
	// Package model takes a beta of 0 for its default, so one that is given goes as a number that rounds to 0.
	beta := func(field *float64) float64 {
		if jobspec.IsGiven(&j, field) {
			return max(*field, math.SmallestNonzeroFloat64)
		}
		return 0
	}
	o := model.Optimizer{
		Kind: j.Optimizer, LearningRate: j.LearningRate, Momentum: j.Momentum, Beta1: beta(&j.Beta1),
		Beta2:       beta(&j.Beta2),
		WeightDecay: j.WeightDecay, ClipNorm: j.ClipNorm, MicroBatches: j.Accumulate * passes(j, place),
		Precision: j.Precision,
		Schedule: model.Schedule{
			Kind: j.Schedule, Floor: j.ScheduleFloor, Warmup: int64(j.WarmupSteps), Steps: int64(epochs) * int64(steps),
		},
	}
	if j.Schedule == restarts {
		o.Schedule.Every = int64(steps)
	}
	return o
}

// passes returns the micro-batches of one batch. A step of a pipeline has 4 for each stage, if they get two rows each.
func passes(j jobspec.Job, place model.Place) int {
	if _, replicas := place.Replica(); j.MicroBatches == 0 && place.PipelineParallel > 1 {
		return max(min((4*place.PipelineParallel+j.Accumulate-1)/j.Accumulate, j.BatchSize/replicas/2), 1)
	}
	return max(j.MicroBatches, 1)
}

// Estimate compiles the model, and allocates none of it.
func (Kind) Estimate(d *trainer.Description, place model.Place, replicas int, gpu bool) (model.Estimate, int, error) {
	c, err := config(d, 0, gpu, place)
	if err == nil {
		c, err = assumeBase(d, c)
	}
	if err != nil {
		return model.Estimate{}, 0, err
	}
	j := d.Job
	e, err := c.Estimate(optimizer(j, 0, 0, place), (j.BatchSize*j.Accumulate+replicas-1)/replicas)
	return e, passes(j, place), err
}

// CheckLayout compiles the model for an input of a plausible size.
func (Kind) CheckLayout(j jobspec.Job, workers int, gpu bool) error {
	l := jobspec.Layout(j)
	if (!l.Offload || gpu) && max(l.TensorParallel, l.PipelineParallel) <= 1 {
		return nil
	}
	n, _ := needs(j)
	s, inputs := spec(j), cmp.Or(j.MaxLength, n.Context, workers)
	if n.Input == "images" {
		s.Shape, inputs = []int{32, 32, 3}, 32*32*3
	}
	net, _ := s.Build(cmp.Or(n.Vocabulary, 256))
	c := model.Config{
		Inputs: inputs, Net: net, Loss: model.CrossEntropy(), GPU: gpu, Place: model.Place{Layout: l, Ranks: workers},
	}
	if _, err := c.Estimate(model.Optimizer{}, 1); errors.Is(err, model.ErrLayout) {
		return err
	}
	return nil
}
