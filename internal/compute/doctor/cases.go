package doctor

import (
	"math/rand/v2"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model"
)

// A Case is a small model that is trained for a few steps on both the GPU and the CPU.
type Case struct {
	Name      string
	config    model.Config
	optimizer model.Optimizer
	// tokens, unless it is 0, makes the inputs whole numbers below it. classes does that for the targets.
	tokens, classes int
}

// Cases launch every kernel between them, at odd sizes.
func Cases() []Case {
	seq := model.Sequential
	built := func(spec model.Spec, outputs int) model.Layer {
		net, _ := spec.Build(outputs) // a test shows that these are right
		return net
	}
	// A larger epsilon keeps Adam from magnifying the rounding of a gradient that should be zero.
	adam := model.Optimizer{Kind: "adamw", WeightDecay: 0.1, Epsilon: 1e-3}
	sgd := model.Optimizer{Kind: "sgd", LearningRate: 0.01, Momentum: 0.9, WeightDecay: 0.01, ClipNorm: 0.5}
	mlp := model.Config{
		Inputs: 37, Loss: model.CrossEntropy(), Net: seq(model.Linear(70), model.GELU(), model.Dropout(0.2),
			model.Linear(33), model.Tanh(), model.Linear(5)),
	}
	largest := model.LayerFunc(func(_ *model.Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.Max(x, 2)
	})
	cases := []Case{
		{"dense layers, dropout and AdamW", mlp, adam, 0, 5},
		{"one logit, in two passes a step",
			model.Config{Inputs: 3, Net: built(model.Spec{Arch: "mlp:40"}, 1), Loss: model.BinaryCrossEntropy()},
			model.Optimizer{Kind: "sgd", LearningRate: 0.1, MicroBatches: 2}, 0, 2},
		{"softmax, maximum and squared error", model.Config{Inputs: 9, Loss: model.SquaredError(),
			Net: seq(model.Linear(41), model.RMSNorm(), model.Softmax(), model.Columns(1, 37), model.Reshape(9, 4),
				largest, model.LogSoftmax())}, sgd, 0, 0},
		{"an LSTM and a GRU", model.Config{Inputs: 5, Loss: model.SquaredError(),
			Net: seq(model.LSTM(11), model.GRU(7), model.LastStep())}, sgd, 0, 0},
		{"convolution and pooling",
			model.Config{Inputs: 9 * 7 * 4, Loss: model.WeightedCrossEntropy([]float64{1, 2, 0.5}, 0.1), Net: seq(
				model.Reshape(9, 7, 4), model.Conv2D{Out: 6, Kernel: 3, Padding: 1, Groups: 2}, model.ReLU(),
				model.MaxPool2D(3, 2, 1),
				model.Conv2D{Out: 4, Kernel: 2}, model.AvgPool2D(2, 1, 1), model.Flatten(), model.Linear(3))}, sgd, 0,
			3},
		{"a ResNet with BatchNorm", model.Config{Inputs: 6 * 5 * 3, Loss: model.CrossEntropy(),
			Net: built(model.Spec{Arch: "resnet:8", Activation: "gelu", Shape: []int{6, 5, 3}}, 4)}, sgd, 0, 4},
		{
			"a GPT", model.Config{
				Inputs: 35, Loss: model.CrossEntropy(), Net: built(model.Spec{Arch: "gpt:1,36,3,40"}, 43),
			}, adam, 43, 43,
		},
		{
			"graph convolution", model.Config{
				Inputs: 13 * 5, Loss: model.CrossEntropy(),
				Net: built(model.Spec{Arch: "gnn:7", Shape: []int{13, 5}}, 3),
			}, sgd, 0, 3,
		},
	}
	// With these sizes the plain kernels take the place of the fused ones.
	llama := model.Config{
		Inputs: 90, Sequences: 1, Loss: model.CrossEntropy(),
		Net: built(model.Spec{Arch: "llama:layers=1,width=12,heads=2,kv_heads=1,hidden=20"}, 401),
	}
	cases = append(cases, Case{"a Llama on packed examples, and its KV cache", llama, adam, 401, 401},
		Case{"a BERT with a loss across rows", model.Config{
			Inputs: 14, Sequences: 2, Loss: model.InBatchCosine(2),
			Net: built(model.Spec{Arch: "bert:layers=1,width=16,heads=2,vocab=43,embed=mean", Dropout: 0.1}, 1),
		}, sgd, 43, 0},
		Case{"several heads", model.Config{Inputs: 5, Net: model.Linear(7), Loss: model.HeadsLoss([]model.Head{
			{Loss: "cross_entropy", Outputs: 3}, {Loss: "poisson", Outputs: 1}, {Loss: "multi_label", Outputs: 1},
			{Loss: "quantile", Outputs: 2, Quantiles: []float64{0.2, 0.7}},
		}, false)}, sgd, 0, 2})
	adam.Precision, llama.Inputs = "bf16", 21
	llama.Net = built(model.Spec{Arch: "llama:layers=2,width=32,heads=2,kv_heads=1,hidden=48"}, 43)
	cases = append(cases, Case{"a Llama in bf16", llama, adam, 43, 43})
	for _, sgd.Precision = range []string{"tf32", "bf16", "fp16"} {
		cases = append(cases, Case{"products in " + sgd.Precision, mlp, sgd, 0, 5})
	}
	return cases
}

func (c Case) batch(m *model.Model, rows int, seed uint64) model.Batch {
	r := rand.New(rand.NewPCG(seed, 1))
	draw := func(n, below int) []float32 {
		values := make([]float32, n)
		for i := range values {
			if values[i] = float32(r.NormFloat64()); below > 0 {
				values[i] = float32(r.IntN(below))
			}
		}
		return values
	}
	b := model.Batch{X: draw(rows*c.config.Inputs, c.tokens), Y: draw(rows*m.Targets(), c.classes), Rows: rows}
	if c.tokens > 0 && c.classes > 0 {
		b.Y[1] = model.Ignore
	}
	for row := 0; row < rows && c.config.Sequences > 0; row++ { // each row is shorter than the one before
		b.X[(row+1)*c.config.Inputs-1-row] = -1
	}
	return b
}
