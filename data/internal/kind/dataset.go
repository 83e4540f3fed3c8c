package kind

import (
	"context"
	"encoding/json"
	"math"

	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/compute/rng"
)

// A Dataset is stored rows, with what turns them into batches.
type Dataset struct {
	Fitted
	Table *store.Table
	// Features is the number of values in a stored row by which the shuffle sizes its blocks.
	Features int
	// Targets is the number of values in an encoded row's Y.
	Targets int
	Encode  Encoder
	// EncodeHeldOut, if it is set, is Encode without the augmentation or the sampling of training.
	EncodeHeldOut Encoder
	// Checksum, if it is set, covers what Encode reads besides the stored rows.
	Checksum func() uint32
}

// An Encoder turns stored rows into inputs and targets, for several goroutines at once. The random numbers for the
// i-th row come from draws.Sub(first+i), which does not depend on the workers.
type Encoder func(x, y, stored []float32, draws rng.Key, first uint64)

// Fitted is all that a pass found out about its rows.
type Fitted struct {
	Schema schema.Schema
	// Bindings has one for each feature, then each label's and, if the rows have weights, theirs.
	Bindings []Binding
	Notes    []string
	// DuplicateSlots, if some rows are copies of others, has the slots that tell which.
	DuplicateSlots []int
	// MostFolds, if a column splits the rows, is the most folds that its values allow.
	MostFolds int
	Origin    Origin
	// Tokens, if the rows are examples of text, has the mean number in a row of each table, from this one on.
	Tokens []float64
}

// Origin is as in package data.
type Origin struct {
	Contents
	Timed                     bool
	First, Last, FirstHeldOut float64
}

// Contents is as in package data.
type Contents struct {
	Rows int `json:"rows,omitempty"`
	// Label is a checksum of the first label, and Columns has one for each feature.
	Label   string            `json:"label,omitempty"`
	Columns map[string]uint32 `json:"columns,omitempty"`
}

// SameRows reports whether two tables have the same label, share a feature, and agree in all that they share.
func (c Contents) SameRows(other Contents) bool {
	shared := false
	for name, sum := range c.Columns {
		theirs, has := other.Columns[name]
		if has && theirs != sum {
			return false
		}
		shared = shared || has
	}
	return shared && c.Rows == other.Rows && c.Label == other.Label
}

// A Binding says where a schema's column is in a stored row. Lookup is nil if the stored ids are the
// indexes of their classes.
type Binding struct {
	Slot   int
	Lookup Lookup
}

// Build returns a data set for each table that fill makes, or that the cache has for the same files and settings.
// Only the first has the notes. The caller sets their Encode.
func Build(
	ctx context.Context, in *input.Input, settings string, fill func(*store.Builder) (*Fitted, error),
) ([]*Dataset, error) {
	describe := func(b *store.Builder) ([]byte, error) {
		result, err := fill(b)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	var tables []*store.Table
	var description []byte
	var err error
	if key, ok := in.CacheKey(settings); ok {
		tables, description, err = store.Share(ctx, key, in.Memory, describe)
	} else {
		tables, description, err = store.Build(in.Memory, describe)
	}
	var result Fitted
	if err == nil {
		err = json.Unmarshal(description, &result)
	}
	if err != nil {
		return nil, err
	}
	var sets []*Dataset
	for _, t := range tables {
		sets = append(sets, &Dataset{Fitted: result, Table: t, Features: t.Width - schema.LabelSlots, Targets: 1})
		result.Notes, result.DuplicateSlots, result.Tokens = nil, nil, result.Tokens[min(len(result.Tokens), 1):]
	}
	return sets, nil
}

// BuildUnder is [Build] for rows that are read under a fitted schema, which make one data set.
func BuildUnder(
	ctx context.Context, in *input.Input, s *schema.Schema, fill func(*store.Builder) (*Fitted, error),
) (*Dataset, error) {
	settings, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	sets, err := Build(ctx, in, string(settings), fill)
	if err != nil {
		return nil, err
	}
	return sets[0], nil
}

// HashRow hashes some slots, each of the row that at returns for its place among them.
func HashRow(slots []int, at func(place int) []float32) rng.Key {
	var hash rng.Key
	for place, slot := range slots {
		hash = hash.Sub(uint64(math.Float32bits(at(place)[slot])))
	}
	return hash
}
