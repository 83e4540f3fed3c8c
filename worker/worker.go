package worker

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/observe/steptime"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker/internal/comm"
	"github.com/gyre/gyre/worker/internal/progress"
	"github.com/gyre/gyre/worker/internal/store"
	"github.com/gyre/gyre/worker/internal/strategy"
)

// A Worker is what a training function sees of its job: one rank, in one generation. Call its methods only from the
// function's own goroutine. All ranks must call the methods that communicate, in the same order. When a method returns
// an error, the function should return it.
type Worker struct {
	process    *process
	generation uint64
	begin      *proto.Begin
	ctx        context.Context
	cancel     context.CancelCauseFunc
	comm       *comm.Comm

	settings Strategy
	strategy strategy.Strategy
	origin   strategy.Origin
	writer   store.Writer // nil on a rank that writes no checkpoints

	// The training function registers these.
	description json.RawMessage
	attachment  []byte
	trainer     *Trainer
	keptWeights *keptWeights
	kept        []*keptValue
	datasets    []*data.Dataset

	state progress.State
	loop  loopState
	clock steptime.Clock
	err   error // once it is set, loops end and methods return it

	// The heartbeat's goroutine reads these.
	shown    shownProgress
	saving   atomic.Bool
	download atomic.Pointer[proto.Download]
}

func newWorker(p *process, generation uint64, begin *proto.Begin) *Worker {
	w := &Worker{process: p, generation: generation, begin: begin}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	w.comm = comm.New(w.ctx, p.endpoint, generation, begin)
	w.state.Unsaved.Store(generation > 1)
	return w
}

// Rank is this worker's index in the group, from 0.
func (w *Worker) Rank() int { return w.comm.Rank }

// WorldSize is the number of ranks. In a job with a range of workers, it may differ between generations.
func (w *Worker) WorldSize() int { return w.comm.Size }

// LocalWorldSize is the number of ranks on this rank's machine.
func (w *Worker) LocalWorldSize() int { return len(w.comm.HostRanks()) }

// Generation starts at 1, and rises each time the group forms again: after a failure, or when the job shrinks, grows or
// moves to other nodes.
func (w *Worker) Generation() uint64 { return w.generation }

// Threads is the number of cores that this worker should compute on.
func (w *Worker) Threads() int { return int(w.begin.GetThreads()) }

// HasGPU reports whether the job has asked for GPUs. The process then sees only its own, for [model.Config].GPU.
func (w *Worker) HasGPU() bool { return w.begin.GetJob().GetResources()[resource.GPU] > 0 }

// Step is the number of steps done, including those before a resume or a failure.
func (w *Worker) Step() int64 { return w.state.Now.Step }

// Group is the process group of all ranks, for the collectives of package allreduce. Do not close it.
func (w *Worker) Group() *allreduce.Group { return w.comm.World }

// LastCheckpoint returns the state that this generation started from, which came from a checkpoint or from a surviving
// rank. It is nil at the start of a new run. With a split model or local SGD, its tensors have only this rank's values,
// or none. If it is [model.Trainer.MostlyTables], they may have none either. Do not change it.
func (w *Worker) LastCheckpoint() *checkpoint.Checkpoint { return w.origin.State }

// Describe sets the JSON that the job's checkpoints carry as their description.
func (w *Worker) Describe(description json.RawMessage) { w.description = description }

// Attach sets the bytes that go with the description, in a file of their own: see [checkpoint.Checkpoint].Attachment.
// They must be the same on all ranks, and never change.
func (w *Worker) Attach(attachment []byte) { w.attachment = attachment }

// Notef sends a line to whoever follows the job. Any rank may call it alone.
func (w *Worker) Notef(format string, args ...any) { w.process.head.Notef(format, args...) }

// fail records err, unless it is nil, as the reason why this generation ends. It keeps and returns the first such
// error.
func (w *Worker) fail(err error) error {
	if w.err == nil {
		w.err = err
	}
	return w.err
}

// requestStop makes the ranks agree, at their next step, to save and stop. If there is nothing to save it cancels at
// once, since the next step may be far off while the data is loading.
func (w *Worker) requestStop() {
	w.state.StopRequested.Store(true)
	if !w.state.Unsaved.Load() {
		w.cancel(errCanceled)
	}
}
