package text

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/textfile"
	"github.com/gyre/gyre/data/internal/format/tokenfile"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
)

// noToken follows the tokens of an example or a scanned row that is shorter than the context.
const noToken = -1

// A promptScanner makes a row of the last tokens of each line, or of each row of a table or an array.
type promptScanner struct {
	*corpus
	batch   kind.Scanned
	yield   func(kind.Scanned) bool
	stopped bool
}

// Scan implements [kind.Kind].
func (t *Kind) Scan(ctx context.Context, src input.Source, stored *schema.Schema, yield func(kind.Scanned) bool) error {
	c, err := t.corpusUnder(ctx, src, stored, true)
	if err != nil {
		return err
	}
	if t.IsForEncoder() && c.kind == plainText && len(c.Files) == 1 {
		// It is a table if its header has the column, and otherwise has a text on each line.
		c.kind = textTable
		if first, _ := c.survey(ctx, "", func(input.Header) bool { return false }); !first.has(t.Columns()[0]) {
			c.kind = plainText
		}
	}
	s := &promptScanner{corpus: c, yield: yield}
	if len(c.Copy) > 0 || c.Share != nil {
		c.Tap = new(input.Tap)
	}
	switch {
	case c.kind == textTable:
		err = s.tables(ctx)
	case c.Tap != nil || len(t.Columns()) > 1 || c.kind == tokenArray && t.IsForEncoder():
		err = c.errNotTable()
	case c.kind == plainText:
		err = c.eachText(ctx, s.lines)
	default:
		err = c.eachArray(ctx, s.array)
	}
	if s.stopped {
		return nil
	}
	if err == nil {
		s.flush()
	}
	return err
}

func (s *promptScanner) tables(ctx context.Context) error {
	if s.Structs != nil && s.Structs.Once { // finding the layout would use its rows up
		defer s.Close()
		if err := s.Spool(ctx); err != nil {
			return err
		}
	}
	tap := s.Tap
	s.Tap = nil
	l, err := s.promptLayout(ctx)
	if s.Tap = tap; err != nil {
		return err
	} else if l == nil {
		return s.readRows(ctx, s.add)
	}
	return s.readRecords(ctx, l, s.codec.promptOf, func(name string, chunk *table.Chunk, row int, r *record) error {
		if tap != nil {
			index, _ := tap.PartOf(row)
			if part := (input.Part{File: tap.File, Index: index}); s.Share != nil && part != s.batch.Part {
				if s.flush(); s.stopped {
					return input.ErrStop
				}
				s.batch.Part = part
			}
			s.batch.Copied = append(s.batch.Copied, tap.Cells[row*len(s.Copy):][:len(s.Copy)]...)
		}
		return s.add(name, chunk, row, segment{tokens: r.tokens}, r.bad)
	})
}

// lines and array each make a chunk that only says where a row is.
func (s *promptScanner) lines(name string, r io.Reader) error {
	lines, where := bufio.NewScanner(r), &table.Chunk{Lines: []int{1}}
	for lines.Buffer(nil, textfile.MaxRowBytes); lines.Scan() && lines.Err() == nil; where.Lines[0]++ {
		if err := s.add(name, where, 0, segment{text: lines.Text()}, nil); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s is longer than the limit of %d MiB", where.Place(0), textfile.MaxRowBytes>>20)
	}
	if lines.Err() != nil {
		return textfile.Explain(lines.Err())
	}
	return nil
}

func (s *promptScanner) array(name string, a *tokenfile.Array) error {
	for row := range a.Rows {
		var p segment
		err := s.readArray(a, row*a.Columns, a.Columns, func(tokens []int32) error {
			p.tokens = s.lastOf(append(p.tokens, tokens...))
			return nil
		})
		if err == nil {
			err = s.add(name, &table.Chunk{First: int(row)}, 0, p, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *promptScanner) lastOf(tokens []int32) []int32 {
	return tokens[max(len(tokens)-s.codec.Context, 0):]
}

func (s *promptScanner) prompt(p segment) ([]int32, error) {
	tokens, err := p.tokens, error(nil)
	if len(tokens) == 0 && s.codec.IsForEncoder() {
		tokens, _, err = s.codec.encodeTexts(p.text)
	} else if len(tokens) == 0 {
		tokens, err = s.codec.encodePrompt(p.text)
	}
	switch {
	case err != nil || len(tokens) > 0:
		return s.lastOf(tokens), err
	case s.codec.EndOfText != nil:
		return []int32{*s.codec.EndOfText}, nil
	}
	return nil, errors.New("there is no token to go on from; remove the row, or use --skip-bad-rows")
}

// add is a [segmentFunc]. A bad row has the one token 0.
func (s *promptScanner) add(name string, chunk *table.Chunk, row int, p segment, bad *table.RowError) error {
	size := kind.ScanRows(s.codec.inputs())
	tokens, err := s.prompt(p)
	if bad == nil && err != nil {
		bad = &table.RowError{Row: row, Err: err}
	}
	if bad != nil {
		if err := s.screen.Skip(name, chunk, bad); err != nil {
			return err
		}
		if s.batch.Skipped == nil {
			s.batch.Skipped = make([]error, size)
		}
		tokens, s.batch.Skipped[s.batch.Rows] = []int32{0}, fault.Inputf("%s: %w", name, chunk.Explain(bad))
	}
	for _, token := range tokens {
		s.batch.X = append(s.batch.X, float32(token))
	}
	for range s.codec.inputs() - len(tokens) {
		s.batch.X = append(s.batch.X, noToken)
	}
	if s.batch.Rows++; s.batch.Rows == size {
		if s.flush(); s.stopped {
			return input.ErrStop
		}
	}
	return nil
}

func (s *promptScanner) flush() {
	if s.batch.Rows == 0 {
		return
	}
	if s.batch.Skipped != nil {
		s.batch.Skipped = s.batch.Skipped[:s.batch.Rows]
	}
	s.screen.CountRows(&table.Chunk{Rows: s.batch.Rows})
	s.stopped = !s.yield(s.batch)
	s.batch = kind.Scanned{X: s.batch.X[:0], Part: s.batch.Part}
}
