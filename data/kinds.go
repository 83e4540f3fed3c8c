package data

import (
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/graph"
	"github.com/gyre/gyre/data/internal/image"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/tabular"
	"github.com/gyre/gyre/data/internal/text"
	"github.com/gyre/gyre/internal/base/fault"
)

// This file is the only one that tells the kinds of input apart. A new kind is a package that implements kind.Fitter
// and kind.Kind, a field each in Spec and schema.Schema, and a case in each function below.

// fitter returns what learns a schema from the kind of input that the spec names.
func (s Spec) fitter() kind.Fitter {
	switch {
	case s.Images != nil:
		return (*image.Fitter)(s.Images)
	case s.Text != nil:
		return (*text.Fitter)(s.Text)
	case s.Graph != nil:
		return (*graph.Fitter)(s.Graph)
	}
	return tabular.Fitter{}
}

// checkKind checks that the spec names one kind of input, and that its base is of that kind.
func (s Spec) checkKind() error {
	switch kinds := table.OneIf(s.Images != nil) + table.OneIf(s.Text != nil) + table.OneIf(s.Graph != nil); {
	case kinds > 1:
		return fault.Inputf("the rows can be only one of images, text and a graph")
	case kinds > 0 && (s.Raw || s.Weight != ""):
		return fault.Inputf("Raw and Weight are for a table")
	case (kinds > 0 || s.Raw) && (len(s.MoreLabels)+len(s.Quantiles) > 0 || s.Loss != ""), kinds > 0 && s.ClassLists:
		return fault.Inputf("several labels, lists of classes, loss and quantiles are for a network on a table")
	case s.Base == nil:
		return nil
	}
	if err := s.Base.Check(); err != nil {
		return err
	}
	base := &s.Base.stored
	if base.Raw != s.Raw || (base.Images != nil) != (s.Images != nil) || (base.Text != nil) != (s.Text != nil) {
		return fault.Inputf("Base is the schema of another kind of rows")
	}
	return nil
}

func newSchema(stored schema.Schema) *Schema {
	s := &Schema{stored: stored}
	if stored.Text != nil {
		s.text = &text.Kind{Text: *stored.Text}
	}
	return s
}

// kind returns what reads rows under the schema.
func (s *Schema) kind() kind.Kind {
	switch {
	case s.stored.Images != nil:
		return image.Kind{}
	case s.text != nil:
		return s.text
	case s.stored.Graph != nil:
		return graph.Kind{}
	}
	return tabular.Kind{}
}
