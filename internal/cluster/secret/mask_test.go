package secret

import (
	"strings"
	"testing"
)

func TestMaskingDoesNotDependOnWhereWritesEnd(t *testing.T) {
	mask := NewMask(map[string]string{
		"A": "abcabc", "B": "bcXYZ", "LONGER": "abcabc-and more", "KEY": "{\n  first long line\nsecond long line\n}\n",
	})
	for text, want := range map[string]string{
		"1 abcabc 2 abcab":                           "1 *** 2 abcab",
		"abcabcabc abcabcXYZ.":                       "*** ***.",
		"abcabc-and less, abcabc-and more":           "***-and less, ***",
		"<{\n  first long line\nsecond long line\n}": "<***",
		"{ first long line second long line }":       "{ *** *** }",
	} {
		for i := range len(text) {
			for j := i; j <= len(text); j++ {
				var got strings.Builder
				w := mask.Writer(&got)
				for _, part := range []string{text[:i], text[i:j], text[j:]} {
					_, _ = w.Write([]byte(part))
				}
				if _ = w.Flush(); got.String() != want {
					t.Fatalf("%q, cut at %d and %d, gave %q", text, i, j, &got)
				}
			}
		}
	}
}

func TestOnlyTheStartOfAValueIsHeldBack(t *testing.T) {
	var got strings.Builder
	_, _ = NewMask(map[string]string{"A": "hunter2"}).Writer(&got).Write([]byte("50% hun"))
	if got.String() != "50% " {
		t.Errorf("got %q", &got)
	}
}
