// Package table is what the readers of all formats share: the form in which they hand over rows,
// the meaning of a cell's text, and the matching of column names.
package table

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
)

const (
	// MaxColumns is the most columns that a file may have, and the most numbers in a list.
	MaxColumns = 1 << 16
	// MaxField is the most bytes in a label, a number or a column's name.
	MaxField = 1 << 16
)

// Type is what a file says that a column holds.
type Type uint8

// The types. The first two come as cells, and the others as numbers.
const (
	// TypeUnknown is text that may spell anything, as in CSV.
	TypeUnknown Type = iota
	TypeText
	TypeNumber
	TypeBoolean
	// TypeDate is a date or an instant, in days since 1970 began in UTC.
	TypeDate
	// TypeVector is a list of numbers.
	TypeVector
	// TypeUnfit cannot be read.
	TypeUnfit
)

// Column describes one column.
type Column struct {
	// Name has been through [Name]. It is "" for an unnamed column.
	Name string
	Type Type
	// Holds says what a column of TypeUnfit holds.
	Holds string
	// Lists is set for a column of TypeUnknown that the file shows to be one of lists.
	Lists bool
	// Integers is reflect.Int64 or reflect.Uint64 for a struct's field that has such numbers, or a list of them.
	Integers reflect.Kind
}

// HoldsObjects is the Holds of the one kind of unfit column that a [Request] may want. Its cells come as JSON.
const HoldsObjects = "lists of objects"

// Reader reads one file. Its errors leave out the file's name, which the caller adds.
type Reader interface {
	Columns() []Column
	// Rows returns the number of rows, or 0 if only reading can tell.
	Rows() int64
	// Read hands the rows to yield in file order, on the calling goroutine, and stops at the first
	// error. A chunk is valid until yield returns. Read may be called once.
	Read(ctx context.Context, req Request, yield func(*Chunk) error) error
}

// Request says what to read.
type Request struct {
	// Wants has no column twice, and none of TypeUnfit but for [HoldsObjects].
	Wants   []Want
	Threads int // at least 1
	// KeepBlank makes a full row of empty fields a row of missing values, and not a gap.
	KeepBlank bool
	// Untrimmed keeps the white space around a string of JSON or Parquet.
	Untrimmed bool
	// Legacy reads as the first release did, for the models that it trained: a duration is a count of its own unit.
	Legacy bool
}

// Want asks for a column by its place in Columns.
type Want struct {
	Column int
	// Numbers lets the reader hand text over as TypeNumber, with an error for each cell that is none.
	Numbers bool
	// Mark is the decimal mark that the column has had in other files, if any.
	Mark Mark
}

// Chunk is a run of rows. Where chunks begin and end means nothing.
type Chunk struct {
	Rows int
	// Columns follows the request's Wants.
	Columns []Values
	// Errors lists the rows that are bad or unwanted. Their values are there, but mean nothing.
	Errors []RowError
	// Lines holds the line on which each row starts. It is empty for a format without lines, and
	// then First counts the rows before the chunk.
	Lines []int
	First int
}

// RowError says what is wrong with one row of a chunk.
type RowError struct {
	Row int
	// Column is the name of the column at fault, or "".
	Column string
	Err    error
}

// ErrFiltered is the error of a row that the user's filter leaves out.
var ErrFiltered = errors.New("filtered out")

// FirstErrors holds each row's first error, or nil if it has none.
type FirstErrors []*RowError

// Reset starts again with the errors that a chunk came with.
func (v *FirstErrors) Reset(c *Chunk) {
	*v = Resize(*v, c.Rows)
	clear(*v)
	v.Add(c.Errors)
}

// Add notes the errors of rows that have none yet.
func (v *FirstErrors) Add(errs []RowError) {
	for i, f := range errs {
		if (*v)[f.Row] == nil {
			(*v)[f.Row] = &errs[i]
		}
	}
}

// Explain returns an error as an error that says where it is.
func (c *Chunk) Explain(f *RowError) error {
	if f.Column == "" {
		return fmt.Errorf("%s: %w", c.Place(f.Row), f.Err)
	}
	return fmt.Errorf("%s, column %q: %w", c.Place(f.Row), f.Column, f.Err)
}

// Place says where a row is in its file, counting from 1.
func (c *Chunk) Place(row int) string {
	if len(c.Lines) > 0 {
		return fmt.Sprintf("line %d", c.Lines[row])
	}
	return fmt.Sprintf("row %d", c.First+row+1)
}

// Each calls do(0) to do(n-1) on up to threads goroutines, the caller's among them, and waits.
func Each(n, threads int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var wg sync.WaitGroup
	for range min(n, threads) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
}

// Resize returns s with length n, and with its old contents only if it had room for n.
func Resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

// Load reads up to eight bytes as a little-endian number.
func Load(b []byte) uint64 {
	if len(b) >= 8 {
		return binary.LittleEndian.Uint64(b)
	}
	var padded [8]byte
	copy(padded[:], b)
	return binary.LittleEndian.Uint64(padded[:])
}

// OneIf returns 1 for true, and 0 for false.
func OneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
