package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gyre/gyre/data/internal/csvfile"
	"github.com/gyre/gyre/data/internal/parquetfile"
	"github.com/gyre/gyre/data/internal/table"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/storage"
)

// Source names the files to read.
type Source struct {
	// Path is a file, a folder or a glob.
	Path string
	// Format is "csv", which covers any delimiter, or "parquet". If it is empty, each file's content
	// decides.
	Format string
	// Threads bounds the goroutines that read; 0 means GOMAXPROCS. It never changes the result.
	Threads int
}

func (s Source) threads() int {
	if s.Threads > 0 {
		return s.Threads
	}
	return runtime.GOMAXPROCS(0)
}

// file is one open file of a source.
type file struct {
	table.Reader
	path   string
	header header
}

// each opens the source's files in turn and calls visit for each that is not empty. The header of
// a text file is the row that has the column named known. Errors name the file.
func (s Source) each(ctx context.Context, known string, visit func(file) error) (notes []string, err error) {
	switch s.Format {
	case "", "csv", "tsv", "parquet":
	default:
		return nil, fault.Inputf(`the format is %q; it must be "csv" or "parquet"`, s.Format)
	}
	objects, notes, err := listFiles(ctx, s.Path)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		err := s.visitFile(ctx, o, known, visit)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, storage.Blame(fmt.Errorf("%s: %w", o.Path, err))
		}
	}
	return notes, nil
}

func (s Source) visitFile(ctx context.Context, o storage.Object, known string, visit func(file) error) error {
	f, err := storage.Open(ctx, o)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	reader, err := s.open(f, f.Size(), storage.Bare(o.Path), known)
	if errors.Is(err, csvfile.ErrEmpty) {
		return nil
	}
	if err != nil {
		return err
	}
	return visit(file{reader, o.Path, newHeader(reader.Names())})
}

// open picks the reader for a file's format.
func (s Source) open(f io.ReaderAt, size int64, path, known string) (table.Reader, error) {
	var start [5]byte
	n, err := f.ReadAt(start[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// A page header or the footer follows the magic number, and neither starts like a name's rest.
	isParquet := n == len(start) && strings.HasPrefix(string(start[:]), "PAR1") && start[4] < ' ' && start[4] != '\t'
	extension := strings.ToLower(filepath.Ext(path))
	switch {
	case s.Format == "parquet", s.Format == "" && (isParquet || extension == ".parquet"):
		return parquetfile.Open(f, size)
	case isParquet:
		return nil, fmt.Errorf("this is a Parquet file, but the format is given as %q", s.Format)
	case s.Format == "" && (extension == ".json" || extension == ".jsonl" || extension == ".ndjson"):
		return nil, errors.New("JSON is not supported; save the data as CSV or Parquet")
	}
	return csvfile.Open(io.NewSectionReader(f, 0, size), known)
}

// request asks for the named features and, unless it is "", the label.
func (f file) request(features []string, label string, threads int) (table.Request, error) {
	names := features
	if label != "" {
		names = append(names[:len(names):len(names)], label)
	}
	places, err := f.header.findAll(names)
	if err != nil {
		return table.Request{}, err
	}
	req := table.Request{Features: places[:len(features)], Label: -1, Threads: threads}
	if label != "" {
		req.Label = places[len(features)]
	}
	return req, nil
}

// cellError says where in a chunk err arose.
func cellError(c *table.Chunk, row int, name string, err error) error {
	return fmt.Errorf("%s, column %q: %w", c.Place(row), name, err)
}

// shiftRow stores a chunk's row in dst, shifted.
func (e *encoder) shiftRow(dst []float32, c *table.Chunk, row int) error {
	values := c.Values[row*c.RowStep:]
	if i := e.shift(dst, values, c.FeatureStep); i >= 0 {
		return cellError(c, row, e.columns[i].Name, errRange(values[i*c.FeatureStep]))
	}
	return nil
}
