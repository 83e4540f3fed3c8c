package clustertest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

// TestTheManual runs each command of the page on clusters, on the host that it names.
func TestTheManual(t *testing.T) {
	l := enter(t)
	if l == nil {
		return
	}
	const file = ".gyre/token"
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "clusters.md"))
	l.must(err)
	hosts, said := map[string]*host{"head": l.host("head"), "b": l.host("b"), "laptop": l.host("laptop")}, ""
	for i, line := range regexp.MustCompile(`(?m)^(gyre .*) # on (\w+)$`).FindAllStringSubmatch(string(page), -1) {
		if said += hosts[line[2]].shell("unset GYRE_TOKEN_FILE; " + line[1]); i == 0 {
			l.sh(`install -Dm600 "$1" "$2"; install -Dm600 "$1" "$3"`, hosts["head"].path(file), hosts["b"].path(file),
				hosts["laptop"].path(file))
		}
	}
	l.match(said, "training on 2 workers, on 2 nodes", "checkpoint: runs/", "2 nodes alive", "node b has left",
		"has stopped")
	l.wantTidy(gyreLine)
}

// runPage runs all of a page's commands as one script, on a machine of its own.
func runPage(t *testing.T, name string) (*lab, string) {
	l := enterWithPeers(t, "curl")
	if l == nil {
		return nil, ""
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", name))
	l.must(err)
	script := []string{"unset GYRE_TOKEN_FILE RAY_AUTH_MODE RAY_AUTH_TOKEN_PATH"}
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```$").FindAllStringSubmatch(string(page), -1) {
		script = append(script, block[1])
	}
	return l, l.host("machine").run(0, "bash", "-ec", strings.Join(script, "\n"))
}

func TestThePageOnCommands(t *testing.T) {
	if l, said := runPage(t, "jobs.md"); l != nil {
		l.match(said, "\nhi\n", "training on 2 workers", `\[rank 0\] weights`, `metric loss +\d`, `ddp +SUCCEEDED`,
			"\nweights\n", "\n7\n")
	}
}

func TestThePageOnRay(t *testing.T) {
	if l, said := runPage(t, "ray.md"); l != nil {
		l.match(said, "'epoch': 3", "line resumes from", "'epoch': 5", "training on 2 workers", "2.0 CPU", "ALIVE",
			"Job finished: SUCCEEDED")
	}
}

func TestThePageOnTuning(t *testing.T) {
	if l, said := runPage(t, "tune.md"); l != nil {
		l.match(said, "best: trial", "\nprediction,", `"event":"done","trials":6`,
			`"event":"done","trials":2.*"params":{"alpha":(1e-4|0.0001)}`)
	}
}

func TestThePageOnServing(t *testing.T) {
	if l, said := runPage(t, "serve.md"); l != nil {
		l.match(said, `(?s)(\{"predictions":\[\{"prediction":"\d".*){3}`, `replicas +2/2`, `pair +RUNNING`)
	}
}

func TestThePageOnSecrets(t *testing.T) {
	if l, said := runPage(t, "secrets.md"); l != nil {
		l.match(said, `\nDB_PASSWORD +\d`, `the password is \*\*\*\n`)
	}
}

func TestThePageOnREST(t *testing.T) {
	if l, said := runPage(t, "rest.md"); l != nil {
		l.match(said, "epoch 2", `"status":"SUCCEEDED"`, `"available"`)
	}
}
