package gyre

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/gyre/gyre/internal/base/registry"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/internal/sys/shell"
	"github.com/gyre/gyre/internal/trainer/declared"
)

// A Job declares what to train. Its fields are the flags of gyre train and the keys of a job file, which
// docs/command.md lists. Only the training data and, for a table, Label are needed.
//
// A field's name is its key in Go's spelling: learning_rate is LearningRate, use_gpu is UseGPU, and colsample_bytree is
// ColsampleByTree. This command lists the fields with their types:
//
//	go doc github.com/gyre/gyre/internal/jobspec.Job
//
// A field at its zero value is not given. It then takes its default or, on a resume, the value that the run had. To
// mean the zero, name its key, as in job.WithGiven("weight_decay").
type Job = jobspec.Job

// ParseJob reads a job from YAML or JSON of at most 1 MiB. An unknown key is an error that suggests the nearest.
func ParseJob(text []byte) (Job, error) { return jobspec.Parse(text) }

// Resolve returns the job with the defaults that need no data, or whatever is wrong with it short of its data. One that
// takes settings from a run or from its first weights is returned as it is.
func Resolve(job Job) (Job, error) {
	if _, _, err := submission(job); err != nil {
		return job, err
	}
	return declared.WithDefaults(job), nil
}

var trainDeclared = Register(registry.Declared, declared.Train)

// Train runs a declared job, as [Function.Run] runs a function. After each epoch it reports "loss" and, for a
// classification, "accuracy"; with validation also "val_loss", and "val_accuracy" or "val_rmse"; for text also
// "perplexity" and "val_perplexity". A regression's losses are in standardized units, and val_rmse in the label's own.
func Train(ctx context.Context, job Job, options ...Option) (Result, error) {
	_, s, err := submission(job)
	if err != nil {
		return Result{}, err
	}
	request := declared.NewRequest(ctx, job)
	if err = request.Pin(ctx); err != nil && !s.IsPrivate() {
		err = fmt.Errorf("%w; if only the nodes can read it, name its commit, as hf://OWNER/NAME@COMMIT", err)
	}
	if job.Resume {
		request.Resumption = rand.Text()
	} else {
		job = request.Pins.Apply(job)
	}
	s.Spec.Title, s.Spec.Params = title(job), params(job)
	defer request.RemoveRows()
	if err == nil {
		err = request.SaveRows(ctx)
	}
	if err == nil && !s.IsPrivate() {
		s.Files, err = request.NameRows()
	}
	if err != nil && ctx.Err() != nil {
		return Result{}, fmt.Errorf("%w before it began: %w", ErrStopped, ctx.Err())
	} else if err != nil {
		return Result{}, err
	}
	return trainDeclared.run(ctx, request, s, options)
}

// title is the command that a list of jobs shows.
func title(job Job) string {
	if job.TrainPath == "" {
		return ""
	}
	words := []string{"gyre", "train", job.TrainPath}
	if job.Label != "" {
		words = append(words, "--label", job.Label)
	}
	for _, label := range job.MoreLabels {
		words = append(words, "--label", label)
	}
	return strings.ToValidUTF8(shell.Words(words...), "?")
}

// params are the settings that a run's record shows.
func params(job Job) map[string]string {
	return runlog.Params(jobspec.Values(declared.WithDefaults(job)))
}

type (
	// A Forecast is what a job would need under one layout: for each of its Stages, the bytes that a rank holds and
	// sends. If it does not fit, Suggestion is the lightest change found that does.
	Forecast = declared.Forecast
	// A StageForecast is that of the ranks of one pipeline stage.
	StageForecast = declared.StageForecast
)

// DryRun reads a job's data and compiles its model, and starts no worker. A worker is taken to have the "memory" of its
// resources, or else its share of what this machine, or this machine's GPU, has free.
func DryRun(ctx context.Context, job Job) (Forecast, error) { return DryRunOn(ctx, job, "") }

// DryRunOn is [DryRun] for workers that have a card such as "H100", unless that is "". It needs no GPU.
func DryRunOn(ctx context.Context, job Job, card string) (Forecast, error) {
	job.UseGPU = job.UseGPU || card != ""
	cfg, s, err := submission(job)
	if err != nil {
		return Forecast{}, err
	}
	return declared.DryRun(ctx, job, declared.Workers{
		Count: int(s.Spec.GetWorkers()), Strategy: cfg.Strategy, Resources: cfg.Resources, Local: s.IsPrivate(),
		Card: card,
	})
}
