package data

import (
	"context"
	"iter"

	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/tabular"
	"github.com/gyre/gyre/internal/base/fault"
)

// Fit reads the source, learns a schema from it and returns its rows. Rows with no label are left out and noted.
// holdout is nil unless spec.Holdout or spec.Fold is set. The caller closes both.
func Fit(ctx context.Context, src Source, spec Spec) (train, holdout *Dataset, err error) {
	if err := spec.Check(); err != nil {
		return nil, nil, err
	}
	sets, err := spec.fitter().Fit(ctx, src.internal(), spec.internal())
	if err != nil {
		return nil, nil, err
	}
	schema := newSchema(sets[0].Schema)
	if len(sets) > 1 {
		holdout = newDataset(sets[1], schema, src.Memory)
	}
	return newDataset(sets[0], schema, src.Memory), holdout, nil
}

// Load reads labelled rows, such as a validation file, under a fitted schema. Columns are matched by name and others
// are ignored. Rows with no label are left out and noted. A row whose class the schema lacks is a bad row. The caller
// closes the data set.
func Load(ctx context.Context, src Source, schema *Schema) (*Dataset, error) {
	if err := schema.Check(); err != nil {
		return nil, err
	}
	rows, err := schema.kind().Load(ctx, src.internal(), &schema.stored)
	if err != nil {
		return nil, err
	}
	return newDataset(rows, schema, src.Memory), nil
}

// Scanned is a batch of rows from [Scan]. It is valid until the next.
type Scanned struct {
	// X holds the inputs, row by row.
	X    []float32
	Rows int
	// Skipped is nil if no row is bad. Otherwise it has each row's error, or nil. A bad row's inputs are those of a row
	// of missing values.
	Skipped []error
	// Files has each row's file, if the rows are images.
	Files []string
	// Copied has a cell for each of the source's Copy columns, row by row. Unlike the rest, it may be kept.
	Copied []Cell
	// Part is the one that has these rows, if the source has a Share.
	Part Part
}

// Scan streams the source's features for prediction, encoded under a fitted schema. It yields one row for each input
// row, in order, so filters do not apply. It needs no label column and ignores extra ones. An error ends the sequence.
func Scan(ctx context.Context, src Source, schema *Schema) iter.Seq2[Scanned, error] {
	return func(yield func(Scanned, error) bool) {
		err := schema.Check()
		switch {
		case err != nil:
		case src.Edges != "" && schema.stored.Graph == nil:
			err = fault.Inputf("edges are given, but the model is not for a graph")
		case (len(src.Copy) > 0 || src.Share != nil) && !schema.IsTable() && !schema.stored.Text.IsForEncoder():
			err = fault.Inputf("only a model of a table or a text encoder can copy columns, or score in parts")
		default:
			err = schema.kind().Scan(ctx, src.internal(), &schema.stored, func(batch kind.Scanned) bool {
				return yield(Scanned(batch), nil)
			})
		}
		if err != nil {
			yield(Scanned{}, err)
		}
	}
}

// Stream reads a table's labelled rows once, in order, under a fitted schema, and yields batches of so many rows. The
// last batch may be short. It is for a rank that has rows of its own, so a batch's Total is 0. The source may be
// endless. A batch is valid until the next, and an error ends the sequence.
func Stream(ctx context.Context, src Source, schema *Schema, rows int) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		err := schema.Check()
		switch {
		case err != nil:
		case rows < 1:
			err = errBatchSize(rows)
		case schema.kind() != tabular.Kind{}:
			err = fault.Inputf("only a table's rows can be streamed; read these with Load")
		default:
			err = tabular.Stream(ctx, src.internal(), &schema.stored, rows, func(x, y []float32, rows int) bool {
				return yield(Batch{X: x, Y: y, Rows: rows}, nil)
			})
		}
		if err != nil {
			yield(Batch{}, err)
		}
	}
}

func errBatchSize(rows int) error {
	return fault.Inputf("the batch size is %d; it must be at least 1", rows)
}

// Description is what [Describe] found: the number of rows, a summary of each column, and notes.
type Description = tabular.Description

// Describe reads all of a table as [Fit] would, in little memory, and summarizes each column. spec needs no label.
func Describe(ctx context.Context, src Source, spec Spec) (*Description, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	return tabular.Describe(ctx, src.internal(), spec.internal())
}

// Preview is what [Head] found: the columns' names and types, and the first rows as text.
type Preview = tabular.Preview

// Head returns a table's first n good rows, as [Fit] would understand them. It reads little more than that, so a column
// that is empty at the start shows as numbers. spec needs no label.
func Head(ctx context.Context, src Source, spec Spec, n int) (*Preview, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	return tabular.Head(ctx, src.internal(), spec.internal(), n)
}
