package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/jsonfloat"
	"github.com/gyre/gyre/internal/cluster/headconn"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/hf/hub"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker/internal/progress"
)

var (
	errAborted  = errors.New("the coordinator ended this generation")
	errCanceled = errors.New("the job was stopped before its first step")
)

// A panicError is a panic in the training function.
type panicError struct{ value, stack string }

func (e *panicError) Error() string { return "panic: " + e.value }

// run runs one generation, and reports its outcome to the coordinator.
func (w *Worker) run() {
	end := &proto.End{Generation: w.generation}
	err := w.train(end)
	exitIfGPULost(err)
	w.sendTrace()
	if split := w.clock.Totals().Split(); split != nil {
		end.Splits = []*proto.Split{split}
	}
	// Decide this first. Closing the groups makes the peers fail, and the abort that follows would make the function's
	// own error look like a lost peer.
	broken := err != nil && w.isPeerFailure(err)
	if stuck := w.comm.AbortNCCL(); broken { // any other outcome stands, whatever becomes of the GPU
		exitIfGPULost(stuck)
	}
	if t := w.trainer; t != nil && t.model.OnGPU() { // the next generation needs its memory
		t.model.Close()
	}

	// Release the peers that wait for this rank, before it waits for its checkpoint to be written.
	w.comm.Close()
	if w.writer != nil {
		w.saving.Store(true)
		switch saveErr := w.writer.Flush(); {
		case saveErr == nil || err != nil && !broken:
		case w.writer.NeedsPeers() && w.isPeerFailure(saveErr):
			err, broken = cmp.Or(err, saveErr), true
			end.Outcome = proto.Outcome_OUTCOME_UNSPECIFIED
			w.process.savedCommit = -1
		default:
			err, end.Outcome = saveErr, proto.Outcome_OUTCOME_FAILED
		}
	}
	if err != nil {
		w.describeFailure(err, broken, end)
	}
	w.closeData(err == nil && end.GetOutcome() == proto.Outcome_OUTCOME_FINISHED && !w.begin.GetJob().GetKeepData())
	w.cancel(nil)
	if w.strategy != nil {
		w.strategy.Close()
	}
	w.process.head.Send(&proto.WorkerMessage{Message: &proto.WorkerMessage_End{End: end}})
}

// train joins the group, calls the function, and saves the final state. On success it fills in end.
func (w *Worker) train(end *proto.End) error {
	job := w.begin.GetJob()
	function, err := w.process.functions.Find(job.GetFunction())
	if err != nil {
		return err
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(w.Threads() + 1) // one extra, so that a long kernel cannot starve the network
	}
	if len(job.GetStrategy()) > 0 {
		if err := json.Unmarshal(job.GetStrategy(), &w.settings); err != nil {
			return err
		}
	}
	w.strategy = w.chooseStrategy()
	if err := w.comm.JoinWorld(); err != nil {
		return err
	}
	if err := w.heal(); err != nil {
		return err
	}
	if w.writer, err = w.strategy.NewWriter(); err != nil {
		return err
	}

	switch {
	case !w.begin.GetSaveOnly():
		err = w.call(function)
	case w.origin.State == nil:
		w.cancel(errCanceled)
	default:
		err = progress.ErrStopped
	}
	if !errors.As(err, new(*panicError)) {
		// The function may have ignored the error that ended its loops, or never seen it.
		err = cmp.Or(w.err, err, context.Cause(w.ctx))
	}
	end.Outcome = proto.Outcome_OUTCOME_FINISHED
	if errors.Is(err, progress.ErrStopped) {
		end.Outcome, err = proto.Outcome_OUTCOME_STOPPED, w.rollToCommit()
	} else if err == nil {
		err = w.complete()
	}
	if err == nil {
		err = w.saveLast(end)
	}
	if err != nil {
		end.Outcome = proto.Outcome_OUTCOME_UNSPECIFIED
		if w.isPeerFailure(err) {
			if holdErr := w.retainLastCommit(); holdErr != nil {
				return holdErr
			}
		}
	}
	return err
}

// call runs the function on its own goroutine, so that a panic or runtime.Goexit becomes an error.
func (w *Worker) call(function Func) error {
	done := make(chan error)
	go func() {
		err := errors.New("the training function's goroutine exited")
		defer func() {
			if value := recover(); value != nil {
				err = &panicError{fmt.Sprint(value), string(debug.Stack())}
			}
			done <- err
		}()
		ctx := hub.WithProgress(trainer.WithLoop(w.ctx, trainerHooks{w}), w.showDownload)
		err = function(ctx, w, w.begin.GetJob().GetSettings())
	}()
	return <-done
}

// saveLast checks that all ranks ended in the same state, saves that state if it is new, and fills in end.
func (w *Worker) saveLast(end *proto.End) error {
	if err := w.strategy.Finish(end.GetOutcome() == proto.Outcome_OUTCOME_FINISHED); err != nil {
		return err
	}
	final, err := w.save(true)
	if err != nil {
		return err
	}
	end.Progress, end.Epochs, end.Metrics = w.shown.read(), int64(w.state.Now.Epoch),
		jsonfloat.Map[float64](w.state.Now.Metrics)
	end.Reports = w.state.Now.Reports
	if len(final.Weights) > 0 && w.hasValues() {
		if end.WeightsSha256, err = w.strategy.WeightsSHA256(final); err != nil {
			return err
		}
	}
	w.retain(final) // rank 0 may still die before it has published the checkpoint
	return nil
}

// isPeerFailure reports whether err is caused by a lost peer, so that a new generation may succeed. Errors in the job's
// own code or input are not.
func (w *Worker) isPeerFailure(err error) bool {
	if errors.As(err, new(*panicError)) || errors.Is(err, fault.ErrInput) || errors.Is(err, allreduce.ErrMismatch) {
		return false
	}
	return errors.Is(err, allreduce.ErrPeerLost) || errors.Is(err, cuda.ErrGroupBroken) || w.ctx.Err() != nil
}

// describeFailure records in end why the generation did not succeed.
func (w *Worker) describeFailure(err error, broken bool, end *proto.End) {
	end.Error = headconn.Text(fmt.Sprintf("rank %d, after step %d: %v", w.Rank(), w.state.Now.Step, err))
	var panicked *panicError
	switch {
	case end.GetOutcome() == proto.Outcome_OUTCOME_FAILED:
	case errors.As(err, &panicked):
		end.Outcome, end.Stack = proto.Outcome_OUTCOME_FAILED, headconn.Text(panicked.stack)
	case errors.Is(err, fault.ErrInput):
		end.Outcome, end.Error = proto.Outcome_OUTCOME_BAD_INPUT, headconn.Text(err.Error())
	case errors.Is(context.Cause(w.ctx), errCanceled):
		end.Outcome, end.Error = proto.Outcome_OUTCOME_CANCELED, ""
	case broken:
		end.Outcome = proto.Outcome_OUTCOME_BROKEN
	default:
		end.Outcome = proto.Outcome_OUTCOME_FAILED
	}
}
