package worker

import (
	"errors"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker/internal/strategy"
)

// A Trainer is a model that all ranks train together.
type Trainer struct {
	w       *Worker
	model   *model.Model
	tensors strategy.Tensors

	// shard reads evaluated, the data set that was evaluated last.
	evaluated *data.Dataset
	shard     *data.Shard
}

// Prepare makes m the job's one model. After a resume or a failure it restores the state of m and of the optimizer. In
// a new run it broadcasts rank 0's weights, unless m is split. All ranks must call it. The caller still owns m, but a
// model on a GPU is closed when the generation ends.
func (w *Worker) Prepare(m *model.Model, optimizer model.Optimizer) (*Trainer, error) {
	if w.err != nil {
		return nil, w.err
	}
	w.notePrecision(m, optimizer.Precision)
	if w.Rank() == 0 && w.Generation() == 1 {
		for _, note := range m.Notes() {
			w.Notef("%s", note)
		}
	}
	switch {
	case w.trainer != nil || w.keptWeights != nil:
		return nil, w.fail(errors.New("a job can prepare only one model"))
	case m.Place().Layout != w.settings.Layout:
		return nil, w.fail(fault.Inputf("the job's layout and the model's differ; " +
			"give the layout in the run's Strategy, and build the model with Place: w.Place()"))
	}
	live, err := w.strategy.Prepare(m, optimizer, w.origin)
	if err != nil {
		return nil, w.fail(err)
	}
	w.trainer = &Trainer{w: w, model: m, tensors: live}
	w.prepareInference(m)
	if w.process.tensors = live; w.writer != nil {
		live = live.Current()
		w.writer.Reserve(&checkpoint.Checkpoint{Weights: live.Weights, Optimizer: live.Optimizer})
	}
	return w.trainer, nil
}

// notePrecision tells the user, once, of a GPU, or that a CPU cannot compute in the precision that was asked for.
func (w *Worker) notePrecision(m *model.Model, precision string) {
	switch {
	case w.Generation() > 1:
	case m.OnGPU():
		if device, err := cuda.Open(); err == nil && w.Rank() == 0 {
			w.Notef("computing on a GPU (%s)", device.Name)
		}
	case precision == "bf16" && !kernel.HasBF16():
		w.Notef("rank %d computes in float32, since its processor lacks AVX512-BF16", w.Rank())
	case (precision == "tf32" || precision == "fp16") && w.Rank() == 0:
		w.Notef("computing in float32, since %s needs a GPU", precision)
	}
}

// Compress sets the format in which the gradients of later steps travel between ranks. The loss and the counts stay
// exact. All ranks must choose the same format, or Step fails with [allreduce.ErrMismatch]. The choice is not saved in
// checkpoints, so make it after each [Worker.Prepare]. With a split model or the parameter server, it fails the job.
func (t *Trainer) Compress(c allreduce.Compression) { _ = t.w.fail(t.w.strategy.Compress(c)) }

// Step takes one optimizer step on a global batch, of which batch is this rank's slice, and returns sums over the
// global batch. All ranks must call it, even one with no rows. After an error the model is unchanged.
//
// A loop that makes its own batches may leave Total at 0 on all ranks, which then exchange their row counts first. The
// ranks that share one replica of a split model must pass the same rows.
//
// With [Strategy].SyncEvery or ParameterServer, the step and its sums cover only this rank's rows.
func (t *Trainer) Step(batch data.Batch) (model.StepResult, error) {
	w := t.w
	if w.enterLoop() == nil && w.state.Stepped {
		_ = w.fail(w.commit())
	}
	if err := w.proceed(); err != nil {
		return model.StepResult{}, err
	}
	w.loop.inference.decide(t.model, batch)
	result, err := w.strategy.Step(batch)
	if err != nil {
		return model.StepResult{}, w.fail(err)
	}
	w.loop.loss += result.Loss
	w.loop.lossWeight += result.Weight
	return result, w.fail(w.countStep(result.Flag))
}

// Epoch returns the sums over all ranks and all steps of the current epoch so far, including steps before a resume or a
// failure. With local SGD or the parameter server it covers the steps up to the ranks' last rendezvous, such as the end
// of Batches.
func (t *Trainer) Epoch() model.Sums {
	at := &t.w.state.Now
	return model.Sums{
		Rows: at.EpochRows, Loss: at.EpochLoss, Correct: at.EpochCorrect, Targets: at.EpochTargets,
		Weight: at.EpochWeight,
	}
}
