package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/client"
	"github.com/gyre/gyre/internal/cluster/machine"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/trainer/declared"
)

// Job tunes a declared job, with any of its keys as a parameter. Unless the job says otherwise, a trial keeps only its
// latest checkpoint and, if it may end past its best, that one.
func Job(job gyre.Job) Target {
	if (job.SplitTime != "" || job.SplitBy != "") && job.Folds == 0 && !validates(job) { // even with epochs
		job.ValidationFraction = heldOut
	}
	t := &training{
		known: targetInfo{metric: "loss", folder: job.StoragePath, resume: job.Resume},
		where: gyre.RunConfig{
			NumWorkers: job.NumWorkers, Threads: job.Threads, Address: job.Address, Detach: job.Detach,
			Resources: maps.Clone(job.ResourcesPerWorker),
		},
	}
	if job.UseGPU || job.GPUsPerWorker > 0 {
		t.where.Resources = map[string]float64{resource.GPU: cmp.Or(job.GPUsPerWorker, 1)}
		maps.Copy(t.where.Resources, job.ResourcesPerWorker)
	}
	if t.known.monitored = declared.Monitored(job).Key; job.Folds > 0 {
		t.known.metric = "cv_" + t.known.monitored
	} else if validates(job) {
		t.known.metric = "val_" + t.known.monitored
	}
	t.known.holdsOut, t.known.folded = job.Epochs == 0 && job.Folds == 0, job.Folds > 0
	t.known.data = slices.DeleteFunc([]string{job.TrainPath, job.ValidationPath}, func(path string) bool {
		return path == ""
	})
	job.Resume, job.Address = false, addressOf(job.Address)
	settings := jobspec.Values(job)
	maps.DeleteFunc(settings, func(key string, _ json.RawMessage) bool {
		s, _ := jobspec.Lookup(key)
		return s.Resume == jobspec.Own || key == "validation_path" // which may have moved
	})
	resolved, _ := gyre.Resolve(job)
	t.known.oldDefaults = pinDefaults(settings, resolved)
	t.known.normalize = func(key, value string) string { return normalize(job, key, value) }
	t.known.settings, _ = json.Marshal(settings)
	t.known.reports = resolved.Epochs
	t.known.pin = func(ctx context.Context, spaces map[string]Space) (map[string]string, error) {
		return pinModels(ctx, job, spaces)
	}

	t.validate = func(params Params) error {
		job, err := jobWith(job, params)
		if err == nil {
			_, err = gyre.Resolve(job)
		}
		return err
	}
	t.changes = func(key string) bool {
		key, _, _ = strings.Cut(key, ".")
		s, _ := jobspec.LookupFlag(key)
		return s.Resume != jobspec.Fixed
	}
	t.start = func(ctx context.Context, l launch, where gyre.RunConfig, options []gyre.Option) (gyre.Result, error) {
		job, err := jobWith(job, l.Params)
		if err != nil {
			return gyre.Result{}, err
		}
		job = declared.Pins(l.pins).Apply(job)
		job.StoragePath, job.Resume, job.Threads = where.StoragePath, where.Resume, cmp.Or(job.Threads, where.Threads)
		if job.Epochs == 0 && job.Folds == 0 && !validates(job) { // trials are compared on the same rows
			job.ValidationFraction = heldOut
		}
		switch {
		case job.Folds == 0 && (job.Patience > 0 || job.Monitor != ""):
			job.Keep = max(job.Keep, 1)
			return trainToBest(ctx, job, options)
		case job.Epochs == 0: // how long to train is then Gyre's choice
			jobspec.SetDefault(&job, &job.Keep, 1)
		default:
			jobspec.SetDefault(&job, &job.Keep, 0)
		}
		return gyre.Train(ctx, job, options...)
	}
	return t
}

const heldOut = 0.2

func validates(job gyre.Job) bool {
	return job.ValidationPath != "" || job.ValidationFraction != 0 || job.ValidationRows.InMemory()
}

// pinDefaults adds the model and the length to a search's settings, so that a resume cannot mix trials of other
// defaults. It returns what they were in a journal that lacks them.
func pinDefaults(settings map[string]json.RawMessage, resolved gyre.Job) (oldDefaults map[string]json.RawMessage) {
	oldDefaults = map[string]json.RawMessage{"epochs": []byte("20")}
	if resolved.Model == "trees" {
		oldDefaults["epochs"] = []byte("100")
	}
	if resolved.Epochs == 0 {
		settings["epochs"] = []byte(`"chosen"`)
	}
	if resolved.Model != "" {
		settings["model"], _ = json.Marshal(resolved.Model)
		oldDefaults["model"] = []byte(`"mlp:256,256"`)
	}
	return oldDefaults
}

// pinModels finds the commits of the models on the hub that a job names, or that are among its parameters' choices.
func pinModels(ctx context.Context, job gyre.Job, spaces map[string]Space) (declared.Pins, error) {
	pins := declared.Pins{}
	for _, space := range spaces {
		for _, choice := range space.choices {
			if err := pins.Add(ctx, gyre.Job{Weights: string(choice)}); err != nil {
				return nil, err
			}
		}
	}
	return pins, pins.Add(ctx, job)
}

// normalize gives the ways to write a setting's zero one form, which is "" if the zero is the job's default anyway.
func normalize(job gyre.Job, key, value string) string {
	s, known := jobspec.Lookup(key)
	alone, err := jobspec.ReadStored(fmt.Appendf(nil, `{%q: %s}`, key, value))
	switch {
	case !known || err != nil || len(alone.Given) == 0: // not a zero
		return value
	case declared.ZeroIsDefault(job, s):
		return ""
	}
	return string(jobspec.Values(alone)[key])
}

// trainToBest trains a job with patience or a monitor, and returns the checkpoint and metrics of its best epoch.
func trainToBest(ctx context.Context, job gyre.Job, options []gyre.Option) (gyre.Result, error) {
	result, err := gyre.Train(ctx, job, options...)
	if err != nil || result.Best == "" || result.Best == result.Checkpoint {
		return result, err
	}
	best, err := checkpoint.Skim(context.WithoutCancel(ctx), result.Best)
	if err != nil {
		return result, err
	}
	result.Checkpoint, result.Metrics = result.Best, best.Metrics()
	return result, nil
}

// Function tunes a registered function. A parameter is a key of its settings, as JSON has them.
func Function[S any](f *gyre.Function[S], settings S, run gyre.RunConfig) Target {
	t := &training{
		known: targetInfo{folder: run.StoragePath, resume: run.Resume}, where: run, changes: func(string) bool {
			return true
		},
	}
	t.known.settings, _ = json.Marshal(struct {
		Settings S `json:"settings"`
	}{settings})
	t.validate = func(params Params) error {
		_, err := withParams(settings, params)
		return err
	}
	t.start = func(ctx context.Context, l launch, where gyre.RunConfig, options []gyre.Option) (gyre.Result, error) {
		settings, err := withParams(settings, l.Params)
		if err != nil {
			return gyre.Result{}, err
		}
		where.Keep = cmp.Or(where.Keep, -1)
		return f.Run(ctx, settings, where, options...)
	}
	return t
}

// local is the address of this machine.
const local = "local"

// addressOf never returns "", which would make a trial under a launcher join the launcher's processes.
func addressOf(given string) string { return cmp.Or(given, os.Getenv(protocol.AddressVar), local) }

// training is a target that runs as Gyre's workers.
type training struct {
	known    targetInfo
	where    gyre.RunConfig
	validate func(Params) error
	changes  func(string) bool
	start    func(context.Context, launch, gyre.RunConfig, []gyre.Option) (gyre.Result, error)
}

func (t *training) info() targetInfo          { return t.known }
func (t *training) mayChange(key string) bool { return t.changes(key) }

func (t *training) check(params Params) error {
	if t.where.Detach {
		return fault.Inputf(
			"a search runs in the program that calls it; " +
				"to detach it, submit that program as a job, or use gyre tune --detach")
	}
	return t.validate(params)
}

type trainingRunner struct {
	training
	token  string
	series gyre.Series
	each   resource.Set   // what a worker needs
	head   *client.Client // nil on this machine
	own    resource.Set   // what this machine has
}

func (t *training) open(ctx context.Context, cfg Config) (_ runner, err error) {
	r := &trainingRunner{training: *t, token: cfg.Token}
	if r.each, err = resource.Clean(t.where.Resources); err != nil {
		return nil, err
	}
	r.each[resource.CPU] = cmp.Or(r.each[resource.CPU], float64(max(t.where.Threads, 1)))
	if r.where.Address = addressOf(t.where.Address); r.where.Address != local {
		r.head, err = client.Connect(ctx, r.where.Address, cfg.Token)
		return r, err
	}
	if r.own = machine.Resources(); r.each[resource.GPU] > 0 {
		found, err := gpus.Find()
		if err != nil {
			return nil, err
		}
		r.own[resource.GPU] = float64(found.Len())
	}
	// The cores are shared among the trials that will run at once, unless the target has asked for its own.
	if atOnce := min(cmp.Or(cfg.MaxConcurrent, r.slots(ctx)), cfg.Samples); t.where.Resources[resource.CPU] == 0 {
		r.where.Threads = cmp.Or(t.where.Threads, max(1, runtime.GOMAXPROCS(0)/(atOnce*max(t.where.NumWorkers, 1))))
	}
	return r, nil
}

func (r *trainingRunner) close() {
	if _ = r.series.Close(); r.head != nil {
		r.head.Close()
	}
}

func (r *trainingRunner) slots(ctx context.Context) int {
	if r.head != nil {
		return clusterSlots(ctx, r.head, r.where.NumWorkers, r.each)
	}
	return slotsOn([]resource.Set{r.own}, r.where.NumWorkers, r.each)
}

func (r *trainingRunner) run(ctx context.Context, l launch) (o outcome) {
	options := []gyre.Option{gyre.WithToken(r.token), gyre.OnEvent(func(e gyre.Event) {
		switch e.Kind {
		case gyre.EventAccepted:
			o.notAccepted = false
		case gyre.EventDownload:
			l.downloads(e.Download)
		case gyre.EventGroup:
			o.began = true
		case gyre.EventReport:
			l.report(e.Report, e.Metrics)
		case gyre.EventNote:
			if why, waits := strings.CutPrefix(e.Message, "waiting: "); waits {
				l.waits(why)
			}
		case gyre.EventOutput:
			_, _ = fmt.Fprintf(l.log, "rank %d: %s\n", e.Rank, e.Message)
		}
	})}
	for _, id := range l.leftover {
		if r.head != nil && gyre.Stop(ctx, r.where.Address, id, options...) == nil {
			_, _ = gyre.Attach(ctx, r.where.Address, id, "", options...) // until it has saved, and left its folder
		}
	}
	where := r.where
	o.notAccepted = r.head != nil
	where.StoragePath, where.Resume = l.folder, l.Launches > 1
	result, err := r.start(ctx, l, where, append(options, gyre.InSeries(&r.series), gyre.WithJobID(l.job),
		gyre.WithParams(l.labels), gyre.StopAfter(l.Limit)))
	if result.Reports > 0 { // a search that was killed may have missed it
		l.report(result.Reports, result.Metrics)
	}
	o.finished, o.checkpoint, o.job, o.saved = err == nil, result.Checkpoint, result.JobID, result.Reports
	if panicked, ok := errors.AsType[*gyre.PanicError](err); ok {
		_, _ = fmt.Fprintln(l.log, panicked.Stack)
	}
	if !errors.Is(err, gyre.ErrStopped) {
		o.err = err
	}
	return o
}

func (r *trainingRunner) inherit(ctx context.Context, t, source *trial, folder string) error {
	c, err := checkpoint.Load(ctx, source.Checkpoint)
	if err != nil {
		return err
	}
	store, err := checkpoint.Open(ctx, folder, checkpoint.Options{})
	if err != nil {
		return err
	}
	c.Score = math.NaN()
	t.Checkpoint, err = store.Save(ctx, c)
	return errors.Join(err, store.Close(ctx))
}

func (r *trainingRunner) fetch(_ context.Context, checkpoint, _, path string) (string, error) {
	link(checkpoint, path)
	return checkpoint, nil
}
