package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// A BaseTensor is a frozen parameter in memory that is not the model's, such as a mapped file. Linear layers and
// embeddings read it in place, in its own type. Any other layer gets a copy in float32.
type BaseTensor struct {
	Shape []int
	// Type is "float32", "bf16" or "fp16", or one of Gyre's quantized types, "q8" and "q4".
	Type string
	// Bytes must not change while the model is open. [Config.Estimate] does without them.
	Bytes []byte
}

var baseTypes = map[string]ops.Type{
	"float32": ops.Float32,
	"bf16":    ops.BF16,
	"fp16":    ops.FP16,
	"q8":      ops.Q8,
	"q4":      ops.Q4,
}

// checkMapped compares a parameter with the base tensor of its name, if there is one.
func (m *Model) checkMapped(w *weight) error {
	t, mapped := m.config.Base[w.name]
	if !mapped {
		return nil
	}
	size := dims.Product(w.shape)
	switch kind, known := baseTypes[t.Type]; {
	case !known:
		return fmt.Errorf("base tensor %q: %w", w.name, unknown("type", t.Type, slices.Sorted(maps.Keys(baseTypes))...))
	case !slices.Equal(t.Shape, w.shape):
		return fmt.Errorf("base tensor %q has shape %v, and the network needs %v", w.name, t.Shape, w.shape)
	case t.Bytes != nil && len(t.Bytes) != kind.Bytes(size) || kind >= ops.Q8 && size%kernel.QuantBlock != 0:
		return fmt.Errorf(
			"base tensor %q has %d bytes, which is not %d values of %s",
			w.name,
			len(t.Bytes),
			size,
			t.Type,
		)
	}
	return nil
}

// baseTensor returns this rank's piece of a mapped parameter, or an empty tensor for any other parameter.
func (m *Model) baseTensor(name string, asFloat32 bool) (ops.Tensor, error) {
	w, t := m.byName[name], m.config.Base[name]
	if w.role != ir.Mapped {
		return ops.Tensor{}, nil
	}
	kind, size, own := baseTypes[t.Type], dims.Product(w.shape), w.pieceSize()
	// A piece keeps its type if it is made of whole blocks.
	asFloat32 = kind != ops.Float32 && (asFloat32 || kind >= ops.Q8 && own < size && w.piece.Run%kernel.QuantBlock != 0)
	made := &w.base[0]
	if asFloat32 {
		made = &w.base[1]
	}
	switch {
	case made.Len > 0:
	case t.Bytes == nil && m.weights != nil:
		return ops.Tensor{}, fmt.Errorf("base tensor %q has no bytes", name)
	case t.Bytes == nil && asFloat32:
		return ops.Tensor{Len: own}, nil
	case t.Bytes == nil:
		return ops.Tensor{Type: kind, Len: own}, nil
	case asFloat32:
		values := ops.FromBytes(kind, size, t.Bytes).Read(0, kernel.Floats(size))
		if whole := values; own < size {
			values = kernel.Floats(own)
			piece.Copy(w.piece, values, piece.Piece{}, whole)
		}
		*made = ops.Tensors(values)[0]
	case own < size:
		bytes := make([]byte, 0, kind.Bytes(own))
		for at := w.piece.First; at < size; at += w.piece.Stride {
			bytes = append(bytes, t.Bytes[kind.Bytes(at):kind.Bytes(at+w.piece.Run)]...)
		}
		*made = ops.FromBytes(kind, own, bytes)
	default:
		*made = ops.FromBytes(kind, size, t.Bytes)
	}
	return *made, nil
}

// Parameters returns the names and the shapes of all that c's network declares, and allocates none of them.
func (c Config) Parameters() (params []Tensor, _ error) {
	if err := c.resolveInputs(); err != nil {
		return nil, err
	} else if err := c.check(); err != nil {
		return nil, err
	}
	err := ops.Guard(func() error {
		t, err := c.firstTrace()
		for i := 0; err == nil && i < len(t.params); i++ {
			params = append(params, Tensor{Name: t.params[i].name, Shape: slices.Clone(t.params[i].shape)})
		}
		return err
	})
	return params, fault.Input(err)
}
