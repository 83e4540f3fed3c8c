package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// Cut returns a place near the end of text where the two sides can be tokenized apart, whatever
// follows, or 0 if it finds none. Any stage may join characters across the end of a word, so Cut
// tries such ends on the text around them until one leaves the ids as they are.
func (t *Tokenizer) Cut(text []byte) int {
	const around, mostTries = 2 * maxAddedBytes, 64
	for at, tries := len(text)-around, 0; at >= around && tries < mostTries; at-- {
		before, _ := utf8.DecodeLastRune(text[:at])
		if after, _ := utf8.DecodeRune(text[at:]); !isWord(before) || isWord(after) {
			continue
		}
		window := string(text[at-around : at+around])
		apart := t.Append(t.Append(nil, window[:around], false), window[around:], true)
		if slices.Equal(apart, t.Append(nil, window, false)) {
			return at
		}
		tries++
	}
	return 0
}
