// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"
)

// maxRunes bounds the quadratic work for one pair of names.
const maxRunes = 128

// Nearest returns the name that takes the fewest edits to reach from typed, ignoring letter case.
// The first wins a tie. It returns "" when there are no names.
func Nearest(typed string, names []string) string {
	from := fold(typed)
	best, least := "", maxRunes+1
	for _, name := range names {
		if d := distance(from, fold(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

// Hint returns `; did you mean "x"?` for the nearest name, to end an error message with, or ""
// when there are no names.
func Hint(typed string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", Nearest(typed, names))
}

func fold(s string) []rune {
	r := []rune(strings.ToLower(s))
	return r[:min(len(r), maxRunes)]
}

// distance counts insertions, deletions, replacements and swaps of neighbours.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			replace := old[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
