package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("linear", layerType{
		optional: []string{"out", "no_bias"},
		build: func(l LayerSpec, c listContext) Layer {
			return linear{out: cmp.Or(l.Out, c.outputs), noBias: l.NoBias}
		},
	})
	registerLayer("tied", layerType{
		required: []string{"weight"},
		build:    func(l LayerSpec, _ listContext) Layer { return Tied(l.Weight) },
	})
}

// Linear maps the last axis of its input to out values: x·Wᵀ + b. Its parameters are "weight",
// of shape [out, in], and "bias", both drawn uniformly within ±1/√in.
func Linear(out int) Layer { return linear{out: out} }

type linear struct {
	out    int
	noBias bool
	// inByOut stores the weight transposed, as GPT-2 does.
	inByOut bool
	// std, unless it is zero, draws the weight from a normal distribution, and starts the bias at zero.
	std float64
	// last says that it gives the network's outputs, so that LoRA never adapts it.
	last bool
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
	if l.std > 0 {
		weight, bias = Normal(l.std), nil
	}
	in := gorgonia.Nodes{x, b.param("weight", weight, shape...)}
	if !l.noBias {
		in = append(in, b.param("bias", bias, l.out))
	}
	product := ops.MatMul{M: ops.Size(x) / width, N: l.out, K: width, TransB: !l.inByOut, Bias: !l.noBias}
	if l.last {
		return ops.Call(product, in...), nil
	}
	return b.adapt(x, ops.Call(product, in...))
}

// Tied is [Linear], with no bias, by a weight that an earlier layer declared under the given full name,
// such as an embedding's.
func Tied(name string) Layer {
	return overLastAxis("Tied", func(b *Builder, x *gorgonia.Node, in int) (*gorgonia.Node, error) {
		weight := b.declared[name].node
		if weight == nil {
			return nil, fmt.Errorf("no earlier layer has the parameter %q%s", name,
				suggest.Hint(name, slices.Sorted(maps.Keys(b.declared))))
		} else if weight.Dims() != 2 || weight.Shape()[1] != in {
			return nil, fmt.Errorf("Tied needs a weight of shape [outputs, %d], and %q is %v", in, name,
				[]int(weight.Shape()))
		}
		return ops.Call(ops.MatMul{M: ops.Size(x) / in, N: weight.Shape()[0], K: in, TransB: true}, x, weight), nil
	})
}
