package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/resource"
)

// predictParts scores on a cluster, into a folder of Parquet parts.
func predictParts(dir string, flags predictFlags) error {
	ctx, restoreSignals := untilSignal()
	defer restoreSignals()
	if flags.files {
		return fault.Inputf("--files is for a model of images, and --address for one of a table")
	}
	job := gyre.PartsJob{
		Source: flags.source, Out: flags.out, Precision: flags.which.precision, NoProbabilities: !flags.probabilities,
		Options: flags.options,
	}
	cfg := gyre.RunConfig{Address: flags.address, NumWorkers: flags.workers}
	token, err := auth.Given(flags.tokenFile)
	if err == nil {
		job.Model, err = flags.which.find(ctx, dir)
	}
	if err == nil && flags.resources != "" {
		cfg.Resources, err = resource.Parse(flags.resources)
	}
	if err == nil && flags.partSize != "" {
		size, ok := resource.ParseSize(flags.partSize)
		if job.PartBytes = int64(size); !ok || size < 1 || size > 1<<50 {
			err = fault.Inputf("--part-size is %q; it must be a size such as 64MiB", flags.partSize)
		}
	}
	if err != nil {
		return err
	}
	r, err := gyre.PredictParts(showingDownloads(ctx), job, cfg, gyre.WithToken(token), gyre.OnEvent(showScoring))
	if errors.Is(err, gyre.ErrStopped) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w; the same command goes on from the finished parts", gyre.ErrStopped)
	} else if err != nil {
		return err
	}
	reportSkipped(r.Skipped, r.FirstSkipped)
	text := fmt.Sprintf("%s has %s in %s", flags.out, counted(r.Rows, "row"), counted(int64(r.Parts), "part"))
	if r.Kept > 0 {
		text += fmt.Sprintf(", %d from an earlier run", r.Kept)
	}
	fmt.Fprintln(os.Stderr, printable(text))
	return nil
}

func showScoring(e gyre.Event) {
	switch e.Kind {
	case gyre.EventAccepted:
		fmt.Fprintln(os.Stderr, "submitted as", e.JobID)
	case gyre.EventGroup:
		fmt.Fprintln(os.Stderr, "scoring on", counted(int64(len(e.PIDs)), "worker"))
	case gyre.EventNote, gyre.EventOutput:
		fmt.Fprintln(os.Stderr, printable(e.Message))
	default:
	}
}
