package model

import (
	"cmp"

	"github.com/gyre/gyre/model/internal/plan"
)

// Neighbouring stages hand values over by a broadcast in their team of two.
const earlier, later = 0, 1

// receive waits for the features of a pass from the stage before.
func (m *Model) receive(p *plan.Plan, slot int) error {
	if m.before == nil {
		return nil
	}
	for len(m.handed) <= slot {
		m.handed = append(m.handed, nil)
	}
	m.handed[slot] = resized(m.handed[slot], p.Handed)
	return m.before.Broadcast(m.handed[slot], earlier)
}

func resized(values []float32, n int) []float32 {
	if cap(values) < n {
		return make([]float32, n)
	}
	return values[:n]
}

// forward runs a pass whose features have been received, and hands its result on. That is nil but on the last stage.
func (m *Model) forward(p *plan.Plan, b Batch, rows int) ([]float32, error) {
	x, y := m.operands(b, rows)
	result, err := m.launch(p, x, y)
	if err == nil && m.after != nil {
		return nil, m.after.Broadcast(result, earlier)
	}
	return result, err
}

// handBack gives all stages of a replica what the last has.
func (m *Model) handBack(values []float32) (err error) {
	for _, team := range []Team{m.after, m.before} {
		if team != nil && err == nil {
			err = team.Broadcast(values, later)
		}
	}
	return err
}

// sumBack is handBack for sums, which are zero on the other stages.
func (m *Model) sumBack(s *Sums) (err error) {
	for _, team := range []Team{m.after, m.before} {
		if team != nil && err == nil {
			values := s.values()
			err = team.Sum(values[:])
			*s = sumsOf(values[:])
		}
	}
	return err
}

// splitPasses runs the micro-batches of a split model, one forward and one backward: a stage has as many under way as there
// are stages from it on, each in a slot of its own. All ranks take each pass, even with no rows. The sums are the last stage's.
func (t *Trainer) splitPasses(step int64, b Batch, lossScale float32) (sums Sums, err error) {
	m, passes := t.model, t.solver.MicroBatches
	ahead := min(m.config.Place.stages()-m.config.Place.stage(), passes)
	// enter makes a pass the current one.
	enter := func(i int) (p *plan.Plan, part Batch, err error) {
		part = t.enter(step, b, i, passes, lossScale)
		m.frame.Slot = i % ahead
		p, err = m.planFor(training, part.Rows)
		return p, part, err
	}
	receive := func(i int) error {
		if i >= passes || m.before == nil {
			return nil
		}
		p, _, err := enter(i)
		if err != nil {
			return err
		}
		return m.receive(p, m.frame.Slot)
	}
	forward := func(i int) error {
		p, part, err := enter(i)
		if err != nil {
			return err
		}
		return m.tallied(part, &sums, func() ([]float32, error) { return m.forward(p, part, part.Rows) })
	}
	backward := func(i int) ([]float32, error) {
		p, part, err := enter(i)
		if err != nil {
			return nil, err
		}
		x, y := m.operands(part, part.Rows)
		if _, size := p.Sizes(); m.after != nil {
			m.handedBack = resized(m.handedBack, size)
			if y, err = m.handedBack, m.after.Broadcast(m.handedBack, later); err != nil {
				return nil, err
			}
		}
		return m.launch(p.Backward, x, y)
	}

	for i := 0; i < ahead && err == nil; i++ {
		if err = receive(i); err == nil {
			err = forward(i)
		}
	}
	for i := 0; i < passes && err == nil; i++ {
		// The stage before hands over its next result before it takes this gradient.
		var gradient []float32
		if gradient, err = backward(i); err == nil {
			err = receive(i + ahead)
		}
		if err == nil && m.before != nil {
			err = m.before.Broadcast(gradient, later)
		}
		if err == nil && i+ahead < passes {
			err = forward(i + ahead)
		}
	}
	return sums, err
}

// splitGradient is the work of a step on a split model. Its last sum shows every rank that all have their gradients.
func (t *Trainer) splitGradient(step int64, b Batch, flag bool, lossScale float32) (r StepResult, squares [plan.Frozen]float64, err error) {
	m := t.model
	if err = cmp.Or(t.learner.Begin(false), m.transfer(m.spread)); err == nil {
		r.Sums, err = t.splitPasses(step, b, lossScale)
	}
	if m.stale = true; err == nil {
		err = m.transfer(m.ties)
	}
	if err == nil {
		squares, err = t.learner.Squares()
	}
	if r.Flag = flag; err != nil || m.world == nil {
		return r, squares, err
	}
	all := [8]float64{squares[plan.Trained], squares[plan.Staged]}
	if flag {
		all[2] = 1
	}
	if sums := r.values(); m.config.Place.slice() == 0 {
		copy(all[3:], sums[:])
	}
	err = m.world.Sum(all[:])
	return StepResult{Sums: sumsOf(all[3:]), Flag: all[2] > 0}, [plan.Frozen]float64(all[:2]), err
}

// launch runs a plan in m.frame.
func (m *Model) launch(p *plan.Plan, x, y []float32) ([]float32, error) {
	m.frame.Teams = m.teams
	result, err := m.backend.Run(p, &m.frame, x, y)
	if err != nil {
		m.settle()
	}
	return result, err
}
