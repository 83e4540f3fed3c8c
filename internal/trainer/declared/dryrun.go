package declared

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/sys/sysmem"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/kinds"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker"
)

// What a worker takes besides its model: of the host's memory, and of a GPU's for the driver and cuBLAS.
const hostOverhead, gpuOverhead = 64 << 20, 512 << 20

// A Forecast is what a job would need under one layout. Sizes are in bytes.
type Forecast struct {
	Workers      int          `json:"workers"`
	Layout       model.Layout `json:"layout"`
	MicroBatches int          `json:"micro_batches"`
	// Stages has the needs of each rank of a stage, of which there is one without a pipeline.
	Stages []StageForecast `json:"stages"`
	// Limit is the memory that a worker has, its GPU's if it has one, or 0 if that is not known.
	Limit int64 `json:"limit"`
	// HostLimit is that of the host, for a worker that has a GPU.
	HostLimit int64 `json:"host_limit,omitempty"`
	Fits      bool  `json:"fits"`
	// Suggestion, if the job does not fit, is the lightest change found that does.
	Suggestion *Forecast `json:"suggestion,omitempty"`
}

// A StageForecast is that of the ranks from First to Last.
type StageForecast struct {
	First int `json:"first_rank"`
	Last  int `json:"last_rank"`
	model.Estimate
	// Host and GPU are all that the rank takes there but for its data, with any copy that a checkpoint is written from.
	Host int64 `json:"host"`
	GPU  int64 `json:"gpu"`
}

// Workers describes those that a job would get.
type Workers struct {
	Count     int
	Strategy  worker.Strategy
	Resources map[string]float64 // of each
	// Local says that all share this machine.
	Local bool
	// Card, unless it is empty, names their GPUs, and they are not taken to be on this machine.
	Card string
}

// DryRun is gyre.DryRun, for a job that has been checked.
func DryRun(ctx context.Context, job jobspec.Job, workers Workers) (Forecast, error) {
	if _, known := cuda.Cards[workers.Card]; workers.Card != "" && !known {
		return Forecast{}, fault.Inputf("there are no figures for the card %q; the cards are %s", workers.Card,
			cuda.CardNames())
	}
	var last *checkpoint.Checkpoint
	if stored, err := checkpoint.Inspect(ctx, job.StoragePath); job.Resume && err == nil {
		last = &stored.Checkpoint
	}
	request := Request{Job: job}
	if err := request.Pin(ctx); err != nil {
		return Forecast{}, err
	}
	s, err := settle(ctx, request, last)
	if err != nil {
		return Forecast{}, err
	}
	kind := kinds.Of(s.job)
	estimator, can := kind.(trainer.Estimator)
	if !can {
		return Forecast{}, fault.Inputf("a dry run is for a network's layout, and this job trains %s", kind.Name())
	}
	src := trainingSource(s.job, job.TrainPath)
	if job.TrainRows.InMemory() {
		src = job.TrainRows
	}
	rows, held, err := s.fit(func(spec data.Spec) (*data.Dataset, *data.Dataset, error) {
		return data.Fit(ctx, src, spec)
	})
	if err != nil {
		return Forecast{}, err
	}
	job = kind.DefaultsForData(s.job, rows.Rows(), rows.Schema())
	f := forecaster{
		Description: trainer.Description{
			Job:    job,
			Schema: rows.Schema(),
			Origin: s.origin,
		},
		Workers:   workers,
		estimator: estimator,
		steps:     int64((rows.Rows()-1)/(job.BatchSize*job.Accumulate) + 1),
	}
	if _ = rows.Close(); held != nil {
		_ = held.Close()
	}
	given, err := f.forecast(workers.Count, jobspec.Layout(job), job.MicroBatches)
	if err == nil && !given.Fits {
		given.Suggestion = f.suggest(ctx, given)
	}
	return given, cmp.Or(err, ctx.Err())
}

type forecaster struct {
	trainer.Description
	Workers
	estimator trainer.Estimator
	steps     int64 // in an epoch
}

func (f forecaster) onGPU() bool { return f.Resources[resource.GPU] > 0 }

// gpuLimit and hostLimit return a worker's memory, or 0 if that is not known.
func (f forecaster) gpuLimit() (limit int64) {
	if f.Card != "" {
		return int64(float64(cuda.Cards[f.Card].Memory<<20) * f.Resources[resource.GPU])
	}
	cards, _ := gpus.Find()
	for _, card := range cards.List() {
		limit = min(cmp.Or(limit, math.MaxInt64), int64(float64(card.GetMemoryTotal())*f.Resources[resource.GPU]))
	}
	return limit
}

func (f forecaster) hostLimit(workers int) int64 {
	if asked := f.Resources[resource.Memory]; asked > 0 || !f.Local || f.Card != "" {
		return int64(asked)
	}
	return sysmem.Free(0) / int64(workers)
}

func within(size, limit int64) bool { return limit == 0 || size <= limit }

func (f forecaster) forecast(workers int, l model.Layout, microBatches int) (Forecast, error) {
	d, s, stages := f.Description, f.Strategy, max(l.PipelineParallel, 1)
	d.Job.MicroBatches = microBatches
	sharing := 1 // the workers among which mapped weights are counted
	if f.Local {
		sharing = workers
	}
	all := Forecast{Workers: workers, Layout: l, Limit: f.hostLimit(workers), Fits: true}
	if f.onGPU() {
		all.Limit, all.HostLimit = f.gpuLimit(), all.Limit
	}
	for first := 0; first < workers; first += workers / stages {
		place := model.Place{Layout: l, Rank: first, Ranks: workers}
		_, replicas := place.Replica()
		if s.ParameterServer { // each step's whole batch goes to one worker
			replicas = 1
		}
		e, passes, err := f.estimator.Estimate(&d, place, replicas, f.onGPU())
		if all.MicroBatches = passes; err != nil {
			return all, err
		}
		state := e.Weights + e.Gradients + e.Optimizer
		stage := StageForecast{
			First: first, Last: first + workers/stages - 1, Estimate: e,
			Host: hostOverhead + state + e.Weights + e.Optimizer,
		}
		switch {
		case s.ParameterServer:
			stage.Host += 2*e.Gradients + e.Optimizer/int64(workers)
		case s.SyncEvery > 0:
			if stage.Host, stage.Sent = stage.Host+2*e.Gradients, e.Sent/int64(s.SyncEvery); s.SyncEpochs {
				stage.Sent /= f.steps
			}
		case e.MostlyTables(): // it saves with no copy
			stage.Host = hostOverhead + state
		}
		switch {
		case !f.onGPU():
			stage.Host += e.Scratch + e.Mapped/int64(sharing)
		case l.Offload:
			stage.GPU = gpuOverhead + e.Scratch + e.Mapped
		default:
			stage.GPU = gpuOverhead + e.Scratch + e.Mapped + state
		}
		all.Stages, all.Fits = append(all.Stages, stage), all.Fits &&
			within(cmp.Or(stage.GPU, stage.Host), all.Limit) && within(stage.Host, all.HostLimit) && !e.OverLimit
	}
	return all, nil
}

// suggest tries the changes that cost the least time first, and more workers last.
func (f forecaster) suggest(ctx context.Context, given Forecast) *Forecast {
	sharded := []model.Layout{given.Layout}
	f.Strategy = worker.Strategy{}
	if l := given.Layout; given.Stages[0].Tables > 0 && !l.ShardEmbeddings && l.Zero == 0 {
		l.ShardEmbeddings = true
		sharded = append(sharded, l)
	}
	for zero := given.Layout.Zero + 1; zero <= 3 && !given.Layout.Offload; zero++ {
		l := sharded[len(sharded)-1]
		l.Zero = zero
		sharded = append(sharded, l)
	}
	if l := sharded[len(sharded)-1]; f.onGPU() && !l.Offload {
		l.Offload = true
		sharded = append(sharded, l)
	}
	tries := slices.Clone(sharded)
	for _, l := range sharded {
		l.ActivationCheckpointing = true
		tries = append(tries, l)
	}
	fitting := func(workers int, l model.Layout, microBatches int) *Forecast {
		if other, err := f.forecast(workers, l, microBatches); err == nil && other.Fits {
			return &other
		}
		return nil
	}
	for workers := given.Workers; workers <= rules.MaxWorkers && ctx.Err() == nil; workers *= 2 {
		_, replicas := model.Place{Layout: given.Layout, Ranks: workers}.Replica()
		most := max(f.Job.BatchSize/replicas/2, given.MicroBatches)
		if fitting(workers, tries[len(tries)-1], most) == nil {
			continue
		}
		for passes := given.MicroBatches; passes < 4*most; passes *= 4 {
			for _, l := range tries {
				if found := fitting(workers, l, min(passes, most)); found != nil {
					return found
				}
			}
		}
	}
	return nil
}
