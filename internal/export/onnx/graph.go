package onnx

import (
	"fmt"
	"strconv"
	"strings"
	"unsafe"
)

// A Graph is an ONNX graph that is being built.
type Graph struct {
	Inputs, Outputs []Port

	nodes   []message
	tensors []tensor
	taken   map[string]bool // the names of values
	read    map[value]bool  // by some node
	// mask is the attention mask of a graph for texts, as float32 of the shape [rows, tokens], and otherwise "".
	mask value
	// labels is a JSON list that goes in the model's metadata, or "".
	labels string
}

// A Port is an input or an output.
type Port struct {
	Name string
	// Type is that of its elements, and its shape, as in "double[rows, 3]".
	Type string

	element elementType
	axes    []string // each a number or a name
}

// A value is the name of a tensor in a graph.
type value = string

// A matrix is a float32 value of the shape [rows, width] or, if it is fixed, [1, width].
type matrix struct {
	value value
	width int
	fixed bool
	// planes, unless it is zero, says that the value has the shape [rows, channels, height, width] for now. Its flat
	// order is still that of a plan, with the channels last.
	planes imageSize
}

// An elementType is a TensorProto.DataType.
type elementType = int

const (
	typeFloat  elementType = 1
	typeInt64  elementType = 7
	typeString elementType = 8
	typeDouble elementType = 11
)

var typeNames = map[elementType]string{
	typeFloat: "float", typeInt64: "int64", typeString: "string", typeDouble: "double",
}

// A tensor is an initializer. It has either texts or raw.
type tensor struct {
	name    string
	element elementType
	shape   []int
	raw     []byte
	texts   []string
}

// attributes are a node's. Each is an int, a float32, a string, or a slice of int64, float32 or string.
type attributes map[string]any

// reserve returns a name that no value has, by adding underscores.
func (g *Graph) reserve(name string) value {
	for g.taken[name] {
		name += "_"
	}
	g.taken[name] = true
	return name
}

func (g *Graph) fresh() value { return g.reserve("_" + strconv.Itoa(len(g.taken))) }

// port describes a value that has rows, and then the given axes.
func (g *Graph) port(name string, element elementType, axes []any) Port {
	p := Port{Name: g.reserve(name), element: element, axes: []string{"rows"}}
	for _, axis := range axes {
		p.axes = append(p.axes, fmt.Sprint(axis))
	}
	p.Type = typeNames[element] + "[" + strings.Join(p.axes, ", ") + "]"
	return p
}

func (g *Graph) input(name string, element elementType, axes ...any) {
	g.Inputs = append(g.Inputs, g.port(name, element, axes))
}

func (g *Graph) output(name string, v value, element elementType, axes ...any) {
	p := g.port(name, element, axes)
	g.Outputs = append(g.Outputs, p)
	g.addNode("Identity", nil, []value{v}, p.Name)
}

func (g *Graph) addNode(kind string, a attributes, in []value, out ...value) {
	for _, v := range in {
		g.read[v] = true
	}
	g.nodes = append(g.nodes, encodeNode(kind, a, in, out))
}

func (g *Graph) op(kind string, in ...value) value { return g.opWith(kind, nil, in...) }

func (g *Graph) opWith(kind string, a attributes, in ...value) value {
	out := g.fresh()
	g.addNode(kind, a, in, out)
	return out
}

type element interface{ float32 | float64 | int64 }

// shaped adds an initializer that shares the memory of values. ONNX is little-endian, as all of Gyre's platforms are.
func shaped[T element](g *Graph, values []T, shape ...int) value {
	var zero T
	t := tensor{name: g.fresh(), element: typeInt64, shape: shape}
	switch any(zero).(type) {
	case float32:
		t.element = typeFloat
	case float64:
		t.element = typeDouble
	}
	t.raw = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
	g.tensors = append(g.tensors, t)
	return t.name
}

// floats returns the values of a float32 initializer, or nil for any other value.
func (g *Graph) floats(v value) []float32 {
	for _, t := range g.tensors {
		if t.name == v && t.element == typeFloat {
			return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(t.raw))), len(t.raw)/4)
		}
	}
	return nil
}

func constant[T element](g *Graph, values []T) value { return shaped(g, values, len(values)) }

func scalar[T element](g *Graph, v T) value { return shaped(g, []T{v}) }

func (g *Graph) integer(n int) value { return scalar(g, int64(n)) }

func (g *Graph) float(v float32) value { return scalar(g, v) }

func (g *Graph) ints(list ...int) value {
	wide := make([]int64, len(list))
	for i, n := range list {
		wide[i] = int64(n)
	}
	return constant(g, wide)
}

func (g *Graph) texts(list []string) value {
	t := tensor{name: g.fresh(), element: typeString, shape: []int{len(list)}, texts: list}
	g.tensors = append(g.tensors, t)
	return t.name
}

func (g *Graph) cast(v value, to elementType) value { return g.opWith("Cast", attributes{"to": to}, v) }

func (g *Graph) reshape(v value, shape ...int) value { return g.op("Reshape", v, g.ints(shape...)) }

// column returns one of a matrix's, with the shape [rows].
func (g *Graph) column(v value, i int) value {
	return g.opWith("Gather", attributes{"axis": 1}, v, g.integer(i))
}

// columns returns some of a matrix's, in the given order.
func (g *Graph) columns(v value, places []int) value {
	for i, place := range places {
		if place != places[0]+i {
			return g.opWith("Gather", attributes{"axis": 1}, v, g.ints(places...))
		}
	}
	return g.op("Slice", v, g.ints(places[0]), g.ints(places[0]+len(places)), g.ints(1))
}

// join puts matrices side by side.
func (g *Graph) join(parts ...matrix) matrix {
	if len(parts) == 1 {
		return parts[0]
	}
	joined, values := matrix{fixed: parts[0].fixed}, make([]value, len(parts))
	for i, part := range parts {
		values[i], joined.width = part.value, joined.width+part.width
	}
	joined.value = g.opWith("Concat", attributes{"axis": 1}, values...)
	return joined
}

// perRow repeats a value of the shape [1, width] for each row.
func (g *Graph) perRow(v value) value {
	rows := g.opWith("Shape", attributes{"end": 1}, g.Inputs[0].Name)
	return g.op("Expand", v, g.opWith("Concat", attributes{"axis": 0}, rows, g.ints(1)))
}

// count returns 0, 1 and so on.
func count(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}
