package onnx

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// epsilon is what the normalizing layers add to a variance, unless they have their own.
const epsilon float32 = 1e-5

// planInt64 is how a plan stores that type of a Field.
const planInt64 = 4

// growing has the attribute that may grow with the rows, of each operation that has one.
var growing = map[string]string{"Broadcast": "Count", "MatMul": "M", "BatchNorm": "Rows", "SequencePool": "Count"}

// operation returns the value of a node that has inputs.
func (g *Graph) operation(n node, out matrix, in []matrix) (v value, err error) {
	attribute := func(name string) int { return n.Attributes[name].fixed }
	as := func(i int, shape ...int) value { return g.reshape(in[i].value, shape...) }
	switch n.Op {
	case "Identity":
		return in[0].value, nil
	case "Gather":
		return g.gather(n.Views[0], out, in[0])
	case "Scatter":
		return g.reduce("ReduceSum", 0, n.Views, out, in)
	case "Max":
		return g.reduce("ReduceMax", float32(math.Inf(-1)), n.Views, out, in)
	case "Elementwise":
		return g.function(n.Name, in[0].value, in[len(in)-1].value)
	case "AddToRows":
		v = g.op("Add", as(0, -1, in[1].width), in[1].value)
		err = wantFixed(in[1:])
	case "Broadcast":
		var x, few string
		if inner := attribute("Inner"); in[1].fixed {
			x, few = as(0, -1, in[1].width, inner), as(1, in[1].width, 1)
		} else if x, few = as(0, -1, inner), as(1, -1, 1); in[1].width*inner != out.width {
			return "", errMixesRows
		}
		if attribute("Swapped") != 0 {
			x, few = few, x
		}
		v, err = g.function(n.Name, x, few)
	case "Transpose":
		v = g.transpose(as(0, -1, attribute("Rows"), attribute("Cols")))
	case "Field":
		places, words := make([]int, attribute("Count")), 1
		if attribute("Type") == planInt64 {
			words = 2
		}
		for i := range places {
			places[i] = attribute("Offset") + i*words
		}
		v = g.columns(as(0, -1, attribute("RowWords")), places)
	case "Embedding":
		// An id that is negative, a fraction or missing goes past the table's end, where Gather fails.
		ids, width := in[0].value, attribute("Width")
		whole := g.op("Equal", ids, g.op("Abs", g.op("Floor", ids)))
		rows := g.op("Where", whole, g.cast(ids, typeInt64), g.integer(in[1].width/width))
		v, err = g.op("Gather", g.parameter(in[1], in[1].width/width, width), rows), wantFixed(in[1:])
	case "MatMul":
		k, columns, transposed := attribute("K"), attribute("N"), attribute("TransB")
		a, shape := []int{-1, k}, []int{k, columns}
		if transposed != 0 {
			slices.Reverse(shape)
		}
		if err = wantFixed(in[1:]); attribute("TransA") != 0 {
			slices.Reverse(a)
			err = wantFixed(in)
		}
		args := []value{as(0, a...), g.parameter(in[1], shape...)}
		if len(in) > 2 {
			args = append(args, in[2].value)
		}
		v = g.opWith("Gemm", attributes{"transA": attribute("TransA"), "transB": transposed}, args...)
	case "BatchedMatMul":
		side := func(i int, rows, columns, transposed string) value {
			if attribute(transposed) != 0 {
				return g.transpose(as(i, -1, attribute(columns), attribute(rows)))
			}
			return as(i, -1, attribute(rows), attribute(columns))
		}
		v = g.op("MatMul", side(0, "Of.M", "Of.K", "Of.TransA"), side(1, "Of.K", "Of.N", "Of.TransB"))
	case "Softmax":
		kind := "Softmax"
		if attribute("Log") != 0 {
			kind = "LogSoftmax"
		}
		v = g.opWith(kind, attributes{"axis": 1}, as(0, -1, attribute("N"), attribute("Stride")))
	case "LayerNorm":
		width, added := attribute("N"), cmp.Or(math.Float32frombits(uint32(attribute("Epsilon"))), epsilon)
		if v, err = as(0, -1, width), wantFixed(in[1:]); attribute("RMS") != 0 {
			v = g.normalize(v, g.op("ReduceMean", g.op("Mul", v, v), g.ints(1)), added, in[1:])
		} else {
			v = g.opWith("LayerNormalization", attributes{"epsilon": added}, v, g.parameter(in[1], width),
				g.parameter(in[2], width))
		}
	case "Attention":
		v, err = g.attention(n, in)
	case "SequencePool":
		v, err = g.poolSequences(n, in[0])
	case "BatchNorm":
		v = g.op("Sub", as(0, -1, attribute("C")), in[3].value)
		v, err = g.normalize(v, in[4].value, epsilon, in[1:3]), wantFixed(in[1:])
	default:
		return "", errNoForm
	}
	for name, d := range n.Attributes {
		if d.perRow != 0 && growing[n.Op] != name {
			return "", errMixesRows
		}
	}
	return g.reshape(v, -1, out.width), err
}

func wantFixed(in []matrix) error {
	if slices.ContainsFunc(in, func(m matrix) bool { return !m.fixed }) {
		return errMixesRows
	}
	return nil
}

// parameter gives a fixed matrix another shape. An initializer gets a view of the same bytes in place of a Reshape,
// which a runtime would fold into a second copy.
func (g *Graph) parameter(m matrix, shape ...int) value {
	at := slices.IndexFunc(g.tensors, func(t tensor) bool { return t.name == m.value })
	if at < 0 {
		return g.reshape(m.value, shape...)
	}
	t := g.tensors[at]
	t.name, t.shape = g.fresh(), shape
	g.tensors = append(g.tensors, t)
	return t.name
}

func (g *Graph) transpose(matrices value) value {
	return g.opWith("Transpose", attributes{"perm": []int64{0, 2, 1}}, matrices)
}

// normalize divides by the deviation, and applies a scale and any shift.
func (g *Graph) normalize(centred, variance value, added float32, affine []matrix) value {
	v := g.op("Mul", g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.float(added)))), affine[0].value)
	if len(affine) > 1 {
		v = g.op("Add", v, affine[1].value)
	}
	return v
}

// The element-wise functions that are one operator, by their names in a plan.
var (
	unary = map[string]string{
		"ReLU": "Relu", "Tanh": "Tanh", "Sigmoid": "Sigmoid", "Softplus": "Softplus", "Abs": "Abs", "Neg": "Neg",
		"Sign": "Sign", "Ceil": "Ceil", "Floor": "Floor", "Sin": "Sin", "Cos": "Cos", "Exp": "Exp", "Log": "Log",
		"Sqrt": "Sqrt", "Inverse": "Reciprocal",
	}
	binaryOps = map[string]string{
		"Add": "Add", "Mul": "Mul", "Sub": "Sub", "Div": "Div", "Pow": "Pow", "Maximum": "Max", "Minimum": "Min",
	}
	comparisons = map[string]string{"Less": "Less", "LessEqual": "LessOrEqual", "Equal": "Equal"}
)

// function applies an element-wise one. A function of one argument ignores b.
func (g *Graph) function(name string, a, b value) (value, error) {
	if kind, ok := unary[name]; ok {
		return g.op(kind, a), nil
	} else if kind, ok := binaryOps[name]; ok {
		return g.op(kind, a, b), nil
	} else if kind, ok := comparisons[name]; ok {
		return g.cast(g.op(kind, a, b), typeFloat), nil
	}
	times := func(v value, factor float32) value { return g.op("Mul", v, g.float(factor)) }
	gate := func(v value) value { return g.op("Mul", times(a, 0.5), g.op("Add", v, g.float(1))) }
	cube := func() value { return g.op("Mul", g.op("Mul", a, a), a) }
	switch name {
	case "GELU":
		return gate(g.op("Erf", times(a, 1/math.Sqrt2))), nil
	case "GELUTanh":
		return gate(g.op("Tanh", times(g.op("Add", a, times(cube(), 0.044715)), math.Sqrt2/math.SqrtPi))), nil
	case "Square":
		return g.op("Mul", a, a), nil
	case "Cube":
		return cube(), nil
	case "InverseSqrt":
		return g.op("Reciprocal", g.op("Sqrt", a)), nil
	case "Log2":
		return times(g.op("Log", a), math.Log2E), nil
	case "Log1p":
		return g.cast(g.op("Log", g.op("Add", g.cast(a, typeDouble), scalar(g, 1.0))), typeFloat), nil
	case "Expm1":
		return g.cast(g.op("Sub", g.op("Exp", g.cast(a, typeDouble)), scalar(g, 1.0)), typeFloat), nil
	case "NotEqual":
		return g.cast(g.op("Not", g.op("Equal", a, b)), typeFloat), nil
	case "LeakyReLU":
		return g.op("Where", g.op("Greater", a, g.float(0)), a, g.op("Mul", a, b)), nil
	case "ReLUGrad":
		return g.op("Where", g.op("Greater", b, g.float(0)), a, g.float(0)), nil
	}
	return "", fmt.Errorf("applies %s, which %w", name, errNoForm)
}
