package gpu

import (
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// A Step is one of training, on one rank.
type Step struct {
	Plan   *ir.Plan
	Layout *ir.Layout
	// Frame is that of the first pass.
	Frame  ops.Frame
	Passes int
	Update ir.Update
	// Moments is the number that the optimizer keeps of each weight.
	Moments int
}

// Measure returns what a step needs of a GPU, without one. It also says whether that keeps the weights in bf16 too.
func Measure(s Step) (all cuda.Measurement, rounds bool, err error) {
	if err := Check(s.Plan); err != nil {
		return all, false, err
	}
	b := &Backend{main: new(cuda.Stream), frame: &s.Frame, residents: newResidents()}
	u, l := b.newUpdater(s.Layout), s.Layout
	floats := func(n int) cuda.Floats { return cuda.Unplaced[float32](b.main, n) }
	b.weights, u.gradients = floats(l.Length(ir.OfWeights)), floats(l.Length(ir.OfGradients))
	u.first, u.second = floats(min(s.Moments, 1)*l.Length(ir.OfState)), floats(l.Length(ir.OfState))
	b.totals, u.squares = cuda.Unplaced[cuda.Totals](b.main, 1), cuda.Unplaced[float64](b.main, 2+squareParts)

	var later []cuda.Launch // those of a pass that accumulates
	for pass := range min(s.Passes, 2) {
		s.Frame.Accumulate, later = pass > 0, nil
		for half := s.Plan; half != nil; half = half.Backward {
			needs, err := b.measure(&program{
				programKey: keyOf(half, &s.Frame, extent(half, ir.Features), extent(half, ir.Targets), u),
			})
			if err != nil {
				return all, false, err
			}
			all.Workspace, later = max(all.Workspace, needs.Workspace), append(later, needs.Launches...)
		}
		all.Launches = append(all.Launches, later...)
	}
	for range s.Passes - 2 {
		all.Launches = append(all.Launches, later...)
	}
	b.isRounded = b.rounded.Len > 0
	update, err := b.main.Measure(func() {
		for _, span := range u.owned {
			u.sumSquares(span)
		}
		u.launchUpdate(s.Update)
	})
	all.Launches = append(all.Launches, update.Launches...)
	return all, b.isRounded, err
}

// extent returns how many words of a space a plan reads.
func extent(p *ir.Plan, space ir.Space) (words int) {
	places := []ir.Place{p.Result}
	for _, c := range p.Code {
		places = append(places, c.In...)
	}
	for _, place := range places {
		if place.Space == space {
			words = max(words, place.Offset+place.Words())
		}
	}
	return words
}
