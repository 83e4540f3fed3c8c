package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	killTarget   = 0.5 // seconds
	freezeTarget = 10
	keptTarget   = 0.9
	killEvery    = 5 * time.Second
	// healEpochs of "tabular" take 20 to 40 s on two cores.
	healEpochs = 40
)

// heal trains "tabular" on two workers, on one machine and on a cluster of two nodes, and measures
// what their loss costs.
func (b *bench) heal(ctx context.Context) error {
	w := workloads[0]
	w.rows = max(w.rows/b.shrink, 4*rowsPerWorker)
	path := filepath.Join(b.scratch, "rows.parquet")
	if err := w.write(path, filepath.Join(b.scratch, "rows.f32")); err != nil {
		return err
	}
	args := append([]string{path}, strings.Fields(fmt.Sprintf("--label y --model mlp:%s --workers 2 --threads 1 --batch %d", w.hidden, 2*rowsPerWorker))...)

	head, err := b.startHead(ctx, "--cpus", "1")
	if err != nil {
		return err
	}
	defer head.stop()
	node, err := b.startServer(ctx, "--join", head.address, "--cpus", "1")
	if err != nil {
		return err
	}
	defer node.stop()

	for _, c := range []struct {
		figure string
		signal syscall.Signal
		target float64
		flags  []string
	}{
		{"SIGKILL to the next step, s", syscall.SIGKILL, killTarget, nil},
		{"SIGKILL to the next step, on a cluster, s", syscall.SIGKILL, killTarget, []string{"--address", head.address}},
		{"SIGSTOP to the next step, s", syscall.SIGSTOP, freezeTarget, nil},
	} {
		seconds, err := b.recoveries(ctx, c.signal, append(c.flags, args...))
		if err != nil {
			return err
		}
		b.report.row("tabular, "+c.figure, seconds.show(2), "", "", fmt.Sprint("under ", c.target), seconds.median() < c.target)
	}
	return b.keptRate(ctx, append(args, "--epochs", fmt.Sprint(healEpochs)))
}

// recoveries signals each rank in turn, in the midst of training, and times the next generation's first step.
func (b *bench) recoveries(ctx context.Context, signal syscall.Signal, args []string) (seconds samples, err error) {
	command, err := b.train(ctx, append(args, "--epochs", "1000000")...)
	if err != nil {
		return nil, err
	}
	var group event
	var struck time.Time
	last, err := follow(command, func(e event) {
		switch {
		case e.Event == "group":
			if group = e; !struck.IsZero() {
				seconds, struck = append(seconds, time.Since(struck).Seconds()), time.Time{}
			}
			if len(seconds) == b.rounds {
				_ = command.Process.Signal(syscall.SIGINT)
			}
		case e.Event == "epoch" && e.Step > group.Step+1 && struck.IsZero() && len(seconds) < b.rounds && len(group.Workers) > 0:
			struck = time.Now()
			_ = syscall.Kill(group.Workers[len(seconds)%len(group.Workers)].PID, signal)
		}
	})
	if last.Event != "stopped" {
		return nil, errors.Join(errors.New("the run did not outlast its faults"), err)
	}
	return seconds, nil
}

// keptRate compares, by turns, an unbroken run with one in which a worker is killed at a steady beat.
func (b *bench) keptRate(ctx context.Context, args []string) error {
	var broken, whole, ratios samples
	for range b.rounds {
		var ends [2]event
		for i := range ends {
			command, err := b.train(ctx, args...)
			if err != nil {
				return err
			}
			var next time.Time
			var timer *time.Timer
			kills := 0
			ends[i], err = follow(command, func(e event) {
				if e.Event != "group" || i == 0 {
					return
				}
				// The first comes half a beat in, so that a run of any length meets one for each beat.
				if next = next.Add(killEvery); kills == 0 {
					next = time.Now().Add(killEvery / 2)
				}
				pid := e.Workers[kills%len(e.Workers)].PID
				kills++
				timer = time.AfterFunc(time.Until(next), func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
			})
			if timer != nil {
				timer.Stop()
			}
			if err != nil {
				return err
			}
		}
		if ends[0].Hash != ends[1].Hash {
			return fmt.Errorf("kills changed the weights from %s to %s", ends[0].Hash, ends[1].Hash)
		}
		whole, broken, ratios = append(whole, ends[0].Rate), append(broken, ends[1].Rate), append(ratios, ends[1].Rate/ends[0].Rate)
	}
	b.report.row(fmt.Sprintf("tabular, a kill every %v, rows/s, beside none", killEvery), broken.show(0), whole.show(0), ratios.show(2),
		fmt.Sprint("at least ", keptTarget), ratios.median() >= keptTarget)
	return nil
}
