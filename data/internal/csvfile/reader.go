// Package csvfile reads delimited text as people save it. It learns the encoding, the delimiter,
// the header row and the decimal mark from the start of the file.
package csvfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gyre/gyre/data/internal/table"
)

// ErrEmpty is returned by Open for a file with nothing in it but blank rows.
var ErrEmpty = errors.New("the file is empty")

// Reader implements table.Reader.
type Reader struct {
	stream    stream
	delimiter byte
	names     []string
	sample    []record
	surveys   []*survey
}

// Open reads the start of a file. known is the name of a column that the file should have, and
// tells the header from the titles above it.
func Open(file io.Reader, known string) (*Reader, error) {
	decoded, err := decode(file)
	if err != nil {
		return nil, err
	}
	r := &Reader{stream: stream{r: decoded}}
	text, err := r.readStart()
	if err != nil {
		return nil, err
	}
	header, ok := findHeader(text, known)
	switch {
	case !ok && bytes.IndexByte(text, '"') >= 0:
		return nil, fmt.Errorf("in the header, %w", errOpenQuote)
	case !ok && r.stream.ended:
		return nil, ErrEmpty
	case !ok || header.next.at == len(text) && !r.stream.ended:
		return nil, errors.New("no header is near the start of the file")
	case len(header.cells) > table.MaxColumns:
		return nil, fmt.Errorf("the file has %d columns, and the limit is %d", len(header.cells), table.MaxColumns)
	}
	for i, cell := range header.cells {
		if len(cell) > table.MaxField {
			return nil, fmt.Errorf("the name of column %d is longer than the limit of %d bytes", i+1, table.MaxField)
		}
		r.names = append(r.names, table.Name(cell))
	}
	body := header.next
	r.delimiter, r.surveys = body.delimiter, make([]*survey, len(r.names))
	r.stream.rest, r.stream.line = bytes.Clone(text[body.at:]), body.line
	if !r.stream.ended {
		body.text = text[:body.at+wholeRows(text[body.at:], r.delimiter)]
	}
	r.sample = body.records(sampleRows)
	return r, nil
}

// readStart reads enough lines to find the header in, however wide they are.
func (r *Reader) readStart() (text []byte, err error) {
	for size := pieceBytes; size <= maxRowBytes && !r.stream.ended && countLines(text) < headerRows; size *= 2 {
		if text, err = r.stream.fill(text, size); err != nil {
			return nil, err
		}
		if bytes.Count(text[:min(len(text), 1024)], []byte{0}) > 1 {
			return nil, errors.New("this is neither text nor Parquet; save the data as CSV or Parquet")
		}
	}
	return text, nil
}

// Names implements table.Reader.
func (r *Reader) Names() []string { return r.names }

// Rows implements table.Reader.
func (r *Reader) Rows() int64 { return 0 }

// Unfit implements table.Reader.
func (r *Reader) Unfit(column int) string {
	s := r.survey(column)
	if s.texts <= s.values {
		return ""
	}
	return fmt.Sprintf("text (%s on line %d)", table.Quote(s.firstText.cells[column]), s.firstText.line)
}

func (r *Reader) survey(column int) *survey {
	if r.surveys[column] == nil {
		s := surveyColumn(r.sample, column)
		r.surveys[column] = &s
	}
	return r.surveys[column]
}

// Read implements table.Reader. It cuts one piece for each thread, parses them together and yields
// them in order.
func (r *Reader) Read(ctx context.Context, req table.Request, yield func(*table.Chunk) error) error {
	layout, err := r.layout(req)
	if err != nil {
		return err
	}
	const mostThreads = 16 // past which cutting and storing the pieces is what takes the time
	parsers := make([]parser, min(req.Threads, mostThreads))
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A piece that cannot be cut fails only after the rows before it, whatever the threads.
		var cutErr error
		n := 0
		for ; n < len(parsers); n++ {
			p := &parsers[n]
			p.at, p.delimiter = 0, r.delimiter
			if p.text, p.line, cutErr = r.stream.next(p.text, r.delimiter); len(p.text) == 0 {
				break
			}
		}
		table.Each(n, n, func(i int) { parsers[i].parse(layout) })
		for i := range parsers[:n] {
			if err := yield(&parsers[i].chunk); err != nil {
				return err
			}
			if err := parsers[i].err; err != nil {
				return err
			}
		}
		if n < len(parsers) {
			return cutErr
		}
	}
}
