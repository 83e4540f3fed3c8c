package kind

import (
	"fmt"
	"math"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/compute/head"
)

// LabelUnder returns what fills a row's [schema.LabelSlots] under a fitted label. It is for one goroutine.
func LabelUnder(target *schema.Column) func([]float32, schema.Value) error {
	classes := schema.FixedDictionary(target.Classes)
	return func(slots []float32, l schema.Value) error {
		slots[schema.LabelID], slots[schema.LabelValue] = 0, 0
		word := l.Word()
		if word == table.Missing && len(l.Text) == 0 {
			return input.ErrUnlabelled
		}
		if target.Kind == schema.Class { // which may be spelled NA
			if slots[schema.LabelID] = float32(classes.ID(l)); slots[schema.LabelID] >= 0 {
				return nil
			}
		}
		switch v := l.Target(); {
		case word == table.Missing, word == table.Nothing:
			return input.ErrUnlabelled
		case target.Kind == schema.Class:
			return ErrNewClass(l, target.Classes)
		case v < 0 && target.Loss == head.Poisson:
			return ErrNegative(v)
		case math.IsNaN(v):
			return ErrTarget(l)
		default:
			if slots[schema.LabelValue] = float32(v - target.Offset); schema.NotFinite(slots[schema.LabelValue]) {
				return schema.ErrRange(v)
			}
		}
		return nil
	}
}

// ErrNewClass is the error of a label that the training data lacked.
func ErrNewClass(l schema.Value, classes []string) error {
	return fmt.Errorf(
		"%q is not among the training data's classes (%s); fix or remove the row, or train on some like it",
		l.Name(),
		table.List(classes),
	)
}

// ErrNegative is that of a count below 0.
func ErrNegative(v float64) error {
	return fmt.Errorf("%v is negative, and the Poisson loss is for counts and other amounts of 0 or more", v)
}

// ErrTarget is that of a regression's label that is text.
func ErrTarget(l schema.Value) error {
	return fmt.Errorf("%s is not a number, which a regression's label must be", table.Quote(l.Text))
}
