package ops

import (
	"encoding/binary"
	"fmt"
	"hash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// building serializes work on graphs: gorgonia's constants are shared and cache their hashes.
var building sync.Mutex

// Guard runs build, which works on gorgonia graphs, while no other does. Calls do not nest.
func Guard(build func() error) error {
	building.Lock()
	defer building.Unlock()
	return Recover(build)
}

// Recover runs f and returns a panic, which is how gorgonia reports many errors, as an error.
func Recover(f func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case error:
			err = r
		default:
			err = fmt.Errorf("%v", r)
		}
	}()
	return f()
}

// maxResult bounds what a layer gives for a rank's rows, 16 GiB of it.
const maxResult = 1 << 32

// Call adds o to the graph of its inputs. Call it under Guard: it panics with an error if the result is too large.
func Call(o Shaped, in ...*gorgonia.Node) *gorgonia.Node {
	shapes := make([][]int, len(in))
	for i, n := range in {
		shapes[i] = n.Shape()
	}
	shape, size := o.Shape(shapes), 1.0
	for _, length := range shape {
		size *= float64(length)
	}
	if size > maxResult {
		panic(
			fmt.Errorf(
				"its result, %v, is over the limit of %d values; use a smaller batch, or more micro-batches (--micro-batches)",
				shape,
				maxResult,
			),
		)
	}
	return Apply(o, shape, in...)
}

// Apply is [Call] with the result's shape given, for gradients and views, whose inputs do not tell it.
func Apply(o Op, shape tensor.Shape, in ...*gorgonia.Node) *gorgonia.Node {
	n := &node{op: o, shape: slices.Clone(shape), arity: len(in), serial: serials.Add(1), dtype: tensor.Float32}
	if slices.ContainsFunc(in, func(operand *gorgonia.Node) bool { return operand.Dtype() == tensor.Float64 }) {
		n.dtype = tensor.Float64
	}
	return gorgonia.Must(gorgonia.ApplyOp(n, slices.Clone(in)...))
}

// Of returns the Op of a node that Apply made, or nil for any other.
func Of(n *gorgonia.Node) Op {
	if ours, ok := n.Op().(*node); ok {
		return ours.op
	}
	return nil
}

// Input adds a float32 input to g. Its name must be new to g.
func Input(g *gorgonia.ExprGraph, name string, shape tensor.Shape) *gorgonia.Node {
	return InputOf(g, tensor.Float32, name, shape)
}

// InputOf is [Input] for the type that gorgonia is to see.
func InputOf(g *gorgonia.ExprGraph, dtype tensor.Dtype, name string, shape tensor.Shape) *gorgonia.Node {
	return gorgonia.NewTensor(g, dtype, len(shape), gorgonia.WithShape(shape...), gorgonia.WithName(name))
}

// Size returns the number of values in n.
func Size(n *gorgonia.Node) int { return dims.Product(n.Shape()) }

// Value wraps data, without copying a tensor's, as a gorgonia value.
func Value(data []float32, shape tensor.Shape) gorgonia.Value {
	if len(shape) == 0 {
		return gorgonia.NewF32(data[0])
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}

// Floats returns the contents of v in row-major order. They may share v's memory.
func Floats(v gorgonia.Value) ([]float32, error) {
	if t, ok := v.(tensor.Tensor); ok {
		v = tensor.Materialize(t)
	}
	switch data := v.Data().(type) {
	case []float32:
		return data, nil
	case float32:
		return []float32{data}, nil
	case []float64:
		narrow := make([]float32, len(data))
		for i, x := range data {
			narrow[i] = float32(x)
		}
		return narrow, nil
	case float64:
		return []float32{float32(data)}, nil
	}
	return nil, fmt.Errorf("the value is %v, and only float32 and float64 are supported", v.Dtype())
}

var serials atomic.Uint64

// node presents an Op to gorgonia. Its hash is a serial number, so gorgonia never merges two.
type node struct {
	op     Op
	shape  tensor.Shape
	arity  int
	serial uint64
	// dtype is float64 among nodes of that type, so that gorgonia lets them be combined. A plan has no float64.
	dtype tensor.Dtype
}

var _ gorgonia.SDOp = (*node)(nil)

func (n *node) Arity() int           { return n.arity }
func (n *node) ReturnsPtr() bool     { return false }
func (n *node) CallsExtern() bool    { return false }
func (n *node) OverwritesInput() int { return -1 }
func (n *node) Hashcode() uint32     { return uint32(n.serial) }
func (n *node) String() string       { return fmt.Sprintf("%T", n.op) }

func (n *node) WriteHash(h hash.Hash) {
	h.Write(binary.LittleEndian.AppendUint64([]byte("gyre"), n.serial))
}

func (n *node) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return n.shape.Clone(), nil }

// Type accepts any operands, since whoever made the Op has checked their shapes.
func (n *node) Type() hm.Type {
	const unusedByGorgonia = 0x100
	types := make([]hm.Type, n.arity+1)
	for i := range n.arity {
		types[i] = hm.TypeVariable(unusedByGorgonia + i)
	}
	types[n.arity] = n.dtype
	if len(n.shape) > 0 {
		types[n.arity] = gorgonia.TensorType{Dims: len(n.shape), Of: n.dtype}
	}
	return hm.NewFnType(types...)
}

// Do serves gorgonia's own machines. A plan calls Run directly.
func (n *node) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	in := make([][]float32, len(values))
	for i, v := range values {
		var err error
		if in[i], err = Floats(v); err != nil {
			return nil, err
		}
	}
	out := make([]float32, dims.Product(n.shape))
	if !slices.Equal(ResultsOf(n.op, len(out)), []Result{{Float32, len(out)}}) {
		return nil, fmt.Errorf("%v runs only in a plan", n)
	}
	if err := n.op.Run(&Frame{Threads: kernel.NewTeam(1), Rows: len(out), Weight: 1}, Tensors(out),
		Tensors(in...)); err != nil {
		return nil, err
	}
	return Value(out, n.shape), nil
}

func (n *node) DiffWRT(inputs int) []bool {
	reaches := make([]bool, inputs)
	for i := range reaches {
		reaches[i] = Reaches(n.op, i)
	}
	return reaches
}

func (n *node) SymDiff(in gorgonia.Nodes, out, dy *gorgonia.Node) (gorgonia.Nodes, error) {
	d, ok := n.op.(Differentiable)
	if !ok {
		return nil, fmt.Errorf("%v has no derivative", n)
	}
	// gorgonia adds the gradients of a node with several uses, and may mix up [n] and [n,1].
	return d.Grad(in, out, Reshape(dy, n.shape)), nil
}
