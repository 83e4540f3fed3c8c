package gyre

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/launch"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/internal/trainer/declared"
)

// submission checks all that it can of a job without its data, and finds where and how it runs.
func submission(j Job) (cfg RunConfig, s launch.Submission, err error) {
	if err = declared.Check(j); err != nil {
		return cfg, s, err
	}
	if cfg, err = runConfig(j); err != nil {
		return cfg, s, err
	}
	if cfg.StoragePath == "" && !cfg.Resume {
		cfg.StoragePath = runlog.NewFolder()
	}
	if s, err = cfg.submission(); err != nil {
		return cfg, s, err
	}
	return cfg, s, declared.CheckLayout(j, int(s.Spec.GetWorkers()), cfg.Resources[resource.GPU] > 0)
}

// orNone returns a field of j for a RunConfig or a Strategy, in which 0 is the default and -1 is none.
func orNone[T int | float64](j *Job, field *T) T {
	if *field == 0 && jobspec.IsGiven(j, field) {
		return -1
	}
	return *field
}

func runConfig(j Job) (cfg RunConfig, err error) {
	cfg = RunConfig{
		NumWorkers: j.NumWorkers, MinWorkers: j.MinWorkers, Threads: j.Threads, Transport: j.Transport,
		Plaintext:   j.Plaintext,
		StoragePath: j.StoragePath, Resume: j.Resume, Keep: orNone(&j, &j.Keep),
		MaxRestarts: orNone(&j, &j.MaxRestarts),
		StepTimeout: time.Duration(j.StepTimeout * float64(time.Second)),
		Address:     j.Address, Detach: j.Detach, Resources: j.ResourcesPerWorker, Placement: j.Placement,
		Priority: j.Priority, TimeLimit: time.Duration(j.TimeLimit * float64(time.Second)), Secrets: j.Secrets,
		Tenant: j.TenantID, Namespace: j.Namespace, Inputs: slices.DeleteFunc(jobspec.Paths(j, true), hf.IsHub),
	}
	if cfg.Strategy, err = strategy(j); err != nil {
		return cfg, err
	}
	resources, err := resource.Clean(j.ResourcesPerWorker)
	switch share := cmp.Or(j.GPUsPerWorker, resources[resource.GPU]); {
	case err != nil || share == 0 && !j.UseGPU:
	case share != 0 && !(share >= resource.Grain && share <= 1):
		err = fault.Inputf(
			"gpus_per_worker is %v; it must be from %v to 1, since a worker trains on one GPU: "+
				"for more, raise num_workers (--workers)", share, resource.Grain)
	default:
		resources[resource.GPU], cfg.Resources = cmp.Or(share, 1), resources
	}
	return cfg, err
}

func strategy(j Job) (Strategy, error) {
	s := Strategy{
		Layout: jobspec.Layout(j), ParameterServer: j.Strategy == "parameter-server",
		Staleness: orNone(&j, &j.Staleness),
	}
	if j.OuterOptimizer == "diloco" {
		s.OuterLearningRate = cmp.Or(j.OuterLearningRate, 0.7)
		s.OuterMomentum = max(cmp.Or(orNone(&j, &j.OuterMomentum), 0.9), 0)
	}
	count := strings.TrimRight(j.SyncEvery, "abcdefghijklmnopqrstuvwxyz ")
	unit := strings.TrimSuffix(strings.TrimSpace(j.SyncEvery[len(count):]), "s")
	s.SyncEvery, _ = strconv.Atoi(count)
	switch s.SyncEpochs = unit == "epoch"; {
	case j.SyncEvery != "" && (s.SyncEvery < 1 || unit != "" && unit != "step" && !s.SyncEpochs):
		return s, fault.Inputf(
			"sync_every is %q; it must be a number of steps such as 50, or of epochs such as 2epochs", j.SyncEvery)
	case j.OuterOptimizer != "diloco" && (j.OuterLearningRate != 0 || jobspec.IsGiven(&j, &j.OuterMomentum)):
		return s, fault.Inputf("outer_learning_rate and outer_momentum are DiLoCo's; add outer_optimizer diloco")
	case cmp.Or(j.GradientCompression, "none") != "none" && (s.Splits() || s.ParameterServer):
		return s, fault.Inputf(
			"gradient_compression is for whole replicas that sum their gradients, or for sync_every; leave it out")
	}
	return s, nil
}
