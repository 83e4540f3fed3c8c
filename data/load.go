package data

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/gyre/gyre/data/internal/table"
	"github.com/gyre/gyre/internal/fault"
)

// Load reads labelled rows, such as a validation file, under a fitted schema. Columns are matched by
// name and others are ignored. Rows with no label are left out and noted; a class that the schema
// lacks is an error.
func Load(ctx context.Context, src Source, schema *Schema) (*Dataset, error) {
	if err := schema.Check(); err != nil {
		return nil, err
	}
	l := loader{
		label: &schema.stored.Label, encoder: newEncoder(schema.stored.Features),
		classes: classIndex(schema.stored.Label.Classes), cache: keyCache{},
		x: newMatrix(schema.Inputs()), y: newMatrix(1),
	}
	features := schema.Features()
	notes, err := src.each(ctx, schema.Label(), func(in file) error {
		req, err := in.request(features, schema.Label(), src.threads())
		if err != nil {
			return err
		}
		if err := l.budget.expect(in.Rows(), l.x.width); err != nil {
			return err
		}
		return in.Read(ctx, req, func(c *table.Chunk) error { return l.add(in.path, c) })
	})
	if err != nil {
		return nil, err
	}
	if l.x.rows == 0 {
		return nil, fault.Input(l.unlabelled.errEmpty(src.Path, schema.Label()))
	}
	notes = append(notes, l.unlabelled.notes()...)
	notes = append(notes, missingNotes(schema.stored.Features, measure(&l.x, src.threads()), l.x.rows)...)
	l.encoder.scaleAll(&l.x, src.threads())
	return newDataset(schema, l.x, l.y, notes), nil
}

type loader struct {
	label      *column
	encoder    *encoder
	classes    map[classKey]int
	cache      keyCache
	x, y       matrix
	budget     budget
	unlabelled unlabelled
}

func (l *loader) add(path string, c *table.Chunk) error {
	if err := l.budget.spend(c.Rows, l.x.width); err != nil {
		return err
	}
	for row := range c.Rows {
		y, ok, err := l.target(labelAt(c, row))
		if err != nil {
			return cellError(c, row, l.label.Name, err)
		}
		if !ok {
			l.unlabelled.add(path, c, row)
			continue
		}
		l.y.grow()[0] = y
		if err := l.encoder.shiftRow(l.x.grow(), c, row); err != nil {
			return err
		}
	}
	return nil
}

// target encodes a label. It returns false if the label is missing.
func (l *loader) target(in label) (y float32, ok bool, err error) {
	word := in.word()
	if word == table.Missing {
		return 0, false, nil
	}
	if l.label.Kind == kindClass {
		key := l.cache.key(in)
		class, ok := l.classes[key]
		if !ok && word != table.Nothing {
			err = fmt.Errorf("%q is not among the training data's classes (%s); mend or remove the row, or train on some like it",
				in.name(key), list(l.label.Classes))
		}
		return float32(class), ok, err
	}
	v := in.value()
	shifted := shift(v, l.label.Offset)
	switch {
	case word == table.Nothing:
		return 0, false, nil
	case math.IsNaN(v):
		return 0, false, errTarget(in)
	case notFinite(shifted):
		return 0, false, errRange(v)
	}
	return l.label.scaler().apply(shifted), true, nil
}

// scanRows is the most rows in a batch from Scan.
const scanRows = 256

// errStopped ends a read when the caller of Scan has had enough.
var errStopped = errors.New("stopped")

// Scan streams the source's features, encoded under a fitted schema, in file order and with one row
// for each input row. It needs no label column and ignores extra ones. A batch has from 1 to 256
// rows, no Y and an Offset of 0; its X is valid until the next. An error ends the sequence.
func Scan(ctx context.Context, src Source, schema *Schema) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		s := scanner{yield: yield}
		if err := s.run(ctx, src, schema); err != nil && !s.stopped {
			yield(Batch{}, err)
		}
	}
}

// scanner fills each batch but the last, so that batches don't depend on how the rows are stored.
type scanner struct {
	yield   func(Batch, error) bool
	stopped bool
	encoder *encoder
	x       []float32
	rows    int
}

func (s *scanner) run(ctx context.Context, src Source, schema *Schema) error {
	if err := schema.Check(); err != nil {
		return err
	}
	features := schema.Features()
	s.encoder, s.x = newEncoder(schema.stored.Features), make([]float32, scanRows*len(features))
	opened := false
	_, err := src.each(ctx, features[0], func(in file) error {
		opened = true
		req, err := in.request(features, "", src.threads())
		if err != nil {
			return err
		}
		return in.Read(ctx, req, s.add)
	})
	switch {
	case err != nil:
		return err
	case !opened:
		return fault.Inputf("%s: the data set is empty: it has not even a header", src.Path)
	case s.rows > 0:
		return s.flush()
	}
	return nil
}

func (s *scanner) add(c *table.Chunk) error {
	for row := range c.Rows {
		if err := s.encoder.shiftRow(s.x[s.rows*len(s.encoder.columns):], c, row); err != nil {
			return err
		}
		if s.rows++; s.rows == scanRows {
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scanner) flush() error {
	b := Batch{X: s.x[:s.rows*len(s.encoder.columns)], Rows: s.rows, Total: s.rows}
	s.encoder.scale(b.X)
	s.rows = 0
	if s.stopped = !s.yield(b, nil); s.stopped {
		return errStopped
	}
	return nil
}
