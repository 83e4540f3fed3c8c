package trees

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/allreduce"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onRanks runs work on each rank of a new group.
func onRanks(t testing.TB, ranks int, work func(*allreduce.Group) error) {
	t.Helper()
	var endpoints []*allreduce.Endpoint
	var peers []string
	for range ranks {
		e, err := allreduce.Listen("127.0.0.1:0", "token")
		must(t, err)
		defer func() { _ = e.Close() }()
		endpoints, peers = append(endpoints, e), append(peers, e.Addr())
	}
	var all errgroup.Group
	for rank, e := range endpoints {
		all.Go(func() error {
			g, err := e.Join(t.Context(), allreduce.Config{Rank: rank, Peers: peers, Generation: 1})
			if err != nil {
				return err
			}
			defer g.Close()
			return work(g)
		})
	}
	must(t, all.Wait())
}

// defaults are XGBoost's.
var defaults = Params{
	LearningRate: 0.3, Lambda: 1, MinChildWeight: 1, Subsample: 1, ColsampleByTree: 1, ColsampleByLevel: 1, ColsampleByNode: 1,
	MaxDepth: 6, MaxBin: 256, MaxCatToOnehot: 4, MaxCatThreshold: 64,
}
