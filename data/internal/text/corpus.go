package text

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/textfile"
	"github.com/gyre/gyre/data/internal/format/tokenfile"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/sys/storage"
)

// A corpus is an input of text or of tokens.
type corpus struct {
	*input.Input
	codec *Kind
	kind  corpusKind
	// These count what a pass leaves out.
	screen input.Skipper
	binary []string
}

func newCorpus(ctx context.Context, src input.Source, codec *Kind, predicting bool) (*corpus, error) {
	if err := src.Check(); err != nil {
		return nil, err
	}
	in := &input.Input{Source: src, HeadOnly: true, Nested: true, Predicting: predicting}
	c := &corpus{Input: in, codec: codec, screen: input.Skipper{Source: src}}
	return c, c.find(ctx)
}

// corpusUnder returns one that is read as a schema's training files were.
func (t *Kind) corpusUnder(ctx context.Context, src input.Source, s *schema.Schema, predicting bool) (*corpus, error) {
	c, err := newCorpus(ctx, src, t, predicting)
	if err == nil && t.Rows == schema.Labelled {
		c.ReadAs(s.Reading)
		c.Label = s.Label.Name
	}
	return c, err
}

func (c *corpus) allNotes() []string {
	notes := slices.Concat(c.Notes, c.screen.Notes())
	if len(c.binary) > 0 {
		notes = append(notes, fmt.Sprintf("left out %s: %s", table.Count(len(c.binary), "binary file"),
			table.List(c.binary)))
	}
	return notes
}

// withNotes adds what was left out to an error about what remains.
func (c *corpus) withNotes(err error) error {
	return errors.New(strings.Join(append([]string{err.Error()}, c.allNotes()...), "; "))
}

// eachFile is [input.Input.EachFile] for files that are not tables.
func (c *corpus) eachFile(ctx context.Context, visit func(name string, r io.Reader, size int64) error) error {
	for _, o := range c.Files {
		name := o.Path
		if c.InMemory() {
			name = c.Name()
		}
		err := c.WithFile(ctx, o, func(content input.Blob, r io.Reader) error { return visit(name, r, content.Size()) })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, input.ErrStop):
			return nil
		case err != nil:
			return storage.Blame(fmt.Errorf("%s: %w", name, err))
		}
	}
	return nil
}

func (c *corpus) eachArray(ctx context.Context, visit func(name string, a *tokenfile.Array) error) error {
	return c.eachFile(ctx, func(name string, r io.Reader, size int64) error {
		open := tokenfile.NumPy
		if tokenBinName.MatchString(storage.Bare(name)) {
			open = tokenfile.Bin
		}
		a, err := open(bufio.NewReaderSize(r, 64<<10), size)
		if err != nil {
			return err
		}
		return visit(name, a)
	})
}

var errNotText = errors.New("the file is binary, not text; an array of tokens is named *.npy or *.bin, " +
	"a table needs its extension or --format, and UTF-16 may need --encoding")

// eachText leaves out binary files, unless there is only one file.
func (c *corpus) eachText(ctx context.Context, visit func(name string, r io.Reader) error) error {
	return c.eachFile(ctx, func(name string, r io.Reader, _ int64) error {
		text, err := textfile.Decode(r, c.Encoding)
		if err == nil {
			if start, _ := text.Peek(text.Size()); !textfile.LooksBinary(start) {
				// a failure comes again from the next read
				return visit(name, text)
			}
		}
		if err == nil || errors.Is(err, textfile.ErrBinary) || errors.Is(err, textfile.ErrParquet) {
			err = errNotText
		}
		// An error with no cause is about the format, such as a zip archive, and not about damage.
		if len(c.Files) > 1 && errors.Unwrap(err) == nil {
			c.binary = append(c.binary, storage.Base(name))
			return nil
		}
		return err
	})
}

const tokensColumn, textColumn = "input_ids", "text"

// eachTable calls visit with the place of each table's column, and whether that holds lists of tokens.
func (c *corpus) eachTable(ctx context.Context, visit func(f input.File, place int, tokens bool) error) error {
	var needed []string
	if c.codec.Column != "" {
		needed = []string{c.codec.Column}
	}
	return c.EachFile(ctx, needed, func(f input.File) error {
		name := c.codec.Column
		switch {
		case name != "":
		case input.HasName(f.Header.Names, tokensColumn) && !c.codec.ByByte:
			name = tokensColumn
		case input.HasName(f.Header.Names, textColumn):
			name = textColumn
		default:
			return fmt.Errorf("no column is named %q or %q; name one of %s with --text-column", tokensColumn,
				textColumn, table.List(f.Header.Names))
		}
		place, err := f.Header.Find(name)
		if err != nil {
			return err
		}
		column := f.Header.Columns[place]
		if column.Type > table.TypeText && column.Type != table.TypeVector {
			return fmt.Errorf("column %q holds neither text nor lists of tokens; name another with --text-column",
				column.Name)
		}
		return visit(f, place, column.Type == table.TypeVector || column.Lists || input.SameName(name, tokensColumn))
	})
}

// holdsTokens reports whether the first file has tokens, and not text.
func (c *corpus) holdsTokens(ctx context.Context) (holds bool, err error) {
	if c.kind != textTable {
		return c.kind == tokenArray, nil
	}
	err = c.eachTable(ctx, func(_ input.File, _ int, tokens bool) error {
		holds = tokens
		return input.ErrStop
	})
	return holds, err
}
