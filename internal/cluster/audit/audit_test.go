package audit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestLinesAreInFormat1AndTheOldestAreDropped(t *testing.T) {
	want, err := os.ReadFile("testdata/1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	dir, at := t.TempDir(), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for range 7 {
		l := New(dir) // as after a restart
		l.maxBytes = int64(3 * len(want))
		if err := l.Append(at, Entry{"ann", "10.0.0.2:4000", "http", "job.stop", "a\nb", "bob", Denied}); err != nil {
			t.Fatal(err)
		}
	}
	for name, lines := range map[string]int{File: 1, olderFile: 3} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != strings.Repeat(string(want), lines) {
			t.Errorf("%s has:\n%s", name, got)
		}
	}
}
