package csvfile

import (
	"fmt"
	"math"
	"slices"

	"github.com/gyre/gyre/data/internal/table"
)

// The slots of columns that are not features.
const (
	slotUnused = -1
	slotLabel  = -2
)

// layout says what to do with each field of a row.
type layout struct {
	names    []string
	fields   []field
	features int
	labelled bool
}

type field struct {
	slot int // the place among the features, slotUnused or slotLabel
	mark table.Mark
	// point is the decimal mark outside quotes, where it cannot be the delimiter.
	point byte
}

func (r *Reader) layout(req table.Request) (*layout, error) {
	used := req.Features
	if req.Label >= 0 {
		used = append(slices.Clone(used), req.Label)
	}
	marks, err := r.marks(used)
	if err != nil {
		return nil, err
	}
	l := &layout{names: r.names, features: len(req.Features), labelled: req.Label >= 0}
	for _, mark := range marks {
		f := field{slot: slotUnused, mark: mark, point: mark.Byte()}
		if f.point == r.delimiter {
			f.point = '0' // a digit is never taken for the mark
		}
		l.fields = append(l.fields, f)
	}
	for slot, column := range req.Features {
		l.fields[column].slot = slot
	}
	if l.labelled {
		l.fields[req.Label].slot = slotLabel
	}
	return l, nil
}

// parser turns one piece into a chunk. After an error the chunk has the rows before it.
type parser struct {
	scanner
	chunk table.Chunk
	err   error
	_     [64]byte // keeps neighbours off each other's cache lines
}

func (p *parser) parse(l *layout) {
	c := &p.chunk
	*c = table.Chunk{
		Values: c.Values[:0], RowStep: l.features, FeatureStep: 1,
		Labels: c.Labels[:0], Texts: c.Texts[:0], Lines: c.Lines[:0],
	}
	for p.err = nil; p.err == nil && p.at < len(p.text); {
		p.err = p.row(l)
	}
}

// row parses one row and adds it to the chunk, unless it is blank.
func (p *parser) row(l *layout) error {
	c, line := &p.chunk, p.line
	end := (c.Rows + 1) * l.features
	if cap(c.Values) < end {
		c.Values = slices.Grow(c.Values, max(end, len(p.text)/2))
	}
	values := c.Values[end-l.features : end]
	label, labelText := math.NaN(), []byte(nil)
	// filled is the number of fields up to the last that is not empty.
	column, filled, anyQuoted := 0, 0, false
	var cellErr error
	for more := true; more; more = p.more() {
		if plain := p.plainNumbers(l.fields, column, values); plain > column {
			column, filled = plain, plain
		}
		cellLine := p.line
		cell, quoted, err := p.field()
		if err != nil {
			return fmt.Errorf("line %d, field %d: %w", cellLine, column+1, err)
		}
		if column < len(l.fields) {
			switch f := l.fields[column]; {
			case f.slot >= 0:
				values[f.slot], err = table.Feature(cell, f.mark)
			case f.slot == slotLabel:
				labelText = cell
				label, err = table.Label(cell, f.mark)
			}
			if err != nil && cellErr == nil {
				cellErr = fmt.Errorf("line %d, column %q: %w", cellLine, l.names[column], err)
			}
		}
		column++
		if anyQuoted = anyQuoted || quoted; len(cell) > 0 {
			filled = column
		}
	}
	switch {
	// Without a label, a full row of empty fields is a row of missing values, and gets a prediction.
	case filled == 0 && (l.labelled || column < len(l.fields) || column == 1 && !anyQuoted):
		return nil
	case column < len(l.fields) || filled > len(l.fields):
		return fmt.Errorf("line %d: the row has %d fields, but the header has %d", line, column, len(l.fields))
	case cellErr != nil:
		return cellErr
	}
	c.Rows++
	c.Values, c.Lines = c.Values[:end], append(c.Lines, line)
	if l.labelled {
		c.Labels, c.Texts = append(c.Labels, label), append(c.Texts, labelText)
	}
	return nil
}

// plainNumbers reads features from column on while each is a bare number and a delimiter, and
// returns the column at which it stops. Nearly all fields go this way.
func (p *parser) plainNumbers(fields []field, column int, values []float64) int {
	text := p.text[p.at:]
	for ; column < len(fields) && fields[column].slot >= 0; column++ {
		v, n := table.Prefix(text, fields[column].point)
		if n == 0 || n >= len(text) || text[n] != p.delimiter {
			break
		}
		values[fields[column].slot], text = v, text[n+1:]
	}
	p.at = len(p.text) - len(text)
	return column
}
