package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/cluster/resource"
)

// dryRun also estimates the time of a step on a card, unless that is "".
func dryRun(job gyre.Job, card string, asJSON bool) error {
	ctx, restoreSignals := untilSignal()
	defer restoreSignals()
	f, err := gyre.DryRunOn(ctx, job, card)
	if err != nil {
		return err
	} else if asJSON {
		return json.NewEncoder(os.Stdout).Encode(f)
	}
	text := fmt.Sprintf("%d parameters, with %s\n\n%s\n", f.Stages[0].Params, layoutFlags(f), forecastTable(f))
	limit := resource.Size(float64(f.Limit))
	if f.HostLimit > 0 {
		limit += fmt.Sprintf(" on its GPU and %s on its host", resource.Size(float64(f.HostLimit)))
	}
	if slices.ContainsFunc(f.Stages, func(s gyre.StageForecast) bool { return s.OverLimit }) {
		text += "A rank may hold at most 2^30 weights, which is fewer than that.\n"
	}
	switch {
	case f.Limit == 0:
		text += "A worker's memory is not known here. " +
			"To see whether that fits, give it with --resources memory=16GiB, or for a GPU name that with --card.\n"
	case f.Fits:
		text += fmt.Sprintf("That fits in a worker's %s.\n", limit)
	case f.Suggestion == nil:
		text += fmt.Sprintf(
			"That does not fit in a worker's %s, and no sharding does. "+
				"Try --tensor-parallel, a smaller model, or more memory.\n", limit)
	default:
		text += fmt.Sprintf("That does not fit in a worker's %s. This does, with %s\n\n%s", limit,
			layoutFlags(*f.Suggestion), forecastTable(*f.Suggestion))
		f = *f.Suggestion
	}
	if card != "" {
		text += fmt.Sprintf("\nA roofline estimate of its step on the %s, not a measurement:\n\n%s\n", card,
			rooflineTable(f, card)) +
			"It takes the card's peak rates, and leaves out communication and the host. A real step is slower.\n"
	}
	_, err = fmt.Print(text)
	return err
}

func ranksOf(first, last int) string {
	if last > first {
		return fmt.Sprint(first, "-", last)
	}
	return fmt.Sprint(first)
}

func rooflineTable(f gyre.Forecast, card string) (t table) {
	t.row("RANKS", "LAUNCHES", "MOVED", "OPERATIONS", "AT LEAST")
	for _, s := range f.Stages {
		r := s.Roofline
		t.row(ranksOf(s.First, s.Last), fmt.Sprint(r.Launches), resource.Size(float64(r.Bytes)),
			fmt.Sprintf("%.3g", float64(r.Operations)), fmt.Sprintf("%.4g ms", 1e3*r.Seconds[card]))
	}
	return t
}

func forecastTable(f gyre.Forecast) (t table) {
	t.row("RANKS", "WEIGHTS", "GRADIENTS", "OPTIMIZER", "SCRATCH", "HOST IN ALL", "GPU IN ALL", "SENT A STEP")
	for _, s := range f.Stages {
		cells := []string{ranksOf(s.First, s.Last)}
		for _, size := range []int64{s.Weights + s.Mapped, s.Gradients, s.Optimizer, s.Scratch, s.Host, s.GPU, s.Sent} {
			cells = append(cells, resource.Size(float64(size)))
		}
		t.row(cells...)
	}
	return t
}

func layoutFlags(f gyre.Forecast) string {
	flags, l := []string{fmt.Sprint("--workers ", f.Workers)}, f.Layout
	for _, flag := range []struct {
		given bool
		text  string
	}{
		{l.Zero > 0, fmt.Sprint("--zero ", l.Zero)},
		{l.ShardEmbeddings, "--shard-embeddings"},
		{l.Offload, "--offload"},
		{l.TensorParallel > 1, fmt.Sprint("--tensor-parallel ", l.TensorParallel)},
		{l.SequenceParallel, "--sequence-parallel"},
		{l.PipelineParallel > 1, fmt.Sprint("--pipeline-parallel ", l.PipelineParallel)},
		{f.MicroBatches > 1, fmt.Sprint("--micro-batches ", f.MicroBatches)},
		{l.ActivationCheckpointing, "--activation-checkpointing"},
	} {
		if flag.given {
			flags = append(flags, flag.text)
		}
	}
	return strings.Join(flags, " ")
}
