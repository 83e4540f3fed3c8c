package worker_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/worker"
)

func TestMain(m *testing.M) {
	gyre.Main()
	os.Exit(m.Run())
}

var ranks = gyre.Register("ranks", func(_ context.Context, w *worker.Worker, _ struct{}) error {
	_, err := w.Report(1, map[string]float64{"rank": float64(w.Rank())}) // which averages over the ranks
	return err
})

func ExampleWorker() {
	result, err := ranks.Run(context.Background(), struct{}{}, gyre.RunConfig{NumWorkers: 2})
	fmt.Println(result.Metrics, err)
	// Output: map[rank:0.5] <nil>
}
