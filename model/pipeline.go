package model

import (
	"cmp"

	"github.com/gyre/gyre/model/internal/gpu"
	"github.com/gyre/gyre/model/internal/ir"
)

// Neighbouring stages send values to each other by a broadcast in their group of two.
const earlier, later = 0, 1

// receive waits for the features of a pass from the previous stage.
func (m *Model) receive(p *ir.Plan, slot int) error {
	if m.previous == nil {
		return nil
	}
	for len(m.received) <= slot {
		m.received = append(m.received, nil)
	}
	if m.device.Linked(gpu.Previous) {
		return m.device.Receive(gpu.Previous, slot, p.Received)
	}
	m.received[slot] = resized(m.received[slot], p.Received)
	return m.previous.Broadcast(m.received[slot], earlier)
}

func resized(values []float32, n int) []float32 {
	if cap(values) < n {
		return make([]float32, n)
	}
	return values[:n]
}

// forward runs a pass whose features have been received, and sends its result to the next stage. Only the last
// stage returns it.
func (m *Model) forward(p *ir.Plan, b Batch, rows int) ([]float32, error) {
	x, y := m.operands(b, rows)
	result, err := m.launchFor(gpu.Next, p, x, y)
	if err == nil && m.next != nil {
		return nil, m.send(gpu.Next, result)
	}
	return result, err
}

// launchFor runs a plan whose result may be for a neighbouring stage. If that goes by NCCL, it stays on the GPU.
func (m *Model) launchFor(side gpu.Side, p *ir.Plan, x, y []float32) ([]float32, error) {
	if m.device.Linked(side) {
		m.frame.Unread = p.Result.Size
	}
	return m.launch(p, x, y)
}

// send gives a neighbouring stage the result of the last pass.
func (m *Model) send(to gpu.Side, result []float32) error {
	if m.device.Linked(to) {
		return m.device.Send(to)
	} else if to == gpu.Next {
		return m.next.Broadcast(result, earlier)
	}
	return m.previous.Broadcast(result, later)
}

// broadcastFromLastStage gives all stages of a replica what the last has.
func (m *Model) broadcastFromLastStage(values []float32) (err error) {
	for _, group := range []ProcessGroup{m.next, m.previous} {
		if group != nil && err == nil {
			err = group.Broadcast(values, later)
		}
	}
	return err
}

// sumFromLastStage is broadcastFromLastStage for sums, which are zero on the other stages.
func (m *Model) sumFromLastStage(s *Sums) (err error) {
	for _, group := range []ProcessGroup{m.next, m.previous} {
		if group != nil && err == nil {
			values := s.values()
			err = group.Sum(values[:])
			*s = sumsOf(values[:])
		}
	}
	return err
}

// run1F1B runs the micro-batches of a split model, on the 1F1B schedule: a stage has as many in flight as there are
// stages from it on, each in a slot of its own. All ranks run each micro-batch, even with no rows. The sums are the
// last stage's.
func (t *Trainer) run1F1B(step int64, b Batch, lossScale float32) (sums Sums, err error) {
	m, passes := t.model, t.optimizer.MicroBatches
	ahead := min(m.config.Place.stages()-m.config.Place.stage(), passes)
	// enter makes a micro-batch the current one.
	enter := func(i int) (p *ir.Plan, part Batch, err error) {
		part = m.microBatch(b, i, passes)
		t.enterPass(step, part, i == 0, i == passes-1, lossScale)
		m.pack(part)
		m.frame.Slot = i % ahead
		p, err = m.planFor(training, part.Rows)
		return p, part, err
	}
	receive := func(i int) error {
		if i >= passes || m.previous == nil {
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
		return m.addTotals(part, &sums, func() ([]float32, error) { return m.forward(p, part, part.Rows) })
	}
	backward := func(i int) ([]float32, error) {
		p, part, err := enter(i)
		if err != nil {
			return nil, err
		}
		x, y := m.operands(part, part.Rows)
		if m.device.Linked(gpu.Next) {
			y, err = nil, m.device.Receive(gpu.Next, m.frame.Slot, p.Result.Size)
		} else if m.next != nil {
			m.receivedGradient = resized(m.receivedGradient, p.Result.Size)
			y, err = m.receivedGradient, m.next.Broadcast(m.receivedGradient, later)
		}
		if err != nil {
			return nil, err
		}
		return m.launchFor(gpu.Previous, p.Backward, x, y)
	}

	for i := 0; i < ahead && err == nil; i++ {
		if err = receive(i); err == nil {
			err = forward(i)
		}
	}
	for i := 0; i < passes && err == nil; i++ {
		// The previous stage sends its next result before it takes this gradient.
		var gradient []float32
		if gradient, err = backward(i); err == nil {
			err = receive(i + ahead)
		}
		if err == nil && m.previous != nil {
			err = m.send(gpu.Previous, gradient)
		}
		if err == nil && i+ahead < passes {
			err = forward(i + ahead)
		}
	}
	return sums, err
}

// splitGradient is the work of a step on a split model. Its last sum shows every rank that all have their gradients.
func (t *Trainer) splitGradient(
	step int64, b Batch, flag bool, lossScale float32,
) (r StepResult, squares [ir.Frozen]float64, err error) {
	m := t.model
	t.tables.reset()
	if m.mayUseNCCL { // only a wait in the ring tells the coordinator which rank is late
		if err = barrier(m.world); err != nil {
			return r, squares, err
		}
	}
	if err = cmp.Or(t.updater.Begin(false), m.transfer(m.allGatherUpdated)); err == nil {
		r.Sums, err = t.run1F1B(step, b, lossScale)
	}
	if m.stale = true; err == nil {
		err = m.transfer(m.allReduceTied)
	}
	if err == nil {
		err = t.tables.sum(m.replicas)
	}
	if err == nil {
		squares, err = t.updater.Squares()
		squares[ir.Trained] += t.tables.squares(m)
	}
	if r.Flag = flag; err != nil || m.world == nil {
		return r, squares, err
	}
	all := [8]float64{squares[ir.Trained], squares[ir.Running]}
	if flag {
		all[2] = 1
	}
	if sums := r.values(); m.config.Place.tensorRank() == 0 {
		copy(all[3:], sums[:])
	}
	err = m.world.Sum(all[:])
	return StepResult{Sums: sumsOf(all[3:]), Flag: all[2] > 0}, [ir.Frozen]float64{ir.Trained: all[0],
		ir.Running: all[1]}, err
}

// launch runs a plan in m.frame.
func (m *Model) launch(p *ir.Plan, x, y []float32) ([]float32, error) {
	m.frame.Groups, m.frame.Tables, m.frame.WeightsChanged = m.groups, &m.exchange, m.weightsChanged()
	result, err := m.backend.Run(p, &m.frame, x, y)
	if err != nil {
		m.waitForTransfers()
	}
	return result, err
}
