package tune

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/observe/searchlog"
)

var anyX = map[string]Space{"x": Uniform(0, 1)}

// fixed gives each trial one loss throughout. One of -1 is a crash.
func fixed(length int, losses ...float64) *formula {
	return &formula{length: length, step: func(id int, _ Params, _ float64) (float64, float64, error) {
		if losses[id-1] == -1 {
			return 0, 0, errors.New("out of cheese")
		}
		return 0, losses[id-1], nil
	}}
}

// The paper's rule, on one worker: promote, from the top rung down, a trial that is in the best floor(n/η) of the n at
// its rung and has not been promoted; or else begin a new one. The rungs here are 1, 3 and the end, which is written 0.
func TestASHAPromotesByThePapersRule(t *testing.T) {
	nan := math.NaN()
	for want, losses := range map[string][]float64{
		// Each third result frees one place. The best came first, so rung 3 has three only after all nine.
		"1:1 2:1 3:1 1:3 4:1 5:1 6:1 2:3 7:1 8:1 9:1 3:3 1:0": {1, 2, 3, 4, 5, 6, 7, 8, 9},
		// From the third on each is the best so far, and goes on at once. So does each at rung 3, from the third there.
		"1:1 2:1 3:1 3:3 4:1 4:3 5:1 5:3 5:0 6:1 6:3 6:0": {9, 8, 7, 6, 5, 4},
		// 4 beats 2, which has gone on. Of six, the best two are 4 and 2. With two at rung 3 the rule ends, and the
		// best is finished.
		"1:1 2:1 3:1 2:3 4:1 4:3 5:1 6:1 4:0": {5, 2, 7, 1, 6, 3},
		// A crash and a NaN count at their rung, as its worst.
		"1:1 2:1 3:1 3:3 3:0": {-1, nan, 9},
	} {
		f := fixed(9, losses...)
		r := run(t, f, Config{Params: anyX, Samples: len(losses), Scheduler: "asha"})
		if got := strings.Join(f.runs, " "); got != want || r.Best.Reports != 9 {
			t.Errorf("%v:\n got %s\nwant %s\nand the best is %+v", losses, got, want, r.Best)
		}
	}
}

func TestTheMedianRule(t *testing.T) {
	of := func(scores ...float64) *trial {
		t := new(trial)
		for i, score := range scores {
			t.observe(i+1, score)
		}
		return t
	}
	others := []*trial{of(4, 2, 0), of(5, 3, 9), of(9, 9), of(0)} // whose means up to the second are 3, 4 and 9
	for i, c := range []struct {
		*trial
		want bool
	}{
		{of(99), false}, {of(4, 8), false}, {of(5, 4.1), true}, {of(math.Inf(1), math.Inf(1)), true},
		{of(99, 99, 99), false},
	} {
		if got := (median{grace: 2, minPeers: 3}).shouldPrune(c.trial, append(others, c.trial)); got != c.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
	r := run(t, fixed(50, 1, 2, 3, 4, 0), Config{Params: anyX, Samples: 5, Scheduler: "median"})
	if worst := r.Trials[4]; worst.State != Stopped || worst.Reports > 7 || r.Best.ID != 5 ||
		r.Trials[3].State != Finished {
		t.Errorf("got %+v", r.Trials)
	}
}

func branin(p Params) float64 {
	x, y := p["a"].Float(), p["b"].Float()
	a := y - 5.1/(4*math.Pi*math.Pi)*x*x + 5/math.Pi*x - 6
	return a*a + 10*(1-1/(8*math.Pi))*math.Cos(x) + 10 - 0.397887
}

func hartmann6(p Params) float64 {
	a := [4][6]float64{
		{10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14},
	}
	at := [4][6]float64{
		{1312, 1696, 5569, 124, 8283, 5886}, {2329, 4135, 8307, 3736, 1004, 9991}, {2348, 1451, 3522, 2883, 3047, 6650},
		{4047, 8828, 8732, 5743, 1091, 381},
	}
	regret := 3.32237
	for i, alpha := range []float64{1, 1.2, 3, 3.2} {
		sum := 0.0
		for j := range 6 {
			sum += a[i][j] * math.Pow(p["abcdef"[j:j+1]].Float()-at[i][j]/1e4, 2)
		}
		regret -= alpha * math.Exp(-sum)
	}
	return regret
}

func mixed(p Params) float64 {
	return math.Abs(math.Log2(p["a"].Float()/48)) + float64(len(p["b"])-1) + math.Abs(p["c"].Float()-0.3)*5
}

func TestTPEBeatsRandomSearch(t *testing.T) {
	if testing.Short() {
		t.Skip("it is arithmetic on one goroutine")
	}
	unit := Uniform(0, 1)
	for name, c := range map[string]struct {
		regret func(Params) float64
		spaces map[string]Space
	}{
		"Branin":     {branin, map[string]Space{"a": Uniform(-5, 10), "b": Uniform(0, 15)}},
		"Hartmann-6": {hartmann6, map[string]Space{"a": unit, "b": unit, "c": unit, "d": unit, "e": unit, "f": unit}},
		"mixed": {
			mixed, map[string]Space{
				"a": LogInt(1, 4096), "b": Choice("xx", "xxx", "x", "xxxx", "xxxxx"), "c": unit.Quantized(0.1),
			},
		},
	} {
		wins, means := 0, map[string]float64{}
		for seed := range uint64(20) {
			best := map[string]float64{}
			for _, search := range []string{"random", "tpe"} {
				s, err := newSampler(Config{Params: c.spaces, Seed: seed, Search: search})
				must(t, err)
				var trials []*trial
				for id := range 80 {
					next := &trial{Trial: Trial{ID: id + 1, State: Finished, Params: s.draw(trials)}}
					next.observe(1, c.regret(next.Params))
					trials = append(trials, next)
				}
				best[search] = slices.MinFunc(trials, compare).score()
				means[search] += best[search] / 20
			}
			if best["tpe"] < best["random"] {
				wins++
			}
		}
		if t.Logf("%s: TPE won %d of 20, with the mean regrets %v", name, wins, means); wins < 15 ||
			means["tpe"] > means["random"]/2 {
			t.Fail()
		}
	}
}

// descent is the expected loss of SGD on a noisy parabola. A high rate stalls at its noise, and a low one does not
// arrive.
func descent() *formula {
	return &formula{length: 60, step: func(_ int, p Params, done float64) (float64, float64, error) {
		rate, loss := p["rate"].Float(), 1000*math.Exp(-done)
		for range 3 {
			loss = (1-rate)*(1-rate)*loss + rate*rate
		}
		return math.Log(1000 / loss), loss, nil
	}}
}

func TestPBTBeatsTheBestFixedRate(t *testing.T) {
	bestFixed := math.Inf(1)
	for rate := 0.001; rate < 1; rate *= 1.02 {
		state, loss, f := 0.0, 0.0, descent()
		for range f.length {
			state, loss, _ = f.step(0, Params{"rate": Choice(rate).choices[0]}, state)
		}
		bestFixed = min(bestFixed, loss)
	}
	for seed := range uint64(3) {
		best := run(t, descent(), Config{
			Params: map[string]Space{"rate": LogUniform(0.001, 1)}, Samples: 12, Scheduler: "pbt", Interval: 2,
			Seed: seed,
		}).Best
		first, last := best.Schedule[0], best.Schedule[len(best.Schedule)-1]
		t.Logf("%.4f against %.4f, from a rate of %.5s to %.5s", best.Metrics["loss"], bestFixed, first.Params["rate"],
			last.Params["rate"])
		if best.Metrics["loss"] > 0.8*bestFixed || first.After != 0 || last.Trial != best.ID ||
			last.Params["rate"].Float() >= first.Params["rate"].Float() {
			t.Errorf("seed %d: %+v", seed, best)
		}
	}
}

// A kill leaves some first part of the journal. Here the checkpoints are lost too, so the trials that were under way
// begin again.
func TestASearchResumesFromAnyByteOfItsJournal(t *testing.T) {
	target := func() *formula {
		return &formula{length: 9, step: func(_ int, p Params, n float64) (float64, float64, error) {
			return n + 1, p["x"].Float() / (n + 1), nil
		}}
	}
	cfg := Config{Params: anyX, Samples: 14, Scheduler: "asha", Search: "tpe", StoragePath: t.TempDir()}
	want := run(t, target(), cfg)
	path := filepath.Join(cfg.StoragePath, searchlog.JournalFile)
	whole, err := os.ReadFile(path)
	must(t, err)
	_, err = Run(t.Context(), target(), cfg)
	wantError(t, err, "add --resume")

	cfg.Resume = true
	r := rand.New(rand.NewPCG(1, 2))
	for range 25 {
		pruned := whole[:len(whole)-r.IntN(len(whole)-bytes.IndexByte(whole, '\n'))]
		must(t, os.WriteFile(path, pruned, 0o666))
		f, finished := target(), map[int]bool{}
		cfg.OnProgress = func(p Progress) {
			if finished[p.Trial.ID] {
				t.Errorf("trial %d ran again", p.Trial.ID)
			}
			finished[p.Trial.ID] = p.Trial.State == Finished
		}
		if got := run(t, f, cfg); !reflect.DeepEqual(got, want) {
			t.Fatalf("after %d bytes:\n got %+v\nwant %+v", len(pruned), got, want)
		}
	}

	cfg.OnProgress, cfg.Samples = nil, 15
	if got := run(t, target(), cfg); len(got.Trials) != 15 {
		t.Errorf("got %d trials", len(got.Trials))
	}
	cfg.Params = map[string]Space{"x": Uniform(0, 2)}
	_, err = Run(t.Context(), target(), cfg)
	wantError(t, err, `the parameter x "uniform:0,2": the search has it "uniform:0,1"`)
}

func TestLimits(t *testing.T) {
	losses := []float64{-1, 2, math.NaN(), -1, 1, 3}
	r := run(t, fixed(2, losses...), Config{Params: anyX, Samples: 6, MaxConcurrent: 3, Mode: "max"})
	var order []int
	for _, trial := range r.Trials {
		order = append(order, trial.ID)
	}
	if !slices.Equal(order, []int{6, 2, 5, 3, 1, 4}) || r.Trials[3].Error != "loss is not a finite number" ||
		r.Trials[4].Error != "out of cheese" {
		t.Errorf("got %+v", r.Trials)
	}
	r, err := Run(t.Context(), fixed(2, losses...),
		Config{Params: anyX, Samples: 6, MaxFailures: 1, StoragePath: t.TempDir()})
	if wantError(t, err, "than the limit of 1; trial 3"); len(r.Trials) != 3 || r.Best.ID != 2 || r.Complete {
		t.Errorf("got %+v", r)
	}
	_, err = Run(t.Context(), fixed(2, -1, -1), Config{Params: anyX, Samples: 2, StoragePath: t.TempDir()})
	wantError(t, err, "every trial failed; the first: out of cheese")

	r, err = Run(t.Context(), fixed(maxReports, 1),
		Config{Params: anyX, TimeLimit: time.Millisecond, StoragePath: t.TempDir()})
	if r.Complete || len(r.Trials) > 1 || (err == nil) != (r.Best != nil) || errors.Is(err, gyre.ErrStopped) {
		t.Errorf("got %+v and %v", r, err)
	}
}

// storedSearch is the one in testdata/search-1, which never changes. It was cut off in its second round.
func storedSearch(t testing.TB, journal []byte) Config {
	cfg := Config{
		Params: map[string]Space{"rate": LogUniform(0.001, 1)}, Samples: 3, Scheduler: "pbt", Interval: 20,
		Resume: true, StoragePath: t.TempDir(),
	}
	must(t, os.WriteFile(filepath.Join(cfg.StoragePath, searchlog.JournalFile), journal, 0o666))
	return cfg
}

func TestAStoredSearchOpens(t *testing.T) {
	journal, err := os.ReadFile("testdata/search-1/search.jsonl")
	must(t, err)
	cfg, leftover := storedSearch(t, journal), 0
	cfg.OnProgress = func(p Progress) {
		if p.Earlier {
			leftover += p.Trial.Reports + 100*len(p.Trial.Schedule)
		}
	}
	if r := run(t, descent(), cfg); leftover != 466 || !r.Complete {
		t.Errorf("it had %d, and led to %+v", leftover, r)
	}
	_, err = Run(t.Context(), descent(),
		storedSearch(t, bytes.Replace(journal, []byte(`"format":1`), []byte(`"format":2`), 1)))
	wantError(t, err, "in format 2")
	_, err = Run(t.Context(), descent(), storedSearch(t, append(journal, "\x00\x00\n"...)))
	wantError(t, err, "line 76")
}

func FuzzJournal(f *testing.F) {
	journal, _ := os.ReadFile("testdata/search-1/search.jsonl")
	f.Add(journal)
	f.Fuzz(func(t *testing.T, journal []byte) {
		cfg := storedSearch(t, journal)
		cfg.TimeLimit = time.Second
		if r, err := Run(t.Context(), descent(), cfg); err == nil && r.Best == nil {
			t.Error("there is no result, and no error")
		}
	})
}
