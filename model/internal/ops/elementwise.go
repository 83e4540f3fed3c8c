package ops

import (
	"math"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// Elementwise is a function of one or two inputs of equal size.
type Elementwise uint8

// The element-wise functions. Each gradient takes dy, and then the value that its kernel needs.
const (
	ReLU Elementwise = iota
	GELU
	GELUTanh
	Tanh
	Add
	Mul
	ReLUGrad
	geluGrad
	geluTanhGrad
	tanhGrad

	// These take one input.
	Sigmoid
	Softplus
	Abs
	Neg
	Sign
	Ceil
	Floor
	Sin
	Cos
	Exp
	Expm1
	Log
	Log2
	Log1p
	Square
	Cube
	Sqrt
	Inverse
	InverseSqrt

	// These take two inputs. A comparison gives 1 or 0. The second input of LeakyReLU is its slope below zero.
	Sub
	Div
	Pow
	Maximum
	Minimum
	Less
	LessEqual
	Equal
	NotEqual
	LeakyReLU

	// These are parts of gradients.
	sigmoidGrad
	absGrad
	leakySlope
	maximumShare
	powBaseSlope
	powExponentSlope
)

// functions has each one's name and kernels. A kernel of one input ignores b.
var functions = [...]struct {
	name string
	cpu  func(out, a, b []float32)
	gpu  cuda.Function
}{
	ReLU:         {"ReLU", unary(kernel.ReLU), cuda.Relu},
	GELU:         {"GELU", unary(kernel.GELU), cuda.Gelu},
	GELUTanh:     {"GELUTanh", unary(kernel.GELUTanh), cuda.GeluTanh},
	Tanh:         {"Tanh", unary(kernel.Tanh), cuda.Tanh},
	Add:          {"Add", kernel.Add, cuda.Add},
	Mul:          {"Mul", kernel.Mul, cuda.Mul},
	ReLUGrad:     {"ReLUGrad", kernel.ReLUGrad, cuda.ReluGrad},
	geluGrad:     {"GELUGrad", kernel.GELUGrad, cuda.GeluGrad},
	geluTanhGrad: {"GELUTanhGrad", kernel.GELUTanhGrad, cuda.GeluTanhGrad},
	tanhGrad:     {"TanhGrad", kernel.TanhGrad, cuda.TanhGrad},

	Sigmoid:          {"Sigmoid", unary(kernel.Sigmoid), cuda.Sigmoid},
	Softplus:         {"Softplus", unary(kernel.Softplus), cuda.Softplus},
	Abs:              {"Abs", unary(kernel.Abs), cuda.Abs},
	Neg:              {"Neg", unary(negate), cuda.Neg},
	Sign:             {"Sign", eachValue(sign), cuda.Sign},
	Ceil:             {"Ceil", eachValue(math.Ceil), cuda.Ceil},
	Floor:            {"Floor", eachValue(math.Floor), cuda.Floor},
	Sin:              {"Sin", eachValue(math.Sin), cuda.Sin},
	Cos:              {"Cos", eachValue(math.Cos), cuda.Cos},
	Exp:              {"Exp", unary(kernel.Exp), cuda.Exp},
	Expm1:            {"Expm1", eachValue(math.Expm1), cuda.Expm1},
	Log:              {"Log", unary(kernel.Log), cuda.Log},
	Log2:             {"Log2", unary(log2), cuda.Log2},
	Log1p:            {"Log1p", eachValue(math.Log1p), cuda.Log1p},
	Square:           {"Square", unary(square), cuda.Square},
	Cube:             {"Cube", unary(cube), cuda.Cube},
	Sqrt:             {"Sqrt", unary(kernel.Sqrt), cuda.Sqrt},
	Inverse:          {"Inverse", unary(inverse), cuda.Inverse},
	InverseSqrt:      {"InverseSqrt", unary(inverseSqrt), cuda.InverseSqrt},
	Sub:              {"Sub", kernel.Sub, cuda.Sub},
	Div:              {"Div", kernel.Div, cuda.Divide},
	Pow:              {"Pow", eachPair(math.Pow), cuda.Pow},
	Maximum:          {"Maximum", eachPair(math.Max), cuda.Maximum},
	Minimum:          {"Minimum", eachPair(math.Min), cuda.Minimum},
	Less:             {"Less", eachPair(less), cuda.Less},
	LessEqual:        {"LessEqual", eachPair(lessEqual), cuda.LessEqual},
	Equal:            {"Equal", eachPair(equal), cuda.Equal},
	NotEqual:         {"NotEqual", eachPair(notEqual), cuda.NotEqual},
	LeakyReLU:        {"LeakyReLU", kernel.LeakyReLU, cuda.LeakyRelu},
	sigmoidGrad:      {"SigmoidGrad", kernel.SigmoidGrad, cuda.SigmoidGrad},
	absGrad:          {"AbsGrad", eachPair(signed), cuda.AbsGrad},
	leakySlope:       {"LeakySlope", kernel.LeakySlope, cuda.LeakySlope},
	maximumShare:     {"MaximumShare", eachPair(shareOfMaximum), cuda.MaximumShare},
	powBaseSlope:     {"PowBaseSlope", eachPair(slopeInBase), cuda.PowBaseSlope},
	powExponentSlope: {"PowExponentSlope", eachPair(slopeInExponent), cuda.PowExponentSlope},
}

func (o Elementwise) String() string { return functions[o].name }

// Shape implements Shaped.
func (Elementwise) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (o Elementwise) Run(f *Frame, out, in []Tensor) error {
	return runElementwise(f, functions[o].cpu, out, in)
}

func runElementwise(f *Frame, fn func(out, a, b []float32), out, in []Tensor) error {
	task := taskOf[elementwiseTask](f)
	*task = elementwiseTask{fn, out[0].F32(), in[0].F32(), in[len(in)-1].F32()}
	f.Threads.Split(out[0].Len, threadGrain, task)
	return nil
}

type elementwiseTask struct {
	fn        func(out, a, b []float32)
	out, a, b []float32
}

func (t *elementwiseTask) Run(lo, hi int) { t.fn(t.out[lo:hi], t.a[lo:hi], t.b[lo:hi]) }

// Map implements Pointwise.
func (o Elementwise) Map(_ *Frame, _ int, out, a, b []float32) { functions[o].cpu(out, a, b) }

// Launch implements Launcher.
func (o Elementwise) Launch(d *Device, out, in []buffer) {
	d.apply(functions[o].gpu, out[0], in[0], optional(in, 1, len(in) > 1))
}

func (Elementwise) mixedOnGPU() {}

// SplitRule implements Splittable.
func (Elementwise) SplitRule() SplitRule { return SplitRule{Columns: true, Sequence: true} }
