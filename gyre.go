// Package gyre trains models on several worker processes, from one binary.
//
// There are two levels. [Train] runs a declared [Job]: data, a label, a model and a number of
// workers. [Register] takes a training loop of your own, which sees its rank as a [Worker]. [Open]
// loads what a declared job saved, to predict with it.
//
// A worker is the calling program, started again, so that program must call [Main] first. In its
// host the package never exits, prints or handles signals.
package gyre

import (
	"errors"
	"sync/atomic"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/registry"
	"github.com/gyre/gyre/worker"
)

var (
	// ErrBadInput is wrapped by errors that the caller can mend, such as a wrong setting, a bad
	// file or a damaged checkpoint. A training function may wrap it too.
	ErrBadInput = fault.ErrInput
	// ErrStopped is wrapped, along with the context's error, by the error of a run whose context
	// ended, or whose time was up. The result that comes with it names the checkpoint to resume from.
	ErrStopped = errors.New("stopped")
)

// A Worker is what a training function sees of its job.
type Worker = worker.Worker

// A Trainer is a model that all ranks train together. [worker.Worker.Prepare] returns one.
type Trainer = worker.Trainer

var (
	functions  registry.Registry[worker.Func]
	mainCalled atomic.Bool
)

// Main must be called first in main, or in TestMain, and after every [Register]. In the program
// that the user started it returns at once. In a worker it runs the job, and never returns.
func Main() {
	mainCalled.Store(true)
	worker.Main(&functions)
}

// Keep makes *value part of a job's state, as [worker.Keep] describes: it is saved in checkpoints,
// and comes back after a resume or a failure.
func Keep[T any](w *Worker, name string, value *T) error { return worker.Keep(w, name, value) }
