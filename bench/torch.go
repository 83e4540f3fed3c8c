package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
)

const (
	// lossSlack is how far the two sides' final losses may differ. Their initial weights and shuffles differ.
	lossSlack = 0.15
	// tuningRuns is how many runs each PyTorch configuration gets. The best one counts.
	tuningRuns = 2
)

// A torchConfig is one way to run PyTorch.
type torchConfig struct {
	script, blas string
	compiled     bool
}

func (t torchConfig) String() string {
	return "PyTorch (" + t.blas + map[bool]string{true: ", compiled"}[t.compiled] + ")"
}

func (b *bench) torchCommand(ctx context.Context, t torchConfig, flags []string) *exec.Cmd {
	if t.compiled {
		flags = append(slices.Clone(flags), "--compile")
	}
	return b.baselines.python(ctx, t.blas, cmp.Or(t.script, "ddp.py"), flags...)
}

func (b *bench) runTorch(ctx context.Context, t torchConfig, flags []string) (event, error) {
	return follow(b.torchCommand(ctx, t, flags), func(event) {})
}

// bestTorch tries each BLAS, and then torch.compile on the faster.
func (b *bench) bestTorch(ctx context.Context, flags []string) (torchConfig, error) {
	return b.bestTorchFor(ctx, "ddp.py", flags)
}

func (b *bench) bestTorchFor(ctx context.Context, script string, flags []string) (best torchConfig, err error) {
	if best.script, best.blas = script, openBLAS; b.Shrink > 1 {
		return best, nil
	}
	fastest := 0.0
	try := func(t torchConfig) error {
		for range tuningRuns {
			done, err := b.runTorch(ctx, t, flags)
			if err != nil {
				return err
			} else if done.Rate > fastest {
				best, fastest = t, done.Rate
			}
		}
		return nil
	}
	for _, blas := range slices.Sorted(maps.Keys(b.baselines.prefixes)) {
		if blas != openBLAS && blas != mkl {
			continue
		} else if err := try(torchConfig{script: script, blas: blas}); err != nil {
			return best, err
		}
	}
	if b.NoCompile {
		return best, nil
	} else if err := try(torchConfig{script: script, blas: best.blas, compiled: true}); err != nil {
		b.note("torch.compile failed, perhaps because there is no C++ compiler, so it was not tried.")
	}
	return best, ctx.Err()
}

func (b *bench) checkLosses(ours, theirs float64, baseline string) error {
	slack := lossSlack
	if b.Shrink > 1 { // after a few steps on a few rows, the loss is still mostly the seed's
		slack = 1
	}
	if !(math.Abs(math.Log(ours/theirs)) <= math.Log1p(slack)) {
		return fmt.Errorf("the two sides did not do the same work: Gyre's loss is %g, and that of %s %g", ours,
			baseline, theirs)
	}
	return nil
}

// compareWithTorch alternates `gyre train` and PyTorch. With the zero torchConfig it runs only Gyre.
func (b *bench) compareWithTorch(
	ctx context.Context, name string, args []string, baseline torchConfig, torchFlags []string,
) (rate, memory Row, err error) {
	rate = Row{Name: name, Unit: "rows/s", Baseline: baseline.String()}
	memory = Row{Name: name + ", memory", Unit: "peak MiB", Lower: true, Baseline: baseline.String()}
	for range b.Rounds {
		command, err := b.train(ctx, append(args, "--threads", "1")...)
		if err != nil {
			return rate, memory, err
		}
		ours, err := timeCommand(command)
		if err != nil {
			return rate, memory, err
		} else if rate.Ours, memory.Ours = append(rate.Ours, ours.Rate),
			append(memory.Ours, ours.mebibytes); baseline.blas == "" {
			continue
		}
		theirs, err := timeCommand(b.torchCommand(ctx, baseline, torchFlags))
		if err := cmp.Or(err, b.checkLosses(ours.Loss, theirs.Loss, "PyTorch")); err != nil {
			return rate, memory, err
		}
		rate.Theirs, memory.Theirs = append(rate.Theirs, theirs.Rate), append(memory.Theirs, theirs.mebibytes)
	}
	return rate, memory, nil
}
