package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/gyre/gyre"
)

func TestSpaces(t *testing.T) {
	// Each is given by its values at 0, a quarter, three quarters and 1.
	for text, want := range map[string]string{
		"choice:32, 64":                 "[32 32 64 64]",
		`choice:"mlp:8,8",linear`:       "[mlp:8,8 mlp:8,8 linear linear]",
		"grid:mlp:8,8|linear":           "[mlp:8,8 mlp:8,8 linear linear]",
		"uniform:-1,3":                  "[-1 0 2 3]",
		"int:1,3":                       "[1 1 3 3]",
		"randint:0,2":                   "[0 0 1 1]",
		"logint:1,1000":                 "[1 3 150 1000]",
		"quniform:0.05,0.3,0.1":         "[0.1 0.1 0.3 0.3]",
		"quniform:-1,1,1":               "[-1 -1 1 1]",
		"qint:10,100,32":                "[32 32 96 96]",
		"qloguniform:1e-4,1e-1,5e-5":    "[0.0001 0.00045 0.01655 0.1]",
		"qloguniform:1e-4,10000000,1e6": "[1000000 1000000 5000000 10000000]",
	} {
		s, err := ParseSpace(text)
		must(t, err)
		if got := fmt.Sprint([]Value{s.at(0), s.at(0.25), s.at(0.75), s.at(1)}); got != want {
			t.Errorf("%s gives %s, not %s", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"uniform:2,1": "reversed", "uniform:1,1": "empty", "loguniform:0,1": "above zero", "logint:-1,1": "above zero",
		"choice:": "empty", "choice:a,,b": "empty",
		"int:1.5,3": "whole", "uniform:0": "two numbers", "uniform:0,nan": "finite",
		"quniform:0.1,0.2,1": "no multiple", "quniform:0,1,0": "more than 0",
		"logunifrom:1,2": `"loguniform"`, "0.1": "no kind", "randint:1,1": "high end", "uniform:-1e308,1e308": "finite",
		`choice:a"b`: "quote",
	} {
		_, err := ParseSpace(text)
		if wantError(t, err, want); !errors.Is(err, gyre.ErrBadInput) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzParseSpace(f *testing.F) {
	for _, text := range []string{`choice:"a,b",c`, "qlogint:1,100,8", "grid:[1,2]|[3]", "loguniform:1e-5,1"} {
		f.Add(text, 0.5)
	}
	f.Fuzz(func(t *testing.T, text string, place float64) {
		s, err := ParseSpace(text)
		if err != nil || !(place >= 0 && place <= 1) {
			return
		}
		if v := s.at(place); !s.holds(v) {
			t.Errorf("%v gives %s", s, v)
		}
		var again Space
		encoded, err := json.Marshal(s)
		if err != nil || json.Unmarshal(encoded, &again) != nil || !reflect.DeepEqual(s, again) {
			t.Errorf("%v came back as %v, by %s: %v", s, again, encoded, err)
		}
	})
}

func TestAGridHasEveryPointForEachSample(t *testing.T) {
	points := func(cfg Config) (all []string) {
		for _, trial := range run(t, fixed(1, make([]float64, 99)...), cfg).Trials {
			all = append(all, string(trial.Params["a"]+trial.Params["b"]))
		}
		return all
	}
	want := []string{"1x", "1y", "2x", "2y", "3x", "3y"}
	if got := points(Config{
		Search: "grid", Params: map[string]Space{"a": Int(1, 3), "b": Choice("x", "y")},
	}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := points(Config{
		Samples: 2, Params: map[string]Space{"a": Grid(1, 2, 3), "b": Grid("x", "y"), "c": Uniform(0, 1)},
	}); !slices.Equal(got, append(want, want...)) {
		t.Errorf("got %q", got)
	}
}

func TestParamsReachAnyKey(t *testing.T) {
	job, err := gyre.ParseJob([]byte(
		"train_path: a\nlayers: [{type: dropout, p: 0.1}, relu]\nkeep: 1\nclass_weights: {x: 2}"))
	must(t, err)
	got, err := jobWith(job, Params{
		"layers.0.p": "0.5", "class_weights.1.5": "3", "sync_every": "50", "shuffle": "false", "exclude": `["a"]`,
		"label": "007", "keep": "0",
	})
	must(t, err)
	if got.Layers[0].P != 0.5 || job.Layers[0].P != 0.1 || len(got.ClassWeights) != 2 || got.ClassWeights["1.5"] != 3 ||
		got.SyncEvery != "50" || *got.Shuffle ||
		got.Exclude[0] != "a" || got.Label != "007" || !slices.Equal(got.Given, []string{"keep"}) || got.TrainPath != "a" {
		t.Errorf("got %+v", got)
	}
	type settings struct {
		Name  string
		Inner struct{ Sizes []int }
	}
	var s settings
	s.Inner.Sizes = []int{1, 2}
	if got, err := withParams(s, Params{"name": "12", "inner.sizes.1": "5"}); err != nil ||
		fmt.Sprint(got, s) != "{12 {[1 5]}} { {[1 2]}}" {
		t.Errorf("got %+v and %v", got, err)
	}
	for key, want := range map[string]string{
		"nam": `did you mean "Name"`, "inner.sizes.2": "list of 2", "inner.sizes.0": "type int", "name.x": "no part",
	} {
		_, err := withParams(s, Params{key: "0.5"})
		wantError(t, err, want)
	}
}

func TestValuesStayTextInACommand(t *testing.T) {
	params := Params{"a": "it's $(x)", "b": "0.1", "c": "-1"}
	got := entrypoint(`f {a} "{a}" '{b}' ${b} \"{b} {d}`+"\n", params)
	if want := `f 'it'\''s $(x)' ""'it'\''s $(x)'"" '0.1' ${b} \"0.1 {d} --c=-1`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestBadSearchesStartNothing(t *testing.T) {
	for want, change := range map[string]func(*Config){
		`unknown key "lerning_rate"; did you mean "learning_rate"?`: func(c *Config) {
			c.Params["lerning_rate"] = Uniform(0, 1)
		},
		"batch_size must be a whole number": func(c *Config) {
			c.Params["batch_size"] = Uniform(8, 64)
		},
		"optimizer cannot be adma": func(c *Config) {
			c.Params["optimizer"] = Choice("sgd", "adma")
		},
		"dropout cannot be 1.99": func(c *Config) {
			c.Params["dropout"] = Uniform(0, 2)
		},
		"the parameter dropout: the range is reversed": func(c *Config) {
			c.Params["dropout"] = Uniform(1, 0)
		},
		"cannot be a parameter": func(c *Config) {
			c.Params["storage_path"] = Choice("a")
		},
		"a grid cannot try every value of learning_rate":         func(c *Config) { c.Search = "grid" },
		`did you mean "asha"`:                                    func(c *Config) { c.Scheduler = "ash" },
		"grace is for the scheduler asha or asha-stop or median": func(c *Config) { c.Grace = 2 },
		"the limit is 10000": func(c *Config) {
			c.Samples, c.Params["seed"] = 6000, Grid(1, 2)
		},
		"nothing to search": func(c *Config) { c.Params = nil },
		"on this machine":   func(c *Config) { c.StoragePath = "s3://a/b" },
	} {
		cfg := Config{Params: map[string]Space{"learning_rate": LogUniform(1e-3, 1)}, StoragePath: "/dev/null/none"}
		change(&cfg)
		_, err := Run(t.Context(), Job(gyre.Job{TrainPath: "none.csv", Label: "y"}), cfg)
		if wantError(t, err, want); !errors.Is(err, gyre.ErrBadInput) {
			t.Errorf("%v is no bad input", err)
		}
	}
}
