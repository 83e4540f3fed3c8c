package net

import (
	"cmp"
	"math"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// These defaults were chosen on public tables. `gyre bench --only tables` measures them.

const (
	// defaultArchitecture is that of a table. It comes with its own recipe for training, which some share.
	defaultArchitecture = "tabular"
	restarts            = "restarts"
	plainBatch          = 32
)

func hasRecipe(j jobspec.Job) bool {
	a := architecture(j)
	return a.TableRecipe || a.Retrieves
}

// Defaults chooses the network, and its optimizer.
func (Kind) Defaults(j jobspec.Job) jobspec.Job {
	if len(j.Layers) == 0 && j.Model == "" {
		j.Model = defaultArchitecture
		if j.Weights != "" || cmp.Or(j.Input, "table") != "table" { // bare weights, or images
			j.Model = "mlp:256,256"
		}
	}
	if len(j.Layers) == 0 {
		j.Activation = cmp.Or(j.Activation, architecture(j).Activation)
	}
	if fineTunes(j) {
		return fineTuningDefaults(j)
	}
	rate := 0.001
	if hasRecipe(j) {
		j.Normalize, j.Schedule = cmp.Or(j.Normalize, "robust"), cmp.Or(j.Schedule, restarts)
		j.Optimizer, rate = cmp.Or(j.Optimizer, "adamw"), 0.003
	} else if j.Model != "linear" { // whose batch depends on the data
		jobspec.SetDefault(&j, &j.BatchSize, plainBatch)
	}
	if j.Optimizer == "sgd" || j.Model == "linear" {
		rate = 0.01
	}
	jobspec.SetDefault(&j, &j.LearningRate, rate)
	return j
}

// DefaultsForData sizes the default network, and chooses its dropout, the batch and the weight decay.
func (Kind) DefaultsForData(j jobspec.Job, rows int, schema *data.Schema) jobspec.Job {
	const smallestBatch, largestBatch, stepsOfDecay, rowsForDeeper = 16, 2048, 60, 3000
	// With so many rows and ids the tables do most of the learning, and wide layers only take time.
	const manyRows, manyIDs = 500_000, 1 << 16
	ids := embeddingRows(schema)
	switch {
	case fineTunes(j):
		return withWarmup(j, rows)
	case j.Model == "linear" && ids == 0:
		jobspec.SetDefault(&j, &j.BatchSize, plainBatch)
		return j
	case j.Model != "linear" && !hasRecipe(j):
		return j
	case j.Model != defaultArchitecture:
	case rows < rowsForDeeper:
		j.Model += ":512"
	case rows >= manyRows && ids > manyIDs:
		j.Model += ":128,64"
		jobspec.SetDefault(&j, &j.Dropout, 0) // the first epoch is the best, and cannot overfit
	default:
		j.Model += ":256,256"
	}
	if architecture(j).Name == defaultArchitecture {
		jobspec.SetDefault(&j, &j.Dropout, 0.15)
	}
	// An epoch has some 40 steps at a thousand rows, and 100 at thirty thousand.
	batch, steps := smallestBatch, 9*math.Sqrt(math.Sqrt(float64(rows)))
	for batch < largestBatch && (float64(rows/batch) > steps || batch < j.MicroBatches) {
		batch *= 2
	}
	jobspec.SetDefault(&j, &j.BatchSize, batch)
	// The cross layers make several passes over wide rows, so on a CPU those should stay in the cache.
	const cachedRows = 128
	if architecture(j).Name == "dcn" && !j.UseGPU && j.GPUsPerWorker == 0 && jobspec.Layout(j) == (model.Layout{}) {
		jobspec.SetDefault(&j, &j.MicroBatches, j.BatchSize/max(j.NumWorkers, 1)/cachedRows)
	}
	if j.Optimizer == "adamw" && hasRecipe(j) { // the weights shrink by about the same in any epoch
		jobspec.SetDefault(&j, &j.WeightDecay, min(stepsOfDecay/float64(max(stepsPerEpoch(j, rows), 1)), 1))
	}
	return j
}

// embeddingRows counts those of all tables. The schema may be nil.
func embeddingRows(schema *data.Schema) (rows int) {
	if schema != nil {
		for _, e := range schema.Embeddings() {
			rows += e.Rows
		}
	}
	return rows
}

func stepsPerEpoch(j jobspec.Job, rows int) int { return (rows-1)/max(j.BatchSize*j.Accumulate, 1) + 1 }

// Length gives small data more epochs, and more patience.
func (Kind) Length(j jobspec.Job, rows int) trainer.Length {
	const (
		fixedEpochs, mostEpochs           = 20, 300
		mostRows                          = 4_000_000 // over all epochs
		epochsOfPatience, stepsOfPatience = 8, 200
		rowsOfPatience                    = 1_500_000
	)
	l := trainer.Length{
		Fixed: fixedEpochs, Most: min(max(mostRows/rows, fixedEpochs), mostEpochs),
		Patience: max(epochsOfPatience, stepsOfPatience/stepsPerEpoch(j, rows)),
	}
	// An epoch that ends at a low learning rate has a steady score, and embeddings overfit from the second epoch on.
	if j.Schedule == restarts {
		l.Patience = min(l.Patience, max(rowsOfPatience/rows, 1))
	}
	if j.Schedule != "constant" && j.Schedule != restarts { // it must know its end
		l.Most = fixedEpochs
	}
	if fineTunes(j) {
		l.Fixed, l.Planned = fineTuningEpochs(j, rows), true
	}
	return l
}
