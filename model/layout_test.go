package model_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

// onRanks runs a function on each rank of a layout, over real rings.
func onRanks(t *testing.T, l model.Layout, ranks int, run func(model.Place) error) {
	t.Helper()
	endpoints := make([]*allreduce.Endpoint, ranks)
	for i := range endpoints {
		e, err := allreduce.Listen("127.0.0.1:0", "a token for the tests")
		if err != nil {
			t.Fatal(err)
		}
		endpoints[i] = e
		defer func() { _ = e.Close() }()
	}
	all, ctx := errgroup.WithContext(t.Context())
	for rank, e := range endpoints {
		all.Go(func() error {
			return run(model.Place{Layout: l, Rank: rank, Ranks: ranks,
				Join: func(name string, members []int) (model.ProcessGroup, error) {
					cfg := allreduce.Config{Name: name, Rank: slices.Index(members, rank), Generation: 1}
					for _, member := range members {
						cfg.Peers = append(cfg.Peers, endpoints[member].Addr())
					}
					g, err := e.Join(ctx, cfg)
					if err != nil {
						return nil, err
					}
					return g.Reducer(ctx), nil
				}})
		})
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
}

// An outcome is what a run's ranks found: each step's loss and norm, then a score and predictions, and the weights put
// together.
type outcome struct {
	mu      sync.Mutex
	figures map[int][]float64 // by rank
	weights map[string][]float32
	owned   int
}

// A trial is a model and data on which layouts are compared.
type trial struct {
	spec         model.Spec
	net          model.Layer // in place of the spec's
	inputs, rows int
	frozen       []string
	micro        int
	classes      int // of the spec's network, if more than the data has
	precision    string
	packed       bool   // the rows are examples of several lengths
	base         string // the type of the frozen weights, if the model has LoRA
}

const trialClasses = 11

func (c trial) config(t *testing.T) model.Config {
	net := c.net
	if net == nil {
		var err error
		if net, err = c.spec.Build(max(c.classes, trialClasses)); err != nil {
			t.Fatal(err)
		}
	}
	config := model.Config{
		Inputs: c.inputs, Net: net, Loss: model.CrossEntropy(), Seed: 3, Frozen: c.frozen, Precision: c.precision,
	}
	if c.packed {
		config.Sequences = 1
	}
	if c.base != "" {
		config.Base, _ = baseOf(t, config, c.base)
		config.LoRA = model.LoRA{Rank: 4, Dropout: 0.1}
	}
	return config
}

// batch returns a replica's rows of a step, which has few so that some replicas have none.
func (c trial) batch(m *model.Model, step int) model.Batch {
	r, total := rand.New(rand.NewPCG(1, uint64(step%5))), c.rows
	if step%7 == 6 && c.spec.Shape == nil {
		total = 1
	}
	x, y := make([]float32, total*c.inputs), make([]float32, total*m.Targets())
	for i := range x {
		if x[i] = float32(r.IntN(trialClasses)); m.Targets() == 1 && !c.packed {
			x[i] /= trialClasses
		}
	}
	for i := range y {
		y[i] = float32(r.IntN(trialClasses))
	}
	for row := 0; row < total && c.packed; row++ {
		model.Fill(-1)(x[row*c.inputs+1+r.IntN(c.inputs):(row+1)*c.inputs], nil)
	}
	replica, replicas := m.Place().Replica()
	lo, hi := total*replica/replicas, total*(replica+1)/replicas
	return model.Batch{
		X: x[lo*c.inputs : hi*c.inputs], Y: y[lo*m.Targets() : hi*m.Targets()], Rows: hi - lo, Offset: lo, Total: total,
	}
}

func (c trial) run(t *testing.T, l model.Layout, ranks, steps int, gpu bool) *outcome {
	o := &outcome{figures: map[int][]float64{}, weights: map[string][]float32{}}
	base := c.config(t)
	onRanks(t, l, ranks, func(p model.Place) error {
		cfg := base
		cfg.Place, cfg.GPU = p, gpu
		m, err := model.New(cfg)
		if err != nil {
			return err
		}
		defer m.Close()
		trainer, err := model.NewTrainer(m, model.Optimizer{
			Kind: "sgd", Momentum: 0.5, LearningRate: 0.03, ClipNorm: 1, MicroBatches: c.micro, Precision: c.precision,
		}, nil)
		var figures []float64
		for step := 0; step < steps && err == nil; step++ {
			var r model.StepResult
			r, err = trainer.Step(int64(step), c.batch(m, step), false)
			figures = append(figures, r.Mean(), r.GradNorm)
		}
		if err != nil {
			return err
		}
		// Every replica takes the same row, and the first a different number of passes than the others.
		b, rows := model.Batch{X: slices.Repeat([]float32{1}, c.inputs), Y: make([]float32, m.Targets()), Rows: 1}, 1
		if replica, _ := p.Replica(); replica == 0 && !gpu {
			rows = 257
		}
		out := make([]float32, rows*m.Outputs())
		sums, err := m.Evaluate(b)
		if err := errors.Join(err, m.Predict(out, slices.Repeat(b.X, rows), rows)); err != nil {
			return err
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.figures[p.Rank] = append(figures, sums.Mean(), float64(out[0]), float64(out[len(out)-1]))
		for _, w := range append(m.Params(), trainer.State()...) {
			if o.weights[w.Name] == nil {
				size := 1
				for _, n := range w.Shape {
					size *= n
				}
				o.weights[w.Name] = make([]float32, size)
			}
			if !w.Piece.Spare && p.Shard() == p.Rank {
				o.owned += piece.Copy(piece.Piece{}, o.weights[w.Name], w.Piece, w.Data)
			}
		}
		return nil
	})
	return o
}

func (o *outcome) mustMatch(t *testing.T, want *outcome) {
	t.Helper()
	near := func(a, b float64) bool { return math.Abs(a-b) <= 2e-4*(1+math.Abs(b)) }
	for rank, figures := range o.figures {
		for i, v := range figures {
			if !near(v, want.figures[0][i]) {
				t.Fatalf("figure %d of rank %d is %v, and one worker's %v", i, rank, v, want.figures[0][i])
			}
		}
	}
	if o.owned != want.owned {
		t.Errorf("the ranks answer for %d values, not %d", o.owned, want.owned)
	}
	for name, values := range want.weights {
		if !slices.EqualFunc(o.weights[name], values, func(a, b float32) bool { return near(float64(a), float64(b)) }) {
			t.Errorf("%s differs from one worker's", name)
		}
	}
}

type arrangement struct {
	model.Layout
	ranks int
}

func (a arrangement) String() string {
	return strings.Trim(fmt.Sprint(a.Layout), "{}") + fmt.Sprint(" on ", a.ranks)
}

var (
	smallGPT = trial{
		spec: model.Spec{Arch: "gpt:layers=4,width=16,heads=4,context=8", Dropout: 0.1}, inputs: 8, rows: 9,
	}
	// normalized has statistics, which depend on the passes.
	normalized = trial{
		spec: model.Spec{Arch: "resnet:8", Shape: []int{4, 4, 3}, Activation: "tanh"}, inputs: 48, rows: 16, micro: 1,
	}
	everything = model.Layout{
		Zero: 3, TensorParallel: 2, SequenceParallel: true, PipelineParallel: 2, ActivationCheckpointing: true,
	}
)

func TestLayoutsTakeOneWorkersSteps(t *testing.T) {
	frozen := smallGPT
	frozen.frozen = []string{"transformer.w*", "transformer.h.[012]"}
	for name, c := range map[string]struct {
		trial
		steps        int
		arrangements []arrangement
	}{
		"gpt": {smallGPT, 50, []arrangement{
			{model.Layout{ActivationCheckpointing: true}, 1},
			{model.Layout{Zero: 1}, 3}, {model.Layout{Zero: 2}, 2}, {model.Layout{Zero: 3}, 3},
			{model.Layout{Zero: 3}, 1},
			{model.Layout{TensorParallel: 4}, 4}, {model.Layout{TensorParallel: 2, SequenceParallel: true}, 2},
			{model.Layout{PipelineParallel: 4}, 4}, {model.Layout{PipelineParallel: 2, Zero: 1}, 4},
			{model.Layout{TensorParallel: 2, PipelineParallel: 2}, 8}, {everything, 8},
		}},
		"llama": {trial{spec: model.Spec{Arch: smallQwen, Dropout: 0.1}, inputs: 12, rows: 5, packed: true}, 8,
			[]arrangement{{model.Layout{Zero: 2}, 3}, {model.Layout{TensorParallel: 2}, 2}, {everything, 8}}},
		"lora": {trial{spec: model.Spec{Arch: smallQwen}, inputs: 12, rows: 5, packed: true, base: "q8"}, 4,
			[]arrangement{{model.Layout{Zero: 3}, 2}, {model.Layout{TensorParallel: 2}, 2}, {everything, 4}}},
		"bert": {trial{spec: model.Spec{Arch: smallBERT, Dropout: 0.1}, inputs: 12, rows: 5, packed: true}, 8,
			[]arrangement{{model.Layout{Zero: 1}, 3}, {everything, 4}}},
		"frozen": {
			frozen, 4, []arrangement{{model.Layout{Zero: 2, PipelineParallel: 3}, 6}, {model.Layout{Zero: 3}, 2}},
		},
		"fused loss": {trial{
			spec: model.Spec{Arch: "gpt:layers=2,width=16,heads=2,context=16"}, inputs: 16, rows: 131, classes: 520,
		}, 2, []arrangement{{model.Layout{PipelineParallel: 2}, 2}, {model.Layout{TensorParallel: 2}, 2},
			{model.Layout{Zero: 3, ActivationCheckpointing: true}, 2}}},
		"buckets": {trial{
			spec: model.Spec{Arch: "mlp:520,520,520,520", Activation: "tanh", Dropout: 0.2}, inputs: 6, rows: 7,
			micro: 2,
		}, 3, []arrangement{
			{model.Layout{Zero: 1}, 2}, {model.Layout{Zero: 2}, 3},
			{model.Layout{Zero: 3, ActivationCheckpointing: true}, 2},
			{model.Layout{TensorParallel: 2, PipelineParallel: 3}, 6},
		}},
		"statistics": {normalized, 4, []arrangement{
			{model.Layout{Zero: 1}, 2}, {model.Layout{Zero: 3, ActivationCheckpointing: true}, 2},
			{model.Layout{PipelineParallel: 2, TensorParallel: 2}, 4},
		}},
	} {
		if testing.Short() {
			c.steps, c.arrangements = 3, c.arrangements[len(c.arrangements)-1:]
		}
		want := c.run(t, model.Layout{}, 1, c.steps, false)
		for _, a := range c.arrangements {
			t.Run(name+" "+a.String(), func(t *testing.T) {
				c.run(t, a.Layout, a.ranks, c.steps, false).mustMatch(t, want)
			})
		}
	}
}

func TestLayoutsOnGPU(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	gpt, statistics := smallGPT, normalized
	gpt.spec.Arch, gpt.micro, statistics.rows = "gpt:layers=2,width=8,heads=2,context=8", 3, 4
	for _, c := range []struct {
		trial
		arrangements []arrangement
	}{
		{gpt, []arrangement{{model.Layout{Zero: 1}, 2}, {model.Layout{Zero: 2}, 2},
			{model.Layout{PipelineParallel: 2}, 2}, {model.Layout{Offload: true, PipelineParallel: 2}, 4},
			{model.Layout{Zero: 3, TensorParallel: 2, SequenceParallel: true, ActivationCheckpointing: true}, 4}}},
		{statistics, []arrangement{{model.Layout{Offload: true}, 2}}},
		{
			trial{spec: model.Spec{Arch: smallQwen}, inputs: 12, rows: 5, packed: true, base: "q8"},
			[]arrangement{{model.Layout{TensorParallel: 2}, 2}, {everything, 4}},
		},
	} {
		want := c.run(t, model.Layout{}, 1, 3, false)
		for _, a := range c.arrangements {
			t.Run(a.String(), func(t *testing.T) { c.run(t, a.Layout, a.ranks, 3, true).mustMatch(t, want) })
		}
	}
	// The weights' copy in bf16 must follow ZeRO's all-gather, or the ranks' steps would drift from one worker's.
	gpt.precision, gpt.micro = "bf16", 1
	got, want := gpt.run(t, model.Layout{Zero: 1}, 2, 4, true), gpt.run(t, model.Layout{}, 1, 4, true)
	for i, figure := range want.figures[0] {
		if !near(got.figures[1][i], figure, 5e-4) {
			t.Errorf("in bf16 the figures are %v, and one worker's %v", got.figures[1], want.figures[0])
			break
		}
	}
}

func TestLayoutsThatCannotWork(t *testing.T) {
	mlp := trial{spec: model.Spec{Arch: "mlp:30,30"}, inputs: 4}
	for _, c := range []struct {
		trial
		arrangement
		want string
	}{
		{smallGPT, arrangement{model.Layout{Zero: 4}, 2}, "use 3"},
		{smallGPT, arrangement{model.Layout{Offload: true}, 1}, "add use_gpu"},
		{smallGPT, arrangement{model.Layout{SequenceParallel: true}, 2}, "add tensor_parallel 2"},
		{
			smallGPT, arrangement{model.Layout{TensorParallel: 4}, 6},
			"needs a multiple of 4 workers, not 6; use 8 workers, or tensor_parallel 3",
		},
		{
			smallGPT, arrangement{model.Layout{TensorParallel: 3}, 3},
			"4 heads, which 3 ranks cannot share equally; use tensor_parallel 2 on 4 workers",
		},
		{
			smallGPT, arrangement{model.Layout{PipelineParallel: 8}, 8},
			"only 4 layers to divide among them; use pipeline_parallel 4",
		},
		{
			mlp, arrangement{model.Layout{TensorParallel: 4}, 12},
			"30 outputs of a layer, which 4 ranks cannot share equally; use tensor_parallel 3",
		},
		{mlp, arrangement{model.Layout{TensorParallel: 2, SequenceParallel: true}, 2}, "work on none"},
		{mlp, arrangement{model.Layout{PipelineParallel: 4}, 4}, "only 3 layers"},
	} {
		cfg := c.config(t)
		cfg.Place = model.Place{Layout: c.Layout, Ranks: c.ranks}
		if _, err := model.New(cfg); !errors.Is(err, model.ErrLayout) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.arrangement, err, c.want)
		}
	}
}

func TestEstimate(t *testing.T) {
	if testing.Short() {
		t.Skip("it is arithmetic on one goroutine")
	}
	estimate := func(l model.Layout, rank, ranks int) model.Estimate {
		cfg := trial{spec: model.Spec{Arch: "gpt:layers=12,width=256,context=128"}, inputs: 128}.config(t)
		cfg.Place = model.Place{Layout: l, Rank: rank, Ranks: ranks}
		e, err := cfg.Estimate(model.Optimizer{}, 16)
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	for zero, want := range []struct{ state, sent float64 }{{16, 6}, {10, 6}, {7, 6}, {4, 9}} {
		e := estimate(model.Layout{Zero: zero}, 1, 4)
		state, sent := float64(e.Weights+e.Gradients+e.Optimizer)/float64(e.Params), float64(e.Sent)/float64(e.Params)
		if math.Abs(state-want.state) > 0.01 || math.Abs(sent-want.sent) > 0.4 {
			t.Errorf("stage %d holds %.2f bytes a parameter and sends %.2f; want %v", zero, state, sent, want)
		}
	}
	if kept, again := estimate(model.Layout{}, 0, 1).Scratch,
		estimate(model.Layout{ActivationCheckpointing: true}, 0, 1).Scratch; again > kept/4 {
		t.Errorf("recomputation leaves %d of %d bytes", again, kept)
	}
	for rank := range 4 {
		if e := estimate(model.Layout{PipelineParallel: 4}, rank,
			4); math.Abs(float64(e.Weights)/float64(e.Params)-1) > 0.05 {
			t.Errorf("stage %d of 4 has %d bytes of %d parameters", rank, e.Weights, e.Params)
		}
	}
}
