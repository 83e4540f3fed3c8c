// Package tabular fits and applies the preprocessing of tables.
//
// Fitting infers each column's type from a sample (infer.go), and then makes one pass over all rows (fit.go). The pass
// stores numbers and category ids as they are, and gathers statistics. If it finds that a type was wrong, it starts
// again. The schema comes from the statistics (fit_schema.go). Scaling and one-hot encoding happen as each batch is
// drawn (encoder.go).
//
// For a network with embeddings, the pass numbers and counts every id (ids.go). A vocabulary then chooses the ids that
// get a row of their own (vocabulary.go).
package tabular

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/compute/rng"
)

// Kind implements [kind.Kind].
type Kind struct{}

// Shape implements [kind.Kind].
func (Kind) Shape(s *schema.Schema) []int { return []int{s.ColumnInputs()} }

// Check implements [kind.Kind].
func (Kind) Check(s *schema.Schema) error {
	labelKind := schema.Number
	switch {
	case s.Version < 1 || s.Version < schema.Version && s.Raw != (s.Version == schema.RawVersion):
		return fmt.Errorf("its version is %d", s.Version)
	case len(s.Features) == 0 || len(s.Features) > table.MaxColumns:
		return fmt.Errorf("it has %d features", len(s.Features))
	case s.Task == schema.Classify && s.Label.Kind == schema.ClassList:
		labelKind = schema.ClassList
	case s.Task == schema.Classify:
		labelKind = schema.Class
	case s.Task != schema.Regress && s.Task != schema.Retrieve:
		return fmt.Errorf("its task is %q", s.Task)
	case s.Label.Scale == 0:
		return fmt.Errorf("the target %q has no scale", s.Label.Name)
	}
	if err := s.Label.Check(labelKind); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, c := range s.Labels() {
		if err := c.CheckLabel(); err != nil {
			return err
		} else if seen[c.Name] || len(seen) == schema.MaxLabels || s.Raw && !s.IsPlain() {
			return fmt.Errorf("it cannot have the label %q", c.Name)
		}
		seen[c.Name] = s.Task != schema.Retrieve // whose label is a feature too
	}
	slots, inputs := 0, 0
	for _, c := range s.Features {
		if slots, inputs = slots+c.Slots(), inputs+s.InputsOf(&c); slots > table.MaxColumns ||
			inputs > schema.MaxInputs {
			return errors.New("it has too many inputs")
		}
		if err := c.Check(schema.Number, schema.Category, schema.Date, schema.Vector, schema.List,
			schema.Words); err != nil {
			return err
		}
		if s.Raw && c.Embedded {
			return fmt.Errorf("column %q is embedded, but the rows are for trees", c.Name)
		}
		if seen[c.Name] {
			return fmt.Errorf("it has two columns named %q", c.Name)
		}
		seen[c.Name] = true
	}
	return checkItems(s)
}

// Summary implements [kind.Kind].
func (Kind) Summary(s *schema.Schema) string {
	if s.Task == schema.Retrieve {
		return summaryOfRetrieval(s)
	}
	line := s.Label.Summary()
	for i := range s.MoreLabels {
		line += " and " + s.MoreLabels[i].Summary()
	}
	line += " from " + table.Count(len(s.Features), "feature")
	if s.ColumnInputs() != len(s.Features) {
		line += " (" + table.Count(s.ColumnInputs(), "input") + ")"
	}
	if s.Why != "" {
		line += ", " + s.Why
	}
	return line
}

// setEncoder has a data set encoded by its schema.
func setEncoder(d *kind.Dataset) {
	e := NewEncoder(&d.Schema, d.Bindings, d.Table.Width)
	d.Targets = e.targets
	d.Encode = func(x, y, stored []float32, _ rng.Key, _ uint64) { e.Encode(x, y, stored) }
}

// Decisions implements [kind.Kind].
func (Kind) Decisions(s *schema.Schema) (lines []string) {
	features := s.Features
	texts := make([]string, len(features))
	for i := range features {
		texts[i] = decision(&features[i], s)
	}
	var groups groupedNotes
	for from, to := 0, 0; from < len(features); from = to {
		const long = 5 // columns in a row that are given as a range
		for to < len(features) && texts[to] == texts[from] {
			to++
		}
		if to-from < long {
			to = from + 1
			groups.add(texts[from], strconv.Quote(features[from].Name))
		} else {
			groups.add(texts[from], fmt.Sprintf("%q to %q", features[from].Name, features[to-1].Name))
		}
	}
	for _, text := range groups.texts {
		lines = append(lines, strings.Join(groups.names[text], ", ")+": "+text)
	}
	return lines
}

func decision(c *schema.Column, s *schema.Schema) string {
	scaled := map[string]string{
		"minmax": "scaled from 0 to 1", "none": "not scaled", "robust": "scaled robustly",
	}[s.Normalize]
	if scaled == "" {
		scaled = "standardized"
	}
	switch {
	case c.Kind == schema.Vector:
		return fmt.Sprintf("vector of %s, %s", table.Count(len(c.Elements), "number"), scaled)
	case c.Kind == schema.Date:
		order := map[string]string{"dmy": " with the day first", "mdy": " with the month first"}[string(c.DateOrder)]
		var cycles []string
		for i, days := range cycleDays[:2+table.OneIf(c.Timed)] {
			if c.CoversCycle(days) {
				cycles = append(cycles, []string{"year", "week", "day"}[i])
			}
		}
		if n := len(cycles); n > 1 {
			cycles = append(cycles[:n-2], cycles[n-2]+" and "+cycles[n-1])
		}
		return strings.TrimSuffix("date"+order+", as a trend and its place in the "+strings.Join(cycles, ", "),
			" and its place in the ")
	case c.Vocabulary != nil:
		return vocabularyDecision(c)
	case c.Embedded:
		return "category, embedded, of " + table.List(c.Classes) +
			[]string{"", "; the rarer values count as one"}[table.OneIf(c.Other)]
	case c.Kind == schema.Category && s.Raw:
		return "category of " + table.List(c.Classes) +
			[]string{"", "; the rarer values count as missing"}[table.OneIf(c.Other)]
	case c.Kind == schema.Category:
		rest := slices.Concat([]string{"the rarer values"}[:table.OneIf(c.Other)],
			[]string{"a missing value"}[:table.OneIf(c.Missing)])
		return strings.Join(append([]string{"category, with an input for each of " + table.List(c.Classes)}, rest...),
			", and one for ")
	case c.Presence:
		return "one value or none, as whether it is there"
	case s.Raw:
		return "number"
	case c.Scale == 0:
		return "number, constant, so always 0"
	}
	return "number, " + scaled
}
