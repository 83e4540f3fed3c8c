package tokenizer

import "strings"

// A Locator finds places in a text among its tokens. It tokenizes the text up to each place, from the last added token
// that it knows of.
type Locator struct {
	t    *Tokenizer
	text string
	ids  []int32
	// The token at first starts at this byte.
	from, first int
}

// Locate returns a locator for a text whose tokens are ids.
func (t *Tokenizer) Locate(text string, ids []int32) *Locator {
	return &Locator{t: t, text: text, ids: ids}
}

// At returns the number of tokens that end by a byte's offset, and the number that start before it. Those differ if a
// token spans it. Offsets must not go down.
func (l *Locator) At(offset int) (ended, started int) {
	if offset >= len(l.text) {
		return len(l.ids), len(l.ids)
	}
	part, ended := l.t.Append(nil, l.text[min(l.from, offset):offset], false), l.first
	for len(part) > 0 && ended < len(l.ids) && part[0] == l.ids[ended] {
		part, ended = part[1:], ended+1
	}
	if len(part) == 0 && ended > l.first {
		if name, added := l.t.Added(l.ids[ended-1]); added && strings.HasSuffix(l.text[:offset], name) {
			l.from, l.first = offset-len(name), ended-1
		}
	}
	// The rest was merged in another way, so it is measured in the vocabulary's spelling.
	left := 0
	for _, id := range part {
		left += len(l.t.tokens[id])
	}
	for ; left > 0 && ended < len(l.ids); ended++ {
		if left -= len(l.t.tokens[l.ids[ended]]); left < 0 {
			return ended, ended + 1
		}
	}
	return ended, ended
}
