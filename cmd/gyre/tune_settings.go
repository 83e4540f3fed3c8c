package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/yamlfile"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/jobs"
	"github.com/gyre/gyre/tune"
)

// A search is what the flags or the file of `gyre tune` say. A key of its own is its flag's name, with _ for -.
type search struct {
	gyre.Job
	searchSettings
}

type searchSettings struct {
	Params        map[string]tune.Space `json:"params"`
	Samples       int                   `json:"samples,omitempty"`
	Search        string                `json:"search,omitempty"`
	Metric        string                `json:"metric,omitempty"`
	Mode          string                `json:"mode,omitempty"`
	Scheduler     string                `json:"scheduler,omitempty"`
	Grace         int                   `json:"grace,omitempty"`
	Reduction     int                   `json:"reduction,omitempty"`
	Interval      int                   `json:"interval,omitempty"`
	MaxConcurrent int                   `json:"max_concurrent,omitempty"`
	MaxFailures   *int                  `json:"max_failures,omitempty"`
	Command       string                `json:"command,omitempty"`
	WorkingDir    string                `json:"working_dir,omitempty"`
}

// flags binds a flag to each of the search's own settings.
func (s *searchSettings) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("search", pflag.ContinueOnError)
	f.SortFlags = false
	count := func(p *int, name, usage string) {
		f.Func(name, usage, func(value string) (err error) {
			if *p, err = strconv.Atoi(value); err != nil || *p < 1 {
				return errors.New("it must be a whole number, 1 or more")
			}
			return nil
		})
	}
	var given []string
	f.Func("param", "a key of the job and its values, as `KEY=SPACE`; may be repeated", func(value string) (err error) {
		key, text, found := strings.Cut(value, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return errors.New("write it as KEY=SPACE, such as batch_size=choice:32,64")
		} else if slices.Contains(given, key) {
			return fmt.Errorf("%s is given twice", key)
		} else if given = append(given, key); s.Params == nil {
			s.Params = map[string]tune.Space{}
		}
		s.Params[key], err = tune.ParseSpace(text)
		return err
	})
	count(&s.Samples, "samples", "`trials` for each point of the grid (default 10, or 1 with only grids)")
	f.StringVar(&s.Search, "search", s.Search, "random, grid or tpe (default random)")
	f.StringVar(&s.Metric, "metric", s.Metric,
		"the `name` of what to compare trials by (default val_loss, or loss with no validation)")
	f.StringVar(&s.Mode, "mode", s.Mode,
		"min or max (needed unless the metric is a known one, such as loss or accuracy)")
	f.StringVar(&s.Scheduler, "scheduler", s.Scheduler, "fifo, asha, asha-stop, median or pbt (default fifo)")
	count(&s.Grace, "grace",
		"`epochs` that every trial trains under asha or median (default: a ninth of --epochs, or 1)")
	count(&s.Reduction, "reduction", "asha promotes one in this `number` of trials (default 3)")
	count(&s.Interval, "interval", "`epochs` between pbt's exchanges (default: a tenth of --epochs, or 1)")
	count(&s.MaxConcurrent, "max-concurrent", "the most `trials` at once (default: as many as fit)")
	f.Func("max-failures", "fail the search when more than `N` trials have (default: never)",
		func(value string) error {
			n, err := strconv.Atoi(value)
			if s.MaxFailures = &n; err != nil || n < 0 {
				return errors.New("it must be a whole number, 0 or more")
			}
			return nil
		})
	f.StringVar(&s.Command, "command", s.Command, "a shell's `line` to tune, in place of one after --")
	f.StringVar(&s.WorkingDir, "working-dir", s.WorkingDir, "a `folder` to upload, and run the command in")
	return f
}

// readSearch returns the search of a file, if one is named, overridden by the flags that were given. Its own flags have
// set typed.
func readSearch(file string, flags *pflag.FlagSet, typed searchSettings, ofJob *jobFlags) (s search, err error) {
	if file != "" {
		text, err := yamlfile.Read(file)
		if err != nil {
			return s, err
		} else if err = s.parse(text); err != nil {
			return s, fault.Inputf("%s: %w", file, err)
		}
	}
	for field, value := range reflect.ValueOf(&s.searchSettings).Elem().Fields() {
		if flags.Changed(strings.ReplaceAll(searchKey(field), "_", "-")) {
			value.Set(reflect.ValueOf(typed).FieldByIndex(field.Index))
		}
	}
	if s.Params == nil {
		s.Params = typed.Params
	}
	maps.Copy(s.Params, typed.Params)
	return s, ofJob.override(&s.Job)
}

func searchKey(field reflect.StructField) string {
	return strings.TrimSuffix(field.Tag.Get("json"), ",omitempty")
}

// parse reads a job's file that has the search's keys too.
func (s *search) parse(text []byte) error {
	root, err := yamlfile.Parse(text)
	if err != nil {
		return err
	} else if root.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: a search is a set of keys with values, such as `samples: 32`", root.Line)
	}
	entries, err := yamlfile.Entries(root)
	if err != nil {
		return err
	}
	var own []string
	for field := range reflect.TypeFor[searchSettings]().Fields() {
		own = append(own, searchKey(field))
	}
	var ofJob []yamlfile.Entry
	for _, e := range entries {
		switch _, isJobs := jobspec.Lookup(e.Key); {
		case isJobs || e.Key == jobspec.GivenKey:
			ofJob = append(ofJob, e)
		case !slices.Contains(own, e.Key):
			return e.Unknown(append(jobspec.Keys(), own...))
		case e.Key == "params":
			err = s.parseParams(e.Value)
		case e.Value.Kind != yaml.ScalarNode:
			err = fmt.Errorf("%s must be one value", e.Key)
		case e.Given():
			if err = s.flags().Lookup(strings.ReplaceAll(e.Key, "_", "-")).Value.Set(e.Value.Value); err != nil {
				err = fmt.Errorf("%s: %w", e.Key, err)
			}
		}
		if err != nil {
			return e.Errorf("%w", err)
		}
	}
	s.Job, err = jobspec.FromEntries(ofJob)
	return err
}

func (s *search) parseParams(params *yaml.Node) error {
	var spaces map[string]json.RawMessage
	text, err := yaml.Marshal(params)
	if err == nil {
		text, err = yamlfile.ToJSON(text)
	}
	if err != nil || json.Unmarshal(text, &spaces) != nil {
		return cmp.Or(err, errors.New("params must be a set of keys, each with its space"))
	}
	s.Params = map[string]tune.Space{}
	for _, key := range slices.Sorted(maps.Keys(spaces)) {
		var space tune.Space
		if err := space.UnmarshalJSON(spaces[key]); err != nil {
			return fmt.Errorf("the parameter %s: %w", key, err)
		}
		s.Params[key] = space
	}
	return nil
}

// build returns the search as package tune takes it.
func (s search) build() (tune.Target, tune.Config, error) {
	cfg := tune.Config{
		Params: s.Params, Samples: s.Samples, Search: s.Search, Seed: s.Seed, Metric: s.Metric, Mode: s.Mode,
		Scheduler: s.Scheduler,
		Grace:     s.Grace, Reduction: s.Reduction, Interval: s.Interval, MaxConcurrent: s.MaxConcurrent,
		TimeLimit: time.Duration(s.TimeLimit * float64(time.Second)), StoragePath: s.StoragePath, Resume: s.Resume,
	}
	if s.MaxFailures != nil {
		cfg.MaxFailures = cmp.Or(*s.MaxFailures, -1)
	}
	if s.Detach, s.TimeLimit = false, 0; s.Command != "" {
		request, err := s.request()
		return tune.Command(jobs.Config{Address: s.Address}, request), cfg, err
	} else if s.WorkingDir != "" {
		return nil, cfg, fault.Inputf("working_dir is for a command, which goes after --")
	}
	return tune.Job(s.Job), cfg, nil
}

// commandKeys are those of a job that a command has too.
var commandKeys = []string{
	"num_workers", "resources_per_worker", "use_gpu", "gpus_per_worker", "max_restarts", "placement", "tenant_id",
	"namespace", "priority", "secrets",
	"address", "storage_path", "resume", "seed",
}

func (s search) request() (r jobs.Request, _ error) {
	for _, setting := range jobspec.Settings() {
		fixedSize := setting.Key == "min_workers" && s.MinWorkers == s.NumWorkers
		if !setting.Value(&s.Job).IsZero() && !slices.Contains(commandKeys, setting.Key) && !fixedSize {
			return r, fault.Inputf("%s is for a declared job, and this search runs a command", setting.Key)
		}
	}
	r = jobs.Request{
		Entrypoint: s.Command, Workers: s.NumWorkers, Resources: maps.Clone(s.ResourcesPerWorker),
		GPUs:      s.GPUsPerWorker,
		Placement: s.Placement, TenantID: s.TenantID, Namespace: s.Namespace, Priority: s.Priority,
		RuntimeEnv: jobs.RuntimeEnv{WorkingDir: s.WorkingDir}, Secrets: s.Secrets,
	}
	if s.UseGPU {
		r.GPUs = cmp.Or(r.GPUs, r.Resources[resource.GPU], 1)
	}
	if jobspec.IsGiven(&s.Job, &s.MaxRestarts) {
		r.MaxRestarts = new(max(s.MaxRestarts, 0))
	}
	return r, nil
}
