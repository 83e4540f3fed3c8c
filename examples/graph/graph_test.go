package graph

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "write the tables")

// The graph is made up. A node's features hint weakly at its community, and four in five of its edges stay within that.
func TestTheTablesAreAsDescribed(t *testing.T) {
	const count = 600
	r, communities := rand.New(rand.NewPCG(1, 2)), []string{"north", "east", "west"}
	nodes, edges := "id,a,b,c,community\n", "source,target\n"
	for node := range count {
		own := node % len(communities)
		nodes += fmt.Sprint("n", node)
		for feature := range communities {
			value := r.IntN(100)
			if feature == own {
				value += 25
			}
			nodes += fmt.Sprint(",", value)
		}
		if nodes += ","; r.IntN(3) > 0 {
			nodes += communities[own]
		}
		nodes += "\n"
		for range 4 {
			other := r.IntN(count/3)*3 + own
			if r.IntN(5) == 0 {
				other = (other + 1 + r.IntN(2)) % count
			}
			edges += fmt.Sprintf("n%d,n%d\n", node, other)
		}
	}
	for name, want := range map[string]string{"nodes.csv": nodes, "edges.csv": edges} {
		if *update {
			_ = os.WriteFile(name, []byte(want), 0o666)
		}
		if got, err := os.ReadFile(name); string(got) != want {
			t.Errorf("%s differs (%v); run this test with -update", name, err)
		}
	}
}
