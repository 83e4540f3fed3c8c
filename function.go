package gyre

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/suggest"
	"github.com/gyre/gyre/proto"
)

const (
	defaultKeep        = 2
	defaultMaxRestarts = 5
	defaultStepTimeout = 10 * time.Minute

	maxThreads       = 1024
	maxCount         = 1 << 30
	maxSettingsBytes = 1 << 20
)

// A Function is a registered training loop whose settings are an S.
type Function[S any] struct{ name string }

// Register names a training function, so that workers can find it. Call it before [Main], most
// simply to initialize a package-level variable. Settings reach the workers as JSON, of at most 1 MiB.
//
// Each generation calls f afresh on every rank. Its model, kept values and place in its loops come
// back as they were, and its reports are not doubled, but other side effects may repeat. An error
// or a panic fails the job, unless the error wraps one that the worker or a collective returned
// because a peer was lost. ctx ends when the generation does.
func Register[S any](name string, f func(ctx context.Context, w *Worker, settings S) error) *Function[S] {
	functions.Add(name, func(ctx context.Context, w *Worker, encoded []byte) error {
		var settings S
		if err := json.Unmarshal(encoded, &settings); err != nil {
			return fault.Inputf("the settings of %q do not survive JSON: %w", name, err)
		}
		return f(ctx, w, settings)
	})
	return &Function[S]{name}
}

// RunConfig says where and how a function runs. The zero value is one worker, and no checkpoints.
type RunConfig struct {
	// NumWorkers is the number of worker processes, up to 1,024. 0 means 1.
	NumWorkers int
	// Threads is the number of cores that each computes on. 0 shares the machine's among them.
	Threads int
	// Transport is "auto" (the default), for shared memory within a host, or "grpc".
	Transport string
	// StoragePath is the run's folder, where its checkpoints go.
	StoragePath string
	// Resume goes on from the folder's latest checkpoint, if it has one. Without it, a folder that
	// holds checkpoints is refused.
	Resume bool
	// Keep is the number of best checkpoints that are kept besides the latest. 0 means 2, and a
	// negative number none.
	Keep int
	// MaxRestarts bounds how often lost workers are replaced between one checkpoint and the next.
	// 0 means 5, and a negative number never.
	MaxRestarts int
	// StepTimeout is the longest that a rank waits for another in a collective. 0 means 10 minutes.
	StepTimeout time.Duration
}

// Run runs the function on a group of new worker processes, and returns when they have all exited.
// When ctx ends, the workers finish their step and save a checkpoint, and the error wraps
// [ErrStopped]. Several runs may go on at once.
func (f *Function[S]) Run(ctx context.Context, settings S, cfg RunConfig, options ...Option) (Result, error) {
	spec, err := cfg.spec()
	if err != nil {
		return Result{}, err
	}
	spec.Function = f.name
	if spec.Settings, err = json.Marshal(settings); err != nil {
		return Result{}, fault.Inputf("the settings of %q cannot be sent as JSON: %w", f.name, err)
	}
	if n := len(spec.GetSettings()); n > maxSettingsBytes {
		return Result{}, fault.Inputf("the settings of %q take %d bytes; the limit is %d, so pass data by its path", f.name, n, maxSettingsBytes)
	}
	if _, err := functions.Find(f.name); err != nil {
		return Result{}, err
	}
	return run(ctx, spec, options)
}

// spec checks c and fills in its defaults.
func (c RunConfig) spec() (*proto.JobSpec, error) {
	err := cmp.Or(
		within("num_workers", c.NumWorkers, protocol.MaxWorkers),
		within("threads", c.Threads, maxThreads),
		oneOf("transport", c.Transport, "auto", "grpc"),
	)
	switch {
	case err != nil:
		return nil, err
	case c.StepTimeout < 0:
		return nil, fault.Inputf("step_timeout is %v; it must be positive", c.StepTimeout)
	case c.Resume && c.StoragePath == "":
		return nil, fault.Inputf("resume needs the run's folder: give storage_path (--out)")
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working directory: %w", err)
	}
	if !utf8.ValidString(dir) || !utf8.ValidString(c.StoragePath) {
		return nil, fault.Inputf("the working directory %q and the run's folder %q must be named in UTF-8", dir, c.StoragePath)
	}
	count := func(n, otherwise int) int32 { return int32(min(max(cmp.Or(n, otherwise), 0), maxCount)) }
	return &proto.JobSpec{
		Workers: count(c.NumWorkers, 1), Threads: int32(c.Threads), GrpcOnly: c.Transport == "grpc",
		WorkingDir: dir, StoragePath: c.StoragePath, Resume: c.Resume,
		Keep: count(c.Keep, defaultKeep), MaxRestarts: count(c.MaxRestarts, defaultMaxRestarts),
		StepTimeoutMs: cmp.Or(c.StepTimeout, defaultStepTimeout).Milliseconds(),
	}, nil
}

// within checks a count for which 0 means the default.
func within(key string, n, most int) error {
	if n < 0 || n > most {
		return fault.Inputf("%s is %d; it must be from 1 to %d", key, n, most)
	}
	return nil
}

// oneOf checks a choice for which "" means the default.
func oneOf(key, value string, choices ...string) error {
	for _, choice := range choices {
		if value == choice || value == "" {
			return nil
		}
	}
	return fault.Inputf("%s is %q, which is not one of %q%s", key, value, choices, suggest.Hint(value, choices))
}
