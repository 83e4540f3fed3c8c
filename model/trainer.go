package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/kernel"
	"github.com/gyre/gyre/model/internal/op"
	"github.com/gyre/gyre/model/internal/plan"
)

// ErrNotFinite is wrapped by the error of a step whose loss or gradient, summed over all ranks, is
// NaN or infinite. Every rank gets it at the same step.
var ErrNotFinite = errors.New("not finite")

// Reducer sums buffers over the ranks. In a step, every rank starts buckets of the same sizes in
// the same order.
//
// The last bucket ends with the step's statistics, loss, counts and flag. A Reducer that compresses must spare
// them: if it has the method StartExact(bucket []float32, n int), that starts the last bucket, and
// n is the number of elements to spare.
//
// A model with a synchronized [BatchNorm] also needs the method Sum(values []float64) error, which sums at
// once, after the buckets already started.
type Reducer interface {
	// Start begins to replace bucket by its sum over all ranks, and returns at once.
	Start(bucket []float32)
	// Wait returns when no started sum will touch its bucket again, and reports any that failed.
	Wait() error
}

type compressingReducer interface {
	StartExact(bucket []float32, n int)
}

type summingReducer interface {
	Sum(values []float64) error
}

// StepResult describes a step. It is the same on every rank.
type StepResult struct {
	Sums                 // over the global batch, before the update
	GradNorm     float64 // before clipping
	LearningRate float64
	Flag         bool // whether any rank passed its flag
}

// These floats follow the gradients in the last bucket, so that a step needs no other collective.
const (
	tallyLoss = iota
	tallyRows
	tallyCorrect
	tallyTargets
	tallyWeight
	tallyFlag
	tallySize = 16
)

// maxTotal is the most rows that the tally's float32 counts exactly.
const maxTotal = 1 << 24

// Trainer takes optimizer steps on a model, as one rank.
type Trainer struct {
	model   *Model
	solver  solver
	reducer Reducer
	sum     func([]float64) error // the reducer's, if the model needs it
	// gradients are laid out like the trained weights. The staged statistics follow, and then the tally.
	gradients []float32
}

// NewTrainer returns a trainer with fresh optimizer state. r is nil when there is one process.
func NewTrainer(m *Model, o Optimizer, r Reducer) (*Trainer, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	switch {
	case o.Schedule.lacksSteps():
		return nil, fault.Inputf("the %q schedule needs the number of steps in the run", o.Schedule.Kind)
	case m == nil || len(m.params) == 0:
		return nil, fault.Inputf("there are no parameters to train")
	case m.config.Loss == nil:
		return nil, errNoLoss
	}
	ends := m.layout.Ends
	t := &Trainer{model: m, solver: newSolver(o, ends[plan.Trained]), reducer: r, gradients: kernel.Floats(ends[plan.Staged] + tallySize)}
	if m.collective && r != nil {
		summing, ok := r.(summingReducer)
		if !ok {
			return nil, fault.Inputf("a synchronized BatchNorm needs a Reducer with the method Sum")
		}
		t.sum = summing.Sum
	}
	return t, nil
}

// State returns the optimizer's state under PyTorch's names: each parameter's name followed by
// ".exp_avg" and ".exp_avg_sq", or by ".momentum_buffer". With the parameters and the number of
// steps done, it is all that a run needs to go on bit for bit.
func (t *Trainer) State() []Tensor {
	switch m, s := t.model, &t.solver; {
	case s.second != nil:
		return append(m.views(s.first, ".exp_avg"), m.views(s.second, ".exp_avg_sq")...)
	case s.first != nil:
		return m.views(s.first, ".momentum_buffer")
	}
	return nil
}

// Step trains on this rank's part of a global batch, which may be no rows. step is the number of
// steps done so far. flag is shared with all ranks, which lets them agree on a stop.
//
// After an error the weights and the optimizer's state are unchanged and no reduction is running.
// A rank whose batch is refused starts none, so the caller must release the other ranks.
func (t *Trainer) Step(step int64, b Batch, flag bool) (StepResult, error) {
	m := t.model
	m.mu.Lock()
	defer m.mu.Unlock()
	b.Total = cmp.Or(b.Total, b.Rows)
	if err := cmp.Or(m.checkBatch(b), checkPlace(step, b)); err != nil {
		return StepResult{}, err
	}
	err := t.backward(step, b, flag)
	if t.reducer != nil {
		err = cmp.Or(err, t.reducer.Wait())
	}
	if err != nil {
		return StepResult{}, err
	}

	trained, staged := m.layout.Ends[plan.Trained], m.layout.Ends[plan.Staged]
	g, tally := t.gradients[:trained], t.gradients[staged:]
	r := StepResult{
		Sums: Sums{
			Rows: int64(tally[tallyRows]), Loss: float64(tally[tallyLoss]), Correct: int64(tally[tallyCorrect]),
			Targets: int64(tally[tallyTargets]), Weight: float64(tally[tallyWeight]),
		},
		Flag: tally[tallyFlag] > 0,
	}
	// The passes divided by the rows, since only now is the loss's own denominator known.
	scale := 0.0
	if r.Weight > 0 {
		scale = float64(r.Rows) / r.Weight
	}
	// The second term is zero if every statistic is finite.
	r.GradNorm = scale*math.Sqrt(m.team.SumSquares(g)) + 0*m.team.SumSquares(t.gradients[trained:staged])
	if err := r.check(b); err != nil {
		return StepResult{}, err
	}
	r.LearningRate = t.solver.update(m.team, m.weights[:trained], g, step, scale, r.GradNorm)
	for i := trained; i < staged; i++ {
		m.weights[i] += float32(momentum * (t.gradients[i] - m.weights[i])) // unfused, so that all processors agree
	}
	return r, nil
}

func checkPlace(step int64, b Batch) error {
	switch {
	case step < 0:
		return fault.Inputf("the number of steps done cannot be %d", step)
	case b.Total > maxTotal:
		return fault.Inputf("the global batch has %d rows; the limit is %d", b.Total, maxTotal)
	case b.Offset < 0 || b.Total < b.Rows || b.Offset > b.Total-b.Rows:
		return fault.Inputf("%d rows at offset %d do not fit in a global batch of %d", b.Rows, b.Offset, b.Total)
	}
	return nil
}

func (r StepResult) check(b Batch) error {
	const advice = "lower the learning rate or clip the gradient, and check the data for huge or missing values"
	switch {
	case r.Rows == 0:
		return fault.Inputf("the global batch has no rows")
	case math.IsNaN(r.Loss) || math.IsInf(r.Loss, 0):
		return fmt.Errorf("the loss is %w (%v); %s", ErrNotFinite, r.Loss, advice)
	case math.IsNaN(r.GradNorm) || math.IsInf(r.GradNorm, 0):
		return fmt.Errorf("the gradient is %w (%v); %s", ErrNotFinite, r.GradNorm, advice)
	case r.Rows != int64(b.Total) && b.Rows > 0:
		return fault.Inputf("the ranks brought %d rows to a global batch whose Total is %d", r.Rows, b.Total)
	}
	return nil
}

// backward computes this rank's share of the gradient and starts the reduction of every bucket.
func (t *Trainer) backward(step int64, b Batch, flag bool) error {
	m := t.model
	m.memory[plan.Gradients] = t.gradients
	var sums Sums
	passes := min(t.solver.MicroBatches, b.Rows)
	if t.sum != nil { // the other ranks wait for this one in each pass, even if it has no rows
		passes = t.solver.MicroBatches
	}
	for i, lo := 0, 0; i < passes; i++ {
		rows := (b.Rows - lo) / (passes - i)
		m.frame = op.Frame{Step: step, Weight: float64(rows) / float64(max(b.Total, 1)), Accumulate: i > 0, Sum: t.sum, BF16: t.solver.Precision == "bf16"}
		if i == passes-1 && t.reducer != nil {
			m.frame.Reducer = t.reducer
		}
		if err := m.score(training, m.slice(b, lo, lo+rows), &sums); err != nil {
			return err
		}
		lo += rows
	}
	if passes == 0 {
		clear(t.gradients)
		lo := 0
		for _, hi := range m.layout.Cuts {
			t.start(t.gradients[lo:hi:hi])
			lo = hi
		}
	}
	tally := t.gradients[m.layout.Ends[plan.Staged]:]
	clear(tally)
	tally[tallyLoss], tally[tallyRows], tally[tallyCorrect] = float32(sums.Loss), float32(sums.Rows), float32(sums.Correct)
	tally[tallyTargets], tally[tallyWeight] = float32(sums.Targets), float32(sums.Weight)
	if flag {
		tally[tallyFlag] = 1
	}
	last := t.gradients[m.layout.LastBucket():]
	if r, ok := t.reducer.(compressingReducer); ok {
		r.StartExact(last, len(t.gradients)-m.layout.Ends[plan.Trained])
	} else {
		t.start(last)
	}
	return nil
}

func (t *Trainer) start(bucket []float32) {
	if t.reducer != nil {
		t.reducer.Start(bucket)
	}
}
