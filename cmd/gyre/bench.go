package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/bench"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
)

func addClusterFlags(command *cobra.Command) *headFlags {
	head := addHeadFlags(command)
	command.Flags().Lookup("address").Usage = "the `URL` of a cluster to measure (default: this machine)"
	return head
}

func benchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure this machine or a cluster, against PyTorch and Ray if they are installed",
		Long: "Measure this machine or a cluster, against PyTorch and Ray if they are installed. " +
			"The benchmarks are:\n  " + strings.Join(bench.Names(), ", "),
		Example: "  gyre bench --only tabular,allreduce --out results",
		Args:    cobra.NoArgs,
	}
	o, f := bench.Options{Version: version()}, command.Flags()
	f.SortFlags = false
	f.StringSliceVar(&o.Only, "only", nil,
		"the `benchmarks` to run (default: all that can run here): "+strings.Join(bench.Names(), ", "))
	f.IntVar(&o.Rounds, "rounds", 5, "how many times each measurement is repeated")
	f.IntVar(&o.Workers, "workers", 2, "the world size of the multi-worker runs")
	f.IntVar(&o.Shrink, "shrink", 1, "divide the work by this, to smoke-test the harness")
	f.IntVar(&o.Seed, "seed", 1, "the seed of the soak test's faults")
	f.BoolVar(&o.NoBaselines, "no-peers", false, "measure only Gyre, with no baselines")
	f.BoolVar(&o.NoCompile, "no-compile", false, "do not try torch.compile for the baselines, which can take minutes")
	f.StringVar(
		&o.Python,
		"python",
		"",
		"a Python `program` with PyTorch's CUDA build, as the peer of --only gpu or gpu-lora",
	)
	f.StringVar(&o.Tables, "tables", "", "a `folder` of CSV files, each with its label last, for the tables benchmark")
	out := f.String("out", "", "a `folder` for the results as JSON, a table and plots")
	asJSON := f.Bool("json", false, "print the results as JSON, and the table on standard error")
	check := f.Bool("check", false, "exit with 1 if a target is missed")
	head := addClusterFlags(command)
	command.AddCommand(benchAllreduceCommand(), benchCompareCommand(), interruptible(
		&cobra.Command{
			Use: "install", Short: "Install the baselines from conda-forge with micromamba, into GYRE_PEERS",
			Args:    cobra.NoArgs,
			Example: "  gyre bench install",
		},
		func(ctx context.Context, _ []string) error { return bench.Install(ctx, os.Stderr) }))

	command.AddCommand(benchHiddenCommands()...)

	return interruptible(command, func(ctx context.Context, _ []string) (err error) {
		if o.Address, o.Progress = head.address, os.Stdout; *asJSON {
			o.Progress = os.Stderr
		}
		if o.Token, err = head.token(); err != nil {
			return err
		}
		if o.Gyre, err = os.Executable(); err == nil && *out != "" {
			err = fault.Input(os.MkdirAll(*out, 0o777)) // now, and not after half an hour
		}
		if err != nil {
			return err
		}
		results, err := bench.Run(ctx, o)
		if results == nil {
			return err
		}
		if _, _ = fmt.Fprint(o.Progress, results.Footer()); *out != "" && len(results.Rows) > 0 {
			err = errors.Join(err, results.Save(*out))
		}
		if *asJSON {
			err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(results))
		}
		if missed := results.Missed(); err == nil && *check && missed > 0 {
			return fmt.Errorf("%s missed", counted(int64(missed), "target"))
		}
		return err
	})
}

func benchAllreduceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "allreduce", Short: "Time one all-reduce of float32 values", Args: cobra.NoArgs,
		Example: "  gyre bench allreduce --workers 4 --bytes 16MiB",
	}
	cfg, timing, f := gyre.RunConfig{Threads: 1}, bench.AllReduce{}, command.Flags()
	f.IntVar(&cfg.NumWorkers, "workers", 2, "ranks, which a cluster spreads over its nodes")
	size := f.String("bytes", "4MiB", "the buffer's `size`")
	f.StringVar(&cfg.Transport, "transport", "auto", "auto (shared memory within a host, TCP between), tcp or grpc")
	f.BoolVar(&cfg.Plaintext, "plaintext", false, "do not encrypt what workers send each other")
	f.IntVar(&timing.Repeats, "repeats", 0, "all-reduces to take the median of (default: as many as fill 0.3 s)")
	asJSON := f.Bool("json", false, "print one JSON object")
	head := addClusterFlags(command)
	return interruptible(command, func(ctx context.Context, _ []string) error {
		bytes, ok := resource.ParseSize(*size)
		if !ok || bytes != math.Trunc(bytes) {
			return fault.Inputf("--bytes is %q; it must be a size such as 4096 or 4MiB", *size)
		}
		token, err := head.token()
		if err != nil {
			return err
		}
		timing.Bytes, cfg.Address = []int{int(min(bytes, 1<<60))}, cmp.Or(head.address, "local")
		micros, err := timing.Run(ctx, cfg, token)
		if err != nil {
			return err
		}
		if rate := bytes / micros[0] / 1e3; *asJSON {
			_, err = fmt.Printf(`{"bytes":%d,"us":%.6g,"gb_per_s":%.6g}`+"\n", timing.Bytes[0], micros[0], rate)
		} else {
			_, err = fmt.Printf("%s on %d workers: %.1f µs, %.3g GB/s\n", resource.Size(bytes), cfg.NumWorkers,
				micros[0], rate)
		}
		return err
	})
}

// benchHiddenCommands are what the benchmarks "link" and "soak" run in their namespaces.
func benchHiddenCommands() []*cobra.Command {
	return []*cobra.Command{
		interruptible(&cobra.Command{Use: "delay TIME", Hidden: true, Args: cobra.ExactArgs(1)},
			func(ctx context.Context, args []string) error {
				by, err := time.ParseDuration(args[0])
				if err != nil {
					return err
				}
				return bench.Delay(ctx, by)
			}),
		interruptible(&cobra.Command{Use: "link ADDRESS INTERVALS", Hidden: true, Args: cobra.ExactArgs(2)},
			func(ctx context.Context, args []string) error {
				intervals, err := strconv.Atoi(args[1])
				if err != nil {
					return err
				}
				return bench.OverLink(ctx, args[0], intervals, os.Stdout)
			}),
		interruptible(&cobra.Command{Use: "soak DIR FAULTS SEED", Hidden: true, Args: cobra.ExactArgs(3)},
			func(ctx context.Context, args []string) error {
				faults, faultsErr := strconv.Atoi(args[1])
				seed, seedErr := strconv.Atoi(args[2])
				if err := errors.Join(faultsErr, seedErr); err != nil {
					return err
				}
				return bench.Soak(ctx, args[0], faults, seed, os.Stdout)
			}),
	}
}

func benchCompareCommand() *cobra.Command {
	return &cobra.Command{
		Use: "compare BEFORE AFTER", Short: "Show how Gyre's results differ between two runs", Args: cobra.ExactArgs(2),
		Example: "  gyre bench compare before/results.json after/results.json",
		RunE: func(_ *cobra.Command, args []string) error {
			before, err := bench.Load(args[0])
			if err != nil {
				return err
			}
			after, err := bench.Load(args[1])
			if err == nil {
				_, err = fmt.Print(printable(bench.Compare(before, after)))
			}
			return err
		},
	}
}
