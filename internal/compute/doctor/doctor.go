// Package doctor compares a GPU's results with the CPU's, and times it.
package doctor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gyre/gyre/model"
)

// Check returns the largest relative difference between the two, and an error if that is more than rounding.
func (c Case) Check() (gap float64, err error) {
	most := 2e-3
	if c.optimizer.Precision != "" {
		most = 0.05
	}
	got, err := c.run(true)
	if err != nil {
		return 0, err
	}
	want, err := c.run(false)
	if err != nil {
		return 0, err
	}
	for i, what := range []string{"losses", "changes of the weights", "predictions"} {
		var apart, whole float64
		for j, v := range want[i] {
			apart, whole = apart+math.Pow(float64(got[i][j]-v), 2), whole+math.Pow(float64(v), 2)
		}
		if gap = max(gap, math.Sqrt(apart/whole)); !(gap <= most) {
			return gap, fmt.Errorf("the %s differ from the CPU's by %.2g of their size", what, gap)
		}
	}
	return gap, nil
}

// run takes enough steps for a graph to be captured and replayed, and then one of a single row.
func (c Case) run(gpu bool) (results [3][]float32, err error) {
	if c.config.GPU = gpu; !gpu {
		c.optimizer.Precision = ""
	}
	m, err := model.New(c.config)
	if err != nil {
		return results, err
	}
	defer m.Close()
	weights := func() (all []float32) {
		for _, p := range m.Params() {
			all = append(all, p.Data...)
		}
		return all
	}
	before := weights()
	var reducer model.Reducer
	if m.GathersRows() {
		reducer = alone{}
	}
	trainer, err := model.NewTrainer(m, c.optimizer, reducer)
	if err == nil && reducer != nil { // a rank with no rows has a kernel of its own, and then finds that none had any
		_, _ = trainer.Step(0, model.Batch{Total: 1}, false)
	}
	for step, rows := range []int{5, 5, 5, 1} {
		var r model.StepResult
		if err == nil {
			r, err = trainer.Step(int64(step), c.batch(m, rows, uint64(step)), false)
		}
		results[0] = append(results[0], float32(r.Mean()), float32(r.Targets), float32(r.GradNorm))
	}
	if err != nil {
		return results, err
	}
	b := c.batch(m, 3, 9)
	sums, err := m.Evaluate(b)
	results[0], results[1], results[2] = append(results[0], float32(sums.Mean())), weights(),
		make([]float32, b.Rows*m.Outputs())
	for i, w := range before {
		results[1][i] -= w
	}
	if err = cmp.Or(err, m.Predict(results[2], b.X, b.Rows)); err != nil || c.tokens == 0 || c.classes == 0 {
		return results, err
	}
	var text model.Sequence
	_, err = m.Extend(&text, []int{3, 1, 4})
	next, nextErr := m.Advance([]*model.Sequence{&text}, []int{1})
	results[2] = append(results[2], next...)
	return results, cmp.Or(err, nextErr)
}

// alone is the Reducer of a rank that has no peer.
type alone struct{}

func (alone) Start([]float32)     {}
func (alone) Wait() error         { return nil }
func (alone) Sum([]float64) error { return nil }

// TimedRows is the batch of the step that TimeStep times.
const TimedRows = 256

// TimeStep returns the median time of a step of Adam on the benchmark's "tabular" model.
func TimeStep(gpu bool) (time.Duration, error) {
	const leastSteps, turn = 5, 200 * time.Millisecond
	net, _ := model.Spec{Arch: "mlp:256,256"}.Build(10)
	c := Case{config: model.Config{Inputs: 64, Net: net, Loss: model.CrossEntropy(), GPU: gpu}, classes: 10}
	m, err := model.New(c.config)
	if err != nil {
		return 0, err
	}
	defer m.Close()
	trainer, err := model.NewTrainer(m, model.Optimizer{}, nil)
	var times []time.Duration
	for b, first := c.batch(m, TimedRows, 0), time.Now(); err == nil &&
		(len(times) < leastSteps || time.Since(first) < turn); {
		began := time.Now()
		_, err = trainer.Step(int64(len(times)), b, false)
		times = append(times, time.Since(began))
	}
	if slices.Sort(times); err != nil {
		return 0, err
	}
	return times[len(times)/2], nil
}
