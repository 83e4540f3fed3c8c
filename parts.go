package gyre

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/launch"
	"github.com/gyre/gyre/internal/modelzip"
	"github.com/gyre/gyre/internal/scoring"
	"github.com/gyre/gyre/internal/sys/shell"
	"github.com/gyre/gyre/internal/sys/storage"
)

const (
	defaultPartBytes, leastPartBytes = 64 << 20, 4 << 10
	// defaultScoringWorkers is the most workers that score on a cluster, unless they are given.
	defaultScoringWorkers = 32
	// scoringRestarts is high, since a job that scores has no checkpoints at which to start counting again.
	scoringRestarts = 100
	// scoringStep is how often the workers meet, to see whether all have finished or should stop.
	scoringStep = 200 * time.Millisecond
)

// A PartsJob says what [PredictParts] scores.
type PartsJob struct {
	// Model is whatever [Open] takes. It is sent to the workers.
	Model string
	// Source is a table's files, which every node must find at the same path. Its Copy columns go into the parts.
	Source data.Source
	// Out is the folder for the parts: in a bucket, or on a file system that this machine and all nodes share.
	Out string
	// PartBytes is about how much of an input file goes into one part. 0 means 64 MiB.
	PartBytes int64
	// Precision is as for [Predictor.UsePrecision], or "". NoProbabilities leaves out the column for each class.
	Precision       string
	NoProbabilities bool
	// Options add named outputs, or choose the number of items.
	Options PredictOptions
}

// A PartsResult describes a finished folder of parts.
type PartsResult struct {
	// Parts counts all that the folder has, and Kept those that an earlier run had written.
	Parts, Kept int
	// Rows includes the Skipped ones, which have no prediction. FirstSkipped says what is wrong with the first.
	Rows, Skipped int64
	FirstSkipped  string
}

type partsSettings struct {
	Out scoring.Folder
	// Model is a zip: a file of the node's store if Stored is set, and otherwise a path.
	Model       string
	Stored      bool
	SkipBadRows int
	Memory      int64
}

// PredictParts scores a table on several workers, into a folder of Parquet parts. In the order of their names, the
// parts have each row once, with the answer that [Predictor.Predict] gives, whichever workers are lost. A part appears
// whole or not at all, and the file _SUCCESS appears last. If the run is stopped or fails, the same call goes on from
// the parts that are finished.
//
// By default it takes as many workers as fit on the cluster, up to 32, and carries on with as few as one.
func PredictParts(ctx context.Context, job PartsJob, cfg RunConfig, options ...Option) (r PartsResult, _ error) {
	if err := job.resolve(cfg); err != nil {
		return r, err
	}
	target, err := launch.FindTarget(cfg.Address)
	if err != nil {
		return r, err
	} else if target.Group != nil {
		return r, fault.Inputf("scoring into parts needs a cluster's address, or the address local")
	}
	packed, err := os.CreateTemp("", "gyre-model")
	if err != nil {
		return r, err
	}
	defer func() { _ = os.Remove(packed.Name()) }()
	if err := errors.Join(modelzip.Pack(ctx, packed, job.Model, modelzip.AnyBase), packed.Close()); err != nil {
		return r, err
	}
	plan, err := job.plan(ctx, packed.Name())
	if err != nil {
		return r, err
	}
	out := scoring.Folder(job.Out)
	cfg.Inputs = append([]string{job.Source.Path, out.PlanPath()}, cfg.Inputs...)
	s, err := cfg.forScoring(plan, target).submission()
	if err != nil {
		return r, err
	}
	settings := partsSettings{out, packed.Name(), !s.IsPrivate(), job.Source.SkipBadRows, job.Source.Memory}
	if settings.Stored {
		settings.Model, s.Files = plan.Model, map[string]string{plan.Model: packed.Name()}
	}
	s.Spec.Title = strings.ToValidUTF8(shell.Words("gyre", "predict", job.Model, job.Source.Path), "?")

	if r.Kept, err = out.Begin(ctx, plan); err != nil {
		return r, err
	}
	summary, finished, err := out.Finished(ctx, r.Kept)
	if err == nil && !finished {
		if _, err = scoreParts.run(ctx, settings, s, options); err == nil {
			summary, err = out.Finish(ctx, plan, job.Source.SkipBadRows)
		}
	}
	return PartsResult{summary.Parts, r.Kept, summary.Rows, summary.Skipped, summary.FirstSkipped}, err
}

// resolve checks the job, fills in its defaults, and makes its paths absolute.
func (j *PartsJob) resolve(cfg RunConfig) (err error) {
	j.PartBytes, j.Precision = cmp.Or(j.PartBytes, defaultPartBytes), cmp.Or(j.Precision, "float32")
	switch {
	case j.Out == "":
		return fault.Inputf("the parts need a folder: give one that all nodes share, or a bucket's URL (--out)")
	case j.Source.InMemory() || j.Source.Share != nil || j.Source.Edges != "":
		return fault.Inputf("only a whole table in files can be scored into parts")
	case j.PartBytes < leastPartBytes:
		return fault.Inputf("a part must have at least %d bytes, not %d", leastPartBytes, j.PartBytes)
	case cfg.Detach || cfg.StoragePath != "" || cfg.Strategy != Strategy{}:
		return fault.Inputf("scoring into parts cannot be detached, and takes no storage path or strategy")
	}
	for _, path := range []*string{&j.Out, &j.Source.Path, &j.Source.Except} {
		if err = storage.Check(*path); err == nil && *path != "" && !storage.IsURL(*path) {
			*path, err = filepath.Abs(*path)
		}
		if err != nil {
			return err
		}
	}
	if strings.HasPrefix(storage.Bare(j.Out)+"/", strings.TrimSuffix(storage.Bare(j.Source.Path), "/")+"/") {
		return fault.Inputf("the parts cannot go inside %s, where they would be taken for data", j.Source.Path)
	}
	return nil
}

// plan lists the data and predicts its first row, so that most mistakes show before anything is written.
func (j *PartsJob) plan(ctx context.Context, packed string) (plan scoring.Plan, err error) {
	plan = scoring.Plan{
		Precision: j.Precision, Probabilities: !j.NoProbabilities, PartBytes: j.PartBytes, Copy: j.Source.Copy,
		Reading: scoring.ReadingOf(j.Source), Options: j.Options,
	}
	p, err := modelzip.Open(ctx, packed, "", j.Model)
	if err != nil {
		return plan, err
	}
	defer p.Close()
	if p, err = p.With(j.Options); err != nil {
		return plan, err
	}
	_, err = scoring.NewTable(p, scoring.Options{Copy: plan.Copy, Probabilities: plan.Probabilities})
	if err := cmp.Or(err, p.UsePrecision(j.Precision)); err != nil {
		return plan, err
	}
	whole := j.Source
	whole.Share, whole.Notify = &data.Share{Size: 1, PartBytes: j.PartBytes}, nil
	for _, err = range p.Predict(ctx, whole) {
		break
	}
	if err == nil {
		plan.Files, err = j.Source.Files(ctx)
	}
	if err == nil {
		plan.Model, err = filestore.NameOf(packed)
	}
	return plan, err
}

// forScoring fills in the defaults of a job that has no state to lose.
func (c RunConfig) forScoring(plan scoring.Plan, target launch.Target) RunConfig {
	parts, most := 0, defaultScoringWorkers
	for _, file := range plan.Files {
		parts += (&data.Share{PartBytes: plan.PartBytes}).Parts(file.Size)
	}
	if target.IsPrivate() {
		most = runtime.GOMAXPROCS(0)
	} else {
		c.MinWorkers = cmp.Or(c.MinWorkers, 1)
	}
	c.NumWorkers = cmp.Or(c.NumWorkers, max(min(parts, most), c.MinWorkers))
	c.Placement, c.MaxRestarts = cmp.Or(c.Placement, "spread"), cmp.Or(c.MaxRestarts, scoringRestarts)
	return c
}

// Each generation divides the parts among its own ranks, and writes those that the folder lacks.
var scoreParts = Register("gyre.predict", func(ctx context.Context, w *Worker, s partsSettings) error {
	ctx, cancel := context.WithCancel(ctx)
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		failure = s.fill(ctx, w)
	}()
	defer func() { cancel(); <-done }()
	// Steps let the job stop, shrink and grow. They end only once every rank of one generation has finished.
	var own <-chan struct{} = done
	for range w.Steps(math.MaxInt32) {
		select {
		case <-own:
			if own = nil; failure != nil && ctx.Err() == nil {
				return failure
			}
		case <-time.After(scoringStep):
		}
		busy := []float32{0}
		if own != nil || failure != nil {
			busy[0] = 1
		}
		if err := allreduce.Sum(ctx, w.Group(), busy); err != nil || busy[0] == 0 {
			return err
		}
	}
	return nil // the worker knows why its steps ended
})

func (s partsSettings) fill(ctx context.Context, w *Worker) (err error) {
	defer func() {
		if value := recover(); value != nil { // in a user's transform
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	if s.Stored {
		s.Model = filestore.Store(os.Getenv(protocol.FilesVar)).Path(s.Model)
	}
	p, err := modelzip.Open(ctx, s.Model, "", "the model")
	if err != nil {
		return err
	}
	defer p.Close()
	if w.HasGPU() {
		if err := p.UseGPU(); err != nil {
			return err
		}
	}
	return s.Out.Fill(ctx, p, scoring.Worker{
		Rank: w.Rank(), Size: w.WorldSize(), SkipBadRows: s.SkipBadRows, Threads: w.Threads(), Memory: s.Memory,
		Notify: func(note string) { w.Notef("%s", note) },
	})
}
