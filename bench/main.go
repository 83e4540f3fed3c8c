// Bench measures the gyre command beside PyTorch DDP, pyarrow and Ray, and holds each figure against its target.
// Run it from the root of the repository, on Linux, after bench/peers/install. It exits with 1 if a
// target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

// A bench is one run of the harness.
type bench struct {
	gyre    string // the command under test
	scratch string
	rounds  int
	shrink  int // divides the rows of each workload
	report  *report
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	b := &bench{report: &report{out: out}}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&b.rounds, "rounds", 5, "times that each contestant runs")
	flags.IntVar(&b.shrink, "shrink", 1, "divide the rows by this, to try the harness; targets are then not enforced")
	only := flags.String("only", "start,tabular,wide,read,stream,scale,heal,head,jobs", "what to measure")
	_ = flags.Parse(args) // it exits on an error
	if b.rounds < 1 || b.shrink < 1 || flags.NArg() > 0 {
		return errors.New("-rounds and -shrink must be positive, and there are no arguments")
	}
	named := map[string]func(context.Context) error{"start": b.start, "read": b.read, "stream": b.stream, "scale": b.scale, "heal": b.heal, "head": b.head, "jobs": b.jobs}
	for _, w := range workloads {
		named[w.name] = func(ctx context.Context) error { return b.race(ctx, w) }
	}
	var parts []func(context.Context) error
	for name := range strings.SplitSeq(*only, ",") {
		if parts = append(parts, named[name]); named[name] == nil {
			return fmt.Errorf("-only takes %q, not %q", slices.Sorted(maps.Keys(named)), name)
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	if b.scratch, err = os.MkdirTemp("", "gyre-bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.scratch) }()
	b.gyre = filepath.Join(b.scratch, "gyre")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", b.gyre, "./cmd/gyre").CombinedOutput(); err != nil {
		return fmt.Errorf("building gyre: %w\n%s", err, out)
	}

	b.report.heading(b.rounds)
	for _, part := range parts {
		if err := part(ctx); err != nil {
			return err
		}
	}
	if b.report.missed > 0 && b.shrink == 1 {
		return fmt.Errorf("missed %d of the targets", b.report.missed)
	}
	return nil
}
