package csvfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode undoes a file's compression and UTF-16, and drops its byte order mark.
func decode(file io.Reader) (io.Reader, error) {
	r := bufio.NewReader(file)
	var inner io.Reader
	var err error
	// A failed Peek fails again in the first Read, which reports it.
	switch start, _ := r.Peek(4); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		inner, err = gzip.NewReader(r)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		// Without concurrency the decoder starts no goroutine, and needs no Close.
		inner, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<27))
	}
	if err != nil {
		return nil, errDamaged(err)
	}
	if inner != nil {
		r = bufio.NewReader(inner)
	}
	start, err := r.Peek(8)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is not a clean end.
		return nil, errDamaged(err)
	}
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	zeros := func(i int) bool { return len(start) >= 4 && start[i] == 0 && start[i+2] == 0 && start[1-i] != 0 }
	switch {
	case has("\xef\xbb\xbf"):
		_, err = r.Discard(3)
		return r, err
	case has("PK\x03\x04"), has("\xd0\xcf\x11\xe0"):
		return nil, errors.New("this is a workbook or a zip archive; save or unpack it as CSV")
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		return nil, errors.New("the file is in UTF-32; save it as UTF-8")
	case has("\xff\xfe"), zeros(1):
		return transform.NewReader(r, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()), nil
	case has("\xfe\xff"), zeros(0):
		return transform.NewReader(r, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()), nil
	}
	return r, nil
}

func errDamaged(err error) error {
	return fmt.Errorf("the file is damaged, cut short or unreadable: %w", err)
}

const (
	// pieceBytes is how much text is read and parsed at a time.
	pieceBytes = 256 << 10
	// maxRowBytes bounds a row, and so what a stray quote can swallow.
	maxRowBytes = 16 << 20
)

// stream cuts text into pieces of whole rows.
type stream struct {
	r io.Reader
	// rest is the text that has been read but is in no piece yet. It starts a row, on line.
	rest  []byte
	line  int
	ended bool
}

// fill reads until text has size bytes or the stream ends.
func (s *stream) fill(text []byte, size int) ([]byte, error) {
	if cap(text) < size {
		text = append(make([]byte, 0, size), text...)
	}
	for len(text) < size && !s.ended {
		n, err := s.r.Read(text[len(text):size])
		text, s.ended = text[:len(text)+n], err == io.EOF
		if err != nil && !s.ended {
			return nil, errDamaged(err)
		}
	}
	return text, nil
}

// next returns the next piece, in text's memory if it fits, and the line that it starts on. The
// piece is empty at the end.
func (s *stream) next(text []byte, delimiter byte) (piece []byte, line int, err error) {
	text = append(text[:0], s.rest...)
	for size := pieceBytes; size <= maxRowBytes; size *= 2 {
		if text, err = s.fill(text, size); err != nil {
			return nil, 0, err
		}
		end := len(text)
		if !s.ended {
			end = wholeRows(text, delimiter)
		}
		if end > 0 || s.ended {
			line = s.line
			s.rest, s.line = append(s.rest[:0], text[end:]...), line+countLines(text[:end])
			return text[:end], line, nil
		}
	}
	return nil, 0, fmt.Errorf("line %d: the row is longer than the limit of %d MiB; is a quote left open?", s.line, maxRowBytes>>20)
}

// wholeRows returns the length of the rows that surely end within text, which starts with a row.
func wholeRows(text []byte, delimiter byte) int {
	// The other half of a CRLF may be yet to come.
	text = bytes.TrimSuffix(text, []byte("\r"))
	end := 0
	for at := 0; ; {
		quote := bytes.IndexByte(text[at:], '"')
		if quote < 0 {
			quote = len(text) - at
		}
		quote += at
		for i := quote - 1; i >= at; i-- {
			if isBreak(text[i]) {
				end = i + 1
				break
			}
		}
		if quote == len(text) {
			return end
		}
		at = quote + 1
		before := quote - 1
		for before >= 0 && text[before] == ' ' {
			before--
		}
		if before < 0 || text[before] == delimiter || isBreak(text[before]) {
			if at = closingQuote(text, at) + 1; at == 0 {
				return end
			}
		}
	}
}

func countLines(text []byte) int {
	n := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(text, []byte("\r\n"))
	}
	return n
}
