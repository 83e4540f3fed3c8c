package ops

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// Identity gives its input another shape. A plan drops it and shares the memory, which is safe
// because no Op writes to its inputs.
type Identity struct{}

// Run implements Op.
func (Identity) Run(_ *Frame, out, in []Tensor) error {
	copy(out[0].F32(), in[0].F32())
	return nil
}

// Grad implements Differentiable.
func (Identity) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Reshape(dy, in[0].Shape())}
}

// SplitRule implements Splittable.
func (Identity) SplitRule() SplitRule { return SplitRule{Columns: true, Sequence: true} }

// Reshape returns n with exactly the given shape. It panics if the sizes differ.
func Reshape(n *gorgonia.Node, shape tensor.Shape) *gorgonia.Node {
	if slices.Equal(n.Shape(), shape) {
		return n
	}
	if Size(n) != dims.Product(shape) {
		panic(fmt.Errorf("a value of shape %v stands where %v is needed", n.Shape(), shape))
	}
	return Apply(Identity{}, shape, n)
}

// Axis is one loop of a View: N places, Stride apart.
type Axis struct{ N, Stride int }

// View lists places in a tensor by nested loops, outermost first. Read through, a view slices,
// transposes or, with a stride of zero, repeats; added into, it undoes those, which also sums.
type View struct {
	offset int
	axes   []Axis
}

// NewView returns the view that starts at offset, with as few loops as give the same places.
func NewView(offset int, axes ...Axis) View {
	merged := []Axis{{1, 1}}
	for _, a := range axes {
		last := &merged[len(merged)-1]
		switch {
		case a.N == 1:
		case last.N == 1 || last.Stride == a.N*a.Stride:
			*last = Axis{last.N * a.N, a.Stride}
		default:
			merged = append(merged, a)
		}
	}
	return View{offset, merged}
}

// Offset returns the first place.
func (v View) Offset() int { return v.offset }

// Axes returns the loops.
func (v View) Axes() []Axis { return v.axes }

// Slice returns the view of count places, step apart from start, along one axis of a tensor.
func Slice(shape tensor.Shape, axis, start, count, step int) View {
	inner := dims.Product(shape[axis+1:])
	return NewView(start*inner, Axis{dims.Product(shape[:axis]), shape[axis] * inner}, Axis{count, step * inner},
		Axis{inner, 1})
}

// Part returns count of n's values, from start on.
func Part(n *gorgonia.Node, start, count int) *gorgonia.Node {
	return Apply(Gather(NewView(start, Axis{count, 1})), tensor.Shape{count}, n)
}

// runs calls visit for each pass of the innermost loop, with the matching part of dense, the
// tensor from the pass's first place on, and the stride.
func runs(axes []Axis, dense, strided []float32, visit func(dense, strided []float32, stride int)) {
	if len(axes) == 1 {
		visit(dense, strided, axes[0].Stride)
		return
	}
	size := len(dense) / axes[0].N
	for i := range axes[0].N {
		runs(axes[1:], dense[i*size:][:size], strided[i*axes[0].Stride:], visit)
	}
}

func read(dense, strided []float32, stride int) {
	if stride == 1 {
		copy(dense, strided)
		return
	}
	for i := range dense {
		dense[i] = strided[i*stride]
	}
}

func add(dense, strided []float32, stride int) {
	switch stride {
	case 0:
		sum := float64(strided[0])
		for _, v := range dense {
			sum += float64(v)
		}
		strided[0] = float32(sum)
	case 1:
		kernel.Add(strided[:len(dense)], strided[:len(dense)], dense)
	default:
		for i, v := range dense {
			strided[i*stride] += v
		}
	}
}

// Gather reads its input through a view.
type Gather View

// Run implements Op.
func (o Gather) Run(f *Frame, out, in []Tensor) error {
	if p, ok := permutationOf(View(o), in[0].Len); ok {
		p.move(f, out[0].F32(), in[0].F32(), false)
		return nil
	}
	runs(o.axes, out[0].F32(), in[0].F32()[o.offset:], read)
	return nil
}

// Launch implements Launcher.
func (o Gather) Launch(d *Device, out, in []buffer) { d.gather(out[0], in[0], o.offset, o.axes...) }

func (Gather) mixedOnGPU() {}

// Grad implements Differentiable.
func (o Gather) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(Scatter{View(o)}, in[0].Shape(), dy)}
}

// Scatter adds each input, through a view of its own, into zeros. That is a sum along axes, a
// concatenation, or the gradient of a Gather.
type Scatter []View

// Run implements Op.
func (o Scatter) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	if p, ok := permutationOf(o[0], len(out)); ok && len(o) == 1 {
		p.move(f, in[0].F32(), out, true)
		return nil
	}
	clear(out)
	for i, v := range o {
		runs(v.axes, in[i].F32(), out[v.offset:], add)
	}
	return nil
}

// Launch implements Launcher.
func (o Scatter) Launch(d *Device, out, in []buffer) {
	d.Fill(out[0].Len, out[0], 0)
	for i, v := range o {
		d.scatter(out[0], in[i], v, false)
	}
}

// Grad implements Differentiable.
func (o Scatter) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	grads := make(gorgonia.Nodes, len(in))
	for i, v := range o {
		grads[i] = Apply(Gather(v), in[i].Shape(), dy)
	}
	return grads
}
