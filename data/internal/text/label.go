package text

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
)

// fitLabel reads the label's column alone, and gives the schema its task and its label. The pass over the texts then
// reports the bad rows, and completes a number's scaling.
func (c *corpus) fitLabel(ctx context.Context, spec kind.Spec, s *schema.Schema) error {
	// Among numbers, "none" and the like are missing values. Among words they are classes.
	all := schema.LabelCounts{Dictionary: schema.NewDictionary(schema.MaxClasses)}
	numbers := schema.LabelCounts{Dictionary: schema.NewDictionary(schema.MaxClasses)}
	words, low, high := 0, math.Inf(1), math.Inf(-1)
	l := &layout{form: texts, columns: [places]string{labelPlace: c.Label}}
	err := c.readRecords(
		ctx,
		l,
		func(*record) error { return nil },
		func(_ string, _ *table.Chunk, _ int, r *record) error {
			word := r.label.Word()
			if r.bad != nil || word == table.Missing && !r.label.Literal {
				return nil
			}
			if all.Add(r.label); !math.IsNaN(r.label.Number) {
				numbers.Add(r.label)
				low, high = min(low, r.label.Number), max(high, r.label.Number)
			} else if word != table.Missing && word != table.Nothing {
				words++
			}
			return nil
		},
	)
	if err != nil {
		return err
	}
	if s.Task = spec.Task; s.Task == "" && input.HasName(spec.Categorical, c.Label) {
		s.Task = schema.Classify
	} else if s.Task == "" && input.HasName(spec.Numeric, c.Label) {
		s.Task = schema.Regress
	}
	counts := &all
	if numbers.Rows > words && (words == 0 || s.Task != schema.Classify) {
		counts = &numbers
	}
	base := baseLabel(spec)
	inBase := schema.ClassesInBase(base, counts.Names) != nil && !counts.Overflowed
	switch {
	case s.Task != "":
	case base != nil && (inBase || base.Kind == schema.Number && counts == &numbers):
		s.Task, s.Why = spec.Base.Task, spec.Base.Why
	default:
		s.Task, s.Why = counts.InferTask()
	}
	s.Label = schema.Column{Name: c.Label, Kind: schema.Class}
	s.Normalize, s.Reading = spec.Normalization(), c.Reading
	const mostRatio = 1 << 10 // of a number to the spread of all, past which a float32 would blur them
	switch {
	case s.Task == schema.Regress && base != nil && base.Kind == schema.Number:
		s.Label.Kind, s.Label.Scaling = schema.Number, base.Scaling
	case s.Task == schema.Regress && s.Normalize == "none":
		s.Label.Kind, s.Label.Scale = schema.Number, 1
	case s.Task == schema.Regress:
		if s.Label.Kind = schema.Number; numbers.Rows > 0 && math.Abs(low) > mostRatio*(high-low) {
			s.Label.Offset = low
		}
	case inBase:
		s.Label.Classes = base.Classes
	default:
		if s.Label.Classes, _, err = counts.Classes(c.Label); err != nil {
			return fault.Input(fmt.Errorf("%s: %w", c.Name(), err))
		}
	}
	return nil
}

// baseLabel returns the label of the model that is fine-tuned, if it is to stay.
func baseLabel(spec kind.Spec) *schema.Column {
	if spec.Base == nil || spec.NewLabel || !input.SameName(spec.Base.Label.Name, spec.Label) {
		return nil
	}
	return &spec.Base.Label
}

// IsUnfitted reports whether the kind is for examples, and came from [Fitter.Schema] and not from data.
func (t *Kind) IsUnfitted() bool { return t.Rows != schema.Stream && t.Found == "" }

// publishedLabels lets a data set spell a published model's class in another case, or as the number of its output.
func publishedLabels(classes []string, read func([]float32, schema.Value) error) func([]float32, schema.Value) error {
	numbered := slices.ContainsFunc(classes, func(class string) bool {
		_, err := strconv.ParseFloat(class, 64)
		return err == nil
	})
	return func(slots []float32, l schema.Value) error {
		err := read(slots, l)
		if err == nil {
			return nil
		}
		for i, class := range classes {
			if strings.EqualFold(class, string(l.Text)) || !numbered && l.Number == float64(i) {
				slots[schema.LabelID] = float32(i)
				return nil
			}
		}
		return err
	}
}

// labelTotals sums the labels of the training rows.
type labelTotals struct {
	rows, sum, squares float64
	trained            map[int]bool
}

func (t *labelTotals) add(label *schema.Column, target float32) {
	x := float64(target)
	if t.rows, t.sum, t.squares = t.rows+1, t.sum+x, t.squares+float64(x*x); label.Kind == schema.Class {
		t.trained[int(target)] = true
	}
}

// finish standardizes a number that has no scale yet, and returns notes on the label.
func (t *labelTotals) finish(label *schema.Column, allRows int) []string {
	if label.Kind == schema.Class {
		trained := make([]bool, len(label.Classes))
		for class := range t.trained {
			trained[class] = true
		}
		return schema.ClassNotes(label.Classes, trained, allRows)
	} else if label.Scale != 0 {
		return nil
	}
	// The conversion keeps the product from being fused with the difference.
	mean := t.sum / t.rows
	label.Center, label.Fill, label.Scale = mean, mean, math.Sqrt(max(t.squares/t.rows-float64(mean*mean), 0))
	if label.Scale > 0 {
		return nil
	}
	label.Scale = 1
	return []string{fmt.Sprintf("the label %q is the same in every training row", label.Name)}
}
