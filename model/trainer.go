package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/sparse"
)

// ErrNotFinite is wrapped by the error of a step whose loss or gradient, summed over all ranks, is
// NaN or infinite. Every rank gets it at the same step.
var ErrNotFinite = errors.New("not finite")

// Reducer all-reduces buffers: it sums them over the ranks. In a step, every rank starts buckets of the same sizes in
// the same order.
//
// The last bucket ends with the step's statistics, loss, counts and flag. A Reducer that compresses must not
// round them: if it has the method StartExact(bucket []float32, n int), that starts the last bucket, and
// n is the number of elements to keep exact.
//
// A model with a synchronized [BatchNorm] (SyncBatchNorm), or a loss that calls [Builder.AllGather], also needs the
// method Sum(values []float64) error, which sums at once, after the buckets already started.
//
// [SparseGradients] travel by the method AllGatherV(dst, src []byte) ([]byte, error), which appends every rank's src to
// dst, in order of rank. Without it the update is the same, but each step sums a value for every row of the table.
type Reducer interface {
	// Start begins to replace bucket by its sum over all ranks, and returns at once.
	Start(bucket []float32)
	// Wait returns when no started sum will touch its bucket again, and reports any that failed.
	Wait() error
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
	totalLoss = iota
	totalRows
	totalCorrect
	totalTargets
	totalWeight
	totalFlag
	totalUntouched // shows that the sum keeps the mark of a table's untouched rows
)

// maxTotal is the most rows that a float32 of the totals counts exactly.
const maxTotal = 1 << 24

// Trainer takes optimizer steps on a model, as one rank.
type Trainer struct {
	model     *Model
	optimizer optimizerState
	reducer   Reducer
	sum       func([]float64) error // the reducer's, if the model needs it
	updater   ir.Updater
	tables    sparseTables
	shared    *cpu.Shared // the updater, if it has ever shared its state with other ranks
	totals    []float32
	scaler    lossScaler
	verified  bool // a GPU's pass has been compared with the CPU's
}

// NewTrainer returns a trainer with fresh optimizer state. r is nil when there is one process, and is not used if the
// model is split.
func NewTrainer(m *Model, o Optimizer, r Reducer) (*Trainer, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	switch {
	case o.Schedule.lacksSteps():
		return nil, fault.Inputf("the %q schedule needs the number of steps in the run", o.Schedule.Kind)
	case m == nil || m.layout.Size == 0 && !m.layout.Split:
		return nil, fault.Inputf("there are no parameters to train")
	case m.config.Loss == nil:
		return nil, errNoLoss
	}
	t := &Trainer{
		model: m, optimizer: newOptimizerState(o, m.config.Place, m.layout.Length(ir.OfState)),
		totals: make([]float32, ir.TotalsSize), tables: newSparseTables(m, o),
	}
	if m.layout.Split {
		r = m.replicas
	} else {
		t.reducer = r
	}
	if err := m.checkGathering(o); err != nil {
		return nil, err
	}
	if (m.syncBatchNorm || m.gathers) && r != nil {
		summing, ok := r.(summingReducer)
		if !ok {
			return nil, fault.Inputf("a synchronized BatchNorm, or AllGather, needs a Reducer with the method Sum")
		}
		t.sum = summing.Sum
	}
	if m.config.GPU && o.Precision == "fp16" {
		t.scaler = newLossScaler()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errClosed
	}
	var err error
	if t.updater, err = m.backend.NewUpdater(&m.layout, t.optimizer.first, t.optimizer.second, t.reducer); err != nil {
		return nil, err
	}
	return t, nil
}

// State returns the optimizer's state under PyTorch's names: each parameter's name followed by ".exp_avg" and
// ".exp_avg_sq", or by ".momentum_buffer"; and in fp16, [LossScale]. With the parameters and the number of steps done,
// it is all that a run needs to go on bit for bit.
func (t *Trainer) State() (state []Tensor) {
	t.model.syncForWriting()
	switch s := &t.optimizer; {
	case s.second != nil:
		state = append(t.momentViews(s.first, t.tables.first, ".exp_avg"),
			t.momentViews(s.second, t.tables.second, ".exp_avg_sq")...)
	case s.first != nil:
		state = t.momentViews(s.first, t.tables.first, ".momentum_buffer")
	}
	if t.scaler != nil {
		scale := Tensor{Name: LossScale, Shape: []int{len(t.scaler)}, Data: t.scaler}
		if p := t.model.config.Place; p.Splits() {
			scale.Piece = piece.Of(0, 1, len(t.scaler))
			scale.Piece.Spare = p.Shard() > 0
		}
		state = append(state, scale)
	}
	return state
}

// Step trains on this rank's part of a global batch, which may be no rows. step is the number of
// steps done so far. flag is shared with all ranks, which lets them agree on a stop.
//
// After an error the weights and the optimizer's state are unchanged and no reduction is running.
// A rank whose batch is refused starts none, so the caller must release the other ranks.
func (t *Trainer) Step(step int64, b Batch, flag bool) (StepResult, error) {
	t.model.mu.Lock()
	defer t.model.mu.Unlock()
	r, scale, lossScale, err := t.checkedGradient(step, b, flag)
	if err != nil {
		return StepResult{}, err
	}
	update := t.optimizer.update(step, t.optimizer.factor(scale, r.GradNorm))
	if err := t.updater.Update(update); err != nil {
		return StepResult{}, err
	}
	t.tables.update(t.model, update)
	t.scaler.succeed(lossScale)
	r.LearningRate = t.optimizer.rate(step)
	return r, nil
}

// checkedGradient is gradient with the largest scale of the loss that gives a finite one.
func (t *Trainer) checkedGradient(
	step int64, b Batch, flag bool,
) (r StepResult, scale float64, lossScale float32, err error) {
	m := t.model
	b.Total = cmp.Or(b.Total, b.Rows)
	if err := cmp.Or(m.checkBatch(b), checkPlace(step, b)); err != nil {
		return r, 0, 0, err
	}
	if s := m.shared.Load(); s != t.shared { // this trainer updates the weights in place
		s.OwnWeights()
	}
	if m.config.GPU && !m.layout.Split && !t.verified && b.Rows > 0 {
		if err := t.verify(step, b); err != nil {
			return r, 0, 0, err
		}
		t.verified = true
	}
	lossScale = t.scaler.scale()
	r, scale, err = t.gradient(step, b, flag, lossScale)
	for err == nil && lossScale > 1 && !isFinite(r.GradNorm) && isFinite(r.Loss) { // as all ranks find
		lossScale /= 2
		r, scale, err = t.gradient(step, b, flag, lossScale)
	}
	return r, scale, lossScale, cmp.Or(err, r.check(b))
}

func isFinite(x float64) bool { return x*0 == 0 }

// gradient leaves the updater with the global batch's gradient, but for a factor, which it returns.
func (t *Trainer) gradient(step int64, b Batch, flag bool, lossScale float32) (r StepResult, scale float64, err error) {
	var squares [ir.Frozen]float64
	if t.model.layout.Split {
		r, squares, err = t.splitGradient(step, b, flag, lossScale)
	} else if err = t.updater.Reduce(t.totals, t.backward(step, b, flag, lossScale)); err == nil {
		totals := t.totals
		r.Flag, r.Sums = totals[totalFlag] > 0, Sums{
			Rows: int64(totals[totalRows]), Loss: float64(totals[totalLoss]), Correct: int64(totals[totalCorrect]),
			Targets: int64(totals[totalTargets]), Weight: float64(totals[totalWeight]),
		}
		if t.shared != nil {
			t.shared.Expect(t.optimizer.update(step, float32(r.gradientScale(lossScale))))
		}
		squares, err = t.updater.Squares()
		err = cmp.Or(err, t.checkMarks())
		squares[ir.Trained] += t.tables.squares(t.model)
	}
	scale = r.gradientScale(lossScale)
	// The second term is zero if every statistic is finite.
	r.GradNorm = scale*math.Sqrt(squares[ir.Trained]) + 0*squares[ir.Running]
	return r, scale, err
}

// gradientScale returns the factor that the passes' gradient lacks. They divided by the rows, since the loss's own
// denominator was not yet known.
func (r StepResult) gradientScale(lossScale float32) float64 {
	if r.Weight > 0 {
		return float64(r.Rows) / r.Weight / float64(lossScale)
	}
	return 0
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
	case !isFinite(r.Loss):
		return fmt.Errorf("the loss is %w (%v); %s", ErrNotFinite, r.Loss, advice)
	case !isFinite(r.GradNorm):
		return fmt.Errorf("the gradient is %w (%v); %s", ErrNotFinite, r.GradNorm, advice)
	case r.Rows != int64(b.Total) && b.Rows > 0:
		return fault.Inputf("the ranks brought %d rows to a global batch whose Total is %d", r.Rows, b.Total)
	}
	return nil
}

// backward computes this rank's share of the gradient and its totals, and starts the reduction of every bucket but the
// last. It sums the sparse gradients at once.
func (t *Trainer) backward(step int64, b Batch, flag bool, lossScale float32) error {
	m := t.model
	var sums Sums
	passes := min(t.optimizer.MicroBatches, b.Rows)
	if t.sum != nil { // the other ranks wait for this one in each pass, even if it has no rows
		passes = t.optimizer.MicroBatches
	}
	t.tables.reset()
	if err := t.updater.Begin(passes == 0); err != nil {
		return err
	}
	for i := range passes {
		for rest, first := m.microBatch(b, i, passes), i == 0; ; first = false {
			n := rest.Rows
			if t.sum == nil {
				n = m.passRows(rest.X, n)
			}
			part, last := m.rowsOf(rest, 0, n), n == rest.Rows
			t.enterPass(step, part, first, last && i == passes-1, lossScale)
			if err := m.score(training, part, &sums); err != nil {
				return err
			} else if last {
				break
			}
			rest = m.rowsOf(rest, n, rest.Rows)
		}
	}
	totals := t.totals
	clear(totals)
	totals[totalLoss], totals[totalRows], totals[totalCorrect] = float32(sums.Loss), float32(sums.Rows),
		float32(sums.Correct)
	totals[totalTargets], totals[totalWeight] = float32(sums.Targets), float32(sums.Weight)
	totals[totalUntouched] = sparse.Untouched
	if flag {
		totals[totalFlag] = 1
	}
	return t.tables.sum(t.reducer)
}

// microBatch returns the rows of one of a step's micro-batches. The later ones take the remainder.
func (m *Model) microBatch(b Batch, pass, passes int) Batch {
	start := func(pass int) int { return pass*(b.Rows/passes) + max(pass-passes+b.Rows%passes, 0) }
	return m.rowsOf(b, start(pass), start(pass+1))
}

// enterPass sets the frame for some rows of a step, which may be its first or its last.
func (t *Trainer) enterPass(step int64, b Batch, first, last bool, lossScale float32) {
	m := t.model
	m.frame = ops.Frame{
		Step: step, Weight: float64(m.lossesOf(b)) / float64(max(b.Total, 1)), Accumulate: !first, Last: last,
		Sum: t.sum, Total: b.Total, Sparse: t.tables.gradients, Training: true,
		Precision: cuda.Precision(t.optimizer.Precision), LossScale: lossScale,
	}
	if last && t.reducer != nil && !t.shared.Direct() {
		m.frame.Reducer = t.reducer
	}
}
