package tabular

import (
	"context"
	"slices"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
)

// Scan implements [kind.Kind].
func (Kind) Scan(ctx context.Context, src input.Source, stored *schema.Schema, yield func(kind.Scanned) bool) error {
	s := scanner{Skipper: input.Skipper{Source: src}, yield: yield}
	if err := s.run(ctx, stored); !s.stopped {
		return err
	}
	return nil
}

type scanner struct {
	input.Skipper
	*batcher
	yield   func(kind.Scanned) bool
	skipped []error
	// copied and part describe the rows that have yet to be yielded.
	copied []table.Cell
	part   input.Part
}

func (s *scanner) run(ctx context.Context, stored *schema.Schema) error {
	s.batcher = new(batcher)
	in, err := input.OpenUnder(ctx, s.Source, stored)
	if err != nil {
		return err
	}
	if in.Predicting = true; len(in.Copy) > 0 || in.Share != nil {
		in.Tap = new(input.Tap)
	}
	s.batcher = newBatcher(stored, kind.ScanRows(stored.ColumnInputs()), func(x, _ []float32, rows int) bool {
		cells := rows * len(in.Copy)
		run := kind.Scanned{X: x, Rows: rows, Copied: s.copied[:cells:cells], Part: s.part}
		s.copied = s.copied[cells:]
		if s.skipped != nil {
			run.Skipped, s.skipped = s.skipped[:rows], nil
		}
		return s.yield(run)
	})
	d, opened := decoderUnder(stored, s.Source), false
	begin := func(input.File) error { opened = true; return nil }
	err = in.Read(ctx, d.Wants(nil), begin, func(name string, c *table.Chunk) error {
		defer s.CountRows(c)
		return d.Decode(c, &s.Errors, func(from int, rows []float32) error {
			if in.Tap != nil {
				return s.addTapped(in.Tap, name, c, from, rows)
			}
			return s.addRows(name, c, from, rows)
		})
	})
	if err == nil && !opened && (in.Share == nil || in.Share.Size == 1) {
		return fault.Inputf("%s: %w", s.Source.Name(), input.ErrNoHeader)
	}
	if err = s.finish(err); err == nil && s.Source.Notify != nil {
		for _, note := range d.unseenNotes() {
			s.Source.Notify(note)
		}
	}
	return err
}

// addTapped adds the rows that are of wanted parts, with their copied cells.
func (s *scanner) addTapped(tap *input.Tap, name string, c *table.Chunk, from int, rows []float32) error {
	width, cells := s.encoder.width, len(s.Source.Copy)
	for n := 0; len(rows) > 0; from, rows = from+n, rows[n*width:] {
		index, end := tap.PartOf(from)
		if n = min(end-from, len(rows)/width); !tap.Wanted(index) {
			continue
		}
		if part := (input.Part{File: tap.File, Index: index}); s.Source.Share != nil && part != s.part {
			if _ = s.finish(nil); s.stopped {
				return input.ErrStop
			}
			s.part = part
		}
		s.copied = append(s.copied, tap.Cells[from*cells:][:n*cells]...)
		if err := s.addRows(name, c, from, rows[:n*width]); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) addRows(name string, c *table.Chunk, from int, rows []float32) error {
	width, good := s.encoder.width, 0
	for i, rowError := range s.Errors[from:][:len(rows)/width] {
		if rowError == nil {
			continue
		}
		if err := s.add(rows[good : i*width]); err != nil {
			return err
		}
		if err := s.Skip(name, c, rowError); err != nil {
			return err
		}
		if s.skipped == nil {
			s.skipped = make([]error, s.size)
		}
		good, s.skipped[s.filled] = i*width, fault.Inputf("%s: %w", name, c.Explain(rowError))
		for j := range width {
			rows[good+j] = schema.MissingValue
		}
	}
	return s.add(rows[good:])
}

// Stream is as the function of package data. It returns nil if yield ends it.
func Stream(
	ctx context.Context, src input.Source, s *schema.Schema, rows int, yield func(x, y []float32, rows int) bool,
) error {
	in, err := input.OpenUnder(ctx, src, s)
	if err != nil {
		return err
	}
	p, b := NewPass(in, s), newBatcher(s, rows, yield)
	p.keep, b.labelled = b.add, true
	if err := b.finish(p.run(ctx)); !b.stopped {
		return err
	}
	return nil
}

// batcher encodes stored rows into batches. It fills each but the last, so that they don't depend
// on how the rows were stored.
type batcher struct {
	encoder      *Encoder
	size, filled int
	labelled     bool
	x, y         []float32
	emit         func(x, y []float32, rows int) bool
	stopped      bool
}

func newBatcher(stored *schema.Schema, size int, emit func(x, y []float32, rows int) bool) *batcher {
	bindings, width := BindInOrder(stored)
	return &batcher{encoder: NewEncoder(stored, bindings, width), size: size, emit: emit}
}

func (b *batcher) add(rows []float32) error {
	e := b.encoder
	for len(rows) > 0 {
		n := min(len(rows)/e.width, b.size-b.filled)
		b.x = slices.Grow(b.x, n*e.Inputs)[:(b.filled+n)*e.Inputs]
		var y []float32
		if b.labelled {
			b.y = slices.Grow(b.y, n*e.targets)[:(b.filled+n)*e.targets]
			y = b.y[b.filled*e.targets:]
		}
		e.Encode(b.x[b.filled*e.Inputs:], y, rows[:n*e.width])
		if rows, b.filled = rows[n*e.width:], b.filled+n; b.filled == b.size {
			if b.flush(); b.stopped {
				return input.ErrStop
			}
		}
	}
	return nil
}

func (b *batcher) flush() {
	b.stopped = !b.emit(b.x, b.y, b.filled)
	b.x, b.y, b.filled = b.x[:0], b.y[:0], 0
}

// finish yields the last batch of a pass that ended with err, if that is nil, and returns err.
func (b *batcher) finish(err error) error {
	if err == nil && b.filled > 0 {
		b.flush()
	}
	return err
}
