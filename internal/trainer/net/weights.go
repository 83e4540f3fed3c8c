package net

import (
	"context"
	"fmt"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/model"
)

// LoadWeights is gyre.LoadWeights.
func LoadWeights(ctx context.Context, m *model.Model, path string, reset []string) error {
	return loadWeights(ctx, m, path, reset, growth{})
}

func loadWeights(ctx context.Context, m *model.Model, path string, reset []string, g growth) error {
	local, err := hf.Weights(ctx, path, nil)
	if err != nil {
		return err
	}
	files, err := checkpoint.InspectWeights(ctx, local)
	if err != nil {
		return err
	}
	live, stored, own := tensors.Weights(m), slices.Clone(files.Weights), map[string]checkpoint.Tensor{}
	var names []string
	for _, t := range live {
		names, own[t.Name] = append(names, t.Name), t
	}
	has := func(name string) bool { return own[name].Name != "" }
	storedAs := map[string]string{}
	for i, t := range files.Weights {
		name := hf.ParameterName(t.Name, has)
		names, stored[i].Name, storedAs[name] = append(names, name), name, t.Name
	}
	if err := pattern.Check(reset, names); err != nil {
		return fault.Inputf("reset: %w", err)
	}
	// isCopy reports whether a stored tensor is tied to one of the model's, and has the same values.
	isCopy := func(name string) bool {
		original := own[hf.TiedTo(name)]
		if original.Name == "" {
			return false
		}
		both := []checkpoint.Tensor{original, original}
		for i, name := range []string{original.Name, name} {
			both[i].Name, both[i].Data = storedAs[name], make([]float32, len(original.Data))
		}
		return files.Fill(both, nil, 0) == nil && slices.Equal(both[0].Data, both[1].Data)
	}
	unwanted := func(t checkpoint.Tensor) bool {
		return pattern.Match(reset, t.Name) || !has(t.Name) && (hf.IsBookkeeping(t.Name) || isCopy(t.Name))
	}
	live = slices.DeleteFunc(live, unwanted)
	live, spread := g.shrink(live, stored)
	if err := tensors.Match(live, slices.DeleteFunc(stored, unwanted)); err != nil {
		return fmt.Errorf("%s: %w; to leave some layers out, name them in reset (--reset)", path, err)
	}
	for i := range live {
		live[i].Name = storedAs[live[i].Name]
	}
	if err := files.Fill(live, nil, 0); err != nil {
		return err
	}
	spread()
	return nil
}
