package parquetfile

import (
	"fmt"
	"math"

	"github.com/gyre/gyre/data/internal/table"
)

// task turns one column's rows into features or labels.
type task struct {
	name   string
	label  bool
	cursor cursor
	// texts holds the last rows read as text, for a column of strings or a label of booleans.
	texts [][]byte
	cells [][]byte
	err   error
}

func (r *Reader) newTask(column int, label bool) *task {
	return &task{name: r.names[column], label: label, cursor: cursor{column: &r.columns[column]}}
}

var booleanTexts = [2][]byte{[]byte("false"), []byte("true")}

// read reads the next rows, which follow first others in the file.
func (t *task) read(values []float64, first int) error {
	if err := t.decode(values); err != nil {
		return fmt.Errorf("column %q, rows %d to %d: the file is damaged: %w", t.name, first+1, first+len(values), err)
	}
	switch c := t.cursor.column; {
	case c.kind == kindText:
		return t.parse(values, first)
	case c.width == 0:
		for i, cell := range t.cells {
			if values[i] = math.NaN(); len(cell) > maxDecimalBytes {
				return fmt.Errorf("row %d, column %q: the decimal is over the limit of %d bytes", first+i+1, t.name, maxDecimalBytes)
			} else if cell != nil {
				values[i] = bigDecimal(cell, c.scale)
			}
		}
	case c.kind == kindBoolean && t.label:
		t.texts = table.Resize(t.texts, len(values))
		for i, v := range values {
			if t.texts[i], values[i] = nil, math.NaN(); !math.IsNaN(v) {
				t.texts[i] = booleanTexts[int(v)]
			}
		}
	}
	return nil
}

func (t *task) decode(values []float64) (err error) {
	defer contain(&err)
	if t.cursor.width > 0 {
		return t.cursor.numbers(values)
	}
	t.cells = table.Resize(t.cells, len(values))
	return t.cursor.cells(t.cells)
}

// parse reads strings as it would the cells of a text file.
func (t *task) parse(values []float64, first int) (err error) {
	parse := table.Feature
	if t.label {
		parse = table.Label
	}
	t.texts = t.cells
	for i, cell := range t.texts {
		t.texts[i] = table.Trim(cell)
		if values[i], err = parse(t.texts[i], table.Unknown); err != nil {
			return fmt.Errorf("row %d, column %q: %w", first+i+1, t.name, err)
		}
	}
	return nil
}
