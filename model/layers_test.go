package model_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

// A twin is a network, and the expression that makes it in testdata/reference.py.
type twin struct {
	shape     []int // of a row; one length alone is that of a row of tokens
	net       model.Layer
	torch     string
	loss      model.Loss
	torchLoss string
}

const tokens = 11

func twins() []twin { return slices.Concat(layerTwins(), gorgoniaTwins()) }

func layerTwins() []twin {
	seq, relu := model.Sequential, model.ReLU()
	conv := func(h, w, c int, l model.Conv2D) twin {
		return twin{shape: []int{h, w, c}, net: l,
			torch: fmt.Sprintf("nn.Conv2d(%d, %d, %d, %d, %d, groups=%d, bias=%d)",
				c, l.Out, l.Kernel, max(l.Stride, 1), l.Padding, max(l.Groups, 1), map[bool]int{false: 1}[l.NoBias])}
	}
	alone := func(net model.Layer, torch string, shape ...int) twin {
		return twin{shape: shape, net: net, torch: torch}
	}
	attention := func(length, width, heads int) twin {
		return alone(model.Attention(heads), fmt.Sprintf("Attention(%d, %d)", width, heads), length, width)
	}
	same, wide := model.Conv2D{Out: 5, Kernel: 3, Padding: 1}, model.Conv2D{Out: 8, Kernel: 3, Padding: 1}
	language := seq(model.Embedding(tokens, 6), model.Positions(9), model.Attention(2), model.Tied("0.weight"))
	const torchLanguage = "Language(nn.Embedding(11, 6), Positions(9, 6), Attention(6, 2))"
	weights := []float64{1, 2, 0.5, 0, 1, 3, 1, 1, 0.25, 1, 2}
	return []twin{
		conv(7, 5, 3, same),
		conv(1, 1, 1, model.Conv2D{Out: 1, Kernel: 1}),
		conv(6, 9, 1, model.Conv2D{Out: 33, Kernel: 3, NoBias: true}),
		conv(37, 41, 1, same),
		conv(9, 8, 4, model.Conv2D{Out: 6, Kernel: 3, Stride: 2, Padding: 1, Groups: 2}),
		conv(5, 6, 3, model.Conv2D{Out: 6, Kernel: 5, Padding: 2, Groups: 3}),
		conv(8, 8, 5, model.Conv2D{Out: 7, Kernel: 1, Stride: 3}),
		conv(3, 4, 2, model.Conv2D{Out: 3, Kernel: 2, Padding: 3}),
		conv(37, 41, 8, model.Conv2D{Out: 3, Kernel: 4, Stride: 2, Padding: 1}),
		conv(23, 19, 16, model.Conv2D{Out: 16, Kernel: 3, Padding: 1}),
		conv(5, 3, 9, model.Conv2D{Out: 67, Kernel: 3}),
		conv(1, 2, 11, model.Conv2D{Out: 8, Kernel: 3, Padding: 2, NoBias: true}),
		conv(2, 2, 256, model.Conv2D{Out: 256, Kernel: 1}),
		conv(3, 3, 512, model.Conv2D{Out: 512, Kernel: 2, Padding: 1, Groups: 256}),
		conv(14, 14, 8, model.Conv2D{Out: 33, Kernel: 3, Padding: 1}),
		conv(6, 5, 83, model.Conv2D{Out: 83, Kernel: 3, Padding: 1, Groups: 83}),
		conv(8, 7, 19, model.Conv2D{Out: 19, Kernel: 5, Stride: 2, Padding: 2, Groups: 19, NoBias: true}),
		conv(4, 6, 3, model.Conv2D{Out: 3, Kernel: 2, Stride: 3, Padding: 3, Groups: 3}),
		conv(3, 5, 6, model.Conv2D{Out: 4, Kernel: 1, Groups: 2}),
		conv(7, 5, 6, model.Conv2D{Out: 9, Kernel: 1, NoBias: true}),
		conv(41, 37, 8, model.Conv2D{Out: 4, Kernel: 3, Stride: 2}),
		alone(model.MaxPool2D(2, 0, 0), "nn.MaxPool2d(2)", 7, 5, 3),
		alone(model.MaxPool2D(2, 3, 1), "nn.MaxPool2d(2, 3, 1)", 9, 7, 5),
		alone(model.MaxPool2D(3, 2, 1), "nn.MaxPool2d(3, 2, 1)", 6, 9, 17),
		alone(seq(relu, model.MaxPool2D(3, 1, 1), model.MaxPool2D(2, 1, 0)),
			"nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 1, 1), nn.MaxPool2d(2, 1))", 4, 3, 256),
		alone(model.AvgPool2D(3, 2, 1), "nn.AvgPool2d(3, 2, 1)", 5, 8, 3),
		alone(model.AvgPool2D(5, 1, 2), "nn.AvgPool2d(5, 1, 2)", 1, 2, 256),
		alone(model.GlobalAvgPool(), "nn.AdaptiveAvgPool2d(1)", 3, 5, 19),
		alone(seq(model.Flatten(), model.Linear(2)), "nn.Sequential(nn.Flatten(), nn.Linear(135, 2))", 3, 5, 9),
		alone(model.BatchNorm(), "nn.BatchNorm2d(3)", 5, 7, 3),
		alone(model.BatchNorm(), "nn.BatchNorm2d(256)", 3, 7, 256),
		alone(seq(model.LocalBatchNorm(), relu), "nn.Sequential(nn.BatchNorm2d(7), nn.ReLU())", 31, 29, 7),
		alone(seq(same, model.Residual(seq(same, model.BatchNorm(), model.Tanh(), same, model.BatchNorm()), nil), relu,
			model.Residual(seq(same), nil), relu),
			strings.NewReplacer("C", "nn.Conv2d(5, 5, 3, 1, 1)", "B", "nn.BatchNorm2d(5)").
				Replace("nn.Sequential(C, Residual(C, B, nn.Tanh(), C, B), nn.ReLU(), Residual(C), nn.ReLU())"), 6, 5,
			5),
		alone(seq(relu, wide, relu, model.Residual(seq(wide, relu, wide), nil), relu),
			strings.ReplaceAll("nn.Sequential(nn.ReLU(), C, nn.ReLU(), Residual(C, nn.ReLU(), C), nn.ReLU())", "C",
				"nn.Conv2d(8, 8, 3, 1, 1)"), 6, 3, 8),
		alone(seq(relu, model.Residual(seq(model.Conv2D{Out: 4, Kernel: 3, Stride: 2, Padding: 1}),
			model.Conv2D{Out: 4, Kernel: 1, Stride: 2})),
			"nn.Sequential(nn.ReLU(), Residual(nn.Conv2d(3, 4, 3, 2, 1), shortcut=nn.Conv2d(3, 4, 1, 2)))", 7, 6, 3),
		alone(model.LayerNorm(), "nn.LayerNorm(37)", 3, 37),
		alone(model.LayerNorm(), "nn.LayerNorm(512)", 1, 512),
		alone(model.RMSNorm(), "nn.RMSNorm(5, 1e-5)", 3, 5),
		alone(model.RMSNorm(), "nn.RMSNorm(256, 1e-5)", 2, 256),
		alone(model.GELUTanh(), `nn.GELU("tanh")`, 3, 21),
		attention(1, 3, 3), attention(7, 10, 2), attention(71, 9, 1), attention(3, 256, 4), attention(256, 4, 2),
		attention(299, 4, 1),
		alone(seq(model.Residual(seq(model.Tanh()), nil),
			model.Residual(seq(model.LayerNorm(), model.Linear(9), model.GELU(), model.Linear(7)), nil),
			model.RMSNorm()),
			"nn.Sequential(Residual(nn.Tanh()), Residual(nn.LayerNorm(7), nn.Linear(7, 9), nn.GELU(), "+
				"nn.Linear(9, 7)), "+
				"nn.RMSNorm(7, 1e-5))", 5, 7),
		alone(seq(model.GraphConv(5, 3), relu, model.GraphConv(2, 3)),
			"nn.Sequential(GraphConv(7, 5, 3), nn.ReLU(), GraphConv(5, 2, 3))", 13, 7),
		alone(model.LSTM(19), "LSTM(3, 19)", 5, 3), alone(model.GRU(19), "GRU(3, 19)", 5, 3),
		alone(model.LSTM(1), "LSTM(2, 1)", 1, 2), alone(model.GRU(256), "GRU(1, 256)", 2, 1),
		alone(seq(model.GRU(7), model.LSTM(256), model.LastStep()),
			"nn.Sequential(GRU(4, 7), LSTM(7, 256), Graph(lambda x, p: x[:, -1]))", 3, 4),
		alone(model.GraphConv(256, 1), "GraphConv(256, 256, 1)", 3, 256),
		{[]int{7}, language, torchLanguage, model.CrossEntropy(), "nn.CrossEntropyLoss()"},
		{
			[]int{9}, language, torchLanguage, model.WeightedCrossEntropy(nil, 0.2),
			"nn.CrossEntropyLoss(label_smoothing=0.2)",
		},
		{[]int{9}, language, torchLanguage, model.WeightedCrossEntropy(weights, 0.1),
			fmt.Sprintf("nn.CrossEntropyLoss(torch.tensor(%s), label_smoothing=0.1)",
				strings.ReplaceAll(fmt.Sprint(weights), " ", ","))},
		{
			[]int{2}, seq(model.Embedding(tokens, 256), model.Tied("0.weight")), "Language(nn.Embedding(11, 256))",
			model.CrossEntropy(), "nn.CrossEntropyLoss()",
		},
		{ // Three rows of this have their logits in two chunks.
			[]int{87}, seq(model.Embedding(503, 3), model.Tied("0.weight")), "Language(nn.Embedding(503, 3))",
			model.WeightedCrossEntropy(slices.Repeat(weights, 46)[:503], 0.1),
			fmt.Sprintf("nn.CrossEntropyLoss(torch.tensor(%s).repeat(46)[:503], label_smoothing=0.1)",
				strings.ReplaceAll(fmt.Sprint(weights), " ", ",")),
		},
	}
}

func (c twin) config() model.Config {
	if len(c.shape) == 1 {
		return model.Config{Inputs: c.shape[0], Net: c.net, Loss: c.loss}
	}
	size := 1
	for _, length := range c.shape {
		size *= length
	}
	// Positions adds a parameter to the input, and so shows its gradient.
	front := model.Sequential(model.Reshape(1, size), model.Named("0", model.Positions(1)), model.Reshape(c.shape...))
	return model.Config{Inputs: size, Net: model.Sequential(model.Named("", front), c.net), Loss: model.SquaredError()}
}

// start returns the twin's model, with norms that are not the identity, and a batch.
func (c twin) start(t *testing.T, rows, threads int) (*model.Model, model.Batch) {
	config := c.config()
	config.Threads = threads
	m, r := newModel(t, config), rand.New(rand.NewPCG(1, 1))
	for _, p := range m.Params() {
		for i := range p.Data {
			if len(p.Shape) == 1 {
				p.Data[i] += r.Float32() - 0.5
			} else if p.Shape[0] == tokens {
				p.Data[i] /= 4
			}
		}
	}
	b := batch(uint64(rows), rows, config.Inputs, m.Targets())
	for i := 0; len(c.shape) == 1 && i < len(b.X); i++ {
		if b.X[i], b.Y[i] = float32(r.IntN(tokens)), float32(4+r.IntN(tokens-4)); i%3 == 1 {
			b.Y[i] = model.Ignore
		}
	}
	return m, b
}

func TestLayersAgreeWithPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("runs PyTorch")
	}
	command := exec.Command(testenv.Python(t), "testdata/reference.py")
	type question struct {
		model.Batch
		Net, Loss string
		Shape     []int
		Params    []model.Tensor
		m         *model.Model
	}
	var questions []question
	for _, c := range twins() {
		for _, rows := range []int{1, 3} {
			m, b := c.start(t, rows, 1)
			questions = append(questions,
				question{b, c.torch, c.torchLoss, c.shape[:len(c.shape)*min(len(c.shape)-1, 1)], m.Params(), m})
		}
	}
	text, _ := json.Marshal(questions)
	command.Stdin, command.Stderr = bytes.NewReader(text), os.Stderr
	text, err := command.Output()
	var answers []struct {
		Predicted []float32
		Loss      float64
		Values    map[string][]float32
	}
	if err := cmp.Or(err, json.Unmarshal(text, &answers)); err != nil || len(answers) != len(questions) {
		t.Fatal(err)
	}
	for i, q := range questions {
		t.Run(fmt.Sprint(q.Net, " of ", q.Rows), func(t *testing.T) {
			want, trainer := answers[i], newTrainer(t, q.m, probe, nil)
			wantClose(t, "the outputs", predict(t, q.m, q.X, q.Rows), want.Predicted)
			if got := step(t, trainer, 0, q.Batch).Mean(); !near(got, want.Loss, 1e-5) {
				t.Errorf("the loss is %v, want %v", got, want.Loss)
			}
			for _, got := range slices.Concat(trainer.State(), q.Params) {
				if strings.Contains(got.Name, "running_") || strings.Contains(got.Name, "momentum") {
					wantClose(t, got.Name, got.Data, want.Values[got.Name])
				}
			}
		})
	}
}

// wantClose measures errors against the largest value, since a gradient may be small throughout.
func wantClose(t testing.TB, what string, got, want []float32) {
	t.Helper()
	wantNear(t, what, got, want, 1e-7+5e-5*float64(max(slices.Max(want), -slices.Min(want))))
}

func TestEveryLayerAgreesWithFiniteDifferences(t *testing.T) {
	if testing.Short() {
		t.Skip("it is arithmetic on one goroutine")
	}
	for _, c := range twins() {
		t.Run(c.torch, func(t *testing.T) {
			for _, rows := range []int{1, 3} {
				m, b := c.start(t, rows, 1)
				checkSlopes(t, m, b)
			}
		})
	}
}

func TestThreadsChangeNoBitOfAnyLayer(t *testing.T) {
	for _, c := range twins() {
		one, b := c.start(t, 9, 1)
		three, _ := c.start(t, 9, 3)
		wantSameBits(t, c.torch, gradient(t, three, b), gradient(t, one, b))
		wantSameBits(t, c.torch, predict(t, three, b.X, b.Rows), predict(t, one, b.X, b.Rows))
	}
}

func TestOneValueLeavesTheRunningVarianceAlone(t *testing.T) {
	m := newModel(t, model.Config{Inputs: 2, Net: model.BatchNorm(), Loss: model.SquaredError()})
	step(t, newTrainer(t, m, probe, nil), 0, batch(1, 1, 2, 2))
	wantSameBits(t, "the variance", m.Params()[3].Data, []float32{1, 1})
}

func TestTheSidesOfAResidualShareTheirHops(t *testing.T) {
	conv := []model.LayerSpec{{Type: "graph_conv", Out: 2}}
	needs, err := model.Spec{
		Layers: []model.LayerSpec{{Type: "residual", Layers: conv, Shortcut: conv}, conv[0]},
	}.Needs()
	if err != nil || needs.Hops != 2 {
		t.Errorf("got %+v and %v", needs, err)
	}
}

func TestAnImagesPredictionIgnoresItsBatch(t *testing.T) {
	const rows = 9
	for _, c := range twins() {
		if len(c.shape) < 3 {
			continue
		}
		m, b := c.start(t, rows, 1)
		all, inputs := slices.Clone(predict(t, m, b.X, rows)), len(b.X)/rows
		wantSameBits(t, c.torch, predict(t, m, b.X[(rows-1)*inputs:], 1), all[len(all)/rows*(rows-1):])
	}
}

func TestRecurrentLayersInAList(t *testing.T) {
	build := func(inputs int, layers ...model.LayerSpec) (*model.Model, error) {
		net, err := model.Spec{Layers: layers}.Build(tokens)
		if err != nil {
			return nil, err
		}
		m, err := model.New(model.Config{Inputs: inputs, Net: net, Loss: model.CrossEntropy()})
		if err == nil {
			t.Cleanup(m.Close)
		}
		return m, err
	}
	pairs, gru := model.LayerSpec{Type: "lstm", Out: 4, Features: 2}, model.LayerSpec{Type: "gru", Out: 5}
	last, head := model.LayerSpec{Type: "last_step"}, model.LayerSpec{Type: "linear"}
	table, err := build(6, pairs, gru, last, head)
	if err != nil {
		t.Fatal(err)
	} else if w := table.Params()[0]; w.Name != "0.weight_ih_l0" || !slices.Equal(w.Shape, []int{16, 2}) {
		t.Errorf("the first parameter is %s %v", w.Name, w.Shape)
	}
	_, err = build(7, pairs, last, head)
	wantError(t, err, "steps of 2 features")
	_, err = build(6, gru, head)
	wantError(t, err, "add last_step")

	text, err := build(6, model.LayerSpec{Type: "embedding", Out: 3}, gru, head)
	if err != nil {
		t.Fatal(err)
	}
	sequence := []float32{3, 1, 4, 1, 5, 9}
	next, err := text.Next(sequence[:4])
	if err != nil {
		t.Fatal(err)
	}
	wantClose(t, "the outputs at the fourth token", next, predict(t, text, sequence, 1)[3*tokens:4*tokens])
}
