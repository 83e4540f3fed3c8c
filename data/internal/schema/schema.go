// Package schema is the form in which a checkpoint stores fitted preprocessors, and the dictionaries that number
// classes and categories.
package schema

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Task is what a model learns from the label.
type Task string

// The tasks.
const (
	Classify Task = "classify"
	Regress  Task = "regress"
	Embed    Task = "embed"
)

// The versions of the stored form. The first release wrote 1 for a table, and these two.
const (
	NonTableVersion = 2 // for images and graphs, and still for a stream of text
	RawVersion      = 3 // for a raw table
	// Version is what Fit writes now.
	Version = 4
	// PublishedVersion is the newest. It is for examples of text, and for a published model's preprocessing of images.
	PublishedVersion = 5
)

// Schema is the form of a Schema in a checkpoint.
type Schema struct {
	Version int  `json:"version"`
	Task    Task `json:"task"`
	// Why explains an inferred task that was a close call.
	Why       string `json:"why,omitempty"`
	Normalize string `json:"normalize,omitempty"`
	// Raw says that the features' scalings are unused but for their offsets, as are their Other and Missing.
	Raw bool `json:"raw,omitempty"`
	// Transforms names the user's functions, which the program that reads rows must have.
	Transforms []string `json:"transforms,omitempty"`
	Label      Column   `json:"label"`
	// MoreLabels follow Label, for a network that predicts several. Task and Why are of the first.
	MoreLabels []Column `json:"more_labels,omitempty"`
	Features   []Column `json:"features"`
	Reading    Reading  `json:"reading,omitzero"`

	// Items is set if the task is Retrieve.
	Items *Items `json:"items,omitempty"`

	// At most one of these is set.
	Images *Images `json:"images,omitempty"`
	Text   *Text   `json:"text,omitempty"`
	Graph  *Graph  `json:"graph,omitempty"`
}

// ColumnInputs returns the number of a model's inputs that the feature columns make.
func (s *Schema) ColumnInputs() (n int) {
	for i := range s.Features {
		n += s.InputsOf(&s.Features[i])
	}
	return n
}

// FeatureNames returns the names of the columns that an encoded row is made from.
func (s *Schema) FeatureNames() []string {
	if s.Text.IsForEncoder() {
		return s.Text.Columns()
	}
	names := make([]string, len(s.Features))
	for i, c := range s.Features {
		names[i] = c.Name
	}
	return names
}

// AppendFingerprint appends what tells apart data that is stored alike, such as shifted columns or
// renamed classes, but nothing that depends on how a file spells its values.
func (s *Schema) AppendFingerprint(b []byte) []byte {
	for _, c := range slices.Concat([]Column{s.Label}, s.Features, s.MoreLabels) {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(c.Offset+c.Center)))
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(c.Scale)))
		for _, class := range c.Classes {
			b = fmt.Appendln(b, KeyOfName(class))
		}
		if v := c.Vocabulary; v != nil {
			b = fmt.Appendln(b, v.CRC32, v.Buckets)
		}
	}
	return b
}

// Reading is how a schema's training files were read, and so how other files are read under it.
type Reading struct {
	// Rules is 0 for a schema whose files are read as [table.Request].Legacy says.
	Rules int `json:"rules,omitempty"`
	// Missing has the markers of Source.Missing.
	Missing []string `json:"missing,omitempty"`
	// Headless is the number of columns in training files that had no header, or 0.
	Headless int `json:"headless,omitempty"`
}

// ReadingRules is the Rules of a new schema.
const ReadingRules = 1

// IsLegacy reports whether the schema was fitted by the first release's rules.
func (s *Schema) IsLegacy() bool { return s.Version < Version }

// IndexCategories indexes the categories that have many values, so that each prediction need not do it again.
func (s *Schema) IndexCategories() {
	for i := range s.Features {
		if c := &s.Features[i]; len(c.Classes) > DefaultCategories && len(c.Classes) <= MaxClasses {
			c.index = newIndex(c.Classes)
		}
	}
}

// Graph is the part of a schema for a graph. The rest of the schema is that of the table of nodes.
type Graph struct {
	ID         string `json:"id,omitempty"`
	Neighbours int    `json:"neighbours"`
	Hops       int    `json:"hops"`
	Directed   bool   `json:"directed,omitempty"`
}

// TreeSize returns the number of nodes in a row, or some number past MaxInputs.
func (m *Graph) TreeSize() int {
	n := 1
	for range m.Hops {
		n = min(n*m.Neighbours+1, MaxInputs+1)
	}
	return n
}
