// Package jsonfile reads rows that are JSON objects: one a line, one after another, or in an array.
// A key is a column, and an absent key a missing value.
package jsonfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/textfile"
)

const hint = `each row must be a JSON object of its own, as pandas writes with orient="records"`

// Reader implements table.Reader.
type Reader struct {
	open    func() (*bufio.Reader, error)
	mark    table.Mark
	columns []table.Column
	// places finds a column by its key as the file spells it, and byName by its name.
	places, byName map[string]int
}

// Sniff reports whether text that starts so is JSON.
func Sniff(start []byte) bool {
	rest := bytes.TrimLeft(start, "[ \t\r\n")
	return bytes.HasPrefix(rest, []byte("{")) && bytes.HasPrefix(bytes.TrimLeft(rest[1:], " \t\r\n"), []byte(`"`))
}

// Open collects the keys of the file's rows, until enough says that it has those that are needed.
// Each call of open returns the decoded text from its start. mark is for numbers inside strings.
func Open(
	ctx context.Context, open func() (*bufio.Reader, error), mark table.Mark, enough func([]table.Column) bool,
) (*Reader, error) {
	r := &Reader{open: open, mark: cmp.Or(mark, table.Point), places: map[string]int{}, byName: map[string]int{}}
	stream, byLine, err := r.start()
	if err != nil {
		return nil, err
	}
	var text []byte
	rows, valued := 0, map[int]bool{}
	var firstErr error
	for len(r.columns) == 0 || !enough(r.columns) {
		s := splitter{byLine: byLine}
		if text, s.line, err = stream.Next(text); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
		if s.text = text; len(text) == 0 {
			break
		}
		for row, line := s.next(); row != nil; row, line = s.next() {
			if rows++; check(row) != nil { // Read reports it in its turn
				firstErr = cmp.Or(firstErr, fmt.Errorf("line %d: %w", line, check(row)))
			} else if err := r.learn(row, valued); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
		}
	}
	usable := 0
	for _, c := range r.columns {
		if c.Type != table.TypeUnfit {
			usable++
		}
	}
	switch {
	case len(r.columns) == 0:
		return nil, cmp.Or(firstErr, textfile.ErrEmpty)
	case rows == 1 && r.wrapsRows():
		return nil, ErrOneObject
	case rows == 1 && usable == 0:
		return r, ErrOneObject
	}
	return r, nil
}

// ErrOneObject comes with a reader, for a caller that can take a single row of nested values.
var ErrOneObject = errors.New("the file is one nested object; " + hint)

func (r *Reader) wrapsRows() bool {
	for _, c := range r.columns {
		if c.Holds == table.HoldsObjects && (c.Name == "data" || c.Name == "rows" || c.Name == "records") {
			return true
		}
	}
	return false
}

// learn adds a row's keys. A column's first value says whether it is nested.
func (r *Reader) learn(row []byte, valued map[int]bool) error {
	for key, value := range members(row) {
		place, ok := r.place(key)
		if !ok {
			if len(r.columns) == table.MaxColumns || len(key) > table.MaxField {
				return fmt.Errorf("the file is past the limit of %d keys of %d bytes each", table.MaxColumns,
					table.MaxField)
			}
			name := table.Name(unquote(key))
			place, r.byName[name], r.columns = len(r.columns), len(r.columns),
				append(r.columns, table.Column{Name: name})
			r.places[string(key)] = place
		}
		if valued[place] || value[0] == 'n' || string(value) == "[]" {
			continue
		}
		valued[place] = true
		c := &r.columns[place]
		c.Lists = value[0] == '['
		switch {
		case value[0] == '{':
			c.Type, c.Holds = table.TypeUnfit, "nested values"
		case value[0] == '[' && Sniff(value):
			c.Type, c.Holds = table.TypeUnfit, table.HoldsObjects
		case value[0] == '[' && bytes.TrimSpace(value[1:])[0] == '[':
			c.Type, c.Holds = table.TypeUnfit, "lists of lists"
		}
	}
	return nil
}

func (r *Reader) place(key []byte) (int, bool) {
	if place, ok := r.places[string(key)]; ok {
		return place, true
	}
	place, ok := r.byName[table.Name(unquote(key))]
	return place, ok
}

// start opens the text, and steps inside its array if it has one. It reports whether each row is a
// line, as the first then is.
func (r *Reader) start() (_ *textfile.Stream, byLine bool, err error) {
	file, err := r.open()
	if err != nil {
		return nil, false, err
	}
	stream := &textfile.Stream{R: file, Line: 1, Hint: hint}
	if stream.Rest, err = stream.Fill(nil, textfile.PieceBytes); err != nil {
		return nil, false, err
	}
	text := bytes.TrimLeft(stream.Rest, " \t\r\n")
	if bytes.HasPrefix(text, []byte("[")) {
		text[0] = ' '
		if stream.Ended {
			if !bytes.HasSuffix(bytes.TrimRight(text, " \t\r\n"), []byte("]")) {
				return nil, false, errCutShort
			}
		} else {
			stream.R = &closedArray{r: file, last: lastByte(text, 0)}
		}
	} else {
		first, _, _ := bytes.Cut(text, []byte("\n"))
		first = bytes.TrimSpace(first)
		end := valueEnd(text)
		byLine = len(first) > 1 && (end == len(first) || end < 0)
	}
	stream.Cut = func(text []byte) int { return wholeRows(text, byLine) }
	return stream, byLine, nil
}

var errCutShort = errors.New("the file is cut short: its array is never closed")

// closedArray fails at the end of a text whose last mark is not a bracket.
type closedArray struct {
	r    io.Reader
	last byte
}

func (a *closedArray) Read(b []byte) (int, error) {
	n, err := a.r.Read(b)
	if a.last = lastByte(b[:n], a.last); errors.Is(err, io.EOF) && a.last != ']' {
		err = errors.New("its array is never closed")
	}
	return n, err
}

func lastByte(text []byte, otherwise byte) byte {
	if text = bytes.TrimRight(text, " \t\r\n"); len(text) > 0 {
		return text[len(text)-1]
	}
	return otherwise
}

// Columns implements table.Reader.
func (r *Reader) Columns() []table.Column { return r.columns }

// Rows implements table.Reader.
func (r *Reader) Rows() int64 { return 0 }

// Read implements table.Reader.
func (r *Reader) Read(ctx context.Context, req table.Request, yield func(*table.Chunk) error) error {
	stream, byLine, err := r.start()
	if err != nil {
		return err
	}
	return stream.Read(ctx, req.Threads, func() textfile.Parser {
		p := r.newParser(req, byLine)
		return &p
	}, yield)
}

func (r *Reader) newParser(req table.Request, byLine bool) parser {
	slots := make([]int, len(r.columns)) // one more than each column's place among the wanted
	for slot, want := range req.Wants {
		slots[want.Column] = slot + 1
	}
	return parser{
		splitter: splitter{byLine: byLine}, reader: r, slots: slots, untrimmed: req.Untrimmed,
		chunk: table.Chunk{Columns: make([]table.Values, len(req.Wants))},
	}
}
