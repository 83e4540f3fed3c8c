package declared

import (
	"fmt"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer"
)

// checkTablesFit refuses embedding tables that alone exceed a worker's memory, before any is allocated.
func (r *run) checkTablesFit() error {
	estimator, can := r.kind.(trainer.Estimator)
	if !can || r.w.HasGPU() || r.kind.Data(r.Job).Input != "table" {
		return nil
	}
	place, limit := r.w.Place(), r.w.Memory()
	_, replicas := place.Replica()
	e, _, err := estimator.Estimate(&r.Description, place, replicas, false)
	if err != nil || limit == 0 || e.Tables <= limit {
		return nil //nolint:nilerr // building the model reports it
	}
	advice := "use more memory, or --shard-embeddings on workers that together have enough"
	if share := e.Tables / int64(replicas); place.ShardEmbeddings || place.Zero == 3 {
		advice = "they are already sharded, so use more memory or more machines"
	} else if share < limit {
		advice = fmt.Sprintf("add --shard-embeddings, which leaves each of the %d workers %s",
			replicas, resource.Size(float64(share)))
	}
	return fault.Inputf(
		"the embedding tables and their optimizer state take %s on each worker, and a worker has %s; %s",
		resource.Size(float64(e.Tables)),
		resource.Size(float64(limit)),
		advice,
	)
}

// checkModelFits refuses a published model that a worker's memory cannot hold, and names the first change that it can.
func (r *run) checkModelFits() error {
	estimator, can := r.kind.(trainer.Estimator)
	if !can || r.Origin.Files == nil || r.w.HasGPU() || r.w.Memory() == 0 || r.w.LastCheckpoint() != nil {
		return nil
	}
	needs := func(j jobspec.Job) int64 {
		d, place := r.Description, r.w.Place()
		d.Job, place.Layout = j, jobspec.Layout(j)
		_, replicas := place.Replica()
		e, _, err := estimator.Estimate(&d, place, replicas, false)
		if err != nil {
			return 0 // building the model reports it
		}
		return hostOverhead + e.Weights + e.Gradients + e.Optimizer + e.Scratch + e.Mapped/int64(r.w.LocalWorldSize())
	}
	limit, need := r.w.Memory(), needs(r.Job)
	if need <= limit {
		return nil
	}
	advice := "use more memory, or a smaller model"
	for _, c := range lighter(r.Job, r.w.WorldSize()) {
		if less := needs(c.job); less > 0 && less <= limit {
			advice = fmt.Sprintf("with %s it needs %s", c.flags, resource.Size(float64(less)))
			break
		}
	}
	return fault.Inputf("training %s needs %s on each worker, and a worker has %s; %s", r.Job.Weights,
		resource.Size(float64(need)), resource.Size(float64(limit)), advice)
}

// A change is a job with some more flags.
type change struct {
	job   jobspec.Job
	flags string
}

// lighter lists changes that save memory. Those that alter the result least come first.
func lighter(j jobspec.Job, workers int) (all []change) {
	add := func(from change, applies bool, flag string, edit func(*jobspec.Job)) change {
		if applies {
			edit(&from.job)
			from.flags = strings.TrimSpace(from.flags + " " + flag)
			all = append(all, from)
		}
		return from
	}
	recomputing := func(c change) change {
		return add(c, !j.ActivationCheckpointing, "--activation-checkpointing", func(j *jobspec.Job) {
			j.ActivationCheckpointing = true
		})
	}
	given := change{job: j}
	recomputing(given)
	if workers > 1 && j.Zero < 3 && j.LoRA == 0 {
		recomputing(add(given, true, "--zero 3", func(j *jobspec.Job) { j.Zero = 3 }))
	}
	add(
		given,
		j.BatchSize > 4*workers,
		fmt.Sprint("--batch ", 4*workers),
		func(j *jobspec.Job) { j.BatchSize = 4 * workers },
	)
	adapted := add(given, j.LoRA == 0, "--lora 16", func(j *jobspec.Job) { j.LoRA = 16 })
	recomputing(adapted)
	for _, bits := range []string{"8", "4"} {
		recomputing(add(adapted, true, "--quantize "+bits, func(j *jobspec.Job) { j.Quantize = bits }))
	}
	return all
}
