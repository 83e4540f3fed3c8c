package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os/exec"
)

// rayScripts runs one script of Ray Train's and Ray Tune's on both Gyre and Ray.
func (b *bench) rayScripts(ctx context.Context) error {
	rows := []Row{
		{Name: "start to the first step", Unit: "s", Target: Target{Ratio: 4}},
		{Name: "a killed worker to the next step", Unit: "s", Target: Target{Ratio: 3}},
		{Name: "a report", Unit: "ms", Target: Target{Ratio: 10}},
		{Name: "memory", Unit: "peak MiB", Target: Target{Ratio: 3}},
		{Name: "a search of 32 trials", Unit: "s", Target: Target{Ratio: 3}},
	}
	for range min(b.Rounds, maxRayRounds) {
		ours, theirs, err := b.onBoth(ctx, "train")
		if err != nil {
			return err
		}
		ourSearch, theirSearch, err := b.onBoth(ctx, "tune")
		if err != nil {
			return err
		}
		for i, pair := range [][2]float64{
			{ours.firstStep, theirs.firstStep}, {ours.Recovery, theirs.Recovery},
			{1000 * ours.Report, 1000 * theirs.Report}, {ours.mebibytes, theirs.mebibytes},
			{ourSearch.seconds, theirSearch.seconds},
		} {
			rows[i].addRound(pair[0], pair[1])
		}
	}
	for _, row := range rows {
		row.Name, row.Baseline, row.Lower = "a Ray script, "+row.Name, "Ray", true
		b.add(row)
	}
	return nil
}

// onBoth times the script in one of its modes, which must give the same loss on both.
func (b *bench) onBoth(ctx context.Context, mode string) (ours, theirs runStats, err error) {
	onRay := b.baselines.python(ctx, openBLAS, "ray_script.py", mode)
	onGyre := exec.CommandContext(ctx, b.Gyre, append([]string{"run", "--"}, onRay.Args...)...)
	onGyre.Env = onRay.Env
	ours, err = timeCommand(onGyre)
	theirs, theirErr := timeCommand(onRay)
	if err = cmp.Or(err, theirErr); err == nil && !(math.Abs(ours.Loss-theirs.Loss) <= 1e-6*theirs.Loss) {
		err = fmt.Errorf("the script's loss is %g on Gyre, and %g on Ray", ours.Loss, theirs.Loss)
	}
	return ours, theirs, err
}
