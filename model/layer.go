package model

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/model/internal/op"
)

// Layer is a part of a network, or all of one.
type Layer interface {
	// Apply adds the layer to b's graph and returns its output for x, whose first axis is the
	// batch's rows. It is called once for each batch size and mode, and must declare the same
	// parameters each time. It must not use a Model: a process builds one graph at a time.
	Apply(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error)
}

// LayerFunc makes a Layer of a function, which may use gorgonia's operations and other layers.
type LayerFunc func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error)

// Apply calls f.
func (f LayerFunc) Apply(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) { return f(b, x) }

// Linear maps the last axis of its input to out values: x·Wᵀ + b. Its parameters are "weight",
// of shape [out, in], and "bias", both drawn evenly within ±1/√in.
func Linear(out int) Layer { return linear{out: out} }

type linear struct {
	out    int
	noBias bool
	// inByOut stores the weight transposed, as GPT-2 does, and intoStream marks the last layer of a residual's body.
	inByOut, intoStream bool
}

func (l linear) Apply(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
	if x.Dims() < 2 {
		return nil, errors.New("the input of Linear must have the shape [rows, width]")
	} else if l.out < 1 {
		return nil, fmt.Errorf("Linear(%d) needs at least one output", l.out)
	}
	width := lastWidth(x)
	shape, weight := []int{l.out, width}, Uniform(1/math.Sqrt(float64(width)))
	bias := weight
	if l.inByOut {
		slices.Reverse(shape)
	}
	if b.deviation > 0 {
		if weight, bias = Normal(b.deviation), nil; l.intoStream {
			weight = Normal(b.streamDeviation)
		}
	}
	in := gorgonia.Nodes{x, b.param("weight", weight, shape...)}
	if !l.noBias {
		in = append(in, b.param("bias", bias, l.out))
	}
	return output(op.MatMul{M: op.Size(x) / width, N: l.out, K: width, TransB: !l.inByOut, Bias: !l.noBias}, withWidth(x, l.out), in...)
}

// ReLU replaces negative values by zero.
func ReLU() Layer { return activation(op.ReLU) }

// GELU is x·Φ(x), in the exact form that is PyTorch's default.
func GELU() Layer { return activation(op.GELU) }

// GELUTanh is GELU's approximation by tanh, which GPT-2 uses.
func GELUTanh() Layer { return activation(op.GELUTanh) }

// Tanh is the hyperbolic tangent.
func Tanh() Layer { return activation(op.Tanh) }

var activations = map[string]Layer{"relu": ReLU(), "gelu": GELU(), "tanh": Tanh()}

func activation(fn op.Map) Layer {
	return LayerFunc(func(_ *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		return op.Apply(fn, x.Shape(), x), nil
	})
}

// Dropout zeroes each value with probability p and divides the rest by 1-p, in training only. The
// choice depends on the seed, the step, the layer and the value's place in the global batch.
func Dropout(p float64) Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		if err := checkDropout(p); err != nil {
			return nil, err
		}
		if x.Dims() == 0 || x.Shape()[0]%b.rows != 0 {
			return nil, errors.New("the input of Dropout must have the batch's rows as its first axis")
		}
		if !b.training || p == 0 {
			return x, nil
		}
		return op.Apply(op.Dropout{Key: b.stream(), P: p, Cols: op.Size(x) / b.rows}, x.Shape(), x), nil
	})
}

func checkDropout(p float64) error {
	if p >= 0 && p < 1 {
		return nil
	}
	return fmt.Errorf("dropout is %v; it must be at least 0 and less than 1", p)
}

// Softmax turns the last axis of its input into probabilities. [CrossEntropy] needs none before it.
func Softmax() Layer { return softmax("Softmax", false) }

// LogSoftmax is the logarithm of [Softmax], computed without underflow.
func LogSoftmax() Layer { return softmax("LogSoftmax", true) }

func softmax(name string, log bool) Layer {
	return overLastAxis(name, func(_ *Builder, x *gorgonia.Node, width int) (*gorgonia.Node, error) {
		return op.Apply(op.Softmax{N: width, Stride: 1, Log: log}, x.Shape(), x), nil
	})
}

// Columns keeps the places from to to-1 of its input's last axis. Unlike gorgonia.Slice, it keeps
// an axis of length one, and is never mistaken for another slice.
func Columns(from, to int) Layer {
	return overLastAxis("Columns", func(_ *Builder, x *gorgonia.Node, width int) (*gorgonia.Node, error) {
		if from < 0 || to <= from || to > width {
			return nil, fmt.Errorf("Columns(%d, %d) is not a range within %d columns", from, to, width)
		}
		view := op.Slice(x.Shape(), x.Dims()-1, from, to-from, 1)
		return op.Apply(op.Gather(view), withWidth(x, to-from), x), nil
	})
}

// overLastAxis makes a layer of a function that needs the length of an axis after the rows.
func overLastAxis(name string, apply func(b *Builder, x *gorgonia.Node, width int) (*gorgonia.Node, error)) Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		if x.Dims() < 2 {
			return nil, fmt.Errorf("the input of %s must have the shape [rows, width]", name)
		}
		return apply(b, x, x.Shape()[x.Dims()-1])
	})
}

// withWidth returns x's shape with another length for the last axis.
func withWidth(x *gorgonia.Node, width int) tensor.Shape {
	shape := x.Shape()
	shape[len(shape)-1] = width
	return shape
}
