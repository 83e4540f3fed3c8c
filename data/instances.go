package data

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/kind"
)

// A Field is one key of the objects that [Instances] encodes: its name, and whether it takes numbers or a list.
type Field = kind.Field

// Instances encodes the rows of prediction requests, each a JSON object, to exactly the inputs that [Scan] gives. It is
// for one goroutine at a time.
//
// A table's row has a key for each column, with null for a missing value. An image is {"image": BASE64}, of a PNG or
// JPEG file. A prompt is {"text": TEXT}, {"input_ids": TOKENS}, {"messages": MESSAGES} or {"prompt": TEXT}. The last
// goes through the chat template if there is one. A row for a text encoder has a key for each column of text.
type Instances struct {
	fields []Field
	inputs int
	encode kind.InstanceEncoder
	x      []float32
}

// NewInstances fails for a graph, whose rows mean nothing alone, and if the program lacks a transform of the schema.
func NewInstances(schema *Schema) (*Instances, error) {
	if err := schema.Check(); err != nil {
		return nil, err
	}
	fields, encode, err := schema.kind().Instances(&schema.stored)
	if err != nil {
		return nil, err
	}
	return &Instances{fields: fields, inputs: schema.Inputs(), encode: encode}, nil
}

// Fields returns the keys that a row needs.
func (in *Instances) Fields() []Field { return slices.Clone(in.fields) }

// Encode takes as many of the rows as make one batch, which is valid until the next. A bad row is among its Skipped.
func (in *Instances) Encode(rows [][]byte) (Scanned, error) {
	rows = rows[:min(len(rows), kind.ScanRows(in.inputs))]
	in.x = table.Resize(in.x, len(rows)*in.inputs)
	batch := Scanned{X: in.x, Rows: len(rows), Skipped: make([]error, len(rows))}
	err := in.encode(batch.X, rows, batch.Skipped)
	if cmp.Or(batch.Skipped...) == nil {
		batch.Skipped = nil
	}
	return batch, err
}
