package model_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/model"
)

func needBF16(t *testing.T) {
	if !kernel.HasBF16() {
		t.Skip("the processor does not multiply bf16 values")
	}
}

// distance returns the norm of got - want, over that of want.
func distance(got, want []float32) float64 {
	var apart, whole float64
	for i, w := range want {
		apart, whole = apart+math.Pow(float64(got[i]-w), 2), whole+math.Pow(float64(w), 2)
	}
	return math.Sqrt(apart / whole)
}

// Each layer goes between two products, where its operands are stored in bf16.
func TestEveryLayerInBF16(t *testing.T) {
	needBF16(t)
	checkEveryLayerInBF16(t, false)
}

func checkEveryLayerInBF16(t *testing.T, gpu bool) {
	for _, c := range twins() {
		if len(c.shape) > 1 {
			c.net = model.Sequential(model.Named("before", model.Linear(c.shape[len(c.shape)-1])), c.net,
				model.Flatten(), model.Named("after", model.Linear(2)))
			c.net = model.Named("wrapped", c.net)
		}
		in := func(precision string, threads int) []float32 {
			m, b := c.start(t, 3, threads)
			defer m.Close()
			if gpu && precision == "bf16" {
				m = onGPU(t, c.config(), m)
				defer m.Close()
			}
			o := probe
			o.Precision = precision
			trainer := newTrainer(t, m, o, nil)
			step(t, trainer, 0, b)
			return flatten(trainer.State())
		}
		// Most of the difference is where rounding turns a ReLU off or changes a maximum.
		got := in("bf16", 1)
		if d := distance(got, in("float32", 1)); !(d > 0 && d < 0.15) {
			t.Errorf("%s: the gradient is %.2g of its norm away from that in float32", c.torch, d)
		}
		wantSameBits(t, c.torch+" on three threads", in("bf16", 3), got)
	}
}

func TestLayoutsInBF16(t *testing.T) {
	needBF16(t)
	const steps = 3
	rounded := smallGPT
	rounded.precision = "bf16"
	want := smallGPT.run(t, model.Layout{}, 1, steps, false)
	for _, a := range []arrangement{
		{model.Layout{}, 1}, {model.Layout{ActivationCheckpointing: true}, 1}, {model.Layout{Zero: 1}, 2},
		{model.Layout{TensorParallel: 2}, 2}, {model.Layout{PipelineParallel: 2}, 2}, {everything, 8},
	} {
		got := rounded.run(t, a.Layout, a.ranks, steps, false)
		for name, values := range want.weights {
			// A key's bias has no gradient but for rounding, and shares its tensor with two that have.
			if d := distance(got.weights[name], values); !(d < 0.05) {
				t.Errorf("%v: %s is %.2g of its norm away from one worker's in float32", a, name, d)
			}
		}
		if !near(got.figures[0][2*steps], want.figures[0][2*steps], 0.01) {
			t.Errorf("%v: the figures are %v, and in float32 %v", a, got.figures[0], want.figures[0])
		}
	}
}

// Whoever changes the weights, the next pass must compute what a new model with those weights does.
func TestPackedWeightsAreNeverStale(t *testing.T) {
	needBF16(t)
	config := classifier(t, 1601, model.Spec{Arch: "mlp:45,70,33"})
	config.Precision, config.Threads, config.Frozen = "bf16", 2, []string{"2"}
	for _, o := range []model.Optimizer{{}, {Kind: "sgd", MicroBatches: 2}} {
		o.Precision, o.LearningRate = "bf16", 0.01
		m := newModel(t, config)
		trainer, n := newTrainer(t, m, o, nil), int64(0)
		live, state := tensors.Weights(m), trainer.State()
		check := func(after string) {
			t.Helper()
			for _, rows := range []int{5, 5, 270} {
				fresh := newModel(t, config)
				other, b := newTrainer(t, fresh, o, nil), batch(uint64(n), rows, config.Inputs, 1)
				if err := tensors.Restore(tensors.View(fresh.Params()), live); err != nil {
					t.Fatal(err)
				}
				restore(other.State(), flatten(state))
				what := fmt.Sprintf("step %d, after %s", n, after)
				wantSameBits(t, what, predict(t, m, b.X, rows), predict(t, fresh, b.X, rows))
				if got, want := step(t, trainer, n, b), step(t, other, n, b); got != want {
					t.Fatalf("%s: got %+v, want %+v", what, got, want)
				}
				for i, p := range fresh.Params() {
					wantSameBits(t, what, live[i].Data, p.Data)
				}
				n++
			}
		}
		negate := func(x []float32) { kernel.Scale(x, x, -1) }
		check("the start")
		for _, w := range tensors.Weights(m) {
			negate(w.Data)
		}
		check("loading")
		held := m.Params()
		check("a call of Params")
		for _, w := range held {
			negate(w.Data)
		}
		check("a write through its tensors")
	}
}

func TestPredictionInBF16(t *testing.T) {
	config := classifier(t, 20, model.Spec{Arch: "mlp:64,64"})
	b, exact := batch(1, 9, 20, 1), newModel(t, config)
	want := predict(t, exact, b.X, b.Rows)
	config.Precision = "bf16"
	m := newModel(t, config)
	got := predict(t, m, b.X, b.Rows)
	if d := distance(got, want); d > 0.02 || d > 0 != kernel.HasBF16() {
		t.Errorf("the outputs are %.2g of their norm away from those in float32", d)
	}
	wantSameBits(t, "a row alone", predict(t, m, b.X[:20], 1), got[:3])
	if got, want := evaluate(t, m, b).Loss, evaluate(t, exact, b).Loss; !near(got, want, 0.01) {
		t.Errorf("the loss is %v, and in float32 %v", got, want)
	}
	config.Precision = "fp16"
	_, err := model.New(config)
	wantError(t, err, "precision for prediction")
}

// bf16 holds whole numbers only up to 256.
func TestBF16KeepsIDsAndOutputs(t *testing.T) {
	net := model.Sequential(model.Embedding(1000, 8), model.Linear(8), model.GELU(), model.Flatten(), model.Linear(1))
	m := newModel(t, model.Config{Inputs: 1, Net: net, Loss: model.SquaredError(), Precision: "bf16"})
	out := predict(t, m, []float32{996, 997, 998, 999}, 4)
	if len(slices.Compact(slices.Clone(out))) < 4 ||
		!slices.ContainsFunc(out, func(v float32) bool { return math.Float32bits(v)<<16 != 0 }) {
		t.Errorf("got %v", out)
	}
}

func TestBF16SavesMemory(t *testing.T) {
	needBF16(t)
	for arch, shape := range map[string][2]int{"mlp:2048,2048": {256, 784}, "gpt": {8, 256}} {
		net, _ := model.Spec{Arch: arch}.Build(256)
		c := model.Config{Inputs: shape[1], Net: net, Loss: model.CrossEntropy()}
		whole, err := c.Estimate(model.Optimizer{}, shape[0])
		half, halfErr := c.Estimate(model.Optimizer{Precision: "bf16"}, shape[0])
		t.Logf("%s: %+v, and in float32 %+v", arch, half, whole)
		if err := errors.Join(err, halfErr); err != nil || 10*half.Scratch > 6*whole.Scratch ||
			half.Weights < 3*whole.Weights/2 || half.Weights > 21*whole.Weights/10 {
			t.Errorf("%s: the activations should take 40%% less, and the packed weights count; error %v", arch, err)
		}
	}
}

func TestSteadyBF16StepDoesNotAllocate(t *testing.T) {
	config := classifier(t, 20, model.Spec{Arch: "mlp:1600,64", Dropout: 0.1})
	config.Threads = 2
	trainer, b := newTrainer(t, newModel(t, config), model.Optimizer{Precision: "bf16"}, nil), batch(1, 8, 20, 1)
	for range 10 { // until each thread has grown its scratch memory
		step(t, trainer, 0, b)
	}
	if allocs := testing.AllocsPerRun(10, func() { _, _ = trainer.Step(0, b, false) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
