package model

import (
	"github.com/gyre/gyre/internal/kernel"
	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/plan"
)

// A backend runs a model's plans: on the processor, or on a GPU.
type backend interface {
	// Run returns the plan's result, which is valid until the next call.
	Run(p *plan.Plan, f *op.Frame, x, y []float32) ([]float32, error)
	// Sync brings the host's weights and optimizer states up to date. With lend, the caller may then change them.
	Sync(lend bool) error
	Close()
	learner(l *plan.Layout, first, second []float32, r Reducer) (learner, error)
}

// A learner holds a trainer's gradients and the optimizer's state, on its model's backend.
type learner interface {
	// Begin makes the gradients those that training passes write. With idle none follows, so it starts
	// the reduction of zeros in their place.
	Begin(idle bool) error
	// Reduce sums the last bucket and the tally over the ranks, unless the passes failed, and waits for all buckets.
	Reduce(tally []float32, failure error) error
	// Squares sums those of the gradients, and of the staged statistics.
	Squares() (trained, staged float64, err error)
	Update(plan.Update) error
	Gradients() ([]float32, error)
}

type processor struct {
	team   *kernel.Team
	memory plan.Memory
}

func newProcessor(weights []float32, threads int) *processor {
	return &processor{kernel.NewTeam(threads), plan.Memory{plan.Weights: weights}}
}

func (c *processor) Run(p *plan.Plan, f *op.Frame, x, y []float32) ([]float32, error) {
	f.Team, c.memory[plan.Features], c.memory[plan.Targets] = c.team, x, y
	out, err := p.Run(f, &c.memory)
	c.memory[plan.Features], c.memory[plan.Targets] = nil, nil
	return out, err
}

func (*processor) Sync(bool) error { return nil }

func (c *processor) Close() {
	c.team.Close()
	*c = processor{}
}

type processorLearner struct {
	*processor
	layout        *plan.Layout
	first, second []float32
	reducer       Reducer
	// gradients are laid out like the trained weights. The staged statistics follow, and then the tally.
	gradients []float32
}

func (c *processor) learner(l *plan.Layout, first, second []float32, r Reducer) (learner, error) {
	return &processorLearner{c, l, first, second, r, kernel.Floats(l.Ends[plan.Staged] + tallySize)}, nil
}

func (l *processorLearner) Begin(idle bool) error {
	if l.memory[plan.Gradients] = l.gradients; !idle {
		return nil
	}
	clear(l.gradients)
	for i, lo := 0, 0; i < len(l.layout.Cuts) && l.reducer != nil; i++ {
		hi := l.layout.Cuts[i]
		l.reducer.Start(l.gradients[lo:hi:hi])
		lo = hi
	}
	return nil
}

func (l *processorLearner) Reduce(tally []float32, failure error) error {
	if l.reducer == nil {
		return failure
	}
	return l.layout.ReduceLast(l.reducer, l.gradients, tally, failure)
}

func (l *processorLearner) Squares() (trained, staged float64, err error) {
	ends := l.layout.Ends
	return l.team.SumSquares(l.gradients[:ends[plan.Trained]]), l.team.SumSquares(l.gradients[ends[plan.Trained]:ends[plan.Staged]]), nil
}

func (l *processorLearner) Update(u plan.Update) error {
	w, g, trained := l.memory[plan.Weights], l.gradients, l.layout.Ends[plan.Trained]
	if u.Adam != nil {
		l.team.Adam(w[:trained], g[:trained], l.first, l.second, u.Adam)
	} else {
		l.team.SGD(w[:trained], g[:trained], l.first, u.SGD)
	}
	for i := trained; i < l.layout.Ends[plan.Staged]; i++ {
		w[i] += float32(u.Share * (g[i] - w[i])) // unfused, so that all processors agree
	}
	return nil
}

func (l *processorLearner) Gradients() ([]float32, error) { return l.gradients, nil }
