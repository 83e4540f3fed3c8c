package passes_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/gorgoniaimport"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// wide makes a layer of wide×wide weights fill a bucket.
const wide = 512

func TestImport(t *testing.T) {
	graph := gorgoniaimport.NewGraph()
	x, w := ops.Input(graph, "x", []int{2, 4}), ops.Input(graph, "w", []int{4, 3})
	hidden := gorgonia.Must(gorgonia.Sigmoid(ops.Call(ops.ReLU, gorgonia.Must(gorgonia.Mul(x, w)))))
	gorgonia.Must(gorgonia.Square(hidden)) // which nothing needs
	traced := passes.Traced{
		Result:  gorgonia.Must(gorgonia.Sum(hidden, 1)),
		Sources: map[*gorgonia.Node]ir.Source{x: {Space: ir.Features}, w: {Space: ir.Weights, Name: "w"}},
	}
	g, err := passes.Import(traced)
	must(t, err)
	newGolden(t).print("sum(sigmoid(relu(x·w)))", g)

	delete(traced.Sources, w)
	if _, err := passes.Import(traced); err == nil || !strings.Contains(err.Error(), `input "w"`) {
		t.Errorf("an input with no source gave the error %v", err)
	}
}

func TestDifferentiate(t *testing.T) {
	out, g := newGolden(t), mlp(8, 1)
	out.print("before", g)
	must(t, passes.Differentiate(g, everything))
	out.print("after", g)

	g = mlp(8, 1)
	must(t, passes.Differentiate(g, func(name string) bool { return name == "b.weight" }))
	out.print("with all but b.weight frozen", g)

	g = passes.PipelineStage(mlp(8, 8, 1), []int{0, 1, 2}, 1)
	must(t, passes.Differentiate(g, everything))
	out.print("a middle stage of a pipeline", g)
}

func TestTensorParallel(t *testing.T) {
	out := newGolden(t)
	shard := func(title string, g *ir.Graph, sequence bool) {
		g, pieces, err := passes.TensorParallel(g, 1, 2, sequence)
		if err != nil {
			out.print(title, err)
			return
		}
		text := g.String()
		for _, name := range slices.Sorted(maps.Keys(pieces)) {
			text += fmt.Sprintf("piece of %s: %+v\n", name, pieces[name])
		}
		out.print(title, text)
	}
	attention := func(heads int) *ir.Graph {
		n := newNet(2, 4, 6).linear("qkv", 18).then(ops.Attention{T: 4, Width: 6, Heads: heads}).linear("out", 6)
		return n.then(ops.LayerNorm{N: 6, RMS: true}, n.param("norm", 6)).loss()
	}
	shard("a column-parallel and a row-parallel layer, on the second of two ranks", mlp(8, 2), false)
	shard("a lone layer is row-parallel", mlp(3), false)
	shard("attention and a norm, with sequence parallelism", attention(2), true)
	shard("three heads", attention(3), false)
	shard("an odd width", mlp(7, 2), false)
}

// negate is an operation that no pass knows of.
type negate struct{ Splits bool }

func (negate) Shape(in [][]int) []int     { return in[0] }
func (o negate) SplitRule() ops.SplitRule { return ops.SplitRule{Columns: o.Splits} }

func (negate) Run(_ *ops.Frame, out, in []ops.Tensor) error {
	kernel.Scale(out[0].F32(), in[0].F32(), -1)
	return nil
}

func TestAnOperationBringsItsOwnSplitRule(t *testing.T) {
	for splits, wantAllReduces := range map[bool]int{true: 1, false: 2} {
		g := newNet(2, 4).linear("a", 8).then(negate{splits}).linear("b", 2).loss()
		g, _, err := passes.TensorParallel(g, 0, 2, false)
		must(t, err)
		if got := strings.Count(g.String(), "Forward:all-reduce"); got != wantAllReduces {
			t.Errorf("%d all-reduces, want %d:\n%v", got, wantAllReduces, g)
		}
	}
}

func TestPipelineStage(t *testing.T) {
	out, g := newGolden(t), mlp(64, 64, 4, 1)
	starts := passes.BalanceStages(g, 2)
	out.print("two stages start after so many products", starts)
	out.print("and nine", passes.BalanceStages(g, 9))
	for i := range starts {
		out.print(fmt.Sprint("stage ", i), passes.PipelineStage(g, starts, i))
	}
	if stage := passes.PipelineStage(g, []int{0, 9}, 0); stage != nil {
		t.Errorf("a cut after nine of four products gave:\n%v", stage)
	}
}

func TestRecompute(t *testing.T) {
	out, g := newGolden(t), mlp(8, 8, 1)
	must(t, passes.Differentiate(g, func(name string) bool { return strings.HasSuffix(name, "weight") }))
	out.print("before", g)
	passes.Recompute(g, 2)
	out.print("with a and b as a segment", g)
	out.print("the best segment of 32 equal layers", passes.BestSegment(mlp(slices.Repeat([]int{8}, 32)...)))
}

func TestSchedule(t *testing.T) {
	out := newGolden(t)
	for _, c := range []struct {
		title string
		ir.Sharding
	}{{"data parallelism", ir.Sharding{}}, {"ZeRO stage 1", zero(1)}, {"ZeRO stage 2", zero(2)}} {
		g := mlp(wide, wide)
		out.print(c.title, training(t, g, layOut(g, c.Sharding)))
	}
	g, _, err := passes.TensorParallel(mlp(8, 2), 1, 2, false)
	must(t, err)
	p, err := passes.Schedule(g, layOut(g, ir.Sharding{Split: true, Replicas: 1, TensorRank: 1}), false)
	must(t, err)
	out.print("a tensor-parallel forward pass", p)

	if _, err := passes.Schedule(g, layOut(mlp(8, 2), ir.Sharding{}), false); err == nil {
		t.Error("shards were scheduled on a layout of whole parameters")
	}
}

func TestOverlap(t *testing.T) {
	g, _, err := passes.TensorParallel(mlp(8, 4, 8, 2), 1, 2, false)
	must(t, err)
	out, p := newGolden(t), training(t, g, layOut(g, ir.Sharding{Split: true, Replicas: 1, TensorRank: 1}))
	passes.Fuse(p, true)
	passes.Overlap(p)
	out.print("the third layer's gradients come between a Begin and its End", p)
}

func TestFuse(t *testing.T) {
	out, g := newGolden(t), mlp(8, 1)
	p := training(t, g, layOut(g, ir.Sharding{}))
	out.print("before", p)
	passes.Fuse(p, false)
	out.print("after", p)

	n := newNet(2, 4).linear("a", 4)
	skip := n.Result
	p, err := passes.Schedule(n.then(ops.ReLU).then(ops.Add, skip).Graph, layOut(n.Graph, ir.Sharding{}), false)
	must(t, err)
	passes.Fuse(p, false)
	out.print("a result with two readers stays", p)
}

func TestGatherWeights(t *testing.T) {
	out, g := newGolden(t), mlp(wide, wide, wide)
	l := layOut(g, zero(3))
	p, err := passes.Schedule(g, l, false)
	must(t, err)
	out.print("before", p)
	passes.GatherWeights(p, l)
	out.print("after", p)
}

func TestPlaceBuffers(t *testing.T) {
	out, g := newGolden(t), mlp(8, 1)
	l := layOut(g, zero(1))
	p := training(t, g, l)
	out.print("before", p)
	out.print("after", passes.PlaceBuffers(p, l))
}

func TestCollectivesOfAStep(t *testing.T) {
	out, l := newGolden(t), &ir.Layout{Sharding: zero(1)}
	l.Place([]ir.Slot{
		{Name: "own", Size: 40},
		{Name: "tied", Size: 64, TiedGroup: ops.FirstTiedGroup},
		{Name: "frozen", Size: 8, Role: ir.Frozen},
	})
	out.print("AllGatherUpdated", passes.AllGatherUpdated(l))
	out.print("AllReduceTied", passes.AllReduceTied(l))
	if l = layOut(mlp(1), zero(3)); passes.AllGatherUpdated(l) != nil || passes.AllReduceTied(l) != nil {
		t.Error("ZeRO's stage 3 with no tied weight needs neither plan")
	}
}

func TestCompile(t *testing.T) {
	g := mlp(8, 1)
	p, err := passes.Compile(g, layOut(g, ir.Sharding{}), passes.Options{Training: true})
	must(t, err)
	newGolden(t).print("a training pass", p)
}

// saving is an operation that keeps ids and bf16 values for its gradient, which reads only the second.
type saving struct{ ops.Identity }

func (saving) Shape(in [][]int) []int { return in[0] }

func (saving) Results(size int) []ops.Result {
	return []ops.Result{{Size: size}, {Type: ops.Int64, Size: 9}, {Type: ops.BF16, Size: 41}}
}

func (saving) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{ops.Apply(ops.Mul, in[0].Shape(), dy, ops.OutputOf(out, 2))}
}

func TestSeveralResults(t *testing.T) {
	golden, g := newGolden(t), newNet(2, 4).linear("a", 3).then(saving{}).then(ops.ReLU).loss()
	l := layOut(g, ir.Sharding{})
	p := training(t, g, l)
	passes.Fuse(p, false)
	golden.print("program", p)
	golden.print("plan", passes.PlaceBuffers(p, l))
}
