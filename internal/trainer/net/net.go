// Package net is the trainer of neural networks. It knows of architectures only through the registry of package model.
package net

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// maxStepRows is a limit because a step counts its rows in a float32.
const maxStepRows = 1 << 24

// Kind implements [trainer.Kind].
type Kind struct{}

var (
	_ trainer.FineTuner = Kind{}
	_ trainer.Estimator = Kind{}
	_ trainer.Importer  = Kind{}
)

// Name is "networks".
func (Kind) Name() string { return "networks" }

// Claims takes any job, so that Check can name the architectures.
func (Kind) Claims(jobspec.Job) bool { return true }

func spec(j jobspec.Job) model.Spec {
	return model.Spec{Arch: j.Model, Layers: j.Layers, Activation: j.Activation, Dropout: j.Dropout}
}

// architecture returns the job's, or the zero one for a list of layers or an unknown name.
func architecture(j jobspec.Job) model.Architecture {
	a, _ := spec(j).Architecture()
	return a
}

// needs says what data the job's model is for. Its Input is never empty.
func needs(j jobspec.Job) (model.Needs, error) {
	n, err := spec(j).Needs()
	implied := n.Input
	n.Input = cmp.Or(implied, j.Input, "table")
	if err == nil && (cmp.Or(j.Input, n.Input) != n.Input ||
		implied == "" && n.Input != "table" && n.Input != "images") {
		err = fault.Inputf("input is %q, but the model is for %s", j.Input, cmp.Or(implied, "a table or images"))
	}
	return n, err
}

// Check holds the settings to each other.
func (k Kind) Check(j jobspec.Job) error {
	j = k.DefaultsForData(j, 1<<30, nil)
	n, err := needs(j)
	_, _, sizeErr := parseImageSize(j.ImageSize)
	_, memoryErr := parseEmbeddingMemory(j.EmbeddingMemory)
	switch hasBetas := jobspec.IsGiven(&j, &j.Beta1) || jobspec.IsGiven(&j, &j.Beta2); {
	case err != nil || sizeErr != nil || memoryErr != nil:
		return cmp.Or(err, sizeErr, memoryErr)
	case (j.MinCount != 0 || j.EmbeddingMemory != "") && (n.Input != "table" || !architecture(j).EmbedsIDs):
		return fault.Inputf("min_count and embedding_memory are for a table's ids, which this model does not embed; " +
			"choose tabular, dcn or linear (--model)")
	case n.Input == "graph" && j.Edges == "":
		return fault.Inputf("a graph needs its table of edges: give edges (--edges)")
	case n.Input == "text" && n.Predicts != "label" && len(j.ClassWeights) > 0:
		return fault.Inputf("class_weights are for classes, and do not apply to text")
	case n.Input == "text" && j.MaxLength > n.Context:
		return fault.Inputf("max_length is %d, and the model's context is %d tokens", j.MaxLength, n.Context)
	case n.Input == "text" && n.Predicts != "label" && j.Label != "":
		return fault.Inputf("this model takes text with no label; to choose a table's column, pass --text-column, " +
			"and to predict a label, start from an encoder such as hf://distilbert/distilbert-base-uncased")
	case n.Predicts == "embedding" && (j.Task != "" || j.LabelSmoothing > 0):
		return fault.Inputf("task and label_smoothing are for a label, and sentence embeddings have none")
	case n.Input == "table" && normalizesOneRow(j, j.Layers):
		return fault.Inputf(
			"batch_norm needs two rows or more, of each worker if it is local; raise batch_size (--batch)")
	case j.Accumulate > maxStepRows/j.BatchSize:
		return fault.Inputf("accumulate is %d; it must be from 1 to %d", j.Accumulate, maxStepRows/j.BatchSize)
	case j.MicroBatches < 0 || j.MicroBatches > j.BatchSize:
		return fault.Inputf("micro_batches is %d; it must be from 1 to %d", j.MicroBatches, j.BatchSize)
	case hasBetas && j.Optimizer == "sgd":
		return fault.Inputf("beta1 and beta2 are Adam's, and the optimizer is sgd; leave them out, or use momentum")
	case j.ScheduleFloor != 0 && j.Schedule != "cosine" && j.Schedule != "linear":
		return fault.Inputf("schedule_floor is for the cosine and linear schedules, and this one is %s (--schedule)",
			j.Schedule)
	}
	return cmp.Or(checkLoRA(j), checkRetrieval(j), checkHeads(j, n.Input), optimizer(j, 0, 0, model.Place{}).Check())
}

func checkLoRA(j jobspec.Job) error {
	switch {
	case j.LoRA > 0 && j.Weights == "":
		return fault.Inputf("lora adapts a model that is already trained; name that in weights (--weights)")
	case j.LoRA == 0 && (j.LoRAAlpha+j.LoRADropout > 0 || len(j.LoRATargets) > 0 || j.Quantize+j.Base != ""):
		return fault.Inputf("lora_alpha, lora_dropout, lora_targets, quantize and base are for adapters; " +
			"give those a rank with lora (--lora 16)")
	}
	return nil
}

func normalizesOneRow(j jobspec.Job, layers []model.LayerSpec) bool {
	return slices.ContainsFunc(layers, func(l model.LayerSpec) bool {
		return l.Type == "batch_norm" && (j.BatchSize == 1 || l.Local && j.BatchSize <= j.NumWorkers) ||
			normalizesOneRow(j, l.Layers) || normalizesOneRow(j, l.Shortcut)
	})
}

// parseImageSize reads "32" or "32x48", or "" for zeros.
func parseImageSize(text string) (height, width int, err error) {
	if text == "" {
		return 0, 0, nil
	}
	first, second, both := strings.Cut(strings.ToLower(text), "x")
	if height, _ = strconv.Atoi(first); both {
		width, _ = strconv.Atoi(second)
	} else {
		width = height
	}
	if min(height, width) < 1 {
		err = fault.Inputf("image_size is %q; it must be pixels such as 32, or a height and a width such as 32x48",
			text)
	}
	return height, width, err
}

// parseEmbeddingMemory reads a size such as "2GiB", or "" for 0.
func parseEmbeddingMemory(text string) (int64, error) {
	const least, most = 1e3, 1 << 50
	size, ok := resource.ParseSize(text)
	if text != "" && (!ok || size < least || size > most) {
		return 0, fault.Inputf("embedding_memory is %q; it must be a size such as 256MiB or 2GB, of at least 1KB", text)
	}
	return int64(size), nil
}

// Data asks for the kind of input that the architecture takes.
func (Kind) Data(j jobspec.Job) trainer.DataNeeds {
	s := jobspec.TableSpec(j)
	n, _ := needs(j)
	switch a := architecture(j); n.Input {
	case "table":
		s.Embed, s.Bins, s.MinCount, s.EmbeddingWidth = a.EmbedsIDs, a.BinsNumbers, j.MinCount, n.EmbeddingWidth
		s.ClassLists = true
		if s.EmbeddingMemory, _ = parseEmbeddingMemory(j.EmbeddingMemory); a.Retrieves {
			s.Task, s.ItemColumns = data.Retrieve, j.ItemColumns
		}
	case "images":
		s.Images = &data.ImageSpec{Column: j.ImageColumn, Crop: j.Crop, Flip: j.Flip}
		s.Images.Height, s.Images.Width, _ = parseImageSize(j.ImageSize)
	case "text":
		s.Text = &data.TextSpec{
			Context: cmp.Or(j.MaxLength, n.Context), Vocabulary: n.Vocabulary, Tokenizer: j.Tokenizer,
			Column: j.TextColumn, Pair: j.PairColumn, ChatTemplate: j.ChatTemplate,
			Examples: n.Examples, Documents: n.Documents, TokenTypes: n.TokenTypes,
		}
		if n.Predicts == "embedding" {
			s.Task = data.Embed
		}
	case "graph":
		s.Graph = &data.GraphSpec{ID: j.NodeID, Neighbours: j.Neighbours, Hops: n.Hops, Directed: j.Directed}
	}
	return trainer.DataNeeds{Input: n.Input, Spec: s, Labelled: n.Predicts == "label"}
}
