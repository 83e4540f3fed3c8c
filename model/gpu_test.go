package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/model/internal/ops"
)

// onGPU returns a model like m, with its weights.
func onGPU(t *testing.T, config model.Config, m *model.Model) *model.Model {
	config.GPU = true
	twin := newModel(t, config)
	for i, p := range twin.Params() {
		copy(p.Data, m.Params()[i].Data)
	}
	return twin
}

func TestGPUAgreesOnEveryLayer(t *testing.T) {
	if testenv.OnGPU(t) {
		checkLayersOnGPU(t, func(twin) bool { return true })
	}
}

func checkLayersOnGPU(t *testing.T, wanted func(twin) bool) {
	long := twin{shape: []int{261, 4}, net: model.Attention(2), torch: "attention in two blocks"}
	for _, c := range slices.DeleteFunc(append(twins(), long), func(c twin) bool { return !wanted(c) }) {
		for _, rows := range []int{1, 3} {
			t.Run(fmt.Sprint(c.torch, " of ", rows), func(t *testing.T) {
				cpu, b := c.start(t, rows, 1)
				gpu := onGPU(t, c.config(), cpu)
				wantClose(t, "the outputs", predict(t, gpu, b.X, rows), predict(t, cpu, b.X, rows))
				ours, theirs := newTrainer(t, gpu, probe, nil), newTrainer(t, cpu, probe, nil)
				got, want := step(t, ours, 0, b), step(t, theirs, 0, b)
				if !near(got.Mean(), want.Mean(), 1e-5) || !near(got.GradNorm, want.GradNorm, 1e-4) ||
					got.Correct != want.Correct || got.Targets != want.Targets {
					t.Errorf("got %+v, want %+v", got, want)
				}
				tensors := slices.Concat(theirs.State(), cpu.Params())
				for i, tensor := range slices.Concat(ours.State(), gpu.Params()) {
					wantClose(t, tensor.Name, tensor.Data, tensors[i].Data)
				}
			})
		}
	}
}

func gpuMLP(t *testing.T, gpu bool) *model.Model {
	return newModel(t, model.Config{
		Inputs: 9, Net: model.Sequential(model.Linear(20), model.Tanh(), model.Dropout(0.1), model.Linear(2)),
		Loss: model.SquaredError(), GPU: gpu,
	})
}

func allValues(tensors ...[]model.Tensor) []float32 { return flatten(slices.Concat(tensors...)) }

// A replayed graph, a first launch and a state that has been to the host and back all give the same bits.
func TestGPURunsRepeatAndResume(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for _, precision := range []string{"float32", "tf32", "bf16", "fp16"} {
		o, m := model.Optimizer{Precision: precision, MicroBatches: 2}, gpuMLP(t, true)
		unbroken := newTrainer(t, m, o, nil)
		var state []model.Tensor
		for n := range int64(5) {
			b, fresh := batch(uint64(n), 8, 9, 2), gpuMLP(t, true)
			step(t, unbroken, n, b)
			resumed := newTrainer(t, fresh, o, nil)
			live := slices.Concat(fresh.Params(), resumed.State())
			for i, tensor := range state {
				copy(live[i].Data, tensor.Data)
			}
			step(t, resumed, n, b)
			fresh.Close() // which brings the views up to date
			state = live
		}
		wantSameBits(t, precision, allValues(state), allValues(m.Params(), unbroken.State()))
	}
}

// With a gradient that both compute exactly, a step gives the CPU's bits.
func TestGPUOptimizersGiveTheCPUsBits(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for _, o := range []model.Optimizer{
		{WeightDecay: 0.1}, {Kind: "adamw", WeightDecay: 0.1}, {Kind: "sgd", Momentum: 0.9, WeightDecay: 0.1},
	} {
		var results [][]float32
		for _, gpu := range []bool{false, true} {
			linear := model.LossFunc(50, func(_ *model.Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
				return gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(out, y)), 1)
			})
			m := newModel(t, model.Config{
				Inputs: 50, Net: model.Sequential(model.Reshape(1, 50), model.Positions(1), model.Reshape(50)),
				Loss: linear, GPU: gpu,
			})
			trainer := newTrainer(t, m, o, nil)
			for n := range int64(4) {
				step(t, trainer, n, batch(uint64(n), 2, 50, 50))
			}
			results = append(results, allValues(m.Params(), trainer.State()))
		}
		wantSameBits(t, o.Kind, results[1], results[0])
	}
}

func TestGPUTakesAnOverflowingStepAgain(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	b := batch(1, 4, 9, 2)
	b.Y[0] = 1000
	trainer := newTrainer(t, gpuMLP(t, true), model.Optimizer{Precision: "fp16"}, nil)
	got, want := step(t, trainer, 0, b), step(t, newTrainer(t, gpuMLP(t, false), model.Optimizer{}, nil), 0, b)
	state := trainer.State()
	if scale := state[len(state)-1]; !near(got.GradNorm/want.GradNorm, 1, 0.01) || scale.Name != model.LossScale ||
		scale.Data[0] != 256 {
		t.Errorf("got %+v with %v, want %+v", got, scale, want)
	}
	state[len(state)-1].Data[1] = 1999
	if step(t, trainer, 1, batch(1, 4, 9, 2)); state[len(state)-1].Data[0] != 512 {
		t.Errorf("after 2,000 steps the scale is %v", state[len(state)-1].Data)
	}
}

func TestGPURefusals(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	wantRefused := func(err error, part string) {
		if t.Helper(); !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want bad input with %q", err, part)
		}
	}
	sparse := model.LayerFunc(func(_ *model.Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.Sparsemax(x)
	})
	_, err := model.New(model.Config{
		Inputs: 2, Net: model.Sequential(model.Linear(2), sparse), Loss: model.SquaredError(), GPU: true,
	})
	wantRefused(err, `node "Sparsemax`)
	wantRefused(err, "has no GPU kernel")

	m := newModel(t, model.Config{Inputs: 2, Net: model.Embedding(5, 3), GPU: true})
	wantRefused(m.Predict(make([]float32, 12), []float32{0, 1, 2, 5}, 2), "row 1 of the batch has the id 5")
	predict(t, m, []float32{0, 1, 2, 4}, 2)
}

func TestGPUCheckAllowsOneRowOfBatchNorm(t *testing.T) {
	if testenv.OnGPU(t) {
		net := model.Sequential(model.Linear(64), model.BatchNorm(), model.ReLU(), model.Linear(2))
		m := newModel(t, model.Config{Inputs: 3, Net: net, Loss: model.CrossEntropy(), GPU: true})
		if r := step(t, newTrainer(t, m, probe, nil), 0, batch(1, 1, 3, 1)); r.Rows != 1 {
			t.Errorf("got %+v", r)
		}
	}
}

// firstStep builds a model on the GPU, as each generation of a job does, and takes a step.
func firstStep(t *testing.T, c model.Config, precision string, b model.Batch) error {
	c.GPU = true
	m := newModel(t, c)
	defer m.Close()
	_, err := newTrainer(t, m, model.Optimizer{Precision: precision}, nil).Step(0, b, false)
	return err
}

func TestGPUCheckComparesRoundedGradientsOnce(t *testing.T) {
	if !testenv.OnGPU(t, "GYRE_DOUBLE_WRONG=") {
		return
	}
	b := batch(1, 4, 9, 1)
	for _, precision := range []string{"tf32", "bf16", "fp16"} {
		try := func(arch, wrong string) error {
			t.Setenv("GYRE_DOUBLE_WRONG", wrong)
			return firstStep(t, classifier(t, 9, model.Spec{Arch: arch}), precision, b)
		}
		if err := errors.Join(try("mlp:64", ""), try("mlp:64", "roundedGradients")); err != nil {
			t.Errorf("a model that has passed: %v", err)
		}
		for range 2 {
			if err := try("mlp:65", "roundedGradients"); !strings.Contains(fmt.Sprint(err),
				"in "+precision+" the gradient of") {
				t.Errorf("in %s another model got %v", precision, err)
			}
		}
	}
}

// Rounding alone moves the gradients of these by much more than a tenth.
func TestGPUCheckAllowsForRounding(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for seed := range 40 {
		block := []model.Layer{model.Linear(4 + seed), model.BatchNorm(), model.ReLU()}
		net := model.Sequential(append(slices.Repeat(block, 1+seed%8), model.Linear(2))...)
		c := model.Config{Inputs: 9, Net: net, Loss: model.CrossEntropy(), Seed: uint64(seed)}
		if err := firstStep(t, c, []string{"bf16", "bf16", "fp16"}[seed%3], batch(uint64(seed), 4, 9, 1)); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestGPUComputesLogitsInChunks(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	defer func(before int) { ops.DeviceLogits = before }(ops.DeviceLogits)
	ops.DeviceLogits = 1 // so that a pass has two whole chunks and a part of one
	const classes, length, rows = 1000, 15, 20
	gpt, err := model.Spec{Arch: "gpt:layers=1,width=8,heads=2,context=15"}.Build(classes)
	if err != nil {
		t.Fatal(err)
	}
	b := model.Batch{Rows: rows}
	for i := range rows * length {
		b.X, b.Y = append(b.X, float32(i*7%classes)), append(b.Y, float32(i*13%classes))
	}
	b.Y[3], b.Y[140] = model.Ignore, model.Ignore
	for name, net := range map[string]model.Layer{
		"tied": gpt, "with a bias": model.Sequential(model.Embedding(classes, 8), model.Linear(classes)),
	} {
		t.Run(name, func(t *testing.T) {
			config, o := model.Config{Inputs: length, Net: net, Loss: model.CrossEntropy()}, probe
			o.MicroBatches = 2
			cpu := newModel(t, config)
			gpu := onGPU(t, config, cpu)
			ours, theirs := newTrainer(t, gpu, o, nil), newTrainer(t, cpu, o, nil)
			for n := range int64(2) {
				got, want := step(t, ours, n, b), step(t, theirs, n, b)
				if !near(got.Mean(), want.Mean(), 1e-5) || !near(got.GradNorm, want.GradNorm, 1e-4) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			}
			wantClose(t, "the state", allValues(ours.State(), gpu.Params()), allValues(theirs.State(), cpu.Params()))
			got, want := evaluate(t, gpu, b), evaluate(t, cpu, b)
			if !near(got.Mean(), want.Mean(), 1e-5) || got.Correct != want.Correct || got.Targets != want.Targets {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

// The simulated card is too small for these passes. So they get as far as asking for memory, and say their rows.
func TestGPUTakesManyRowsOfGPT2sLogits(t *testing.T) {
	if !testenv.OnGPU(t, "GYRE_DOUBLE_WRONG=") {
		return
	}
	const length, rows = 1024, 64
	net, err := model.Spec{Arch: "gpt:layers=1,width=8,heads=1,context=1024"}.Build(50257)
	if err != nil {
		t.Fatal(err)
	}
	config := model.Config{Inputs: length, Net: net, Loss: model.CrossEntropy(), GPU: true}
	b := model.Batch{X: make([]float32, rows*length), Y: make([]float32, rows*length), Rows: rows}
	_, err = newModel(t, config).Evaluate(b)
	if text := fmt.Sprint(err); !strings.Contains(text, "a pass over 64 rows") || strings.Contains(text, "--batch") {
		t.Errorf("validation got %v", err)
	}
	if e, err := config.Estimate(model.Optimizer{}, rows); err != nil || e.Scratch > 4*rows*length*50257/8 {
		t.Errorf("training needs %+v, %v", e, err)
	}
}
