package suggest

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"p0", "p1", "digit", "learning_rate", "label", "größe"}
	for typed, want := range map[string]string{
		"digti": "digit", "DIGIT": "digit", "digits": "digit", "lable": "label",
		"learningrate": "learning_rate", "grösse": "größe", "p": "p0",
	} {
		if got := Nearest(typed, names); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
	if got := Hint("x", nil); got != "" {
		t.Errorf("Hint with no names = %q", got)
	}
}
