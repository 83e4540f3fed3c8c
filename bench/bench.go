// Package bench implements `gyre bench`. It measures Gyre, alternating with baselines (PyTorch, gloo, OpenBLAS,
// pyarrow, Ray and others) where they are installed, and checks each result against its target. It exists for that
// command, and is not a stable API.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
)

// Options say what to measure, and where.
type Options struct {
	Only   []string // benchmark names; by default all that can run
	Rounds int
	// Shrink divides the work, to smoke-test the harness. The targets then mean nothing.
	Shrink      int
	NoBaselines bool
	// NoCompile keeps torch.compile, which can take minutes, out of the baselines' tuning.
	NoCompile bool
	// Python names one with PyTorch's CUDA build, to use in place of the installed baselines. Only "gpu" and
	// "gpu-lora" take it.
	Python string
	// Seed seeds the random faults of the soak test.
	Seed int
	// Tables is a folder of CSV files for the "tables" benchmark, each with its label in the last column.
	Tables string
	// Address is that of a cluster, or "" for this machine. Workers is the world size of the multi-worker runs.
	Address, Token string
	Workers        int

	Gyre    string // the path of the command under test
	Version string
	// Progress receives each row of the table as it is measured.
	Progress io.Writer
}

// A bench is one run of the harness.
type bench struct {
	Options
	scratch   string
	baselines *baselines // nil if they are not installed
	datasets  []dataset  // the Tables
	current   string     // the benchmark that is running
	results   *Results
	serverLog io.Writer // for what heads and nodes say once they are ready
}

// What a benchmark needs, and whether it can run on a cluster.
const (
	needsBaselines = 1 << iota
	needsTransformers
	needsLinux
	onCluster
)

type benchmark struct {
	name    string
	flags   int
	measure func(*bench, context.Context) error
}

var benchmarks = []benchmark{
	{"matmul", 0, (*bench).matmul},
	{"tabular", onCluster, func(b *bench, ctx context.Context) error { return b.compareMLP(ctx, tabular) }},
	{"wide", onCluster, func(b *bench, ctx context.Context) error { return b.compareMLP(ctx, wide) }},
	{"cnn", needsLinux, func(b *bench, ctx context.Context) error { return b.compareNetwork(ctx, cnn) }},
	{"resnet", needsLinux, func(b *bench, ctx context.Context) error { return b.compareNetwork(ctx, resnet) }},
	{"gpt", needsLinux, func(b *bench, ctx context.Context) error { return b.compareNetwork(ctx, gpt) }},
	{"embedding", 0, (*bench).embedding},
	{"clicks", needsBaselines | needsLinux, (*bench).clickLogs},
	{"bf16", needsLinux, (*bench).bf16},
	{"lora", needsTransformers, func(b *bench, ctx context.Context) error { return b.fineTune(ctx, loRA) }},
	{"distilbert", needsTransformers, func(b *bench, ctx context.Context) error { return b.fineTune(ctx, distilBERT) }},
	{"resnet50", needsTransformers, func(b *bench, ctx context.Context) error { return b.fineTune(ctx, resNet50) }},
	{"generate", needsTransformers, (*bench).generate},
	{"gorgonia", 0, (*bench).gorgonia},
	{"roofline", 0, (*bench).roofline},
	{"gpu", needsLinux, (*bench).gpu},
	{"gpu-lora", needsLinux, (*bench).loRAOnGPU},
	{"allreduce", onCluster, (*bench).allreduce},
	{"pause", 0, (*bench).pause},
	{"start", needsLinux, (*bench).start},
	{"head", needsLinux, (*bench).head},
	{"ray", needsBaselines, (*bench).rayTrain},
	{"ray-scripts", needsBaselines, (*bench).rayScripts},
	{"jobs", needsBaselines, (*bench).jobs},
	{"queue", 0, (*bench).queue},
	{"preempt", 0, (*bench).preempt},
	{"read", needsBaselines, (*bench).read},
	{"stream", needsBaselines, (*bench).stream},
	{"scale", needsBaselines, (*bench).scale},
	{"hosts", needsLinux, (*bench).hosts},
	{"heal", 0, (*bench).heal},
	{"zero", needsLinux, (*bench).zero},
	{"cap", needsLinux, (*bench).capped},
	{"recompute", needsLinux, (*bench).recompute},
	{"fsdp", needsBaselines, (*bench).fsdp},
	{"link", needsLinux, (*bench).link},
	{"trees", needsBaselines, (*bench).trees},
	{"tables", needsBaselines, (*bench).tables},
	{"tune", needsLinux, (*bench).tune},
	{"serve", needsLinux, (*bench).serve},
	{"row", 0, (*bench).row},
	{"watch", 0, (*bench).watch},
	{"soak", needsLinux, (*bench).soak},
}

// Names returns the names that Options.Only takes.
func Names() (names []string) {
	for _, p := range benchmarks {
		names = append(names, p.name)
	}
	return names
}

// An unavailableError says why a benchmark cannot run here.
type unavailableError string

func (l unavailableError) Error() string { return string(l) }

func (b *bench) runBenchmark(ctx context.Context, p benchmark) error {
	switch b.current = p.name; {
	case b.Address != "" && p.flags&onCluster == 0:
		return unavailableError("not measured on a cluster")
	case p.flags&needsLinux != 0 && runtime.GOOS != "linux":
		return unavailableError("Linux is needed")
	case p.flags&needsBaselines != 0 && b.baselines == nil:
		return unavailableError("the baselines are needed, which `gyre bench install` installs")
	case p.flags&needsTransformers != 0 && (b.baselines == nil || b.baselines.prefixes[forTransformers] == ""):
		return unavailableError("Transformers is needed, which `gyre bench install` installs")
	}
	return p.measure(b, ctx)
}

// Run runs the benchmarks. If one fails, it still returns the results so far.
func Run(ctx context.Context, o Options) (_ *Results, err error) {
	if o.Rounds < 1 || o.Shrink < 1 || o.Workers < 2 {
		return nil, fault.Inputf("--rounds and --shrink must be at least 1, and --workers at least 2")
	}
	for _, name := range o.Only {
		if !slices.Contains(Names(), name) {
			return nil, fault.Inputf("there is no benchmark %q%s", name, suggest.Hint(name, Names()))
		}
	}
	if o.Python != "" && (o.NoBaselines || len(o.Only) == 0 || slices.ContainsFunc(o.Only, isForCPUs)) {
		return nil, fault.Inputf("--python needs --only gpu or gpu-lora, and cannot go with --no-peers")
	}
	b := &bench{Options: o, results: newResults(o), serverLog: io.Discard}
	if o.Tables != "" { // fail now, not after the other benchmarks
		if b.datasets, err = readDatasets(o.Tables); err != nil {
			return nil, err
		}
	}
	if b.scratch, err = os.MkdirTemp("", "gyre-bench"); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(b.scratch) }()
	if err := os.Setenv("GYRE_CACHE", filepath.Join(b.scratch, "cache")); err != nil { // for every worker
		return nil, err
	}
	if o.Python != "" {
		var version string
		if b.baselines, version, err = ownBaselines(ctx, b.scratch, o.Python); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		b.note("PyTorch is %s.", version)
	} else if !o.NoBaselines && o.Address == "" {
		if b.baselines, err = findBaselines(ctx, b.scratch); err != nil {
			b.note("Without baselines: %v.", err)
		}
	}
	_, _ = io.WriteString(o.Progress, b.results.heading())
	leftOut := map[unavailableError][]string{}
	for _, p := range benchmarks {
		if len(o.Only) > 0 && !slices.Contains(o.Only, p.name) {
			continue
		}
		err := b.runBenchmark(ctx, p)
		if why, unavailable := errors.AsType[unavailableError](err); unavailable && len(o.Only) > 0 {
			return b.results, fault.Inputf("%s cannot run: %v", p.name, why)
		} else if unavailable {
			leftOut[why] = append(leftOut[why], p.name)
		} else if err != nil {
			return b.results, cmp.Or(ctx.Err(), fmt.Errorf("%s: %w", p.name, err))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(leftOut)) {
		b.note("Skipped %s: %v.", strings.Join(leftOut[why], ", "), why)
	}
	return b.results, nil
}

func (b *bench) note(format string, args ...any) {
	b.results.Notes = append(b.results.Notes, fmt.Sprintf(format, args...))
}

// add records a result, and prints it.
func (b *bench) add(r Row) {
	if r.Benchmark = b.current; len(r.Theirs) == 0 {
		r.Baseline = ""
	}
	b.results.Rows = append(b.results.Rows, r)
	_, _ = io.WriteString(b.Progress, r.line())
}
