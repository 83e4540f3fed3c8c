package net

import (
	"cmp"

	"github.com/gyre/gyre/internal/jobspec"
)

// fineTunes reports whether a job starts from the weights of a published architecture. It then has these defaults.
func fineTunes(j jobspec.Job) bool { return j.Weights != "" && architecture(j).Published != nil }

// fineTuningDefaults chooses AdamW with clipping, and a rate that falls to zero.
func fineTuningDefaults(j jobspec.Job) jobspec.Job {
	j.Optimizer, j.Schedule = cmp.Or(j.Optimizer, "adamw"), cmp.Or(j.Schedule, "linear")
	batch, rate, adapterRate := 8, 3e-5, 2e-4 // of a language model
	switch n, _ := needs(j); {
	case n.Input == "images" && n.Heads == 0: // a convolutional network
		batch, rate = 16, 5e-4
	case n.Input == "images":
		batch, rate, adapterRate = 16, 1e-4, 1e-3
	case n.Predicts == "label":
		batch, rate, adapterRate = 16, 5e-5, 5e-4
	case n.Predicts == "embedding":
		batch, rate = 32, 2e-5
	}
	if j.Optimizer == "sgd" {
		rate = 0.01
	} else if j.LoRA > 0 {
		rate = adapterRate
	}
	jobspec.SetDefault(&j, &j.BatchSize, batch)
	jobspec.SetDefault(&j, &j.LearningRate, rate)
	jobspec.SetDefault(&j, &j.ClipNorm, 1)
	return j
}

// fineTuningEpochs is 3, but more for few rows and fewer for many.
func fineTuningEpochs(j jobspec.Job, rows int) int {
	const usual, most, fewestSteps, enoughRows = 3, 10, 100, 100_000
	steps := stepsPerEpoch(j, rows)
	return min(max(usual, (fewestSteps+steps-1)/steps), most, max(enoughRows/max(rows, 1), 1))
}

// withWarmup spends a twentieth of the steps on it.
func withWarmup(j jobspec.Job, rows int) jobspec.Job {
	const share, most = 20, 1000
	steps := cmp.Or(j.Epochs, fineTuningEpochs(j, rows)) * stepsPerEpoch(j, rows)
	jobspec.SetDefault(&j, &j.WarmupSteps, min(steps/share, most))
	return j
}
