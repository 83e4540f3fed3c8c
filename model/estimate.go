package model

import (
	"cmp"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model/internal/gpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// An Estimate is what one rank needs for training. All but Params is in bytes.
type Estimate struct {
	// Params counts those of the whole model.
	Params int64 `json:"params"`
	// These are the model's state. In bf16, Weights includes the copies that products read.
	Weights   int64 `json:"weights"`
	Gradients int64 `json:"gradients"`
	Optimizer int64 `json:"optimizer"`
	// Tables is the part of Weights and Optimizer that tables with sparse gradients take.
	Tables int64 `json:"tables"`
	// Mapped is the memory of [Config].Base, which all the ranks of a machine share.
	Mapped int64 `json:"mapped,omitempty"`
	// Scratch has the activations, weights and gradients in flight, and on a GPU the kernels' workspace.
	Scratch int64 `json:"scratch"`
	// Sent is what it sends other ranks in a step.
	Sent int64 `json:"sent"`
	// OverLimit says that the rank would have more weights than one may, whatever its memory.
	OverLimit bool `json:"over_limit,omitempty"`
	// Roofline is nil unless the model is for a GPU.
	Roofline *Roofline `json:"roofline,omitempty"`
}

// A Roofline is an estimate of one rank's training step on a GPU. It is counted from the step's kernels, and has not been
// measured. It leaves out communication, and all that the host does.
type Roofline struct {
	// Launches counts kernels, and calls of cuBLASLt and cuDNN.
	Launches int `json:"launches"`
	// Bytes counts each value that a kernel reads from the GPU's memory, and each that it writes, once.
	Bytes int64 `json:"bytes"`
	// Operations counts the multiplications and additions of products, convolutions and attention.
	Operations int64 `json:"operations"`
	// Seconds has the step's time on each of some cards, such as "H100". Each launch takes as long as its bytes or its
	// operations need at the card's peak rates, whichever is longer. So a real step is slower.
	Seconds map[string]float64 `json:"seconds"`
}

func rooflineOf(launches []cuda.Launch) *Roofline {
	r := &Roofline{Launches: len(launches), Seconds: map[string]float64{}}
	for _, l := range launches {
		r.Bytes, r.Operations = r.Bytes+l.Bytes, r.Operations+l.Operations
	}
	for name, card := range cuda.Cards {
		r.Seconds[name] = card.Seconds(launches)
	}
	return r
}

// MostlyTables is what [Trainer.MostlyTables] will report.
func (e Estimate) MostlyTables() bool {
	const least = 64 << 20
	return e.Tables >= least && 2*e.Tables > e.Weights+e.Optimizer
}

func (e *Estimate) countState(l *ir.Layout, o Optimizer) {
	e.Weights, e.Gradients = 4*int64(l.Length(ir.OfWeights)), 4*int64(l.Length(ir.OfGradients))
	e.Optimizer = 4 * int64(o.moments()) * int64(l.Length(ir.OfState)+l.SparseSize())
	e.Tables = 4 * int64(1+o.moments()) * int64(l.SparseSize())
}

// A plannedStep is a training step of a model that has no memory.
type plannedStep struct {
	*Model
	plan   *ir.Plan
	passes int
	// These are for a GPU.
	needs  cuda.Measurement
	rounds bool
}

func (c Config) planStep(o Optimizer, rows int) (s plannedStep, err error) {
	m := &Model{config: c, plansForGPU: c.GPU}
	if err := cmp.Or(m.config.resolveInputs(), m.config.check(), o.Check()); err != nil {
		return s, err
	} else if c.Loss == nil {
		return s, errNoLoss
	} else if err := ops.Guard(func() error { _, _, err := m.inspect(); return err }); err != nil {
		return s, fault.Input(err)
	}
	s.Model, s.passes = m, o.passes(c.Place)
	rows = (rows + s.passes - 1) / s.passes
	m.frame = ops.Frame{Precision: cuda.Precision(o.Precision), Training: true, Rows: rows}
	launched := s.passes
	if c.Sequences > 0 { // every example is taken to fill its share of a row
		tokens := m.mostTokens(rows)
		for at := 0; at < tokens; at += c.Inputs / c.Sequences {
			m.frame.Starts = append(m.frame.Starts, at)
		}
		m.frame.Starts, m.frame.Positions = append(m.frame.Starts, tokens), c.roundTokens(tokens)
		launched *= (rows*c.Inputs + tokens - 1) / max(tokens, 1)
	}
	if s.plan, err = m.planFor(training, rows); err != nil || !c.GPU {
		return s, err
	}
	state := newOptimizerState(o, c.Place, 0)
	s.needs, s.rounds, err = gpu.Measure(gpu.Step{
		Plan:    s.plan,
		Layout:  &m.layout,
		Frame:   m.frame,
		Passes:  launched,
		Update:  state.update(0, 1),
		Moments: o.moments(),
	})
	return s, err
}

// Estimate compiles the training of c's model on a replica's rows of a step, and takes no memory for its values.
// It finds what is wrong with the layout, and involves no other rank.
func (c Config) Estimate(o Optimizer, rows int) (Estimate, error) {
	s, err := c.planStep(o, rows)
	if err != nil {
		return Estimate{}, err
	}
	m, p, passes, place := s.Model, s.plan, s.passes, c.Place
	e := Estimate{OverLimit: m.layout.Length(ir.OfWeights) > maxValues}
	if e.countState(&m.layout, o); !c.GPU {
		e.Weights += 4 * int64(p.Packed())
	} else if e.Roofline = rooflineOf(s.needs.Launches); s.rounds {
		e.Weights += e.Weights / 2
	}
	for _, param := range m.params {
		if e.Params += int64(dims.Product(param.shape)); param.role == ir.Mapped {
			e.Mapped += int64(baseTypes[c.Base[param.name].Type].Bytes(dims.Product(param.shape)))
		}
	}
	scratch, result := p.Scratch, p.Result.Size
	e.Scratch = 4*int64((scratch+p.Received)*min(place.stages()-place.stage(), passes)) + int64(s.needs.Workspace)
	_, replicas := place.Replica()
	sparse := 4 * int64(passes*p.SparseWords()) // if no id repeats
	if !place.Splits() {
		e.Sent = (2*e.Gradients + sparse*int64(replicas)) * int64(replicas-1) / int64(replicas)
		e.Gradients += sparse * int64(replicas)
		return e, nil
	}
	groups := make([]int, len(m.members))
	for id, ranks := range m.members {
		groups[id] = len(ranks)
	}
	if place.last() {
		result = 0
	}
	sent := float64(passes-1)*p.Traffic(groups, false) + p.Traffic(groups, true)
	sent += m.allGatherUpdated.Traffic(groups, true)
	sent += m.allReduceTied.Traffic(groups, true)
	sent += float64(passes * (result + p.Received)) // to the neighbouring stages
	// The lookups in sharded tables send as much as their gradients do.
	e.Sent = 4*int64(sent) + 2*sparse*int64(replicas-1)
	e.Gradients += sparse * int64(replicas)
	e.Scratch += sparse / int64(passes) * int64(replicas)
	return e, nil
}
