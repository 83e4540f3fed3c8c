package parquetfile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/internal/base/celltext"
)

const (
	// A list's entries are read listBatch at a time, and a chunk holds up to maxChunkElements of them.
	listBatch        = 1024
	maxChunkElements = 1 << 23
	// maxChunkText bounds the strings in a chunk's lists.
	maxChunkText = 1 << 28
)

// task fills one column of each chunk.
type task struct {
	name   string
	cursor cursor
	values table.Values
	err    error
	// digits is set if the column holds 64-bit integers that may be names.
	digits bool
	// untrimmed is as in table.Request.
	untrimmed bool

	// For a list: entries that are read, and the first of them that is in no row yet.
	entries []float64
	texts   [][]byte // in their place, for strings
	repeats []uint32
	next    int
	// leaves reads those of a list of structs.
	leaves []task
}

func (t *task) seek(r *Reader, group *rowGroup) error {
	if t.next < len(t.repeats) {
		return errRows
	}
	for i := range t.leaves {
		if err := t.leaves[i].seek(r, group); err != nil || i == len(t.leaves)-1 {
			return err
		}
	}
	return t.cursor.seek(r, group)
}

var errRows = errors.New("the footer does not agree with the pages")

func (t *task) read(rows int) (err error) {
	defer contain(&err)
	c, v := &t.cursor, &t.values
	defer c.pager.rest()
	c.errs = c.errs[:0]
	if c.objects != nil {
		return t.readObjects(rows)
	}
	if c.element > 0 && t.digits {
		return t.readIntegerLists(rows)
	} else if c.element > 0 {
		return t.readLists(rows)
	}
	if c.kind != kindText {
		v.Numbers = table.Resize(v.Numbers, rows)
	}
	if t.digits {
		return t.readIntegers()
	}
	if c.width > 0 {
		return c.numbers(v.Numbers)
	}
	v.Cells = table.Resize(v.Cells, rows)
	if err := c.cells(v.Cells); err != nil || c.verbatim {
		return err
	}
	for i, cell := range v.Cells {
		switch {
		case c.kind == kindText && t.untrimmed:
		case c.kind == kindText:
			v.Cells[i] = celltext.Trim(cell)
		case len(cell) > maxDecimalBytes:
			return fmt.Errorf("a decimal is over the limit of %d bytes", maxDecimalBytes)
		case cell == nil:
			v.Numbers[i] = math.NaN()
		default:
			v.Numbers[i] = bigDecimal(cell, c.scale)
		}
	}
	return nil
}

// readBits has read put the bits of 64-bit integers in the Numbers. It reports whether a float64 would round any of
// them, and otherwise converts them. One of the 2⁶⁴ is mistaken for a null.
func (t *task) readBits(read func() error) (large bool, _ error) {
	c, v := &t.cursor, &t.values
	integers, doubles := c.column, *c.column
	doubles.kind = kindFloat
	c.column = &doubles
	err := read()
	c.column = integers
	large = slices.ContainsFunc(v.Numbers, func(x float64) bool {
		b := math.Float64bits(x)
		return b != nullBits && (b+1<<53 >= 1<<54 || c.kind != kindSigned && b >= 1<<53)
	})
	for i, x := range v.Numbers {
		if b := math.Float64bits(x); !large && b != nullBits {
			v.Numbers[i] = float64(int64(b))
		}
	}
	return large, err
}

var nullBits = math.Float64bits(math.NaN())

// appendDigits spells an integer from its bits. It adds nothing for a null.
func (t *task) appendDigits(cell []byte, bits float64) []byte {
	switch b := math.Float64bits(bits); {
	case b == nullBits:
		return cell
	case t.cursor.kind == kindSigned:
		return strconv.AppendInt(cell, int64(b), 10)
	default:
		return strconv.AppendUint(cell, b, 10)
	}
}

// readIntegers hands over as text a chunk with any value that a float64 would round.
func (t *task) readIntegers() error {
	v := &t.values
	large, err := t.readBits(func() error { return t.cursor.numbers(v.Numbers) })
	if v.Type = table.TypeNumber; large {
		v.Type, v.Mark, v.Cells = table.TypeUnknown, table.Point, table.Resize(v.Cells, len(v.Numbers))
		for i, bits := range v.Numbers {
			v.Cells[i] = t.appendDigits(v.Cells[i][:0], bits)
		}
	}
	return err
}

// readIntegerLists is readIntegers for lists.
func (t *task) readIntegerLists(rows int) error {
	v := &t.values
	large, err := t.readBits(func() error { return t.readLists(rows) })
	if v.Type = table.TypeVector; !large || err != nil {
		return err
	}
	v.Cells = table.Resize(v.Cells, rows)
	var digits []byte
	for row := range rows {
		elements, _ := v.Vector(row, nil)
		v.Cells[row] = v.Cells[row][:0]
		for _, bits := range elements {
			if digits = t.appendDigits(digits[:0], bits); len(digits) == 0 {
				digits = append(digits, "NaN"...)
			}
			v.Cells[row] = table.AppendNumberItem(v.Cells[row], digits)
		}
	}
	v.Type, v.Mark = table.TypeUnknown, table.Point
	return nil
}

// readLists reads whole rows. One ends where the next begins, or with the column's chunk. A list of strings
// becomes a cell that spells it.
func (t *task) readLists(rows int) error {
	c, v := &t.cursor, &t.values
	v.Numbers, v.Ends = v.Numbers[:0], table.Resize(v.Ends, rows)
	spelled, size := c.kind == kindText, 0
	if spelled {
		v.Cells = table.Resize(v.Cells, rows)
	}
	for row := range rows {
		start, taken := len(v.Numbers), 0
		if spelled {
			v.Cells[row] = v.Cells[row][:0]
		}
		for ; ; t.next, taken = t.next+1, taken+1 {
			if t.next == len(t.repeats) {
				if err := t.readEntries(); err != nil {
					return err
				}
			}
			if len(t.repeats) == 0 || taken > 0 && t.repeats[t.next] == 0 {
				break
			}
			switch {
			case taken >= table.MaxColumns, c.nulls && c.defined[t.next] < c.element:
			case !spelled:
				v.Numbers = append(v.Numbers, t.entries[t.next])
			case size > maxChunkText:
				return fmt.Errorf("%d rows of lists are over the limit of %d bytes", row+1, maxChunkText)
			default:
				v.Cells[row], size = table.AppendItem(v.Cells[row], t.texts[t.next]), size+len(t.texts[t.next])+1
			}
		}
		switch {
		case taken == 0:
			return errRows
		case taken > table.MaxColumns:
			v.Numbers, c.errs = v.Numbers[:start], append(c.errs, table.RowError{Row: row, Err: table.ErrLongList})
		case len(v.Numbers) > maxChunkElements:
			return fmt.Errorf("%d rows of lists are over the limit of %d numbers", row+1, maxChunkElements)
		}
		v.Ends[row] = int32(len(v.Numbers))
	}
	return nil
}

// readEntries reads some entries of one page, or none at the end of the column's chunk.
func (t *task) readEntries() error {
	c := &t.cursor
	for c.left == 0 && c.unread > 0 {
		if err := c.nextPage(); err != nil {
			return err
		}
	}
	n := min(c.left, listBatch)
	t.entries, t.repeats, t.next = table.Resize(t.entries, n), table.Resize(t.repeats, n), 0
	if err := c.repeats.read(t.repeats); err != nil {
		return err
	}
	if c.kind == kindText {
		t.texts = table.Resize(t.texts, n)
		return c.cells(t.texts)
	}
	return c.numbers(t.entries)
}
