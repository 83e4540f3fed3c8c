package secret

import (
	"bytes"
	"io"
	"strings"
)

const (
	placeholder = "***"
	// minLineBytes is the shortest line of a value that is masked by itself. Shorter ones are mostly punctuation.
	minLineBytes = 8
)

// A Mask is the texts to hide in a job's output. The zero value hides nothing.
type Mask [][]byte

// NewMask returns the mask for some secrets, by name. It also hides each line of a value, since a shell or a logger
// may change what is between the lines.
func NewMask(values map[string]string) (m Mask) {
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			m = append(m, []byte(value))
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minLineBytes && line != value {
				m = append(m, []byte(line))
			}
		}
	}
	return m
}

// Apply masks a whole text.
func (m Mask) Apply(text string) string {
	var masked strings.Builder
	w := m.Writer(&masked)
	_, _ = w.Write([]byte(text)) // a Builder takes all
	_ = w.Flush()
	return masked.String()
}

// Writer returns a writer that masks a stream on its way to another writer.
func (m Mask) Writer(to io.Writer) *Writer { return &Writer{mask: m, to: to} }

// A Writer masks values even if they overlap, or are split between writes. It holds back only the bytes that may be
// the start of a value. One goroutine may use it at a time.
type Writer struct {
	mask   Mask
	to     io.Writer
	held   []byte
	hidden []bool // whether each held byte is part of a value
	inRun  bool   // the last byte that was passed on was hidden
}

func (w *Writer) Write(b []byte) (int, error) {
	if len(w.mask) == 0 {
		return w.to.Write(b)
	}
	w.held, w.hidden = append(w.held, b...), append(w.hidden, make([]bool, len(b))...)
	settled := len(w.held)
	for _, value := range w.mask {
		w.hide(value)
		settled = min(settled, unfinished(w.held, value))
	}
	return len(b), w.pass(settled)
}

// Flush passes on what is held back. Call it at the end of the stream.
func (w *Writer) Flush() error { return w.pass(len(w.held)) }

// hide marks every occurrence of a value in the held bytes.
func (w *Writer) hide(value []byte) {
	for from, marked := 0, 0; ; from++ {
		i := bytes.Index(w.held[from:], value)
		if i < 0 {
			return
		}
		from += i
		for marked = max(marked, from); marked < from+len(value); marked++ {
			w.hidden[marked] = true
		}
	}
}

// unfinished returns where the longest end of text begins that more text could make into value, or else len(text).
func unfinished(text, value []byte) int {
	for i := max(0, len(text)-len(value)+1); i < len(text); i++ {
		if text[i] == value[0] && bytes.HasPrefix(value, text[i:]) {
			return i
		}
	}
	return len(text)
}

// pass writes the first n held bytes, with one placeholder for each run of hidden ones.
func (w *Writer) pass(n int) (err error) {
	out := make([]byte, 0, n)
	for i, hidden := range w.hidden[:n] {
		if !hidden {
			out = append(out, w.held[i])
		} else if !w.inRun {
			out = append(out, placeholder...)
		}
		w.inRun = hidden
	}
	w.held, w.hidden = append(w.held[:0], w.held[n:]...), append(w.hidden[:0], w.hidden[n:]...)
	if len(out) > 0 {
		_, err = w.to.Write(out)
	}
	return err
}
