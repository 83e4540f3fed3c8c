package data

import (
	"encoding/json"
	"slices"

	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/tabular"
	"github.com/gyre/gyre/data/internal/text"
	"github.com/gyre/gyre/internal/base/fault"
)

// Schema holds the preprocessors that [Fit] learned. It round-trips exactly through JSON; call [Schema.Check] after
// decoding one. It never changes, so goroutines may share it.
type Schema struct {
	stored schema.Schema
	text   *text.Kind // nil unless the rows are text
}

// MarshalJSON implements [json.Marshaler].
func (s Schema) MarshalJSON() ([]byte, error) { return json.Marshal(s.stored) }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Schema) UnmarshalJSON(encoded []byte) error {
	var stored schema.Schema
	err := json.Unmarshal(encoded, &stored)
	stored.IndexCategories()
	*s = *newSchema(stored)
	return err
}

// Check reports whether a decoded schema is complete, and of a version that this package reads.
func (s *Schema) Check() error {
	if s == nil {
		return fault.Inputf("there is no data schema")
	}
	if v := s.stored.Version; v > schema.PublishedVersion {
		const newer = "the data schema has version %d, and this Gyre reads up to %d; use a newer Gyre"
		return fault.Inputf(newer, v, schema.PublishedVersion)
	}
	if err := s.kind().Check(&s.stored); err != nil {
		return fault.Inputf("the data schema is not valid: %w", err)
	}
	return nil
}

// IsLegacy reports whether the schema was fitted by an earlier version's rules. The same rows then give it again only
// with it as [Spec].Base.
func (s *Schema) IsLegacy() bool { return s.stored.IsLegacy() }

// Task returns the task, given or inferred.
func (s *Schema) Task() Task { return s.stored.Task }

// Summary describes the task in one line, and says why it was inferred if that was a close call.
func (s *Schema) Summary() string { return s.kind().Summary(&s.stored) }

// Decisions says how each column becomes inputs, with one line for those that are treated alike.
func (s *Schema) Decisions() []string { return s.kind().Decisions(&s.stored) }

// Shape returns the axes of an encoded row: [inputs] for a table, [height, width, channels] for an image, [tokens] for
// text, and [nodes, inputs] for a node with its sampled neighbours.
func (s *Schema) Shape() []int { return s.kind().Shape(&s.stored) }

// Inputs returns the number of values in an encoded row.
func (s *Schema) Inputs() int {
	n := 1
	for _, length := range s.Shape() {
		n *= length
	}
	return n
}

// Features returns the names of the columns that an encoded row is made from.
func (s *Schema) Features() []string { return s.stored.FeatureNames() }

// An Embedding describes a column that [Spec].Embed turns into ids: its name, the rows of its table, and its length if
// it is a list or a text.
type Embedding = tabular.Embedding

// Embeddings returns those whose ids end an encoded row, in that order. Each id is a row of its column's table.
func (s *Schema) Embeddings() []Embedding { return tabular.Embeddings(&s.stored) }

// Detach returns a schema whose JSON is small, and apart from it the keys of its large vocabularies, which are nil if
// it has none. The small schema is only for storing.
func (s *Schema) Detach() (small *Schema, keys []byte) {
	stored, keys := s.stored.Detach()
	return &Schema{stored: stored, text: s.text}, keys
}

// Attach undoes [Schema.Detach]. The result shares the memory of keys.
func (s *Schema) Attach(keys []byte) (*Schema, error) {
	stored, err := s.stored.Attach(keys)
	if err != nil {
		return nil, fault.Inputf("the data schema is not valid: %w", err)
	}
	return &Schema{stored: stored, text: s.text}, nil
}

// InputsIn is for a table's or a graph's schema that was fitted with the given [Spec].Base. It returns the index that
// each input had there, or -1 for a new category's. The inputs of [Schema.Embeddings] are left out.
func (s *Schema) InputsIn(base *Schema) []int { return tabular.InputsIn(&s.stored, &base.stored) }

// An Input is one value of a row under [Spec].Raw: its name, and its categories if it is not a number.
type Input = tabular.RawInput

// RawInputs describes each value of an encoded row. It returns nil unless the schema was fitted with [Spec].Raw.
func (s *Schema) RawInputs() []Input { return tabular.RawInputs(&s.stored) }

// Label returns the name of the label's column.
func (s *Schema) Label() string { return s.stored.Label.Name }

// Classes returns a copy of the labels by class index, as the file first spelled them: numbers by value, then text. It
// returns nil for a regression.
func (s *Schema) Classes() []string { return slices.Clone(s.stored.Label.Classes) }

// Target returns a regression's output y in the label's own units.
func (s *Schema) Target(y float32) float64 {
	label := &s.stored.Label
	// The conversion keeps the product from being fused with the sum on some processors.
	return label.Offset + (label.Center + float64(float64(y)*s.TargetScale()))
}

// TargetScale returns the size, in the label's own units, of one unit of a regression's output. It returns 1 for a
// classification.
func (s *Schema) TargetScale() float64 {
	if s.stored.Task != Regress {
		return 1
	}
	return s.stored.Label.Scale
}
