package worker

import (
	"cmp"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/observe/steptime"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker/internal/store"
	"github.com/gyre/gyre/worker/internal/strategy"
)

// maxServers bounds the workers of a parameter server job, since each connects to every other.
const maxServers = 32

// A Strategy says how a job's workers share its training. The zero Strategy is synchronous data parallelism: each
// worker has the whole model, and they all-reduce the gradients at every step.
type Strategy struct {
	// Layout splits the model among the workers. The model must then be built with [Worker.Place].
	model.Layout

	// SyncEvery turns on local SGD. Each worker steps on its own rows, and the workers average their weights after this
	// many steps or, with SyncEpochs, epochs.
	SyncEvery  int  `json:"sync_every,omitempty"`
	SyncEpochs bool `json:"sync_epochs,omitempty"`
	// OuterLearningRate and OuterMomentum set an outer optimizer, which applies the workers' mean change as a gradient,
	// using SGD with Nesterov momentum. DiLoCo uses 0.7 and 0.9. Zeros give plain averaging.
	OuterLearningRate float64 `json:"outer_learning_rate,omitempty"`
	OuterMomentum     float64 `json:"outer_momentum,omitempty"`

	// ParameterServer gives each step's whole batch to the next worker that is free. Every worker also serves a shard
	// of the weights.
	ParameterServer bool `json:"parameter_server,omitempty"`
	// Staleness is how many earlier steps may be unfinished when a step starts. 0 means 4 for each worker but the
	// first, and a negative number means none.
	Staleness int `json:"staleness,omitempty"`
}

// Check returns an error if a job that has between fewest and most workers cannot use the strategy.
func (s Strategy) Check(fewest, most int) error {
	switch outer := s.OuterLearningRate != 0 || s.OuterMomentum != 0; {
	case s.SyncEvery < 0:
		return fault.Inputf("sync_every is %d; it must be at least 1", s.SyncEvery)
	case s.SyncEvery > 0 && s.ParameterServer:
		return fault.Inputf(
			"sync_every and the parameter server are two ways not to wait at each step; " +
				"keep sync_every for a slow link, or the parameter server for uneven workers")
	case (s.SyncEvery > 0 || s.ParameterServer) && s.Splits():
		return fault.Inputf(
			"with sync_every or the parameter server each worker needs the whole model; " +
				"leave that out, or of the layout keep only activation_checkpointing")
	case (outer || s.SyncEpochs) && s.SyncEvery == 0:
		return fault.Inputf("an outer optimizer works when the weights are averaged; add sync_every (--sync-every 50)")
	case !(s.OuterLearningRate >= 0 && s.OuterLearningRate <= 100):
		return fault.Inputf("outer_learning_rate is %v; it must be from 0 to 100", s.OuterLearningRate)
	case !(s.OuterMomentum >= 0 && s.OuterMomentum < 1):
		return fault.Inputf("outer_momentum is %v; it must be at least 0 and less than 1", s.OuterMomentum)
	case s.Staleness != 0 && !s.ParameterServer:
		return fault.Inputf(
			"staleness is for the parameter server; add that (--strategy parameter-server), or leave it out")
	case s.ParameterServer && most > maxServers:
		return fault.Inputf("the parameter server takes at most %d workers, not %d; use %[1]d, or sync_every",
			maxServers, most)
	case cmp.Or(fewest, most) < most && max(s.TensorParallel, s.PipelineParallel) > 1:
		return fault.Inputf(
			"a job with tensor_parallel or pipeline_parallel cannot shrink; give %d workers, and no range", most)
	}
	return s.Layout.Check(most)
}

// chooseStrategy is the one place that turns the settings into an implementation.
func (w *Worker) chooseStrategy() strategy.Strategy {
	env := strategy.Env{
		Ctx:   w.ctx,
		Comm:  w.comm,
		Store: store.New(w.ctx, w.process.head, w.comm, w.begin, &w.saving),
		State: &w.state,
		Place: w.Place(),
		Loop:  strategyLoop{w},
	}
	switch s := w.settings; {
	case s.ParameterServer:
		return strategy.ParameterServer(env, max(cmp.Or(s.Staleness, 4*(w.WorldSize()-1)), 0))
	case s.SyncEvery > 0:
		return strategy.LocalSGD(env, strategy.LocalSGDConfig{
			Interval: s.SyncEvery, InEpochs: s.SyncEpochs, LearningRate: s.OuterLearningRate, Momentum: s.OuterMomentum,
		})
	case s.Splits():
		return strategy.Sharded(env)
	}
	return strategy.AllReduce(env)
}

// Place is this rank's place in the job's layout, for [model.Config].
func (w *Worker) Place() model.Place {
	join := func(name string, ranks []int) (model.ProcessGroup, error) {
		group, err := w.comm.Join(name, ranks)
		if err != nil {
			return nil, err
		}
		return processGroup{group.Reducer(w.ctx), group, w}, nil
	}
	return model.Place{Layout: w.settings.Layout, Rank: w.Rank(), Ranks: w.WorldSize(), Join: join}
}

// A processGroup offers a model on a GPU an NCCL communicator too.
type processGroup struct {
	*allreduce.Reducer
	group  *allreduce.Group
	worker *Worker
}

// JoinNCCL is called by package model.
func (g processGroup) JoinNCCL(what string) (*cuda.Group, error) {
	return g.worker.comm.JoinNCCL(g.group, what, g.worker.Notef)
}

// strategyLoop implements [strategy.Loop], without adding to the Worker's public methods.
type strategyLoop struct{ *Worker }

func (l strategyLoop) Proceed() error { return l.proceed() }
func (l strategyLoop) Commit() error  { return l.commit() }

func (l strategyLoop) Recommit() error {
	if err := l.capture(); err != nil {
		return err
	}
	return l.saveIfDue()
}

func (l strategyLoop) ShowPosition() { l.shown.set(&l.state.Now, l.loop.totalSteps) }

func (l strategyLoop) EndCompute(optimizerNext bool) {
	l.lap(steptime.Compute)
	l.loop.inOptimizer = optimizerNext
}
