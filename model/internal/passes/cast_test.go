package passes_test

import (
	"testing"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// plain hides all of an operation but what every differentiable one has, so it takes only float32.
type plain struct{ ops.Differentiable }

func (plain) Shape(in [][]int) []int { return in[0] }

func TestCast(t *testing.T) {
	out := newGolden(t)
	cast := func(title string, g *ir.Graph) {
		p := training(t, g, layOut(g, ir.Sharding{}))
		passes.PackWeights(p)
		passes.Fuse(p, false)
		passes.FuseChains(p)
		passes.FuseNorms(p)
		passes.Cast(p, false)
		out.print(title, p)
	}
	cast("products need no casts", mlp(8, 8, 1))
	cast("an operation that takes only float32",
		newNet(2, 4).linear("a", 8).then(plain{ops.GELU}).linear("b", 1).loss())
	n := newNet(2, 4).linear("in", 4)
	cast("fused operations, with the results that they only save",
		n.residual(func() { n.norm("a") }).norm("b").linear("c", 8).then(ops.GELU).linear("d", 1).loss())
}
