package bench

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	gyre.Main()
	os.Exit(m.Run())
}

// try runs benchmarks with a tiny workload. It checks that there are results, not their values.
func try(t *testing.T, only ...string) *Results {
	if testing.Short() {
		t.Skip("builds the command and runs the baselines")
	}
	testenv.Python(t)
	t.Setenv("GYRE_CACHE", "") // so that it is put back
	command := filepath.Join(t.TempDir(), "gyre")
	if out, err := exec.Command("go", "build", "-tags", "nocloud", "-o", command,
		"../cmd/gyre").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	r, err := Run(t.Context(), Options{
		Only: only, Rounds: 1, Shrink: 256, Workers: 2, Tables: madeUpTables(t), Gyre: command, Progress: io.Discard,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, benchmark := range only {
		if !slices.ContainsFunc(r.Rows, func(row Row) bool {
			return row.Benchmark == benchmark && row.Ours.median() > 0
		}) {
			t.Errorf("%s has no result in:\n%s", benchmark, r.Table())
		}
	}
	for _, row := range r.Rows {
		if row.Target.Ratio > 0 && row.Benchmark != "gpu" && !plottable(row.ratios()) {
			t.Errorf("%+v has no ratio", row)
		}
	}
	if err := r.Save(t.TempDir()); err != nil {
		t.Error(err)
	}
	return r
}

// slow are the benchmarks that only the tag heavy tests. Ray is slow to start, and the others share code that is tested
// anyway.
var slow = []string{
	"ray", "jobs", "wide", "resnet", "gpt", "bf16", "cap", "recompute", "fsdp", "link", "trees", "tune", "serve",
	"clicks", "ray-scripts",
}

// onPublishedModels are the benchmarks that download a model, which only the tag heavy does.
var onPublishedModels = []string{"lora", "distilbert", "resnet50", "generate"}

func TestHarness(t *testing.T) {
	r := try(t, slices.DeleteFunc(Names(), func(benchmark string) bool {
		return slices.Contains(slow, benchmark) || slices.Contains(onPublishedModels, benchmark) ||
			!isForCPUs(benchmark)
	})...)
	// Unlike a time, this does not depend on the machine.
	sent := r.Rows[slices.IndexFunc(r.Rows, func(row Row) bool {
		return strings.Contains(row.Name, "bytes that each sends")
	})]
	if slices.Min(sent.Ours) < 1 || slices.Max(sent.Ours) > 1.2 {
		t.Errorf("got %+v", sent)
	}
}

func TestATargetIsJudgedByItsMedian(t *testing.T) {
	for want, rows := range map[bool][]Row{
		false: {
			{Ours: Samples{1, 5, 6}, Theirs: Samples{2, 2, 2}, Target: Target{Ratio: 2.5}},
			{Ours: Samples{1}, Theirs: Samples{3}, Lower: true, Target: Target{Value: 1, Ratio: 3}},
			{Ours: Samples{1}, Target: Target{Ratio: 9, OfPeak: 0.9}}, // which cannot be judged
		},
		true: {
			{Ours: Samples{3}, Theirs: Samples{1}, Lower: true, Target: Target{Ratio: 1}},
			{Ours: Samples{9}, Theirs: Samples{1}, OfPeak: Samples{0.7}, Target: Target{Ratio: 1, OfPeak: 0.75}},
			{Ours: Samples{1, 1, 9}, Target: Target{Value: 2}},
		},
	} {
		for _, row := range rows {
			if row.missed() != want || strings.Contains(row.line(), "missed") != want {
				t.Errorf("%+v: want %v", row, want)
			}
		}
	}
}

func TestNumbers(t *testing.T) {
	for x, want := range map[float64]string{
		0: "0", 0.04567: "0.0457", 1: "1.00", 9.996: "10.0", 999.6: "1,000", 1234567: "1,230,000",
	} {
		if got := number(x); got != want {
			t.Errorf("%v is %s, not %s", x, got, want)
		}
	}
}

func TestTheCostModelFindsItsOwnCosts(t *testing.T) {
	var timings []timing
	for _, hosts := range []int{2, 4, 16} {
		for _, bytes := range []int{4096, 1 << 24} {
			trips, sent := timing{hosts: hosts, bytes: bytes}.terms()
			timings = append(timings, timing{hosts, bytes, max(1, float64(hosts)/4) * (30*trips + sent/800)})
		}
	}
	if trip, perByte, worst := fitCosts(timings, 4); math.Abs(trip-30)+math.Abs(800*perByte-1)+worst > 1e-6 {
		t.Errorf("got %v, %v and %v", trip, perByte, worst)
	}
}

func TestResultsAreSavedAndCompared(t *testing.T) {
	before, err := Load("testdata/results-1.json")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	after, err := Load(dir)
	if !errors.Is(err, gyre.ErrBadInput) {
		t.Errorf("got %v and %v", after, err)
	}
	err = before.Save(dir)
	if after, _ = Load(dir); err != nil || !reflect.DeepEqual(before, after) {
		t.Fatalf("got %+v and %v", after, err)
	}
	for name, baseline := range map[string]string{"ratios.svg": "PyTorch", "allreduce.svg": "<gloo|&>"} {
		var plot struct {
			Texts []string `xml:"text"`
		}
		text, _ := os.ReadFile(filepath.Join(dir, name))
		if err := xml.Unmarshal(text, &plot); err != nil || strings.Contains(string(text), "NaN") ||
			!strings.Contains(strings.Join(plot.Texts, ""), baseline) {
			t.Errorf("%s: %v\n%s", name, err, text)
		}
	}

	after.Rows[0].Ours, after.Rows[1].Ours, after.Rows[2].Ours[0], after.Rows[3].Name = Samples{200, 220, 240},
		Samples{30, 31, 32}, 1, "another"
	for _, want := range []string{
		`110 \(100 to 120\) \| 220 \(200 to 240\) \| \+100% \| better`, `4KiB.*worse`, `1MiB.*within the noise`,
		`another.*new`, `head.*not measured`,
	} {
		if text := Compare(before, after); !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", want, text)
		}
	}
	if want := "| 10.0 (9.00 to 11.0) | &lt;gloo\\|&>: " +
		"50.0 | 5.00 (4.55 to 5.56) |  | 5 times |"; !strings.Contains(before.Table(), want) {
		t.Errorf("got\n%s", before.Table())
	}
}

func FuzzLoad(f *testing.F) {
	text, _ := os.ReadFile("testdata/results-1.json")
	f.Add(text)
	f.Add([]byte(`{"format":1,"rows":[{"gyre":[0,-1e308],"theirs":[0],"bytes":1}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		path := filepath.Join(t.TempDir(), "results.json")
		_ = os.WriteFile(path, text, 0o600)
		if r, err := Load(path); err == nil {
			Compare(r, r)
		} else if !errors.Is(err, gyre.ErrBadInput) {
			t.Error(err)
		}
	})
}
