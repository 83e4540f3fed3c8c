package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testenv"
)

// TestHarness runs every measurement on a few rows. It looks for figures, and not at their values.
func TestHarness(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the command and runs the peers")
	}
	testenv.Python(t)
	t.Chdir(testenv.Root(t))
	var out strings.Builder
	if err := run([]string{"-rounds", "1", "-shrink", "256"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, figure := range []string{"start to first step", "peak memory", "tabular, workers: 1", "tabular, workers: 2", "wide, workers: 2",
		"Parquet to a matrix", "CSV to a matrix", "streamed", "peak of a worker", "ten times the rows, s",
		"SIGKILL to the next step, s", "on a cluster", "SIGSTOP", "a kill every", "start to ready", "idle, resident",
		"POST to SUCCEEDED", "50 clients", "tailed, MiB a second", "while it is tailed"} {
		if !regexp.MustCompile(figure + `[^|]*\| [\d.]*[1-9]`).MatchString(out.String()) {
			t.Errorf("no figure for %q in:\n%s", figure, &out)
		}
	}
}
