package model

import (
	"maps"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("relu", fixedLayer("", ReLU()))
	registerLayer("gelu", fixedLayer("", GELU()))
	registerLayer("gelu_tanh", fixedLayer("", GELUTanh()))
	registerLayer("tanh", fixedLayer("", Tanh()))
}

// ReLU replaces negative values by zero.
func ReLU() Layer { return activation(ops.ReLU) }

// GELU is x·Φ(x), in the exact form that is PyTorch's default.
func GELU() Layer { return activation(ops.GELU) }

// GELUTanh is GELU's approximation by tanh, which GPT-2 uses.
func GELUTanh() Layer { return activation(ops.GELUTanh) }

// Tanh is the hyperbolic tangent.
func Tanh() Layer { return activation(ops.Tanh) }

var activations = map[string]Layer{"relu": ReLU(), "gelu": GELU(), "gelu_tanh": GELUTanh(), "tanh": Tanh()}

func activation(fn ops.Elementwise) Layer {
	return LayerFunc(func(_ *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		return ops.Call(fn, x), nil
	})
}

// checkActivation accepts a name that a Spec may give, or none.
func checkActivation(name string) error {
	if name != "" && activations[name] == nil {
		return unknown("activation", name, slices.Sorted(maps.Keys(activations))...)
	}
	return nil
}
