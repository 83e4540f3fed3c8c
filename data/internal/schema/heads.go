package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/compute/head"
)

const (
	// ClassList is the kind of a label that has any number of its classes in a row.
	ClassList = "classes"
	// MaxListClasses is the most classes of such a label. A stored row has a bit for each.
	MaxListClasses = 4096
	// SlotBits is the number of those bits in a slot.
	SlotBits = 24
	// MaxLabels bounds a network's heads.
	MaxLabels = 256
	// MaxQuantiles bounds a head's outputs.
	MaxQuantiles = 99
)

// Labels returns Label, and then MoreLabels.
func (s *Schema) Labels() []*Column {
	labels := []*Column{&s.Label}
	for i := range s.MoreLabels {
		labels = append(labels, &s.MoreLabels[i])
	}
	return labels
}

// IsPlain reports whether there is one label, which is a class or a number with the squared error.
func (s *Schema) IsPlain() bool {
	return len(s.MoreLabels) == 0 && s.Label.Loss == "" && s.Label.Kind != ClassList
}

// Heads returns one for each label.
func (s *Schema) Heads() (heads []head.Head) {
	for _, c := range s.Labels() {
		h := head.Head{
			Label: c.Name, Loss: cmp.Or(c.Loss, head.SquaredError), Outputs: max(len(c.Classes), len(c.Quantiles), 1),
			Classes: slices.Clone(c.Classes), Quantiles: slices.Clone(c.Quantiles),
			Offset: c.Offset, Center: c.Center, Scale: c.Scale,
		}
		switch c.Kind {
		case ClassList:
			h.Loss = head.MultiLabel
		case Class:
			if h.Loss = head.CrossEntropy; h.Outputs == 2 {
				h.Outputs = 1
			}
		}
		heads = append(heads, h)
	}
	return heads
}

// BitSlots returns the slots that hold a bit for each of so many classes.
func BitSlots(classes int) int { return (classes + SlotBits - 1) / SlotBits }

// LabelStarts returns where each label's slots begin in a stored row whose features have so many, and the row's width.
// The row ends in the first label's two. Lists and further labels come before those.
func (s *Schema) LabelStarts(features int) (starts []int, width int) {
	width = features
	for i, c := range s.Labels() {
		if starts = append(starts, width); c.Kind == ClassList {
			width += BitSlots(len(c.Classes))
		} else if i > 0 {
			width += LabelSlots
		}
	}
	if s.Label.Kind != ClassList {
		starts[0] = width
	}
	return starts, width + LabelSlots
}

// CheckLabel refuses a table's stored label that is inconsistent.
func (c *Column) CheckLabel() error {
	switch {
	case c.Kind == Number && c.Scale == 0:
		return fmt.Errorf("the target %q has no scale", c.Name)
	case c.Loss != "" && (c.Kind != Number || c.Loss != head.Poisson && c.Loss != head.Quantile):
		return fmt.Errorf("the label %q has the loss %q, which this Gyre does not know for it", c.Name, c.Loss)
	case (c.Loss == head.Quantile) != (len(c.Quantiles) > 0), c.Kind == ClassList && len(c.Classes) > MaxListClasses:
		return fmt.Errorf("the label %q has quantiles or classes that do not fit it", c.Name)
	}
	return cmp.Or(CheckQuantiles(c.Quantiles), c.Check(Number, Class, ClassList))
}

// CheckQuantiles refuses those that do not rise strictly between 0 and 1.
func CheckQuantiles(quantiles []float64) error {
	if len(quantiles) > MaxQuantiles {
		return fmt.Errorf("there are %d quantiles, and the limit is %d", len(quantiles), MaxQuantiles)
	}
	last := 0.0
	for _, q := range quantiles {
		if !(q > last && q < 1) {
			return fmt.Errorf("the quantiles are %v; they must rise, and lie between 0 and 1, as 0.1,0.5,0.9 do",
				quantiles)
		}
		last = q
	}
	return nil
}

// Summary says what a label is for.
func (c *Column) Summary() string {
	switch {
	case c.Kind == ClassList:
		return fmt.Sprintf("classify %q (any of %d classes)", c.Name, len(c.Classes))
	case c.Kind == Class:
		return fmt.Sprintf("classify %q (%d classes)", c.Name, len(c.Classes))
	case c.Loss == head.Poisson:
		return fmt.Sprintf("regress %q (Poisson)", c.Name)
	case c.Loss == head.Quantile:
		return fmt.Sprintf("regress %q (quantiles %s)", c.Name, strings.Trim(fmt.Sprint(c.Quantiles), "[]"))
	}
	return fmt.Sprintf("regress %q", c.Name)
}
