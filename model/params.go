package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gyre/gyre/internal/kernel"
	"github.com/gyre/gyre/internal/pattern"
	"github.com/gyre/gyre/internal/rng"
	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/plan"
)

// Tensor is a named view of live memory, in row-major order. Its owner keeps nothing derived from
// Data, so the caller may read and write it between the owner's calls. For a GPU, see [Model.Sync].
type Tensor struct {
	Name  string
	Shape []int
	Data  []float32
}

// Params returns the parameters in the order in which the network declares them, with those that are frozen
// and BatchNorm's running statistics.
func (m *Model) Params() []Tensor {
	m.lend()
	return m.views(m.weights, "")
}

// views cuts a buffer that is laid out like the weights, or like the first of them, into tensors.
func (m *Model) views(flat []float32, suffix string) []Tensor {
	tensors := make([]Tensor, 0, len(m.params))
	for _, p := range m.params {
		if s, _ := m.layout.Slot(p.name); s.Offset < len(flat) {
			tensors = append(tensors, Tensor{p.name + suffix, slices.Clone(p.shape), slices.Clip(flat[s.Offset:][:s.Size])})
		}
	}
	return tensors
}

// layOut gives each parameter of t its place, in the order of the backward pass.
func (m *Model) layOut(t *trace) error {
	m.shapes = map[string][]int{}
	var total int64
	for _, p := range t.params {
		m.params, m.shapes[p.name] = append(m.params, param{name: p.name, shape: p.shape}), p.shape
		total += int64(op.Product(p.shape))
	}
	if total > maxValues {
		return fmt.Errorf("the model has %d parameters; the limit is %d", total, maxValues)
	}
	names := t.graph.BackwardOrder()
	for _, p := range t.params {
		names = append(names, p.name) // some may be unused
	}
	if err := pattern.Check(m.config.Frozen, names); err != nil {
		return fmt.Errorf("freeze: %w", err)
	}
	for role := range plan.Frozen + 1 {
		for _, name := range names {
			if _, placed := m.layout.Slot(name); !placed && m.roleOf(name, t) == role {
				m.layout.Add(name, op.Product(m.shapes[name]), role)
			}
		}
	}
	return nil
}

func (m *Model) roleOf(name string, t *trace) plan.Role {
	switch {
	case pattern.Match(m.config.Frozen, name):
		return plan.Frozen
	case slices.ContainsFunc(t.staged, func(s plan.Statistic) bool { return s.Name == name }):
		return plan.Staged
	}
	return plan.Trained
}

// initialize sets the first weights. It takes two traces to see which plain gorgonia values are
// drawn from the clock: those would differ between ranks and runs, so it draws them from the seed.
func (m *Model) initialize(first, second *trace) error {
	m.weights = kernel.Floats(m.layout.Size)
	again := map[string][]float32{}
	for _, p := range second.params {
		again[p.name] = p.value
	}
	for i, w := range m.views(m.weights, "") {
		p := first.params[i]
		copy(w.Data, p.value)
		sameBits := func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
		if !slices.EqualFunc(p.value, again[p.name], sameBits) {
			if oneSided(slices.Concat(p.value, again[p.name])) {
				return fmt.Errorf("parameter %q has random values that do not come from the seed and are not "+
					"centred on zero; declare it with Builder.Param", p.name)
			}
			p.init = glorot(p.shape)
		}
		if p.init != nil {
			p.init(w.Data, rand.New(&rng.Source{Key: rng.Key(m.config.Seed).Named("init").Named(p.name)}))
		}
	}
	return nil
}

// oneSided reports whether so many draws share a sign that it cannot be chance.
func oneSided(draws []float32) bool {
	return len(draws) >= 32 && (slices.Min(draws) >= 0 || slices.Max(draws) <= 0)
}

// glorot is the distribution of gorgonia.GlorotU(1).
func glorot(shape []int) Init {
	fan := op.Product(shape) + 1
	if len(shape) >= 2 {
		fan = (shape[0] + shape[1]) * op.Product(shape[2:])
	}
	return Uniform(math.Sqrt(6 / float64(fan)))
}
