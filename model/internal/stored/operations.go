package stored

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/model/internal/ops"
)

// A kind is a type of operation that a plan can hold.
type kind struct {
	of reflect.Type
	// attributes are the fields that are stored. The others must be zero.
	attributes []string
	// fits reports whether the operation can run on inputs, of which there is at least one, and a result of these
	// sizes.
	fits func(o ops.Op, out int, in []int) bool
	// takesIDs lets its first input be integers.
	takesIDs bool
}

func kindOf[T ops.Op](attributes string, fits func(o T, out int, in []int) bool) kind {
	return kind{
		of: reflect.TypeFor[T](), attributes: strings.Fields(attributes),
		fits: func(o ops.Op, out int, in []int) bool { return fits(o.(T), out, in) },
	}
}

func (k kind) withIDs() kind {
	k.takesIDs = true
	return k
}

// added has the attributes that the first plans lacked. They are left out at zero, so that an older Gyre refuses only the
// plans that need them.
var added = []string{"Epsilon", "KeyHeads"}

const window = "N H W C KH KW Stride Padding"

// kinds has every operation that inference uses, by its stored name.
var kinds = map[string]kind{
	"Identity": kindOf("", func(_ ops.Identity, out int, in []int) bool { return are(in, out) }),
	"Elementwise": kindOf("", func(o ops.Elementwise, out int, in []int) bool {
		return isBinary(o) && are(in, out, out) || !isBinary(o) && are(in, out)
	}),
	"Broadcast": kindOf("Count Inner Swapped", func(o ops.Broadcast, out int, in []int) bool {
		return isBinary(o.Fn) && divides(out, o.Count, o.Inner) && are(in, out, o.Count)
	}),
	"AddToRows": kindOf("", func(_ ops.AddToRows, out int, in []int) bool {
		return len(in) == 2 && in[0] == out && divides(out, in[1])
	}),
	"Gather": kindOf("", func(o ops.Gather, out int, in []int) bool {
		return len(in) == 1 && viewFits(ops.View(o), out, in[0])
	}),
	"Max": kindOf("", func(o ops.Max, out int, in []int) bool {
		return len(in) == 1 && ops.View(o).Offset() == 0 && viewFits(ops.View(o), in[0], out)
	}),
	"Scatter": kindOf("", func(o ops.Scatter, out int, in []int) bool {
		return slices.EqualFunc(o, in, func(v ops.View, size int) bool { return viewFits(v, size, out) })
	}),
	"Transpose": kindOf("Rows Cols", func(o ops.Transpose, out int, in []int) bool {
		return divides(out, o.Rows, o.Cols) && are(in, out)
	}),
	"Field": kindOf("Type Offset Count RowWords", func(o ops.Field, out int, in []int) bool {
		return (o.Type == ops.Int32 || o.Type == ops.Int64) && divides(out, o.Count) &&
			o.Offset+o.Type.Words(o.Count) <= o.RowWords && are(in, product(out/o.Count, o.RowWords))
	}),
	"Embedding": kindOf("PerRow Width", func(o ops.Embedding, out int, in []int) bool {
		return len(in) == 2 && o.PerRow > 0 && divides(in[1], o.Width) && out == product(in[0], o.Width)
	}).withIDs(),
	"MatMul": kindOf("M N K TransA TransB Bias", func(o ops.MatMul, out int, in []int) bool {
		return out == product(o.M, o.N) && are(in, withBias(o.Bias, product(o.M, o.K), product(o.K, o.N), o.N)...)
	}),
	"BatchedMatMul": kindOf("Of.M Of.N Of.K Of.TransA Of.TransB", func(b ops.BatchedMatMul, out int, in []int) bool {
		o := b.Of
		return divides(out, o.M, o.N) && are(in, product(out/o.N, o.K), product(out/o.M, o.K))
	}),
	"Softmax": kindOf("N Stride Log", func(o ops.Softmax, out int, in []int) bool {
		return divides(out, o.N, o.Stride) && are(in, out)
	}),
	"LayerNorm": kindOf("N RMS Epsilon", func(o ops.LayerNorm, out int, in []int) bool {
		return divides(out, o.N) && are(in, withBias(!o.RMS, out, o.N, o.N)...)
	}),
	"BatchNorm": kindOf("Rows C Shared", func(o ops.BatchNorm, out int, in []int) bool {
		return divides(out, o.Rows, o.C) && are(in, out, o.C, o.C, o.C, o.C)
	}),
	"Conv": kindOf(window+" Out Groups Bias", func(o ops.Conv, out int, in []int) bool {
		return windowFits(o.Window, o.Out, out) && divides(o.C, o.Groups) && divides(o.Out, o.Groups) &&
			are(in, withBias(o.Bias, product(o.N, o.H, o.W, o.C), product(o.Out, o.KH, o.KW, o.C/o.Groups), o.Out)...)
	}),
	"Pool": kindOf(window+" Mean", func(o ops.Pool, out int, in []int) bool {
		return windowFits(o.Window, o.C, out) && o.Padding < min(o.KH, o.KW) && are(in, product(o.N, o.H, o.W, o.C))
	}),
	"Attention": kindOf("T Width Heads KeyHeads Bidirectional", func(o ops.Attention, out int, in []int) bool {
		return divides(out, o.T, o.Width) && divides(o.Width, o.Heads) &&
			(o.KeyHeads == 0 && are(in, 3*out) || o.KeyHeads == o.Heads && are(in, out, out, out))
	}),
	"SequencePool": kindOf("T Width Count Pooling", func(o ops.SequencePool, out int, in []int) bool {
		return o.Pooling <= ops.PoolMean && out == product(o.Count, o.Width) && are(in, product(out, o.T))
	}),
	"Recurrent": kindOf("Cell Rows Steps Hidden", func(o ops.Recurrent, out int, in []int) bool {
		gates := int(o.Cell)
		return (o.Cell == ops.GRU || o.Cell == ops.LSTM) && out == product(o.Rows, o.Steps, o.Hidden) &&
			are(in, gates*out, product(gates, o.Hidden, o.Hidden), gates*o.Hidden)
	}),
	"ChildMeans": kindOf("Parents Fanout Width", func(o ops.ChildMeans, out int, in []int) bool {
		children := product(o.Parents, o.Fanout)
		return children > 0 && divides(out, o.Parents, o.Width) && are(in, product(out/o.Parents, children+1))
	}),
}

// The element-wise functions of inference, by their number of inputs.
var (
	unaryFunctions = []ops.Elementwise{
		ops.ReLU, ops.GELU, ops.GELUTanh, ops.Tanh, ops.Sigmoid, ops.Softplus, ops.Abs, ops.Neg, ops.Sign, ops.Ceil,
		ops.Floor, ops.Sin, ops.Cos, ops.Exp, ops.Expm1, ops.Log, ops.Log2, ops.Log1p, ops.Square, ops.Cube, ops.Sqrt,
		ops.Inverse, ops.InverseSqrt,
	}
	binaryFunctions = []ops.Elementwise{
		ops.Add, ops.Mul, ops.Sub, ops.Div, ops.Pow, ops.Maximum, ops.Minimum, ops.Less, ops.LessEqual, ops.Equal,
		ops.NotEqual, ops.LeakyReLU, ops.ReLUGrad,
	}
	functions = slices.Concat(unaryFunctions, binaryFunctions)
)

func isBinary(fn ops.Elementwise) bool { return slices.Contains(binaryFunctions, fn) }

func are(in []int, sizes ...int) bool { return slices.Equal(in, sizes) }

// withBias drops the last size if there is no bias.
func withBias(bias bool, sizes ...int) []int {
	if bias {
		return sizes
	}
	return sizes[:len(sizes)-1]
}

// divides reports whether size is a multiple of the factors' product.
func divides(size int, factors ...int) bool {
	n := product(factors...)
	return n > 0 && size%n == 0
}

// viewFits reports whether a view lists so many places, all within a tensor of the given size.
func viewFits(v ops.View, places, size int) bool {
	count, last := 1, v.Offset()
	for _, a := range v.Axes() {
		if count = product(count, a.N); a.Stride > 0 && a.N > size/a.Stride+1 {
			return false
		}
		last += (a.N - 1) * a.Stride
	}
	return count == places && last < size
}

func windowFits(w ops.Window, channels, out int) bool {
	height, width := w.H+2*w.Padding, w.W+2*w.Padding
	padded := product(height, width, w.C) // a kernel may copy that much of an image
	return padded > 0 && padded <= MaxValues && product(w.KH, w.KW, w.Stride) > 0 && w.KH <= height && w.KW <= width &&
		out == product(w.N, w.OutH(), w.OutW(), channels)
}

// setOp stores an operation in n.
func (n *Node) setOp(o ops.Op) error {
	for name, k := range kinds {
		if k.of == reflect.TypeOf(o) {
			n.Op, n.Attributes = name, map[string]Dim{}
		}
	}
	for _, name := range kinds[n.Op].attributes {
		switch f := attribute(reflect.ValueOf(o), name); {
		case f.IsZero() && slices.Contains(added, name):
		case f.CanFloat():
			n.Attributes[name] = Dim{Fixed: int(math.Float32bits(float32(f.Float())))}
		case f.CanInt():
			n.Attributes[name] = Dim{Fixed: int(f.Int())}
		case f.CanUint():
			n.Attributes[name] = Dim{Fixed: int(f.Uint())}
		case f.Bool():
			n.Attributes[name] = Dim{Fixed: 1}
		}
	}
	var views []ops.View
	switch o := o.(type) {
	case ops.Elementwise:
		n.Name = o.String()
	case ops.Broadcast:
		n.Name = o.Fn.String()
	case ops.Gather:
		views = append(views, ops.View(o))
	case ops.Max:
		views = append(views, ops.View(o))
	case ops.Scatter:
		views = o
	}
	for _, v := range views {
		list := fixed(v.Offset())
		for _, a := range v.Axes() {
			list = append(list, fixed(a.N, a.Stride)...)
		}
		n.Views = append(n.Views, list)
	}
	if _, again, err := n.op(0); err != nil || !reflect.DeepEqual(again, o) {
		return fmt.Errorf("%s is not an operation that a stored plan can hold", ops.Describe(o))
	}
	return nil
}

func attribute(v reflect.Value, path string) reflect.Value {
	for name := range strings.SplitSeq(path, ".") {
		v = v.FieldByName(name)
	}
	return v
}

// op returns n's operation for so many rows.
func (n *Node) op(rows int) (kind, ops.Op, error) {
	k, known := kinds[n.Op]
	if !known {
		return k, nil, errors.New("this Gyre has no such operation; use a newer one")
	}
	v := reflect.New(k.of)
	for name, d := range n.Attributes {
		value := d.At(rows)
		if !slices.Contains(k.attributes, name) || value < 0 || value > MaxValues {
			return k, nil, fmt.Errorf("its attribute %.64q is unknown or out of range", name)
		}
		switch f := attribute(v.Elem(), name); {
		case f.CanFloat(): // by way of its digits, so that 1e-12 comes back as it was written
			wide, _ := strconv.ParseFloat(fmt.Sprint(math.Float32frombits(uint32(value))), 64)
			f.SetFloat(wide)
		case f.CanInt():
			f.SetInt(int64(value))
		case f.CanUint():
			f.SetUint(uint64(value))
		default:
			f.SetBool(value != 0)
		}
	}
	var err error
	switch o := v.Interface().(type) {
	case *ops.Elementwise:
		*o, err = n.function()
	case *ops.Broadcast:
		o.Fn, err = n.function()
	case *ops.Gather:
		err = n.oneView((*ops.View)(o), rows)
	case *ops.Max:
		err = n.oneView((*ops.View)(o), rows)
	case *ops.Scatter:
		*o, err = n.views(rows)
	}
	return k, v.Elem().Interface().(ops.Op), err
}

func (n *Node) function() (ops.Elementwise, error) {
	for _, fn := range functions {
		if fn.String() == n.Name {
			return fn, nil
		}
	}
	return 0, fmt.Errorf("this Gyre has no function %.64q; use a newer one", n.Name)
}

var errView = errors.New("its views are not valid")

func (n *Node) oneView(v *ops.View, rows int) error {
	views, err := n.views(rows)
	if err != nil || len(views) != 1 {
		return errView
	}
	*v = views[0]
	return nil
}

func (n *Node) views(rows int) (views []ops.View, _ error) {
	for _, list := range n.Views {
		numbers, places := at(list, rows), 1
		if len(numbers)%2 == 0 || len(numbers) > 2*maxAxes+1 || slices.Min(numbers) < 0 ||
			slices.Max(numbers) > MaxValues {
			return nil, errView
		}
		var axes []ops.Axis
		for pair := range slices.Chunk(numbers[1:], 2) {
			axes, places = append(axes, ops.Axis{N: pair[0], Stride: pair[1]}), product(places, pair[0])
		}
		if places < 1 || places > MaxValues {
			return nil, errView
		}
		views = append(views, ops.NewView(numbers[0], axes...))
	}
	return views, nil
}
