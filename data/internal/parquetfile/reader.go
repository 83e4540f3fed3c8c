// Package parquetfile reads the flat columns of a Parquet file, a page at a time. It uses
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

	"github.com/gyre/gyre/data/internal/table"
)

const (
	maxFooterBytes = 128 << 20
	// A chunk has about chunkValues values, to stay in the processor's cache.
	chunkValues  = 1 << 16
	minChunkRows = 64
	// sampleRows is how many rows decide whether a column of strings holds numbers.
	sampleRows = 128
)

// Reader implements table.Reader.
type Reader struct {
	file    io.ReaderAt
	dataEnd int64
	names   []string
	columns []column
	groups  []*rowGroup // those with rows
	rows    int64
}

// Open reads a file's footer.
func Open(file io.ReaderAt, size int64) (_ *Reader, err error) {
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
		return nil, errors.New("the file does not end with a Parquet footer; it is cut short, still being written, or not Parquet")
	case length > maxFooterBytes:
		return nil, fmt.Errorf("the footer is over the limit of %d MiB; write larger row groups or more files", maxFooterBytes>>20)
	}
	r, encoded := &Reader{file: file, dataEnd: size - 8 - length}, make([]byte, length)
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
	for _, name := range names {
		r.names = append(r.names, table.Name([]byte(name)))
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

// Names implements table.Reader.
func (r *Reader) Names() []string { return r.names }

// Rows implements table.Reader.
func (r *Reader) Rows() int64 { return r.rows }

// Unfit implements table.Reader.
func (r *Reader) Unfit(column int) string {
	if r.columns[column].kind != kindText || len(r.groups) == 0 {
		return r.columns[column].unfit
	}
	// Read as a label, a cell that is not a number is no error.
	t := r.newTask(column, true)
	values := make([]float64, min(r.groups[0].NumRows, sampleRows))
	if t.cursor.seek(r, r.groups[0]) != nil || t.read(values, 0) != nil {
		return "" // Read reports the damage
	}
	what, lead := "", 0
	for row, cell := range t.texts {
		switch word := table.Meaning(cell); {
		case !math.IsNaN(values[row]), word == table.True, word == table.False:
			lead--
		case word == table.Other:
			lead++
			what = cmp.Or(what, fmt.Sprintf("text (%s in row %d)", table.Quote(cell), row+1))
		}
	}
	if lead <= 0 {
		return ""
	}
	return what
}

// Read implements table.Reader. The threads share each chunk's columns.
func (r *Reader) Read(ctx context.Context, req table.Request, yield func(*table.Chunk) error) error {
	var tasks []*task
	for _, column := range req.Features {
		tasks = append(tasks, r.newTask(column, false))
	}
	if req.Label >= 0 {
		tasks = append(tasks, r.newTask(req.Label, true))
	}
	for _, t := range tasks {
		if t.cursor.kind == kindUnfit {
			return fmt.Errorf("column %q holds %s, which can be neither a feature nor a label", t.name, t.cursor.unfit)
		}
	}
	most := int(min(int64(max(chunkValues/len(tasks), minChunkRows)), r.rows))
	// An odd number of cache lines between columns spreads a row over the cache's sets.
	chunk := table.Chunk{RowStep: 1, FeatureStep: (most+15)&^15 + 8}
	chunk.Values = make([]float64, len(tasks)*chunk.FeatureStep)
	for _, group := range r.groups {
		for _, t := range tasks {
			if err := t.cursor.seek(r, group); err != nil {
				return fmt.Errorf("column %q: %w", t.name, err)
			}
		}
		for left := group.NumRows; left > 0; left -= int64(chunk.Rows) {
			chunk.First, chunk.Rows = chunk.First+chunk.Rows, int(min(left, int64(most)))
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

func fill(chunk *table.Chunk, tasks []*task, threads int) error {
	table.Each(len(tasks), threads, func(i int) {
		t, values := tasks[i], chunk.Values[i*chunk.FeatureStep:][:chunk.Rows]
		if t.err = t.read(values, chunk.First); t.label {
			chunk.Labels, chunk.Texts = values, t.texts
		}
	})
	for _, t := range tasks {
		if t.err != nil {
			return t.err
		}
	}
	return nil
}
