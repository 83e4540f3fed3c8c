package passes_test

import (
	"testing"

	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// window is a square one over the result so far.
func (n net) window(size, stride, padding int) ops.Window {
	s := n.Result.Shape
	return ops.Window{N: s[0], H: s[1], W: s[2], C: s[3], KH: size, KW: size, Stride: stride, Padding: padding}
}

func (n net) conv(name string, out int) net {
	w := n.window(3, 1, 1)
	return n.then(ops.Conv{Window: w, Out: out, Groups: 1}, n.param(name+".weight", 9*w.C*out))
}

func TestSaveArgmax(t *testing.T) {
	out, n := newGolden(t), newNet(2, 8, 8, 1).conv("a", 2).then(ops.ReLU)
	n.then(ops.Pool{Window: n.window(2, 2, 0)})
	n.then(ops.Pool{Window: n.window(2, 1, 0)})
	g := n.then(ops.Pool{Window: n.window(3, 1, 0), Mean: true}).loss()
	out.print("before", g)
	passes.SaveArgmax(g)
	out.print("after", g)
	out.print("the backward pass reads no pooling's input", training(t, g, layOut(g, ir.Sharding{})))
}

func TestLowerConvs(t *testing.T) {
	out, n := newGolden(t), newNet(2, 4, 4, 3)
	for i, stride := range []int{1, 2} {
		w, width := n.window(1, stride, 0), 5+i
		order := ops.Gather(ops.NewView(0, ops.Axis{N: w.C, Stride: 1}, ops.Axis{N: width, Stride: w.C}))
		filters := n.Apply(order, []int{w.C * width}, n.param("ab"[i:i+1]+".weight", width, w.C))
		n.then(ops.Conv{Window: w, Out: width, Groups: 1}, filters)
	}
	g := n.loss()
	passes.LowerConvs(g)
	out.print("only the convolution of stride 1 becomes a product", training(t, g, layOut(g, ir.Sharding{})))
}
