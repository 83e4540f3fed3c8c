package bench

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/testing/testenv"
)

// Each case has a network namespace of its own, and a program that counts its interfaces stands in for Python.
func TestAUsersPythonNeverSeesANetwork(t *testing.T) {
	launcher := testenv.Python(t)
	const network, noUnshare = "ip link add one type veth peer name two\n", "PATH=/nowhere "
	const run = `"$bash" "$1" --own "$grep" -c : /proc/net/dev`
	for script, want := range map[string]string{
		network + run:             "1\n",
		noUnshare + run:           "1\n",
		network + noUnshare + run: "the machine has a network, and unshare cannot",
	} {
		out, err := testenv.Isolated("bash=$(command -v bash) grep=$(command -v grep)\n"+script, launcher).
			CombinedOutput()
		if !strings.HasPrefix(string(out), want) || (err == nil) != (want == "1\n") {
			t.Errorf("%s: got %q and %v, want %q", script, out, err, want)
		}
	}
}

func TestAUsersPythonIsChecked(t *testing.T) {
	testenv.Python(t)
	t.Setenv("GYRE_CACHE", "") // so that it is put back
	bare := filepath.Join(t.TempDir(), "python")
	if err := os.WriteFile(bare, []byte("#!/bin/sh\nprintf 'Traceback\\nno torch\\n' >&2; exit 1"), 0o777); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{
		"needs --only gpu":       {Python: bare},
		"no such file":           {Python: bare + "3", Only: []string{"gpu"}},
		"cannot race: no torch;": {Python: bare, Only: []string{"gpu"}},
	} {
		o.Rounds, o.Shrink, o.Workers = 1, 1, 2
		if _, err := Run(t.Context(), o); !errors.Is(err, gyre.ErrBadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad input with %q", err, want)
		}
	}
}
