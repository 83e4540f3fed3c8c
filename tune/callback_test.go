package tune_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/gyre/gyre/tune"
)

func TestACallbackUnderTheStoppingASHA(t *testing.T) {
	broken := true
	target := tune.Callback(func(ctx context.Context, a *tune.Attempt) (bool, error) {
		if a.Params["x"] == "0" && broken {
			return false, errors.New("broken")
		}
		for report := 1; report <= 5 && ctx.Err() == nil; report++ {
			a.Report(report, map[string]float64{"loss": a.Params["x"].Float()})
		}
		return ctx.Err() == nil, nil
	})
	cfg := tune.Config{
		Params: map[string]tune.Space{"x": tune.Grid(2, 6, 3, 1, 0)}, Metric: "loss", StoragePath: t.TempDir(),
		Scheduler: "asha-stop", Grace: 2, Reduction: 2, Resume: true, RetryFailed: true,
	}
	// 3 passes the first rung, where the median of 2 and 6 is 4, and not the second, which only 2 has reached.
	for _, want := range [][]int{{5, 2, 4, 5, 0}, {5, 2, 4, 5, 5}} {
		result, err := tune.Run(t.Context(), target, cfg)
		got := make([]int, len(result.Trials))
		for _, trial := range result.Trials {
			got[trial.ID-1] = trial.Reports
		}
		if broken = false; err != nil || !slices.Equal(got, want) {
			t.Errorf("the trials made %v reports, not %v; %v", got, want, err)
		}
	}
}
