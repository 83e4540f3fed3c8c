// Package parquetfile reads the flat columns and the lists in a Parquet file, a page at a time. It uses
// parquet-go's format and encoding packages but walks the pages itself, so that it can check each
// size before anything is allocated for it and convert values in bulk.
package parquetfile

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/gyre/gyre/data/internal/format/table"
)

const (
	maxFooterBytes = 128 << 20
	// A chunk has about chunkValues values, to stay in the processor's cache.
	chunkValues  = 1 << 16
	minChunkRows = 64
	tightValues  = 1 << 21
)

// Options say how to read a file.
type Options struct {
	// Remote has it read in few, large and concurrent requests.
	Remote bool
	// Mark is for numbers inside strings.
	Mark table.Mark
	// Memory, unless it is 0, bounds the bytes of pages in memory. The rest go to files from NewFile.
	Memory  int64
	NewFile func() (*os.File, error)
}

// Reader implements table.Reader.
type Reader struct {
	file    io.ReaderAt
	dataEnd int64
	options Options
	ahead   int // the bytes that each column reads at a time, or 0 for just what it needs
	public  []table.Column
	columns []column
	groups  []*rowGroup // those with rows
	rows    int64
	short   bool // chunks have the fewest rows
}

// Open reads a file's footer.
func Open(file io.ReaderAt, size int64, o Options) (_ *Reader, err error) {
	defer contain(&err)
	var tail [8]byte
	if size >= 12 {
		if err := readAt(file, tail[:], size-8); err != nil {
			return nil, err
		}
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	switch magic := string(tail[4:]); {
	case magic == "PARE":
		return nil, errors.New("the file is encrypted, which is not supported")
	case magic != "PAR1" || length > size-12:
		return nil, errors.New(
			"the file does not end with a Parquet footer; it is cut short, still being written, or not Parquet")
	case length > maxFooterBytes:
		return nil, fmt.Errorf("the footer is over the limit of %d MiB; write larger row groups or more files",
			maxFooterBytes>>20)
	}
	r, encoded := &Reader{file: file, options: o, dataEnd: size - 8 - length}, make([]byte, length)
	if err := readAt(file, encoded, r.dataEnd); err != nil {
		return nil, err
	}
	if err := r.readFooter(encoded); err != nil {
		return nil, fmt.Errorf("the footer is damaged: %w", err)
	}
	if len(r.columns) > table.MaxColumns {
		return nil, fmt.Errorf("the file has %d columns, and the limit is %d", len(r.columns), table.MaxColumns)
	}
	return r, nil
}

// contain turns a decoder's panic on a damaged file into an error.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("decoding failed: %v", cause)
	}
}

func (r *Reader) readFooter(encoded []byte) error {
	var meta footer
	if _, err := unmarshal(encoded, &meta); err != nil {
		return err
	}
	columns, names, leaves, err := readSchema(meta.Schema)
	if err != nil {
		return err
	}
	units, err := durationUnits(meta.Keys, len(names))
	if err != nil {
		return fmt.Errorf("its Arrow schema: %w", err)
	}
	for i, name := range names {
		if columns[i].width == 8 {
			columns[i].count(kindDuration, units[name])
		}
		r.public = append(r.public, columns[i].public(name))
	}
	r.columns = columns
	for i := range meta.RowGroups {
		group := &meta.RowGroups[i]
		if len(group.Columns) != leaves || group.NumRows < 0 || group.NumRows > math.MaxInt64-r.rows {
			return fmt.Errorf("row group %d does not fit the schema", i+1)
		}
		if group.NumRows > 0 {
			r.groups, r.rows = append(r.groups, group), r.rows+group.NumRows
		}
	}
	return nil
}

// Columns implements table.Reader.
func (r *Reader) Columns() []table.Column { return r.public }

// Rows implements table.Reader.
func (r *Reader) Rows() int64 { return r.rows }

// Read implements table.Reader. The threads share each chunk's columns.
func (r *Reader) Read(ctx context.Context, req table.Request, yield func(*table.Chunk) error) error {
	tasks, memory := make([]task, len(req.Wants)), &budget{limit: r.options.Memory, newFile: r.options.NewFile}
	for i, want := range req.Wants {
		c := &r.columns[want.Column]
		if c.kind == kindDuration && req.Legacy {
			c.kind = kindSigned
		}
		tasks[i] = task{name: r.public[want.Column].Name, cursor: cursor{column: c}}
		tasks[i].values = table.Values{
			Type: r.public[want.Column].Type, Mark: cmp.Or(r.options.Mark, want.Mark), Typed: true,
		}
		tasks[i].digits = !want.Numbers && c.width == 8 && (c.kind == kindSigned || c.kind == kindUnsigned)
		tasks[i].cursor.pager.budget, tasks[i].untrimmed = memory, req.Untrimmed
		defer tasks[i].cursor.pager.close()
		if c.objects != nil {
			tasks[i].values.Type, tasks[i].leaves = table.TypeText, c.objects.tasks(nil, memory)
			defer tasks[i].closeLeaves()
		}
	}
	if r.options.Remote {
		r.ahead = min(max(aheadBytes/max(len(tasks), 1), minAhead), maxAhead)
		req.Threads = max(req.Threads, remoteThreads)
	}
	chunk := table.Chunk{Columns: make([]table.Values, len(tasks))}
	for _, group := range r.groups {
		width := int64(1) // the values in an average row
		for i := range tasks {
			t := &tasks[i]
			if err := t.seek(r, group); err != nil {
				return fmt.Errorf("column %q: %w", t.name, err)
			}
			width += min(t.cursor.unread/group.NumRows, table.MaxColumns) + leafValues*int64(len(t.leaves))
		}
		for left := group.NumRows; left > 0; left -= int64(chunk.Rows) {
			values := int64(chunkValues)
			if r.short {
				values = 0
			} else if memory.tight.Load() {
				values = tightValues
			}
			chunk.First, chunk.Rows = chunk.First+chunk.Rows, int(min(left, max(values/width, minChunkRows)))
			if err := cmp.Or(ctx.Err(), fill(&chunk, tasks, req.Threads)); err != nil {
				return err
			}
			if err := yield(&chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

func fill(chunk *table.Chunk, tasks []task, threads int) error {
	table.Each(len(tasks), threads, func(i int) { tasks[i].err = tasks[i].read(chunk.Rows) })
	chunk.Errors = chunk.Errors[:0]
	for i := range tasks {
		t := &tasks[i]
		if t.err != nil && !errors.Is(t.err, errPageLimit) {
			t.err = fmt.Errorf("the file is damaged: %w", t.err)
		}
		if t.err != nil {
			return fmt.Errorf("column %q, rows %d to %d: %w", t.name, chunk.First+1, chunk.First+chunk.Rows, t.err)
		}
		chunk.Columns[i] = t.values
		for _, f := range t.cursor.errs {
			chunk.Errors = append(chunk.Errors, table.RowError{Row: f.Row, Column: t.name, Err: f.Err})
		}
	}
	return nil
}
