package pybridge

import (
	"bytes"
	"io"
)

// prefixed writes a text before each line.
type prefixed struct {
	to      io.Writer
	prefix  string
	midLine bool
}

func (p *prefixed) Write(b []byte) (int, error) {
	var text []byte
	for line := range bytes.Lines(b) {
		if !p.midLine {
			text = append(text, p.prefix...)
		}
		text, p.midLine = append(text, line...), line[len(line)-1] != '\n'
	}
	_, _ = p.to.Write(text) // a closed terminal is no reason to end the training
	return len(b), nil
}
