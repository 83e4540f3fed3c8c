package model

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

func init() {
	registerLayer("dropout", layerType{
		required: []string{"p"},
		build:    func(l LayerSpec, _ listContext) Layer { return Dropout(l.P) },
	})
}

// Dropout zeroes each value with probability p and divides the rest by 1-p, in training only. The
// choice depends on the seed, the step, the layer and the value's place in the global batch.
func Dropout(p float64) Layer {
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		if err := checkDropout(p); err != nil {
			return nil, err
		}
		if !b.isPacked(x) && (x.Dims() == 0 || x.Shape()[0]%b.rows != 0) {
			return nil, errors.New("the input of Dropout must have the batch's rows as its first axis")
		}
		if !b.training || p == 0 {
			return x, nil
		} else if b.isPacked(x) {
			return ops.Call(ops.Dropout{Key: b.stream(), P: p, Cols: lastWidth(x), Packed: true}, x), nil
		}
		return ops.Call(ops.Dropout{Key: b.stream(), P: p, Cols: ops.Size(x) / b.rows}, x), nil
	})
}

func checkDropout(p float64) error {
	if p >= 0 && p < 1 {
		return nil
	}
	return fmt.Errorf("dropout is %v; it must be at least 0 and less than 1", p)
}
