package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// Weights are those of a trained network, which is not to change any more. Any number of models may share them.
type Weights struct {
	// of has the layout and the values. It never runs.
	of *Model
}

// Load reads a network's weights straight into place, and draws none. It passes the parameters to check, with no Data,
// before it allocates them, and then to read, which fills them. Of c it uses only what describes the inputs and the network.
func Load(c Config, check, read func(params []Tensor) error) (*Weights, error) {
	c = Config{
		Inputs: c.Inputs, NamedInputs: c.NamedInputs, Sequences: c.Sequences, Context: c.Context, Net: c.Net,
		Base: c.Base, LoRA: c.LoRA, Seed: c.Seed, stored: c.stored,
	}
	if err := cmp.Or(c.resolveInputs(), c.check()); err != nil {
		return nil, err
	}
	m := &Model{config: c}
	if err := ops.Guard(func() error {
		_, _, err := m.inspect()
		if err != nil {
			return err
		}
		t, err := m.retrace(planKey{rows: minRows, mode: predicting})
		if err == nil && !passes.IsCausal(t.graph) { // generation reads a weight best as it is stored
			m.transposed = passes.TransposableWeights(t.graph)
			maps.DeleteFunc(
				m.transposed,
				func(name string, _ ops.Transpose) bool { return m.byName[name].role == ir.Mapped },
			)
		}
		return err
	}); err != nil {
		return nil, fault.Input(err)
	}
	var params []Tensor
	for _, p := range m.params {
		if p.role != ir.Mapped {
			params = append(params, Tensor{Name: p.name, Shape: slices.Clone(p.shape)})
		}
	}
	if err := check(params); err != nil {
		return nil, err
	}
	m.weights = kernel.Floats(m.layout.Length(ir.OfWeights))
	params = m.views(m.weights, ir.OfWeights, "")
	if err := read(params); err != nil {
		return nil, err
	}
	var original []float32
	for _, p := range params {
		if t, ok := m.transposed[p.Name]; ok {
			original = append(original[:0], p.Data...)
			kernel.Transpose(p.Data, original, t.Rows, t.Cols, t.Rows, t.Cols)
		}
	}
	return &Weights{m}, nil
}

// NewModel returns a model that only predicts, with its own scratch memory and these very weights, which nobody may
// write to. Its Params have some matrices transposed. The arguments are as in [Config].
func (w *Weights) NewModel(threads int, gpu bool, precision string) (*Model, error) {
	of := w.of
	m := &Model{
		config: of.config, outputs: of.outputs, width: of.width, chunk: of.chunk, namedOutputs: of.namedOutputs,
		params: of.params, byName: of.byName, layout: of.layout, weights: of.weights, transposed: of.transposed,
		perToken: of.perToken,
	}
	c := &m.config
	c.Threads, c.GPU, c.Precision = threads, gpu, precision
	if err := cmp.Or(c.resolveInputs(), c.check()); err != nil {
		return nil, err
	}
	if m.backend = cpu.New(m.weights, threads); gpu {
		if err := m.moveToGPU(); err != nil {
			m.Close()
			return nil, err
		}
	}
	return m, nil
}

// NewScorer is [Weights.NewModel] for a model that can also [Model.Evaluate], under a loss.
func (w *Weights) NewScorer(loss Loss, threads int, gpu bool, precision string) (*Model, error) {
	m, err := w.NewModel(threads, gpu, precision)
	if err != nil {
		return nil, err
	}
	m.config.Loss, m.scoreChunk = loss, m.chunk
	first, err := m.config.firstTrace()
	if err != nil {
		m.Close()
		return nil, err
	}
	m.targets = first.targets
	return m, nil
}
