// Package kind is the interface between package data and the kinds of input: tabular, image, text and graph. A kind
// decodes files once into stored rows, and supplies an [Encoder] that turns those into batches. Shuffling, sharding,
// folds and prefetching are the same for all, and are in package data.
package kind

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/schema"
)

// A Kind reads one kind of input under a fitted schema.
type Kind interface {
	// Check validates a schema that was decoded from a checkpoint. The other methods need one that passes.
	Check(s *schema.Schema) error
	// Shape, Summary and Decisions are as the methods of data.Schema.
	Shape(s *schema.Schema) []int
	Summary(s *schema.Schema) string
	Decisions(s *schema.Schema) []string
	// Load and Scan are as the functions of package data. Scan returns nil if yield ends it.
	Load(ctx context.Context, src input.Source, s *schema.Schema) (*Dataset, error)
	Scan(ctx context.Context, src input.Source, s *schema.Schema, yield func(Scanned) bool) error
	// Instances returns the keys of a row in a request, and an encoder of such rows.
	Instances(s *schema.Schema) ([]Field, InstanceEncoder, error)
}

// A Fitter learns a schema from one kind of input. It holds the settings that only that kind has.
type Fitter interface {
	Check(spec Spec) error
	// Fit returns the rows to train on and then, if spec.Holdout or spec.Folds is set, those held out.
	Fit(ctx context.Context, src input.Source, spec Spec) ([]*Dataset, error)
}

// Spec has the settings of data.Spec that all kinds share. That type documents them.
type Spec struct {
	Label, Weight                 string
	Exclude, Categorical, Numeric []string
	MoreLabels                    []string
	Loss                          string
	Quantiles                     []float64
	ClassLists                    bool
	Transforms, ItemColumns       []string
	Task                          schema.Task
	Normalize                     string
	MaxCategories, MinCount       int
	EmbeddingWidth                int
	EmbeddingMemory               int64
	Embed, Bins, Raw, NewLabel    bool
	Base                          *schema.Schema
	SplitTime, SplitBy            string
	Fold, Folds                   int
	Holdout                       float64
	Seed                          uint64
}

// Normalization returns the method of normalization that applies.
func (s Spec) Normalization() string {
	if s.Raw {
		return "none"
	}
	return cmp.Or(s.Normalize, "standard")
}

// CacheKey describes all that decides a fit.
func (s Spec) CacheKey() string {
	var base []byte
	if s.Base != nil {
		base, _ = json.Marshal(s.Base) // it was checked
	}
	s.Base = nil // or its address would count
	return fmt.Sprintf("%#v %s", s, base)
}

// Scanned is data.Scanned. It never has rows of two parts.
type Scanned struct {
	X       []float32
	Rows    int
	Skipped []error
	Files   []string
	Copied  []table.Cell
	Part    input.Part
}

// ScanRows returns the most rows that a scan yields at a time, if each has so many inputs.
func ScanRows(inputs int) int {
	const mostRows, mostValues = 512, 1 << 22
	return min(mostRows, max(mostValues/inputs, 1))
}
