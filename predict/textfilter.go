package predict

import (
	"strings"
	"unicode/utf8"
)

// A textFilter turns the bytes of tokens into whole characters, up to the first stop sequence.
type textFilter struct {
	stops   []string
	partial string // the start of a character
	held    string // what may be the start of a stop sequence
}

// add returns the text that is now certain, and whether a stop sequence has ended it. With last, nothing is held back.
func (f *textFilter) add(raw string, last bool) (text string, stopped bool) {
	text = f.held + f.characters(raw, last)
	end := len(text)
	for _, stop := range f.stops {
		if at := strings.Index(text, stop); at >= 0 {
			end, stopped = min(end, at), true
		}
	}
	if !stopped && !last {
		end = f.possibleStop(text)
	}
	f.held = text[end:]
	return text[:end], stopped
}

// possibleStop returns where the longest end of the text begins that a stop sequence starts with.
func (f *textFilter) possibleStop(text string) int {
	for at := range text {
		for _, stop := range f.stops {
			if strings.HasPrefix(stop, text[at:]) {
				return at
			}
		}
	}
	return len(text)
}

// characters puts one U+FFFD for each stray byte and for each character that is cut short, as Transformers does.
func (f *textFilter) characters(raw string, last bool) string {
	var text strings.Builder
	for raw = f.partial + raw; utf8.FullRuneInString(raw) || last && raw != ""; {
		r, size := utf8.DecodeRuneInString(raw)
		for r == utf8.RuneError && size < len(raw) && !utf8.FullRuneInString(raw[:size+1]) {
			size++
		}
		text.WriteRune(r)
		raw = raw[size:]
	}
	f.partial = raw
	return text.String()
}
