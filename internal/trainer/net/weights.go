package net

import (
	"context"
	"fmt"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/model"
)

// LoadWeights is gyre.LoadWeights.
func LoadWeights(ctx context.Context, m *model.Model, path string, reset []string) error {
	s, err := openSource(ctx, path, tensors.Weights(m), rules{reset: reset})
	if err != nil {
		return err
	}
	return s.fill(tensors.Weights(m))
}

// rules say how stored weights may differ from a network's parameters.
type rules struct {
	// reset is the user's, and afresh has further layers that are not loaded.
	reset, afresh []string
	// The file may lack the layers of optional, and may have those of surplus.
	optional, surplus []string
	growth            growth
	// order, unless it is nil, has the stored row for each row of the layer named head.
	order []int
	head  string
	// units, unless it is nil, says how a label is standardized that the stored head gives in its own units.
	units *model.Head
}

// A source is stored weights that fit a network.
type source struct {
	rules
	files *checkpoint.Stored
	// stored has the tensors that are loaded, under their parameters' names, and storedAs their own names.
	stored   []checkpoint.Tensor
	storedAs map[string]string
}

// openSource reads only the names and the shapes of params.
func openSource(ctx context.Context, path string, params []checkpoint.Tensor, r rules) (*source, error) {
	files, err := hf.OpenWeights(ctx, path)
	if err != nil {
		return nil, err
	}
	s, shapes := &source{rules: r, files: files, storedAs: map[string]string{}}, map[string][]int{}
	var names []string
	for _, t := range params {
		names, shapes[t.Name] = append(names, t.Name), t.Shape
	}
	has := func(name string) bool {
		_, found := shapes[name]
		return found
	}
	storedAs, left := map[string]string{}, slices.Concat(r.reset, r.afresh)
	for _, t := range files.Weights {
		name := hf.ParameterName(t.Name, has)
		names, storedAs[name] = append(names, name), t.Name
		s.stored = append(s.stored, checkpoint.Tensor{Name: name, Shape: t.Shape})
	}
	if err := pattern.Check(r.reset, names); err != nil {
		return nil, fault.Inputf("reset: %w", err)
	}
	s.stored = slices.DeleteFunc(s.stored, func(t checkpoint.Tensor) bool {
		return pattern.Match(left, t.Name) || !has(t.Name) && (hf.IsBookkeeping(t.Name) ||
			pattern.Match(r.surplus, t.Name) ||
			has(hf.TiedTo(t.Name)) && areEqual(files, storedAs[t.Name], storedAs[hf.TiedTo(t.Name)], t.Shape))
	})
	for _, t := range s.stored {
		s.storedAs[t.Name] = storedAs[t.Name]
	}
	wanted := slices.DeleteFunc(slices.Clone(params), func(t checkpoint.Tensor) bool {
		return pattern.Match(left, t.Name) || storedAs[t.Name] == "" && pattern.Match(r.optional, t.Name)
	})
	wanted, _ = r.growth.shrink(wanted, s.stored)
	if err := tensors.Match(wanted, s.stored); err != nil {
		return nil, fmt.Errorf("%s: %w; to leave some layers out, name them in reset (--reset)", path, err)
	}
	return s, nil
}

// areEqual reports whether two stored tensors have the same first values, which a copy of a tied weight does.
func areEqual(files *checkpoint.Stored, first, second string, shape []int) bool {
	const compared = 1 << 20
	var both []checkpoint.Tensor
	for _, name := range []string{first, second} {
		values := make([]float32, min(dims.Product(shape), compared))
		both = append(both, checkpoint.Tensor{Name: name, Shape: shape, Data: values, Piece: piece.Piece{}.From(0)})
	}
	return files.Fill(both, nil, 0) == nil && slices.Equal(both[0].Data, both[1].Data)
}

// fills reports whether fill sets all of a parameter.
func (s *source) fills(name string) bool { return s.storedAs[name] != "" && s.growth.inputs == nil }

// fill reads those of a model's tensors that the source has.
func (s *source) fill(live []checkpoint.Tensor) error {
	live = slices.DeleteFunc(slices.Clone(live), func(t checkpoint.Tensor) bool { return s.storedAs[t.Name] == "" })
	live, spread := s.growth.shrink(live, s.stored)
	var moves []func()
	for i, t := range live {
		if live[i].Name = s.storedAs[t.Name]; s.order == nil || !pattern.Match([]string{s.head}, t.Name) {
			continue
		}
		whole := make([]float32, dims.Product(t.Shape))
		live[i].Data, live[i].Piece = whole, piece.Piece{}
		moves = append(moves, func() {
			s.standardize(t.Name, whole)
			width := len(whole) / len(s.order)
			for row, from := range s.order {
				piece.Copy(t.Piece, t.Data, piece.Piece{}.From(row*width), whole[from*width:][:width])
			}
		})
	}
	if err := s.files.Fill(live, nil, 0); err != nil {
		return err
	}
	for _, move := range append(moves, spread) {
		move()
	}
	return nil
}

func (s *source) standardize(name string, values []float32) {
	if s.units == nil {
		return
	}
	shift := 0.0
	if name == s.head+".bias" {
		shift = s.units.Center + s.units.Offset
	}
	for i, v := range values {
		values[i] = float32((float64(v) - shift) / s.units.Scale)
	}
}
