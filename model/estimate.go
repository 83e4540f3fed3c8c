package model

import (
	"cmp"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// An Estimate is what one rank needs for training. All but Params is in bytes.
type Estimate struct {
	// Params counts those of the whole model.
	Params int64 `json:"params"`
	// These are the model's state. In bf16 on a CPU, Weights includes their packed copies.
	Weights   int64 `json:"weights"`
	Gradients int64 `json:"gradients"`
	Optimizer int64 `json:"optimizer"`
	// Tables is the part of Weights and Optimizer that tables with sparse gradients take.
	Tables int64 `json:"tables"`
	// Mapped is the memory of [Config].Base, which all the ranks of a machine share.
	Mapped int64 `json:"mapped,omitempty"`
	// Scratch has the activations, and weights and gradients in flight.
	Scratch int64 `json:"scratch"`
	// Sent is what it sends other ranks in a step.
	Sent int64 `json:"sent"`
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

// Estimate compiles the training of c's model on a replica's rows of a step, and takes no memory for its values.
// It finds what is wrong with the layout, and involves no other rank.
func (c Config) Estimate(o Optimizer, rows int) (Estimate, error) {
	m := &Model{config: c}
	if err := cmp.Or(c.check(), o.Check()); err != nil {
		return Estimate{}, err
	} else if c.Loss == nil {
		return Estimate{}, errNoLoss
	} else if err := ops.Guard(func() error { _, _, err := m.inspect(); return err }); err != nil {
		return Estimate{}, fault.Input(err)
	}
	place, l, passes := c.Place, &m.layout, o.passes(c.Place)
	m.frame.Precision = cuda.Precision(o.Precision)
	if rows = (rows + passes - 1) / passes; c.Sequences > 0 {
		m.frame.Starts = []int{0, m.mostTokens(rows)}
	}
	p, err := m.planFor(training, rows)
	if err != nil {
		return Estimate{}, err
	}
	var e Estimate
	e.countState(l, o)
	e.Weights += 4 * int64(p.Packed())
	for _, param := range m.params {
		if e.Params += int64(dims.Product(param.shape)); param.role == ir.Mapped {
			e.Mapped += int64(baseTypes[c.Base[param.name].Type].Bytes(dims.Product(param.shape)))
		}
	}
	scratch, result := p.Scratch, p.Result.Size
	e.Scratch = 4 * int64((scratch+p.Received)*min(place.stages()-place.stage(), passes))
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
