package input

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/gyre/gyre/data/internal/format/csvfile"
	"github.com/gyre/gyre/data/internal/format/jsonfile"
	"github.com/gyre/gyre/data/internal/format/parquetfile"
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/textfile"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/celltext"
	"github.com/gyre/gyre/internal/sys/storage"
)

var (
	// ParquetName matches the name of a Parquet file.
	ParquetName = regexp.MustCompile(`(?i)\.(parquet|parq|pq)$`)
	anyJSONName = regexp.MustCompile(`(?i)\.(json|jsonl|ndjson)` + CompressedSuffix)
)

// Blob is the content of a file.
type Blob interface {
	io.ReaderAt
	Size() int64
	Reader() io.ReadCloser
}

type section struct{ *io.SectionReader }

func (b section) Reader() io.ReadCloser { return io.NopCloser(io.NewSectionReader(b, 0, b.Size())) }

// open picks the reader for a file's format, and calls use with it.
func (in *Input) open(ctx context.Context, o storage.Object, needed []string, use func(table.Reader) error) error {
	if in.Structs != nil && in.spool == nil {
		return use(in.Structs.Reader)
	}
	return in.withBlob(ctx, o, func(content Blob) error {
		text := textOpener{Blob: content, encoding: in.Encoding}
		defer text.close()
		r, err := in.reader(ctx, &text, o.Path, needed)
		if err != nil {
			return err
		}
		return use(r)
	})
}

// WithFile opens a file for use, which may read it at any place or from its start.
func (in *Input) WithFile(ctx context.Context, o storage.Object, use func(content Blob, r io.Reader) error) error {
	return in.withBlob(ctx, o, func(content Blob) error {
		r := content.Reader()
		defer func() { _ = r.Close() }()
		return use(content, r)
	})
}

func (in *Input) withBlob(ctx context.Context, o storage.Object, use func(Blob) error) error {
	var content Blob
	switch {
	case in.Content != nil:
		content = section{io.NewSectionReader(bytes.NewReader(*in.Content), 0, int64(len(*in.Content)))}
	case in.spool != nil:
		info, err := in.spool.Stat()
		if err != nil {
			return err
		}
		content = section{io.NewSectionReader(in.spool, 0, info.Size())}
	default:
		f, err := storage.Open(ctx, o)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		content = f
	}
	return use(content)
}

// OpenParquet opens the file at path, whose content is given.
func (in *Input) OpenParquet(content Blob, path string) (*parquetfile.Reader, error) {
	return parquetfile.Open(content, content.Size(), parquetfile.Options{
		Remote: storage.IsURL(path), Mark: DecimalMarks[in.Decimal], Memory: store.Budget(in.Memory)/3 + 1,
		NewFile: store.NewFile,
	})
}

// textOpener decodes a file from its start, and again if it is asked again.
type textOpener struct {
	Blob
	encoding string
	stream   io.ReadCloser
}

func (t *textOpener) open() (*bufio.Reader, error) {
	t.close()
	t.stream = t.Reader()
	return textfile.Decode(t.stream, t.encoding)
}

func (t *textOpener) close() {
	if t.stream != nil {
		_ = t.stream.Close()
	}
}

func (in *Input) reader(ctx context.Context, content *textOpener, path string, needed []string) (table.Reader, error) {
	format, name := formats[in.Format], storage.Bare(path)
	if format == "parquet" || format == "" && ParquetName.MatchString(name) {
		return in.OpenParquet(content, path)
	}
	text, err := content.open()
	switch isParquet := errors.Is(err, textfile.ErrParquet); {
	case isParquet && format != "":
		return nil, fmt.Errorf("%w, but the format is given as %q", err, in.Format)
	case isParquet:
		return in.OpenParquet(content, path)
	case err != nil:
		return nil, err
	}
	start, _ := text.Peek(1024) // a failure comes again from the next read
	if format == "json" || format == "" && (anyJSONName.MatchString(name) || jsonfile.Sniff(start)) {
		r, err := jsonfile.Open(ctx, content.open, DecimalMarks[in.Decimal], func(columns []table.Column) bool {
			return in.hasEnough(columns, path, needed)
		})
		if r != nil && in.Nested && errors.Is(err, jsonfile.ErrOneObject) {
			err = nil
		}
		return r, err
	}
	o := csvfile.Options{
		Known: in.knownName(path, needed), Mark: DecimalMarks[in.Decimal], Quoting: csvfile.Quoting(in.Quote),
		NoHeader: in.NoHeader, CheckHeader: in.naming && !in.Legacy, Width: in.Reading.Headless,
	}
	if in.Predicting {
		o.Optional = in.Label
	}
	if d := in.delimiter(); d != "" {
		o.Delimiter = d[0]
	}
	r, err := csvfile.Open(text, o)
	if err == nil && in.naming && in.NoHeader {
		in.Reading.Headless = len(r.Columns())
	}
	return r, err
}

// inFile returns those of the needed columns that the file itself must have.
func (in *Input) inFile(path string, needed []string) []string {
	keys, _ := partitionOf(path)
	return slices.DeleteFunc(slices.Clone(needed), func(name string) bool {
		return HasName(keys, name) || in.Predicting && SameName(name, in.Label)
	})
}

// hasEnough reports whether a file that shows its columns as it goes has shown those needed.
func (in *Input) hasEnough(columns []table.Column, path string, needed []string) bool {
	if needed == nil {
		return in.HeadOnly
	}
	h := NewHeader(columns)
	return !slices.ContainsFunc(in.inFile(path, needed), func(name string) bool {
		return h.folded[celltext.Fold(name)] == nil
	})
}

// knownName returns the name by which a text file's header is found, or "".
func (in *Input) knownName(path string, needed []string) string {
	if needed == nil && in.Label != "" {
		_, needed = in.PlanTransforms([]string{in.Label})
	}
	names := in.inFile(path, needed)
	switch {
	case HasName(names, in.Label):
		return in.Label
	case len(names) > 0:
		return names[0]
	}
	return ""
}

// ErrNoHeader is the error of a data set with no content at all.
var ErrNoHeader = errors.New("the data set is empty: it has not even a header")
