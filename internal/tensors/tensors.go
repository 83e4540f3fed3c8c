// Package tensors moves values between a model and a checkpoint, which know nothing of each other.
package tensors

import (
	"maps"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/model"
)

// View presents a model's tensors as a checkpoint's, without copying their values.
func View(live []model.Tensor) []checkpoint.Tensor {
	views := make([]checkpoint.Tensor, len(live))
	for i, t := range live {
		views[i] = checkpoint.Tensor(t)
	}
	return views
}

// Restore copies each stored tensor into the live one of its name. Unless names and shapes all
// agree, it changes nothing.
func Restore(live, stored []checkpoint.Tensor) error {
	byName := map[string]checkpoint.Tensor{}
	for _, t := range stored {
		byName[t.Name] = t
	}
	var missing []string
	unexpected := maps.Clone(byName)
	for _, t := range live {
		delete(unexpected, t.Name)
		if from, ok := byName[t.Name]; !ok {
			missing = append(missing, t.Name)
		} else if !slices.Equal(from.Shape, t.Shape) {
			return fault.Inputf("the checkpoint does not fit the model: its %q has shape %v, not %v", t.Name, from.Shape, t.Shape)
		}
	}
	if len(missing)+len(unexpected) > 0 {
		return fault.Inputf("the checkpoint does not fit the model: missing %q, unexpected %q", missing, slices.Sorted(maps.Keys(unexpected)))
	}
	for _, t := range live {
		copy(t.Data, byName[t.Name].Data)
	}
	return nil
}
