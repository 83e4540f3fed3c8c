package model

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/gpu"
	"github.com/gyre/gyre/model/internal/ops"
)

func (m *Model) moveToGPU() error {
	key := planKey{rows: minRows, mode: predicting}
	if m.config.Loss != nil && len(m.params) > 0 {
		key.mode = training
	}
	m.plansForGPU, m.plans = true, nil
	p, err := m.plan(key)
	if err == nil {
		err = gpu.Check(p)
	}
	if err != nil {
		return err
	}
	if m.config.Place.Offload {
		backend, err := gpu.Offload(m.backend.(*cpu.Backend))
		if err == nil {
			m.backend = backend
		}
		return err
	}
	backend, err := gpu.Open(m.weights)
	if err != nil {
		return err
	}
	m.backend.Close()
	m.backend, m.device, m.stale = backend, backend, true
	return m.joinNCCL()
}

// An ncclJoiner is a ProcessGroup whose ranks can also form an NCCL communicator, for the values that what names. All of
// them get nil if that cannot be done.
type ncclJoiner interface {
	JoinNCCL(what string) (*cuda.Group, error)
}

// joinNCCL gives the GPU a communicator for each group of a split model that can have one. It goes in joinGroups' order.
func (m *Model) joinNCCL() (err error) {
	if _, m.mayUseNCCL = m.world.(ncclJoiner); !m.mayUseNCCL {
		return nil
	}
	join := func(of ops.Group, what string) (group *cuda.Group) {
		if joiner, ok := of.(ncclJoiner); ok && err == nil {
			group, err = joiner.JoinNCCL(what)
		}
		return group
	}
	stages := [2]*cuda.Group{join(m.previous, "the stages' activations"), join(m.next, "the stages' activations")}
	groups := make([]*cuda.Group, len(m.groups))
	for id, of := range m.groups {
		what := []string{"gradients", "weights", "the layers' activations", "tied gradients"}
		groups[id] = join(of, what[min(id, int(ops.FirstTiedGroup))])
	}
	return cmp.Or(err, m.device.Connect(groups, stages))
}

// confirmTransfers ends Predict or Evaluate, which may have failed. A rank that aborts NCCL lets its peers' collectives
// end with wrong values and no error. So each rank hears through the ring from all whose values have reached it. In this
// order, it answers only once its own sources have.
func (m *Model) confirmTransfers(err error) error {
	if !m.mayUseNCCL {
		return err
	} else if err == nil {
		err = m.device.Flush()
	}
	for _, group := range []ops.Group{m.groups[ops.WeightGroup], m.previous, m.groups[ops.TensorGroup], m.next} {
		if err == nil && group != nil {
			err = barrier(group)
		}
	}
	m.stale = m.stale || err != nil
	return err
}

func barrier(group ops.Group) error {
	group.Start(make([]float32, 1))
	return group.Wait()
}

// OnGPU reports whether the model was built for a GPU.
func (m *Model) OnGPU() bool { return m.config.GPU }

// Sync matters only on a GPU, where the tensors of [Model.Params] and [Trainer.State] are the host's copy. Those two,
// Sync and Close bring all of them up to date. What is written to them counts only if one of the first two was called
// since the model last computed. Sync also reports a failure to fetch them.
func (m *Model) Sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backend.Sync(false)
}

// syncForWriting brings the host's tensors up to date, and assumes that the caller will change them.
func (m *Model) syncForWriting() {
	if m.config.GPU || m.layout.Split {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.stale = true
		_ = m.backend.Sync(true) // a GPU's failure lasts, so the next call reports it
	}
}
