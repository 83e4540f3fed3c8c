// Package tune runs hyperparameter searches, as Ray Tune does: random, grid and TPE search, with the ASHA, median
// stopping and PBT schedulers.
//
// [Run] tries values of some parameters on a [Target], which is a declared [Job], a registered [Function] or a
// [Command]. Each trial is an ordinary job, unless a [Callback] runs it. A search keeps a journal in its folder, so it
// can be killed at any moment and resumed.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/observe/leaderboard"
	"github.com/gyre/gyre/internal/sys/storage"
)

const (
	maxTrials = 10_000
	maxCount  = 1 << 30
	// maxReports bounds the reports of one trial.
	maxReports = 10_000_000
)

// Config describes a search. Params and StoragePath are needed, and Metric unless the target is a declared job.
type Config struct {
	// Params has the search space of each key. A key with dots names a part of a setting, as in "layers.0.out".
	Params map[string]Space
	// Samples is the number of trials for each point of the grid. It is by default 10 or, if there are only grids, 1.
	Samples int
	// Search is "random" (the default), "grid" to try all values of every space, or "tpe".
	Search string
	Seed   uint64

	// Metric ranks the trials, by their last report or, if the job has Patience or a Monitor, by their best epoch. For
	// a declared job the default is the metric that it monitors, on its validation data or its folds, or the training
	// loss if it has neither.
	Metric string
	// Mode is "min" or "max". It is needed unless the metric is a known one, such as val_loss, accuracy or mean_reward.
	Mode string

	// Scheduler is "fifo" (the default), "asha", "asha-stop", "median" or "pbt". Its lengths count reports. Where
	// "asha" pauses every trial at a rung and resumes the best, "asha-stop" lets a trial go on or stops it for good, and
	// so needs no checkpoints.
	Scheduler string
	// Grace is the grace period of "asha" or "median": every trial trains at least this long. The default is a ninth of
	// a declared job's epochs, or 1.
	Grace int
	// Reduction is the reduction factor of "asha": one in this many trials is promoted, and trains this many times as
	// long. The default is 3.
	Reduction int
	// Interval is the perturbation interval of "pbt". The default is a tenth of a declared job's epochs, or 1.
	Interval int
	// Quantile is the share of the population that "pbt" replaces at each interval, up to 0.5. The default is 0.25.
	Quantile float64
	// MinPeers is how many other trials must have come as far, for "median" to stop a trial. The default is 3.
	MinPeers int

	// MaxConcurrent limits the trials that run at once. By default they fill the machine or the cluster.
	MaxConcurrent int
	// MaxFailures fails the search once more trials than this have failed. 0 means no limit, and a negative number
	// allows no failure.
	MaxFailures int
	// TimeLimit, unless it is 0, ends the search after this long. The trials save and stop, and the result is the best
	// so far.
	TimeLimit time.Duration

	// StoragePath is the search's folder, on this machine. It is by default the target's own.
	StoragePath string
	// Resume continues the search in that folder, if there is one. Only the three limits above may change, and Samples
	// may grow.
	Resume bool
	// RetryFailed makes a resumed search go on with its failed trials too.
	RetryFailed bool
	// Token is the cluster's token, as for gyre.WithToken.
	Token string

	// OnProgress, if it is set, is called on Run's goroutine whenever a trial has changed.
	OnProgress func(Progress)
}

// Progress describes a change in a trial.
type Progress struct {
	Trial Trial
	// Total is the number of trials in the search. Metric and Mode are the search's, with defaults filled in.
	Total        int
	Metric, Mode string
	// Earlier is set for the trials that a resumed search already had.
	Earlier bool
	// Waiting is set if all trials wait in a cluster's queue, and says why this one does.
	Waiting string
	// Download is set while the trial's workers download its first weights.
	Download *gyre.Download
}

// A Result is what a search found.
type Result struct {
	Metric string `json:"metric"`
	Mode   string `json:"mode"`
	// Complete is false if trials are left for a resume.
	Complete bool `json:"complete"`
	// Best is the first of Trials, or nil if none has a value.
	Best *Trial `json:"best"`
	// Trials are ranked, with the failed ones last.
	Trials []Trial `json:"trials"`
}

// Run runs a search. It writes results.csv, results.json and the best trial's checkpoint, named "best", to the folder.
// When ctx ends, the trials save and stop, and the error wraps gyre.ErrStopped. The result is set even with an error.
func Run(ctx context.Context, target Target, cfg Config) (_ Result, err error) {
	s, err := newSearch(target, cfg)
	if err != nil {
		return Result{}, err
	}
	if s.runner, err = target.open(ctx, s.Config); err != nil {
		return Result{}, err
	}
	defer s.runner.close()
	if err := s.openJournal(ctx, target.info()); err != nil {
		return Result{}, err
	}
	defer s.journal.close()
	if err = s.run(ctx); s.unusable {
		s.discard()
		return Result{}, err
	}
	result, saveErr := s.writeResults(context.WithoutCancel(ctx))
	if err = errors.Join(err, saveErr); err != nil && (s.noSpace != nil || fault.TellsOfFullDisk(err.Error())) {
		err = fmt.Errorf("%w; free some space, and resume the search (--resume)", err)
	}
	return result, err
}

// Check returns what Run would refuse before it looks at the folder or the cluster.
func Check(target Target, cfg Config) error {
	_, err := newSearch(target, cfg)
	return err
}

// withDefaults checks a config, and fills in its defaults.
func (c Config) withDefaults(target targetInfo) (Config, error) {
	c.StoragePath, c.Resume = cmp.Or(c.StoragePath, target.folder), c.Resume || target.resume
	if target.holdsOut && !slices.ContainsFunc(slices.Collect(maps.Keys(c.Params)), func(key string) bool {
		return jobKey(key) == "epochs"
	}) {
		target.metric = "val_" + target.monitored
	}
	c.Search, c.Scheduler, c.Metric = cmp.Or(c.Search, "random"), cmp.Or(c.Scheduler, "fifo"),
		cmp.Or(c.Metric, target.metric)
	c.Mode = cmp.Or(c.Mode, leaderboard.ModeOf(c.Metric))
	if err := c.check(); err != nil {
		return c, err
	} else if target.reportsLast(c.Metric) && c.Scheduler != "fifo" {
		return c, fault.Inputf("a trial reports %s only at its end, so the scheduler %s cannot compare trials early; "+
			"use fifo, or validation data in place of folds", c.Metric, c.Scheduler)
	}
	c.Reduction, c.Interval = cmp.Or(c.Reduction, 3), cmp.Or(c.Interval, max(1, target.reports/10))
	c.Quantile, c.MinPeers = cmp.Or(c.Quantile, 0.25), cmp.Or(c.MinPeers, 3)
	c.Grace = cmp.Or(c.Grace, max(1, int(float64(target.reports)/math.Pow(float64(c.Reduction), 2))))
	return c, nil
}

func (c Config) check() error {
	switch {
	case len(c.Params) == 0:
		return fault.Inputf(
			"there is nothing to search: give a parameter, as in --param learning_rate=loguniform:1e-4,1e-1")
	case c.Metric == "":
		return fault.Inputf("name the metric to compare the trials by (--metric)")
	case c.Mode == "":
		return fault.Inputf(
			"nothing says whether a lower or a higher %.100s is better: give mode (--mode min or --mode max)", c.Metric)
	case c.StoragePath == "" || storage.IsURL(c.StoragePath):
		return fault.Inputf("a search needs a folder on this machine: give storage_path (--out)")
	case c.TimeLimit < 0:
		return fault.Inputf("time_limit is %v; it must be positive", c.TimeLimit)
	case c.Reduction == 1:
		return fault.Inputf("reduction is 1; it must be 2 or more")
	case !(c.Quantile >= 0 && c.Quantile <= 0.5):
		return fault.Inputf("the quantile is %v; it must be up to 0.5", c.Quantile)
	case c.Search == "tpe" && c.Scheduler == "pbt":
		return fault.Inputf(
			"pbt draws its whole population at the start, so tpe has nothing to learn from; use search random")
	}
	oneOf := func(key, value string, choices ...string) error {
		if slices.Contains(choices, value) {
			return nil
		}
		return fault.Inputf("%s is %q, which is not one of %q%s", key, value, choices, suggest.Hint(value, choices))
	}
	count := func(key string, n, most int, schedulers ...string) error {
		if n < 0 || n > most {
			return fault.Inputf("%s is %d; it must be from 1 to %d", key, n, most)
		} else if n > 0 && schedulers != nil && !slices.Contains(schedulers, c.Scheduler) {
			return fault.Inputf("%s is for the scheduler %s, and this is %s", key, strings.Join(schedulers, " or "),
				c.Scheduler)
		}
		return nil
	}
	return cmp.Or(
		oneOf("search", c.Search, "random", "grid", "tpe"),
		oneOf("scheduler", c.Scheduler, "fifo", "asha", "asha-stop", "median", "pbt"),
		oneOf("mode", c.Mode, "min", "max"),
		count("samples", c.Samples, maxTrials),
		count("max_concurrent", c.MaxConcurrent, maxTrials),
		count("grace", c.Grace, maxCount, "asha", "asha-stop", "median"),
		count("min_peers", c.MinPeers, maxTrials, "median"),
		count("reduction", c.Reduction, 1000, "asha", "asha-stop"),
		count("interval", c.Interval, maxCount, "pbt"),
	)
}
