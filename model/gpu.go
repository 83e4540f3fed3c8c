package model

import (
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/gpu"
)

func (m *Model) moveToGPU() error {
	key := planKey{rows: minRows, mode: predicting}
	if m.config.Loss != nil && len(m.params) > 0 {
		key.mode = training
	}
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
	if err == nil {
		m.backend.Close()
		m.backend, m.stale = backend, true
	}
	return err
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
