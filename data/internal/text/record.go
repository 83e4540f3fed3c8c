package text

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/celltext"
)

// A record is one row of a table, under a layout.
type record struct {
	*layout
	cells [places]string
	// nested is set for a cell that the file says is a list.
	nested [places]bool
	label  schema.Value
	bad    *table.RowError

	// tokens is what the cells come to. In an example each is marked: see [marked].
	tokens []int32
	// cut says that some were dropped to fit the context.
	cut bool
}

// A cellError is the fault of one of a record's cells.
type cellError struct {
	place int
	error
}

// at blames a cell for an error, unless that is nil.
func at(place int, err error) error {
	if err == nil {
		return nil
	}
	return cellError{place, err}
}

// readRecords hands over each row of the tables in order, bad or not. encode has then been called for the good ones, on
// several goroutines.
func (c *corpus) readRecords(
	ctx context.Context, l *layout, encode func(*record) error,
	use func(name string, chunk *table.Chunk, row int, r *record) error,
) error {
	const together = 1024 // records
	var rowErrors table.FirstErrors
	records := make([]record, 0, together)
	needed := slices.DeleteFunc(slices.Clone(l.columns[:]), func(name string) bool { return name == "" })
	return c.EachFile(ctx, needed, func(f input.File) error {
		req := table.Request{Threads: c.Parallelism(), KeepBlank: c.Predicting, Untrimmed: true}
		wanted, err := l.find(f.Header, &req)
		if err != nil {
			return err
		}
		fill := func(r *record, chunk *table.Chunk, row int) (err error) {
			for i, place := range wanted {
				v, column := &chunk.Columns[i], f.Header.Columns[req.Wants[i].Column]
				r.cells[place], r.nested[place] = string(v.Text(row)), column.Type == table.TypeUnfit || column.Lists
				if place == labelPlace && v.IsText() {
					v.Cells[row] = celltext.Trim(v.Cells[row])
				}
				if place == labelPlace {
					r.label, err = schema.ValueAt(v, row)
				}
			}
			if err != nil {
				return at(labelPlace, err)
			}
			return encode(r)
		}
		return f.Read(ctx, req, func(chunk *table.Chunk) (err error) {
			rowErrors.Reset(chunk)
			for from := 0; from < chunk.Rows && err == nil; from += together {
				records = records[:min(chunk.Rows-from, together)]
				table.Each(len(records), c.Parallelism(), func(i int) {
					r, row := &records[i], from+i
					if *r = (record{layout: l, bad: rowErrors[row]}); r.bad == nil && c.takes(row) && ctx.Err() == nil {
						r.blame(row, fill(r, chunk, row))
					}
				})
				err = ctx.Err()
				for i := 0; i < len(records) && err == nil; i++ {
					if c.takes(from + i) {
						err = use(f.Name, chunk, from+i, &records[i])
					}
				}
			}
			return err
		})
	})
}

// takes reports whether a row of the current chunk is in this worker's share.
func (c *corpus) takes(row int) bool {
	if c.Tap == nil {
		return true
	}
	part, _ := c.Tap.PartOf(row)
	return c.Tap.Wanted(part)
}

// blame makes the record a bad one, if there is an error.
func (r *record) blame(row int, err error) {
	if cell, ok := errors.AsType[cellError](err); ok {
		r.bad = &table.RowError{Row: row, Column: r.columns[cell.place], Err: cell.error}
	} else if err != nil {
		r.bad = &table.RowError{Row: row, Err: err}
	}
}

// find adds the layout's columns that a file has to a request, and returns their places in the layout.
func (l *layout) find(h input.Header, req *table.Request) (wanted []int, _ error) {
	var names []string
	for place, name := range l.columns {
		if name != "" && (place < inputPlace || input.HasName(h.Names, name)) {
			wanted, names = append(wanted, place), append(names, name)
		}
	}
	found, err := h.FindAll(names)
	for i, place := range found {
		column, lists := h.Columns[place], l.form <= completions &&
			(wanted[i] <= secondPlace || wanted[i] == toolsPlace)
		switch {
		case column.Type == table.TypeUnfit && (!lists || column.Holds != table.HoldsObjects):
			return nil, fmt.Errorf("column %q holds %s, which cannot be read here", column.Name, column.Holds)
		case !lists && (column.Lists || column.Type == table.TypeVector):
			return nil, fmt.Errorf("column %q holds lists, which cannot be read here", column.Name)
		}
		req.Wants = append(req.Wants, table.Want{Column: place})
	}
	return wanted, err
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
