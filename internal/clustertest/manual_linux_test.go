package clustertest

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gyre/gyre/internal/testenv"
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
			l.sh(`install -Dm600 "$1" "$2"; install -Dm600 "$1" "$3"`, hosts["head"].path(file), hosts["b"].path(file), hosts["laptop"].path(file))
		}
	}
	l.match(said, "training on 2 workers, on 2 nodes", "checkpoint: runs/", "2 nodes alive", "node b has left", "has stopped")
	l.wantTidy(gyreLine)
}
