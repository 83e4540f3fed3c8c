package model

import (
	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("layer_norm", fixedLayer("", LayerNorm()))
	registerLayer("rms_norm", fixedLayer("", RMSNorm()))
}

// LayerNorm standardizes along the last axis. "weight" and "bias" then scale and shift each value.
func LayerNorm() Layer { return layerNorm(false, ops.Epsilon) }

// RMSNorm divides by the root mean square along the last axis. "weight" then scales each value.
func RMSNorm() Layer { return layerNorm(true, ops.Epsilon) }

func layerNorm(rms bool, epsilon float64) Layer {
	name := map[bool]string{false: "LayerNorm", true: "RMSNorm"}[rms]
	if epsilon == ops.Epsilon {
		epsilon = 0
	}
	return overLastAxis(name, func(b *Builder, x *gorgonia.Node, width int) (*gorgonia.Node, error) {
		in := gorgonia.Nodes{x, b.param("weight", Fill(1), width)}
		if !rms {
			in = append(in, b.param("bias", nil, width))
		}
		return ops.Call(ops.LayerNorm{N: width, RMS: rms, Epsilon: epsilon}, in...), nil
	})
}
