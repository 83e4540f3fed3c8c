package model

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/ops"
)

func checkInferencePrecision(precision string) error {
	if precision != "" && precision != "float32" && precision != "bf16" {
		return unknown("precision for prediction", precision, "float32", "bf16")
	}
	return nil
}

// inferenceFrame returns the frame of a pass that does not train.
func (m *Model) inferenceFrame() ops.Frame {
	return ops.Frame{Precision: cuda.Precision(m.config.Precision)}
}

// storesBF16 reports whether the pass in m.frame keeps its activations in bf16.
func (m *Model) storesBF16() bool {
	return m.frame.Precision == cuda.BF16 && (m.plansForGPU || kernel.HasBF16())
}
