package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/kernel"
)

const whichCheckpoint = "Of a run, the best checkpoint is used if it had validation, and otherwise the latest."

const whichModel = "DIR is a run's folder, one checkpoint, a Hugging Face folder, hf://OWNER/NAME, " +
	"or XGBoost's JSON model.\n"

// checkpointFlags choose one of a run's checkpoints.
type checkpointFlags struct {
	best, latest bool
	precision    string
	gpu          bool
}

func addCheckpointFlags(f *pflag.FlagSet) *checkpointFlags {
	c := new(checkpointFlags)
	f.BoolVar(&c.latest, "latest", false, "use the run's latest checkpoint, even if it had validation")
	f.BoolVar(&c.best, "best", false, "use the run's checkpoint with the best score, even if it had no validation")
	return c
}

// addComputeFlags adds the flags that open applies to the predictor.
func (c *checkpointFlags) addComputeFlags(f *pflag.FlagSet) {
	f.StringVar(&c.precision, "precision", "float32", "the `format` that a network computes in: float32 or bf16")
	f.BoolVar(&c.gpu, "gpu", false, "compute a network on the first GPU")
}

// find returns the path to open for DIR, which is DIR itself if no flag chooses.
func (c *checkpointFlags) find(ctx context.Context, dir string) (string, error) {
	switch {
	case c.best && c.latest:
		return "", fault.Inputf("give --best or --latest, not both")
	case c.best:
		return checkpoint.Best(ctx, dir)
	case c.latest:
		return checkpoint.Latest(ctx, dir)
	}
	return dir, nil
}

func (c *checkpointFlags) open(ctx context.Context, dir string) (*gyre.Predictor, error) {
	path, err := c.find(ctx, dir)
	if err != nil {
		return nil, err
	}
	p, err := gyre.Open(ctx, path)
	if err != nil {
		return nil, err
	} else if err := c.apply(p); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (c *checkpointFlags) apply(p *gyre.Predictor) error {
	if c.precision != "" && c.precision != "float32" {
		if err := p.UsePrecision(c.precision); err != nil {
			return fmt.Errorf("--precision: %w", err)
		} else if !c.gpu && !kernel.HasBF16() {
			fmt.Fprintln(os.Stderr, "computing in float32, since this processor lacks AVX512-BF16")
		}
	}
	if c.gpu {
		return p.UseGPU()
	}
	return nil
}
