// Package table is what the readers of all file formats share: the form in which they hand over
// rows, the meaning of a cell's text, and the matching of column names.
package table

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	// MaxColumns is the most columns that a file may have.
	MaxColumns = 1 << 16
	// MaxField is the most bytes in a cell that is in use, or in a column's name.
	MaxField = 1 << 16
)

// Reader reads one file. Its errors leave out the file's name, which the caller adds.
type Reader interface {
	// Names returns the column names in file order, cleaned. An unnamed column has "".
	Names() []string
	// Rows returns the number of rows, or 0 if only reading can tell.
	Rows() int64
	// Unfit says what a column holds if, judging by its type or its first rows, that is not
	// numbers. Otherwise it returns "".
	Unfit(column int) string
	// Read hands the rows to yield in file order, on the calling goroutine, and stops at the first
	// error. A chunk is valid until yield returns. Read may be called once.
	Read(ctx context.Context, req Request, yield func(*Chunk) error) error
}

// Request says which columns to read, by their place in Names. No column appears twice.
type Request struct {
	Features []int
	Label    int // -1 for none
	Threads  int // at least 1
}

// Chunk is a run of rows. Where chunks begin and end means nothing.
type Chunk struct {
	Rows int
	// Values holds feature f of row r at r*RowStep + f*FeatureStep. NaN is a missing value.
	Values               []float64
	RowStep, FeatureStep int
	// Labels holds each row's label if that is a number, and NaN otherwise.
	Labels []float64
	// Texts holds each label as the file spells it, trimmed. It is empty for a typed number.
	Texts [][]byte
	// Lines holds the line on which each row starts. It is empty for a format without lines, and
	// then First counts the rows before the chunk.
	Lines []int
	First int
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
