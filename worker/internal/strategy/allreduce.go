package strategy

import (
	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/worker/internal/store"
)

// errNoCompression is for the strategies whose updates do not pass through one all-reduce.
var errNoCompression = fault.Inputf("the gradients of a split model, or of the parameter server, cannot be compressed")

// AllReduce is synchronous data parallelism. Every rank holds the whole model, and the ranks sum their gradients at
// every step. The ranks of a host share one copy of the state, and each updates a slice of it. Rank 0 writes the
// checkpoints, and any survivor can heal the others.
func AllReduce(env Env) Strategy { return &allReduce{Env: env} }

// allReduce is also the default behaviour of the other strategies, which embed it.
type allReduce struct {
	Env
	trainer  *model.Trainer // nil before Prepare
	reducer  *reducer
	retained *Retained // as Heal was given

	// These are buffers, so that a step allocates nothing.
	rows []int64 // of each rank's batch
	stop [1]int64
}

// A reducer sums a model's gradients over the ring, or offers a model on a GPU a NCCL communicator for that.
type reducer struct {
	*allreduce.Reducer
	loop       Loop
	nccl       *cuda.Group
	compressed bool
}

// NCCL is called by package model. Only the ring can compress.
func (r *reducer) NCCL() *cuda.Group {
	if r.compressed {
		return nil
	}
	return r.nccl
}

func (r *reducer) Wait() error {
	err := r.Reducer.Wait()
	r.loop.EndCompute(true)
	return err
}

func (a *allReduce) Heal(retained *Retained) (Origin, error) {
	a.retained = retained
	donor, loaded, err := a.findDonor(retained.State)
	lazily := false
	if err == nil && loaded {
		lazily, err = a.allFindTables()
	}
	if err != nil {
		return Origin{}, err
	} else if lazily {
		return a.inspectLatest(retained)
	}
	return a.copyFrom(donor, loaded, retained.State)
}

func (a *allReduce) Prepare(m *model.Model, optimizer model.Optimizer, from Origin) (t Tensors, err error) {
	a.reducer = &reducer{Reducer: a.Comm.World.Reducer(a.Ctx), loop: a.Loop}
	var summing model.Reducer = a.reducer
	if m.OnGPU() {
		if a.reducer.nccl, err = a.Comm.JoinNCCL(a.Comm.World, "gradients", a.Loop.Notef); err != nil {
			return t, err
		}
		if a.Comm.Size == 1 { // the gradients need not be copied to the host
			summing = nil
		}
	}
	if t, err = a.newTrainer(m, optimizer, summing); err != nil {
		return t, err
	}
	if err = a.initReplica(t, from, 0); err == nil && !m.OnGPU() {
		t, err = a.share(t)
	}
	if err == nil {
		a.keepOneCopy(from)
	}
	return t, err
}

func (a *allReduce) newTrainer(m *model.Model, optimizer model.Optimizer, r model.Reducer) (_ Tensors, err error) {
	if a.trainer, err = model.NewTrainer(m, optimizer, r); err != nil {
		return Tensors{}, err
	}
	a.rows = make([]int64, a.Comm.Size)
	return Tensors{Weights: tensors.Weights(m), Optimizer: tensors.View(a.trainer.State())}, nil
}

func (a *allReduce) Compress(c allreduce.Compression) error {
	a.reducer.Compress(c)
	a.reducer.compressed = c != allreduce.Uncompressed
	return nil
}

func refuseCompression(c allreduce.Compression) error {
	if c != allreduce.Uncompressed {
		return errNoCompression
	}
	return nil
}

func (a *allReduce) DataShard() (index, count int) { return a.Place.Replica() }

func (a *allReduce) Next(left int64) (bool, error) {
	if left <= 0 {
		return false, nil
	}
	err := a.Loop.Proceed()
	return err == nil, err
}

func (a *allReduce) Step(batch data.Batch) (model.StepResult, error) {
	if batch.Total == 0 && a.Comm.Size > 1 {
		if err := a.locate(&batch); err != nil {
			return model.StepResult{}, err
		}
	}
	now := &a.State.Now
	result, err := a.trainer.Step(now.Step, model.Batch(batch), a.State.StopRequested.Load())
	if err == nil {
		now.Add(result.Sums)
		now.Rows += result.Rows
	}
	return result, err
}

// locate sets the Offset and Total of a batch that the rank made itself, so that it is a slice of one global batch.
func (a *allReduce) locate(batch *data.Batch) error {
	place := a.Place
	own, _ := place.Replica()
	a.rows[a.Comm.Rank] = int64(batch.Rows)
	err := allreduce.AllGather(a.Ctx, a.Comm.World, a.rows, a.rows[a.Comm.Rank:][:1])
	for rank, rows := range a.rows {
		if place.Rank = rank; !place.Leads() {
			continue
		}
		if replica, _ := place.Replica(); replica == own {
			batch.Offset = batch.Total
		}
		batch.Total += int(rows)
	}
	return err
}

// EmptyStep all-reduces the stop flag, which a real step carries with its gradients.
func (a *allReduce) EmptyStep(_, allRows int) (stop bool, _ error) {
	a.stop[0] = int64(oneIf(a.State.StopRequested.Load()))
	if err := allreduce.Sum(a.Ctx, a.Comm.World, a.stop[:]); err != nil {
		return false, err
	}
	a.State.Now.Rows += int64(allRows)
	return a.stop[0] > 0, nil
}

func (a *allReduce) NewWriter() (store.Writer, error) {
	if a.Comm.Rank > 0 {
		return nil, nil
	}
	return a.Store.NewWriter(), nil
}

func (a *allReduce) ShardOwner(int) int { return 0 }

func (a *allReduce) WeightsSHA256(state *checkpoint.Checkpoint) (string, error) {
	if a.Comm.Rank > 0 {
		return "", nil
	}
	return state.WeightsSHA256Of(nil)
}

// Ranks that step together are always at the same position, so the rest has nothing to do.

func (a *allReduce) BeginLoop(bool)             {}
func (a *allReduce) Break() error               { return nil }
func (a *allReduce) AfterStep() error           { return nil }
func (a *allReduce) EndEpoch(bool) error        { return nil }
func (a *allReduce) Rendezvous() error          { return nil }
func (a *allReduce) Finish(bool) error          { return nil }
func (a *allReduce) ReadyToSave() (bool, error) { return true, nil }
func (a *allReduce) MaySkipSave() bool          { return false }
func (a *allReduce) Close()                     {}
