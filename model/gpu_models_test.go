package model_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/head"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

// wantLikeCPU takes three steps on both, the last of which replays a graph, and then predicts. The GPU's precision is
// c's. No figure, gradient or output may be further from the CPU's than a share of their norm.
func wantLikeCPU(t *testing.T, c model.Config, batchFor func(*model.Model) model.Batch, most float64) {
	t.Helper()
	exact := c
	exact.Precision = ""
	cpu := enlarged(t, exact)
	gpu, b := onGPU(t, c, cpu), batchFor(cpu)
	defer gpu.Close()
	run := func(m *model.Model, precision string) (figures, gradients, outputs []float32) {
		o := probe
		o.Precision = precision
		trainer := newTrainer(t, m, o, nil)
		for n := range int64(3) {
			r := step(t, trainer, n, b)
			if figures = append(figures, float32(r.Mean()), float32(r.Weight/float64(r.Targets))); c.Precision == "" {
				figures = append(figures, float32(r.Accuracy()))
			}
		}
		return figures, flatten(trainer.State()), predict(t, m, b.X, b.Rows)
	}
	var got, want [3][]float32
	got[0], got[1], got[2] = run(gpu, c.Precision)
	want[0], want[1], want[2] = run(cpu, "")
	for i, what := range []string{"figures", "gradients", "outputs"} {
		if d := distance(got[i], want[i]); !(d <= most) {
			t.Errorf("the %s are %.2g of their norm away from the CPU's", what, d)
		}
	}
}

// Heads of 8 or 72 values take the fused kernels, and those of 6 the plain ones.
func checkTransformersOnGPU(t *testing.T, precisions ...string) {
	for _, spec := range []model.Spec{
		{Arch: smallQwen}, {Arch: smallQwen, Dropout: 0.2}, {Arch: smallBERT, Dropout: 0.2},
		{Arch: "mistral:layers=1,width=16,heads=2,kv_heads=1,window=70,rope=linear,rope_factor=2"},
		{Arch: "mistral:layers=1,width=12,heads=2,kv_heads=1,window=5", Dropout: 0.2},
		{Arch: "qwen2:layers=1,width=72,heads=1,hidden=16"}, {Arch: "gpt:layers=1,width=16,heads=2,context=200"},
		{Arch: "distilbert:layers=1,width=12,heads=2,vocab=11,context=200", Dropout: 0.1},
	} {
		for _, precision := range precisions {
			t.Run(spec.Arch+" "+precision, func(t *testing.T) {
				c := transformer(t, spec, 200, 1)
				c.Precision = precision
				wantLikeCPU(t, c, func(m *model.Model) model.Batch { return examples(m, c.Inputs, 7, 1, 200, 40) },
					map[string]float64{"": 1e-4, "bf16": 0.15}[precision])
			})
		}
	}
}

func TestGPUAgreesOnTransformers(t *testing.T) {
	if testenv.OnGPU(t) {
		checkTransformersOnGPU(t, "", "bf16")
	}
}

func TestGPUOfAmpereAgreesOnTransformers(t *testing.T) {
	if testenv.OnGPU(t) {
		testenv.HaveCards(t, testenv.UUID(1)+" Ampere 256 0")
		checkTransformersOnGPU(t, "bf16")
	}
}

func TestGPUTrainsOnOneRow(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for _, arch := range []string{smallQwen, "gpt:layers=1,width=12,heads=2,context=20"} {
		c := transformer(t, model.Spec{Arch: arch, Dropout: 0.1}, 20, 0)
		wantLikeCPU(t, c, func(m *model.Model) model.Batch { return examples(m, 20, 20) }, 1e-4)
		c.GPU = true
		one, err := c.Estimate(model.Optimizer{}, 1)
		two, errOfTwo := c.Estimate(model.Optimizer{}, 2)
		if noError(t, errors.Join(err, errOfTwo)); 2*one.Roofline.Operations != two.Roofline.Operations {
			t.Errorf("one row takes %+v, and two %+v", one.Roofline, two.Roofline)
		}
	}
}

func TestGPUAgreesOnImageModels(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for _, arch := range []string{"vit:layers=1,width=16,heads=2,patch=4,image=8", "resnet:8"} {
		c := classifier(t, 8*8*3, model.Spec{Arch: arch, Shape: []int{8, 8, 3}, Activation: "gelu"})
		wantLikeCPU(t, c, func(*model.Model) model.Batch { return batch(1, 4, c.Inputs, 1) }, 1e-3)
	}
}

func TestGPUAgreesOnLoRA(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for kind, precision := range map[string]string{"float32": "", "bf16": "bf16", "q8": "", "q4": ""} {
		t.Run(kind, func(t *testing.T) {
			c := transformer(t, model.Spec{Arch: smallQwen}, 20, 1)
			c.Base, _ = baseOf(t, c, kind)
			c.LoRA, c.Precision = model.LoRA{Rank: 3, Alpha: 1, Dropout: 0.1}, precision
			wantLikeCPU(t, c, func(m *model.Model) model.Batch { return examples(m, 20, 20, 3, 9) },
				map[string]float64{"": 1e-4, "bf16": 0.15}[precision])
		})
	}
}

func TestGPUAgreesOnHeads(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for i, c := range headsCases() {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			outputs, _ := head.Widths(c.Heads)
			wantLikeCPU(
				t,
				model.Config{Inputs: 2, Net: model.Linear(outputs), Loss: model.HeadsLoss(c.Heads, c.Weighted)},
				func(*model.Model) model.Batch { return c.Batch },
				1e-5,
			)
		})
	}
}

// These are the manual's two: a custom layer with a learned gain, and a whole model in plain gorgonia.
func TestGPUAgreesOnGorgoniaGraphs(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	residual := expr(func(b *model.Builder, x node) node {
		h := must(b.Apply("body", model.Sequential(model.Linear(32), model.GELU(), model.Linear(x.Shape()[1])), x))
		return must(gorgonia.Add(x, must(gorgonia.Mul(must(b.Param("gain", model.Fill(0.1))), h))))
	})
	cost := model.LossFunc(1, func(_ *model.Builder, out, y node) (node, error) {
		return gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(out, y)))))
	})
	product := expr(func(b *model.Builder, x node) node {
		return must(gorgonia.Mul(x, matrix(b, "w", gorgonia.Zeroes(), 8, 1)))
	})
	for _, net := range []model.Layer{model.Sequential(residual, model.Linear(1)), product} {
		wantLikeCPU(t, model.Config{Inputs: 8, Net: net, Loss: cost},
			func(*model.Model) model.Batch { return batch(1, 5, 8, 1) }, 1e-5)
	}
}

func TestGPUGathersRowsOfIntegerInputs(t *testing.T) {
	if testenv.OnGPU(t) {
		checkAllGather(t, true)
		checkIdleRank(t, true)
	}
}

func TestGPUStoresEveryLayersActivationsInBF16(t *testing.T) {
	if testenv.OnGPU(t) {
		checkEveryLayerInBF16(t, true)
	}
}

func TestGPUKeepsAKVCache(t *testing.T) {
	if testenv.OnGPU(t) {
		checkKVCache(t, true)
	}
}

// There are more sequences than the GPU keeps caches for, and they go back and forth between it and the CPU.
func TestGPURebuildsACacheThatItLacks(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	c := transformer(t, model.Spec{Arch: "llama:layers=1,width=8,heads=2"}, 16, 0)
	cpu := enlarged(t, c)
	gpu := onGPU(t, c, cpu)
	var mixed, plain []*model.Sequence
	var tokens []int
	for i := range 140 {
		mixed, plain, tokens = append(
			mixed,
			new(model.Sequence),
		), append(
			plain,
			new(model.Sequence),
		), append(
			tokens,
			i%11,
		)
	}
	for turn, m := range []*model.Model{gpu, gpu, cpu, gpu} {
		got, err := m.Advance(mixed, tokens)
		noError(t, err)
		got = slices.Clone(got)
		want, err := cpu.Advance(plain, tokens)
		noError(t, err)
		wantNear(t, fmt.Sprint("turn ", turn), got, want, 1e-4)
		tokens = append(tokens[3:], tokens[:3]...)
	}
}
