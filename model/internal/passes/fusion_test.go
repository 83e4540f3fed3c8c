package passes_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// residual adds the result so far to what branch makes of it.
func (n net) residual(branch func()) net {
	skip := n.Result
	branch()
	return n.then(ops.Add, skip)
}

func (n net) norm(name string) net {
	width := n.Result.Shape[len(n.Result.Shape)-1]
	return n.then(ops.LayerNorm{N: width}, n.param(name+".weight", width), n.param(name+".bias", width))
}

// crossEntropy has a target for each run of logits.
func (n net) crossEntropy(loss ops.CrossEntropy) *ir.Graph {
	logits, classes := n.Result, len(loss.Weights)
	exponentials := n.then(ops.Exponentials{Classes: classes}).Result
	n.Result = logits
	return n.then(loss, n.Input(ir.Source{Space: ir.Targets}, []int{logits.Size() / classes}), exponentials).Graph
}

// A language is an embedding of width 4, and a head that gives logits.
type language struct {
	rows, length, classes int
	tied, inByOut         bool
	smoothing             float32
}

func (c language) graph() *ir.Graph {
	n := newNet(c.rows, c.length)
	table, head := n.param("table", c.classes, 4), ops.MatMul{
		M: c.rows * c.length, N: c.classes, K: 4, TransB: !c.inByOut,
	}
	if n.then(ops.Embedding{PerRow: c.length, Width: 4}, table); c.tied {
		n.then(head, table)
	} else {
		head.Bias = true
		n.then(head, n.param("head.weight", c.classes*4), n.param("head.bias", c.classes))
	}
	loss := ops.CrossEntropy{Weights: make([]float32, c.classes), Smoothing: c.smoothing}
	for i := range loss.Weights {
		loss.Weights[i] = float32(i%5) / 2
	}
	return n.crossEntropy(loss)
}

func TestFuseChains(t *testing.T) {
	out := newGolden(t)
	show := func(title string, g *ir.Graph) {
		p := training(t, g, layOut(g, ir.Sharding{}))
		passes.Fuse(p, false)
		passes.FuseChains(p)
		out.print(title, p)
	}
	n := newNet(2, 4).linear("in", 4)
	show("a residual MLP", n.residual(func() {
		n.linear("a", 8).then(ops.GELU).linear("b", 4).then(ops.Dropout{P: 0.5, Cols: 4})
	}).loss())

	n = newNet(2, 4)
	x := n.then(ops.AddToRows{}, n.param("bias", 4)).Result
	n.then(ops.Broadcast{Fn: ops.Sub, Count: 1, Inner: 1, Swapped: true}, n.param("scalar", 1))
	show("a gate, with no product", n.then(ops.Sigmoid).then(ops.Mul, x).loss())
}

func TestFuseNorms(t *testing.T) {
	n := newNet(2, 4).linear("in", 4)
	g := n.residual(func() { n.norm("a") }).norm("b").loss()
	out, p := newGolden(t), training(t, g, layOut(g, ir.Sharding{}))
	out.print("before", p)
	passes.FuseNorms(p)
	out.print("after", p)
}

func TestFuseLoss(t *testing.T) {
	out := newGolden(t)
	show := func(title string, c language, s ir.Sharding, trains bool) {
		g := c.graph()
		p, err := passes.Compile(g, layOut(g, s), passes.Options{Training: trains})
		must(t, err)
		out.print(title, p)
	}
	untied := language{rows: 8, length: 64, classes: 1000}
	tied := untied
	tied.tied = true
	show("evaluation", untied, ir.Sharding{}, false)
	show("training", untied, ir.Sharding{}, true)
	show("tied weights", tied, ir.Sharding{}, true)
	show("tied weights at ZeRO stage 2", tied, zero(2), true)
}

func TestAGPUsPlanHasOnlyItsOperations(t *testing.T) {
	n := newNet(512, 4).linear("a", 4).then(ops.GELU).linear("b", 256)
	g := n.crossEntropy(ops.CrossEntropy{Weights: make([]float32, 256)})
	p, err := passes.Compile(g, layOut(g, ir.Sharding{}), passes.Options{Training: true, GPU: true})
	must(t, err)
	for _, c := range p.Code {
		if _, ok := c.Op.(ops.Launcher); !ok {
			t.Errorf("%s has no GPU kernel", ops.Describe(c.Op))
		}
	}
}

// An outcome is what two micro-batches give.
type outcome struct {
	losses, gradients []float32
	frame             ops.Frame
	plan              *ir.Plan
}

// train runs two micro-batches on random weights. Without fused, the only fusions are those of Fuse.
func train(t *testing.T, g *ir.Graph, fused bool, threads int, x, y []float32) (o outcome) {
	t.Helper()
	l := layOut(g, ir.Sharding{})
	if fused {
		var err error
		o.plan, err = passes.Compile(g, l, passes.Options{Training: true})
		must(t, err)
	} else {
		p := training(t, g, l)
		passes.Fuse(p, false)
		o.plan = passes.PlaceBuffers(p, l)
	}
	backend := cpu.New(uniform(rand.New(rand.NewPCG(1, 1)), l.Size), threads)
	defer backend.Close()
	o.gradients = slices.Repeat([]float32{7}, l.Size)
	backend.Memory[ir.Gradients] = o.gradients
	for pass := range 2 {
		o.frame = ops.Frame{Rows: g.Result.Size() - 1, Offset: 3, Step: int64(pass), Weight: 0.5, Accumulate: pass > 0}
		losses, err := backend.Run(o.plan, &o.frame, x, y)
		must(t, err)
		o.losses = append(o.losses, losses...)
	}
	return o
}

func uniform(r *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = r.Float32() - 0.5
	}
	return values
}

func (o outcome) within(tolerance float64, want outcome) bool {
	return slices.EqualFunc(slices.Concat(o.losses, o.gradients), slices.Concat(want.losses, want.gradients),
		func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance*(1+math.Abs(float64(b))) })
}

// randomGraph applies each of some operations to earlier results.
func randomGraph(r *rand.Rand, rows, width int) *ir.Graph {
	n := newNet(rows, width).linear("in", width)
	made := []*ir.Node{n.Result}
	for i := range 1 + r.IntN(30) {
		name, other := string(rune('A'+i)), made[r.IntN(len(made))]
		if r.IntN(4) == 0 {
			n.Result, other = other, n.Result
		}
		switch r.IntN(10) {
		case 0:
			n.linear(name, width)
		case 1:
			n.norm(name)
		case 2:
			n.then(ops.Dropout{Key: 5, P: 0.25, Cols: width})
		case 3:
			n.then(ops.AddToRows{}, n.param(name, width))
		case 4:
			count := []int{1, rows}[r.IntN(2)]
			n.then(ops.Broadcast{Fn: ops.Sub, Count: count, Inner: width, Swapped: i%2 == 0}, n.param(name, count))
		case 5, 6:
			n.then([]ops.Elementwise{ops.ReLU, ops.GELUTanh, ops.Tanh, ops.Sigmoid, ops.Softplus, ops.Sin}[r.IntN(6)])
		default:
			n.then([]ops.Elementwise{ops.Add, ops.Add, ops.Sub, ops.Mul, ops.Maximum}[r.IntN(5)], other)
		}
		made = append(made, n.Result)
	}
	return n.then(ops.Tanh).loss()
}

func TestFusingElementwiseWorkChangesNoValue(t *testing.T) {
	var plans strings.Builder
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		rows, width := 2+r.IntN(30), 1+r.IntN(50)
		if seed%25 == 0 { // enough for threads
			rows, width = 400, 101
		}
		graph := func() *ir.Graph { return randomGraph(rand.New(rand.NewPCG(seed, 1)), rows, width) }
		x, y := uniform(r, rows*width), uniform(r, rows*width)
		got := train(t, graph(), true, 1+int(seed+2)%3, x, y)
		if plans.WriteString(got.plan.String()); !got.within(0, train(t, graph(), false, 1, x, y)) {
			t.Fatalf("seed %d gives other values with the plan\n%v", seed, got.plan)
		}
	}
	for _, want := range []string{"Chain{t0 = MatMul", "Chain{out1 = MatMul", "Chain{t0 = Dropout", "Residual}"} {
		if !strings.Contains(plans.String(), want) {
			t.Errorf("no plan has %q", want)
		}
	}
}

func TestChunkedLogitsGiveTheSameLossAndGradients(t *testing.T) {
	for _, c := range []language{
		{rows: 7, length: 75, classes: 257, tied: true, smoothing: 0.1},
		{rows: 515, length: 1, classes: 256},
		{rows: 2, length: 13, classes: 5100, inByOut: true, smoothing: 1},
	} {
		r := rand.New(rand.NewPCG(1, 2))
		x, y := make([]float32, c.rows*c.length), make([]float32, c.rows*c.length)
		for i := range x {
			x[i] = float32(r.IntN(c.classes))
			y[i] = []float32{-100, x[i], x[i], float32(r.IntN(c.classes))}[r.IntN(4)]
		}
		got, want := train(t, c.graph(), true, 1, x, y), train(t, c.graph(), false, 1, x, y)
		switch {
		case !strings.Contains(got.plan.String(), "LinearCrossEntropy"):
			t.Errorf("%+v is not fused", c)
		case !got.within(1e-5, want):
			t.Errorf("%+v gives other values", c)
		case got.frame.Correct != want.frame.Correct || c.tied && got.frame.Correct == 0 ||
			got.frame.Targets != want.frame.Targets || got.frame.Denominator != want.frame.Denominator:
			t.Errorf("%+v counts %+v, want %+v", c, got.frame, want.frame)
		case !train(t, c.graph(), true, 3, x, y).within(0, got):
			t.Errorf("%+v gives other values on three threads", c)
		}
	}
}

func TestALargeVocabularysLogitsAreNeverWhole(t *testing.T) {
	for _, c := range []language{
		{rows: 8, length: 1024, classes: 50257, tied: true},
		{rows: 8, length: 1024, classes: 151936},
	} {
		for _, trains := range []bool{false, true} {
			g := c.graph()
			p, err := passes.Compile(g, layOut(g, ir.Sharding{}), passes.Options{Training: trains})
			must(t, err)
			if logits := c.rows * c.length * c.classes; p.Scratch > logits/30 {
				t.Errorf("%+v needs %d floats for %d logits:\n%v", c, p.Scratch, logits, p)
			}
		}
	}
}
