package worker

import (
	"errors"
	"slices"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/kernel"
	"github.com/gyre/gyre/internal/tensors"
	"github.com/gyre/gyre/model"
)

// A Trainer is a model that all ranks train together.
type Trainer struct {
	w       *Worker
	model   *model.Model
	local   *model.Trainer
	reducer *reducer

	weights, optimizer []checkpoint.Tensor // views of the live values

	rows []int64 // of each rank's batch
	// shard reads evaluated, the last data set to be evaluated.
	evaluated *data.Dataset
	shard     *data.Shard
}

// Prepare makes m the job's model, of which there is one. After a resume or a failure it gives m and
// the optimizer their state back; in a new run it gives every rank the weights of rank 0. All ranks
// must call it. The caller still owns m, but one on a GPU is closed when the generation ends.
func (w *Worker) Prepare(m *model.Model, optimizer model.Optimizer) (*Trainer, error) {
	if w.err != nil {
		return nil, w.err
	}
	t, err := w.prepare(m, optimizer)
	if err != nil {
		return nil, w.fail(err)
	}
	if w.trainer = t; w.writer != nil {
		w.writer.Reserve(&checkpoint.Checkpoint{Weights: t.weights, Optimizer: t.optimizer})
	}
	return t, nil
}

func (w *Worker) prepare(m *model.Model, optimizer model.Optimizer) (*Trainer, error) {
	switch precision := optimizer.Precision; {
	case m.OnGPU() || w.Generation() > 1:
	case precision == "bf16" && !kernel.HasBF16():
		w.Notef("rank %d computes in float32, since its processor lacks AVX512-BF16", w.Rank())
	case (precision == "tf32" || precision == "fp16") && w.Rank() == 0:
		w.Notef("computing in float32, since %s needs a GPU", precision)
	}
	if w.trainer != nil {
		return nil, errors.New("a job can prepare only one model")
	}
	reducer := &reducer{Reducer: w.Group().Reducer(w.ctx)}
	var summing model.Reducer = reducer
	if m.OnGPU() {
		var err error
		if reducer.group, err = w.joinNCCL(); err != nil {
			return nil, err
		} else if w.WorldSize() == 1 { // which spares the gradients their trip to the host
			summing = nil
		}
	}
	local, err := model.NewTrainer(m, optimizer, summing)
	if err != nil {
		return nil, err
	}
	t := &Trainer{w: w, model: m, local: local, reducer: reducer, weights: tensors.View(m.Params()), optimizer: tensors.View(local.State())}
	t.rows = make([]int64, w.WorldSize())
	if w.origin != nil && len(w.origin.Weights) > 0 {
		live, stored := slices.Concat(t.weights, t.optimizer), slices.Concat(w.origin.Weights, w.origin.Optimizer)
		if isScale := func(t checkpoint.Tensor) bool { return t.Name == model.LossScale }; slices.ContainsFunc(t.optimizer, isScale) != slices.ContainsFunc(w.origin.Optimizer, isScale) {
			live, stored = slices.DeleteFunc(live, isScale), slices.DeleteFunc(stored, isScale) // the precision has changed
		}
		return t, tensors.Restore(live, stored)
	}
	for _, weight := range t.weights {
		if err := allreduce.Broadcast(w.ctx, w.Group(), weight.Data, 0); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Compress sets how the gradients of later steps travel between ranks. Their loss and counts stay
// exact. All ranks must choose alike, or Step fails with [allreduce.ErrMismatch]. The choice is not
// part of the saved state, so make it after each [Worker.Prepare].
func (t *Trainer) Compress(c allreduce.Compression) {
	t.reducer.Compress(c)
	t.reducer.compressed = c != allreduce.Uncompressed
}

// Step takes one step on the global batch of which batch is this rank's slice, and returns sums over
// all of it. All ranks must call it, also with no rows. On an error the model is unchanged.
//
// A loop that makes its own batches may leave Total at 0 on all ranks. They then exchange their
// numbers of rows first.
func (t *Trainer) Step(batch data.Batch) (model.StepResult, error) {
	w := t.w
	if w.enterLoop() == nil && w.loop.stepped {
		_ = w.fail(w.commit())
	}
	if err := w.proceed(); err != nil {
		return model.StepResult{}, err
	}
	if batch.Total == 0 && w.WorldSize() > 1 {
		if err := t.place(&batch); err != nil {
			return model.StepResult{}, w.fail(err)
		}
	}
	result, err := t.local.Step(w.at.Step, model.Batch(batch), w.stopAsked.Load())
	if err != nil {
		return model.StepResult{}, w.fail(err)
	}
	w.at.EpochRows += result.Rows
	w.at.EpochLoss += result.Loss
	w.at.EpochCorrect += result.Correct
	w.at.EpochTargets += result.Targets
	w.at.EpochWeight += result.Weight
	w.countStep(result.Rows, result.Flag)
	return result, nil
}

// place makes the ranks' own batches the slices of a global one.
func (t *Trainer) place(batch *data.Batch) error {
	w := t.w
	t.rows[w.Rank()] = int64(batch.Rows)
	err := allreduce.AllGather(w.ctx, w.Group(), t.rows, t.rows[w.Rank():][:1])
	for rank, rows := range t.rows {
		if rank == w.Rank() {
			batch.Offset = batch.Total
		}
		batch.Total += int(rows)
	}
	return err
}

// Epoch returns the sums over all ranks and all steps of the current epoch so far, including those
// before a resume or a failure.
func (t *Trainer) Epoch() model.Sums {
	at := &t.w.at
	return model.Sums{Rows: at.EpochRows, Loss: at.EpochLoss, Correct: at.EpochCorrect, Targets: at.EpochTargets, Weight: at.EpochWeight}
}
