package model

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// errDiffers is wrapped by the error of a GPU that does not compute what the CPU does.
var errDiffers = errors.New("the GPU's first pass differs from the CPU's")

// verifiedPlans has a hash of each plan and precision that this process's GPU has got right. A worker builds its model
// anew after each failure of a peer, and is not held up by the same check again.
var verifiedPlans sync.Map

// verify compares the loss and the gradient of a few rows with the CPU's, in float32 and in the trainer's precision.
func (t *Trainer) verify(step int64, b Batch) error {
	const mostRows, mostTokens = 4, 512
	m, precision := t.model, cmp.Or(t.optimizer.Precision, "float32")
	rows := min(b.Rows, mostRows, m.chunk)
	for m.config.Sequences > 0 && rows > 1 && m.tokensOf(b.X[:rows*m.config.Inputs]) > mostTokens {
		rows--
	}
	p, err := m.plan(planKey{rows: minRows, mode: training})
	if err != nil {
		return err
	}
	key := sha256.Sum256([]byte(precision + p.String()))
	if _, done := verifiedPlans.Load(key); done {
		return nil
	} else if err := m.backend.Sync(false); err != nil {
		return err
	}
	c := gpuCheck{Trainer: t, step: step, batch: m.rowsOf(b, 0, rows)}
	if c.want, err = c.onCPU(m.weights); err != nil || !isFinite(c.want.loss+c.want.norm()) { // the step will say so
		return err
	}
	if err = c.inFloat32(); err == nil && precision != "float32" {
		err = c.rounded(cuda.Precision(precision))
	}
	if err == nil {
		verifiedPlans.Store(key, true)
	}
	return err
}

// A gpuCheck has some rows, and what the CPU makes of them.
type gpuCheck struct {
	*Trainer
	step  int64
	batch Batch
	want  passResult
}

type passResult struct {
	loss      float64
	gradients []float32
}

func (r passResult) norm() float64 { return distance(r.gradients, nil) }

// distance is Euclidean. A nil b is all zeros.
func distance(a, b []float32) float64 {
	var squares float64
	for i, v := range a {
		if b != nil {
			v -= b[i]
		}
		squares += float64(v) * float64(v)
	}
	return math.Sqrt(squares)
}

func (c *gpuCheck) pass(on ir.Backend, u ir.Updater, precision cuda.Precision, lossScale float32) (passResult, error) {
	m, own := c.model, c.model.backend
	defer func() { m.backend, m.plansForGPU = own, true }()
	var sums Sums
	m.backend, m.plansForGPU = on, on == own
	m.frame = ops.Frame{Step: c.step, Weight: 1, LossScale: lossScale, Precision: precision, Training: true}
	if err := cmp.Or(u.Begin(false), m.score(training, c.batch, &sums)); err != nil {
		return passResult{}, err
	}
	gradients, err := u.Gradients()
	if err == nil && lossScale != 1 { // the statistics of BatchNorm, which follow, are not scaled
		trained := gradients[:m.layout.Ends[ir.Trained]]
		kernel.Scale(trained, trained, 1/lossScale)
	}
	return passResult{sums.Loss, gradients}, err
}

func (c *gpuCheck) onCPU(weights []float32) (passResult, error) {
	host := cpu.New(weights, runtime.GOMAXPROCS(0))
	defer host.Close()
	updater, _ := host.NewUpdater(&c.model.layout, nil, nil, nil)
	r, err := c.pass(host, updater, "", 1)
	r.gradients = slices.Clone(r.gradients)
	return r, err
}

func (c *gpuCheck) inFloat32() error {
	// A ReLU or a maximum on the edge may go either way, which the slack allows for.
	const slack, floor, advice = 0.05, 1e-3, "run `gyre doctor`, and train on the CPU meanwhile"
	got, err := c.pass(c.model.backend, c.updater, "", 1)
	if err != nil {
		return err
	} else if want := c.want.loss; !(math.Abs(got.loss-want) <= slack/5*math.Abs(want)+floor) {
		return fmt.Errorf("%w: its loss is %g, not %g; %s", errDiffers, got.loss, want, advice)
	} else if wrong := c.wrongGradient(c.gaps(got), slack, floor, nil); wrong != "" {
		return fmt.Errorf("%w: %s; %s", errDiffers, wrong, advice)
	}
	return nil
}

// rounded checks a lower precision. How far rounding moves a gradient depends on the model: in a deep network with
// BatchNorm, or where it flips one of a few ReLUs, it may be as far as the gradient is long. So a gradient that is off
// still passes if the CPU's moves half as far when the weights change by a little more than rounding.
func (c *gpuCheck) rounded(precision cuda.Precision) error {
	const slack, floor, mostNudges, advice = 0.1, 3e-3, 8, "run `gyre doctor`, and use another precision meanwhile"
	scale := c.scaler.scale()
	got, err := c.pass(c.model.backend, c.updater, precision, scale)
	for err == nil && scale > 1 && !isFinite(got.norm()) && isFinite(got.loss) { // as a step does
		scale /= 2
		got, err = c.pass(c.model.backend, c.updater, precision, scale)
	}
	if err != nil {
		return err
	} else if want := c.want.loss; !(math.Abs(got.loss-want) <= slack*(math.Abs(want)+1)) {
		return fmt.Errorf("%w: in %s its loss is %g, not %g; %s", errDiffers, precision, got.loss, want, advice)
	}
	gaps := c.gaps(got)
	excused := make([]float64, len(gaps))
	for nudge := 0; ; nudge++ {
		wrong := c.wrongGradient(gaps, slack, floor, excused)
		if wrong == "" {
			return nil
		} else if nudge == mostNudges {
			return fmt.Errorf("%w: in %s %s; %s", errDiffers, precision, wrong, advice)
		}
		moved, err := c.onCPU(nudged(c.model.weights, precision, nudge))
		if err != nil {
			return err
		}
		for i, gap := range c.gaps(moved) {
			excused[i] = max(excused[i], 2*gap)
		}
	}
}

// nudged returns the weights, each moved up or down by about the last bit of a precision. An odd n mirrors the one
// before it, so that a ReLU on the edge flips in one of the two.
func nudged(weights []float32, precision cuda.Precision, n int) []float32 {
	step := float32(0x1p-9)
	if precision == cuda.BF16 {
		step = 0x1p-7
	}
	out, signs := kernel.Floats(len(weights)), rand.NewPCG(uint64(n/2), 0)
	for i, w := range weights {
		out[i] = w + w*step*float32(int((signs.Uint64()^uint64(n))&1)*2-1)
	}
	return out
}

// gaps returns how far each tensor's gradient is from the CPU's.
func (c *gpuCheck) gaps(got passResult) (gaps []float64) {
	ours := c.model.views(got.gradients, ir.OfGradients, "")
	for i, theirs := range c.model.views(c.want.gradients, ir.OfGradients, "") {
		gaps = append(gaps, distance(theirs.Data, ours[i].Data))
	}
	return gaps
}

// wrongGradient describes the first tensor whose gap is too wide, or returns "". A gap may be the sum of slack times
// the tensor's gradient, floor times the whole gradient, and what is excused.
func (c *gpuCheck) wrongGradient(gaps []float64, slack, floor float64, excused []float64) string {
	m, x := c.model, c.batch.X
	// BatchNorm turns rows that are all alike into zeros, give or take the rounding, on which a ReLU then decides.
	if m.layout.Ends[ir.Running] > m.layout.Ends[ir.Trained] &&
		slices.Equal(x[m.config.Inputs:], x[:len(x)-m.config.Inputs]) {
		return ""
	}
	floor *= c.want.norm() + 1
	for i, tensor := range m.views(c.want.gradients, ir.OfGradients, "") {
		norm := distance(tensor.Data, nil)
		most := slack*norm + floor
		if excused != nil {
			most += excused[i]
		}
		if !(gaps[i] <= most) {
			return fmt.Sprintf("the gradient of %s, of norm %.3g, is off by %.3g", tensor.Name, norm, gaps[i])
		}
	}
	return ""
}
