package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	streamTarget = 0.85 // of the in-memory rate
	budgetMiB    = 256
	scaleTarget  = 11 // times the time, for ten times the rows
	// memorySlack is how far two peaks may differ and still be the same: the garbage collector's headroom.
	memorySlack = 1.1
)

// An outcome is what one run of the command took.
type outcome struct {
	event
	seconds   float64
	workerMiB float64 // the highest peak of any worker
}

func (b *bench) measure(ctx context.Context, path, flags string) (o outcome, err error) {
	command, err := b.train(ctx, append(strings.Fields(flags), path, "--label", "y", "--threads", "1")...)
	if err != nil {
		return o, err
	}
	began := time.Now()
	var pids []int
	o.event, err = follow(command, func(e event) {
		for _, w := range e.Workers {
			pids = append(pids, w.PID)
		}
		for _, pid := range pids { // the kernel keeps the peak, so a look at each epoch is enough
			o.workerMiB = max(o.workerMiB, peakMiB(pid))
		}
	})
	o.seconds = time.Since(began).Seconds()
	return o, err
}

// stream trains the tabular model for an epoch on a Parquet file that fits in memory, and again with
// a budget that it does not fit.
func (b *bench) stream(ctx context.Context) error {
	rows := 1_500_000 / b.shrink
	path, err := b.arrowFile(ctx, "stream.parquet", rows)
	if err != nil {
		return err
	}
	for _, workers := range []int{1, 2} {
		flags := fmt.Sprintf("--epochs 1 --workers %d --batch %d", workers, workers*rowsPerWorker)
		var streamed, whole, resident, ratios, wholeRatios samples
		for range b.rounds {
			in, err := b.measure(ctx, path, flags)
			if err != nil {
				return err
			}
			out, err := b.measure(ctx, path, fmt.Sprintf("%s --memory %dMiB", flags, max(budgetMiB/b.shrink, 1)))
			if err != nil {
				return err
			}
			if in.Hash != out.Hash {
				return errors.New("the memory budget changed the weights")
			}
			streamed, resident, whole = append(streamed, out.Rate), append(resident, in.Rate), append(whole, float64(rows)/out.seconds)
			ratios, wholeRatios = append(ratios, out.Rate/in.Rate), append(wholeRatios, float64(rows)/out.seconds/in.Rate)
		}
		b.report.row(fmt.Sprintf("streamed, workers: %d, rows/s, beside in memory", workers), streamed.show(0), resident.show(0), ratios.show(2),
			fmt.Sprint("at least ", streamTarget), ratios.median() >= streamTarget)
		b.report.row("likewise, counting the start and the first read", whole.show(0), resident.show(0), wholeRatios.show(2), "", true)
	}
	return os.Remove(path)
}

// scale streams a Parquet file of 2 GB in one row group, and one of a tenth of its rows. The model is
// small, so that the data's share of the time is large.
func (b *bench) scale(ctx context.Context) error {
	rows := 800_000 / b.shrink
	var paths [2]string
	for i, n := range []int{rows, 10 * rows} {
		var err error
		if paths[i], err = b.arrowFile(ctx, fmt.Sprint("scale", i, ".parquet"), n); err != nil {
			return err
		}
	}
	var seconds, peaks [2]samples
	var slower, larger samples
	for range b.rounds {
		var runs [2]outcome
		for i, path := range paths {
			var err error
			if runs[i], err = b.measure(ctx, path, fmt.Sprintf("--model mlp:32 --epochs 2 --workers 2 --batch 1024 --memory %dMiB", budgetMiB)); err != nil {
				return err
			}
			seconds[i], peaks[i] = append(seconds[i], runs[i].seconds), append(peaks[i], runs[i].workerMiB)
		}
		slower, larger = append(slower, runs[1].seconds/runs[0].seconds), append(larger, runs[1].workerMiB/runs[0].workerMiB)
	}
	b.report.row("2 GB in one row group, peak of a worker, MiB", peaks[1].show(0), "", "", fmt.Sprint("under ", budgetMiB), peaks[1].median() < budgetMiB)
	b.report.row("ten times the rows, s, beside a tenth", seconds[1].show(1), seconds[0].show(1), slower.show(1), fmt.Sprint("at most ", scaleTarget), slower.median() <= scaleTarget)
	b.report.row("ten times the rows, MiB, likewise", peaks[1].show(0), peaks[0].show(0), larger.show(2), fmt.Sprint("at most ", memorySlack), larger.median() <= memorySlack)
	return errors.Join(os.Remove(paths[0]), os.Remove(paths[1]))
}
