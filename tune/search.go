package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/suggest"
	"github.com/gyre/gyre/internal/observe/leaderboard"
)

const (
	// resizeCheck is how often a search checks whether its cluster has changed in size.
	resizeCheck = 5 * time.Second
	// After maxSameErrors trials have failed with the same bad input, and none has trained, the whole search fails.
	maxSameErrors = 3
)

var errTimeUp = errors.New("the time is up")

// ErrTrialsFailed matches the error of a search in which too many trials failed, or none had the time to report.
var ErrTrialsFailed = errors.New("the trials failed")

type trialsError struct{ error }

func (e trialsError) Unwrap() error      { return e.error }
func (trialsError) Is(target error) bool { return target == ErrTrialsFailed }

// A search is the state of a running search. Only the goroutine of Run touches it.
type search struct {
	Config
	sampler   sampler
	scheduler scheduler
	runner    runner
	journal   *journal
	// reportedLast is set if only the last report of a trial has the metric.
	reportedLast bool

	trials []*trial
	// live has the cancel function of each trial that has a job. pruned marks the trials that the scheduler has stopped
	// early. interrupted marks those that were stopped otherwise, and are left for a resume.
	live                map[int]context.CancelFunc
	pruned, interrupted map[int]bool
	queued              map[int]bool // the trials that wait in a cluster's queue
	events              chan func() error

	measured bool    // a trial has reported the metric
	trained  bool    // one has taken a step
	errs     []error // of the trials that have failed in this process
	noSpace  error   // of the first trial that a full disk has failed
	unusable bool    // no trial can succeed, so there is nothing to keep
	complete bool
}

func newSearch(target Target, cfg Config) (s *search, err error) {
	s = &search{
		live: map[int]context.CancelFunc{}, pruned: map[int]bool{}, interrupted: map[int]bool{}, queued: map[int]bool{},
		events: make(chan func() error),
	}
	if s.Config, err = cfg.withDefaults(target.info()); err != nil {
		return nil, err
	}
	s.reportedLast = target.info().reportsLast(s.Metric)
	if s.sampler, err = newSampler(s.Config); err != nil {
		return nil, err
	}
	// From here on it counts all trials.
	s.Samples = s.sampler.points * cmp.Or(s.Samples, map[bool]int{false: 10, true: 1}[len(s.sampler.drawn) == 0])
	if s.Samples > maxTrials {
		return nil, fault.Inputf(
			"the search would have %d trials, since each of the samples tries the whole grid; the limit is %d",
			s.Samples, maxTrials)
	}
	s.scheduler = map[string]scheduler{
		"fifo": fifo{}, "median": median{grace: s.Grace, minPeers: s.MinPeers},
		"asha-stop": stoppingASHA{grace: s.Grace, reduction: s.Reduction},
		"asha":      asha{grace: s.Grace, reduction: s.Reduction, last: target.info().reports},
		"pbt":       pbt{interval: s.Interval, quantile: s.Quantile, sampler: s.sampler, mayChange: target.mayChange},
	}[s.Scheduler]
	if s.Scheduler == "pbt" && s.Samples < 2 {
		return nil, fault.Inputf("pbt needs a population of 2 or more (--samples)")
	}
	return s, s.sampler.validate(target.check)
}

// apply changes the state by an entry, which is new or from the journal.
func (s *search) apply(e entry) error {
	for _, next := range e.Trials {
		if next.ID == len(s.trials)+1 {
			s.trials = append(s.trials, new(trial))
		} else if next.ID < 1 || next.ID > len(s.trials) {
			return fmt.Errorf("there is no trial %d", next.ID)
		}
		for key, space := range s.Params {
			if !space.holds(next.Params[key]) {
				return fmt.Errorf("%s is outside its space", key)
			}
		}
		if next.State == Paused && next.Limit < 1 || next.Reports < 0 || next.Reports > maxReports || next.Limit < 0 ||
			next.Limit > maxCount {
			return errors.New("a count is out of range")
		}
		t := s.trials[next.ID-1]
		copied := next.Copies > t.Copies && next.Reports > 0
		next.scores, next.sums, next.reached = t.scores, t.sums, t.reached
		if *t = next; t.State == Paused {
			t.reached = t.Reports
		} else if copied {
			s.scoreReport(t)
		}
	}
	if e.Trials != nil {
		return nil
	} else if e.Trial < 1 || e.Trial > len(s.trials) || e.Report < 1 || e.Report > maxReports {
		return fmt.Errorf("there can be no report %d of trial %d; the limit is %d", e.Report, e.Trial, maxReports)
	}
	t, metrics := s.trials[e.Trial-1], map[string]float64{}
	maps.Copy(metrics, t.Metrics)
	maps.Copy(metrics, e.Metrics)
	t.before, t.Reports, t.Metrics = t.Reports, e.Report, metrics
	s.scoreReport(t)
	return nil
}

// scoreReport records the score of a trial's last report.
func (s *search) scoreReport(t *trial) {
	_, given := t.Metrics[s.Metric]
	s.measured = s.measured || given
	t.observe(t.Reports, leaderboard.Score(t.Metrics, s.Metric, s.Mode))
}

// commit applies an entry, appends it to the journal, and calls OnProgress.
func (s *search) commit(e entry) error {
	// Only a trial's new folder is worth an fsync: whatever else a power cut loses is found again in the checkpoints.
	durable := slices.ContainsFunc(e.Trials, func(t trial) bool {
		return t.ID <= len(s.trials) && t.Copies > s.trials[t.ID-1].Copies
	})
	if err := s.apply(e); err != nil {
		return err
	} else if err := write(s.journal, e, durable); err != nil {
		return err
	}
	for _, t := range e.Trials {
		s.notify(t.ID, Progress{})
	}
	if e.Trial > 0 {
		s.notify(e.Trial, Progress{})
	}
	return nil
}

func (s *search) notify(id int, p Progress) {
	if p.Waiting == "" {
		delete(s.queued, id)
	} else if s.queued[id] = true; len(s.queued) < len(s.live) {
		return
	}
	if p.Trial, p.Total, p.Metric, p.Mode = s.trials[id-1].Trial, max(s.Samples, len(s.trials)), s.Metric,
		s.Mode; s.OnProgress != nil {
		s.OnProgress(p)
	}
}

// run keeps the slots filled until nothing is left to do, and returns when no trial has a job.
func (s *search) run(parent context.Context) error {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	if s.TimeLimit > 0 {
		defer time.AfterFunc(s.TimeLimit, func() { end(errTimeUp) }).Stop()
	}
	for _, t := range s.trials {
		// The last release journaled a full disk as a failure.
		if t.State == Failed && (s.RetryFailed || fault.TellsOfFullDisk(t.Error)) {
			t.State, t.Error = Running, ""
		}
		s.notify(t.ID, Progress{Earlier: true})
	}
	resize := time.NewTicker(resizeCheck)
	defer resize.Stop()
	for slots := cmp.Or(s.MaxConcurrent, s.runner.slots(ctx)); ; {
		for more := true; more && len(s.live) < slots && ctx.Err() == nil; {
			var err error
			if more, err = s.startNext(ctx); err != nil {
				end(err)
			}
		}
		if len(s.live) == 0 {
			break
		}
		select {
		case handle := <-s.events:
			if err := handle(); err != nil {
				end(err)
			}
		case <-resize.C:
			if s.MaxConcurrent == 0 {
				limited, cancel := context.WithTimeout(ctx, resizeCheck)
				slots = s.runner.slots(limited)
				cancel()
			}
		}
	}
	switch why, disk := context.Cause(ctx), cmp.Or(s.noSpace, s.journal.err); {
	case disk != nil:
		return disk
	case why == nil:
		s.complete = len(s.interrupted) == 0
	case errors.Is(why, context.Cause(parent)):
		return fmt.Errorf("%w: %w", gyre.ErrStopped, parent.Err())
	case !errors.Is(why, errTimeUp):
		return why
	}
	return s.noResultError()
}

// noResultError returns the error of a search in which no trial has a score, or else nil.
func (s *search) noResultError() error {
	if slices.ContainsFunc(s.trials, func(t *trial) bool { return t.score() < math.Inf(1) }) {
		return nil
	} else if !s.complete {
		return trialsError{fmt.Errorf(
			"the search ran out of time, or its trials were stopped, before any had reported %s; resume it", s.Metric)}
	}
	first := errors.New(s.trials[0].Error)
	if len(s.errs) > 0 && !s.trained {
		first, s.unusable = s.errs[0], s.journal.fresh && errors.Is(s.errs[0], gyre.ErrBadInput)
	}
	if _, err := os.Stat(s.logPath(1)); err == nil && !s.unusable {
		first = fmt.Errorf("%w; see %s", first, s.logPath(1))
	}
	return trialsError{fmt.Errorf("every trial failed; the first: %w", first)}
}

// startNext launches a trial, or resumes paused ones. It reports whether there was anything to do.
func (s *search) startNext(ctx context.Context) (bool, error) {
	if i := slices.IndexFunc(s.trials, func(t *trial) bool {
		return t.State == Running && s.live[t.ID] == nil && !s.interrupted[t.ID]
	}); i >= 0 {
		return true, s.launch(ctx, *s.trials[i])
	}
	drawn := len(s.trials) >= s.Samples
	if promotions := s.scheduler.advance(s.trials, drawn && len(s.live)+len(s.interrupted) == 0); len(promotions) > 0 {
		return true, s.promote(ctx, promotions)
	} else if drawn {
		return false, nil
	}
	t := trial{
		Trial: Trial{ID: len(s.trials) + 1, State: Running, Params: s.sampler.draw(s.trials)},
		Limit: s.scheduler.firstLimit(),
	}
	if s.Scheduler == "pbt" {
		t.Schedule = []Stage{{0, t.ID, t.Params}}
	}
	if err := os.RemoveAll(s.folder(&t)); err != nil {
		// after a power cut, it may be of a trial that the journal has lost
		return false, err
	}
	return true, s.launch(ctx, t)
}

// promote resumes paused trials, all or none. A trial's old folder is removed only once the journal names its new one.
func (s *search) promote(ctx context.Context, promotions []promotion) error {
	var e entry
	var old []string
	for _, m := range promotions {
		t := *m.trial
		if t.State, t.Limit = Running, m.limit; m.source != nil {
			if m.source.Checkpoint == "" {
				return fault.Inputf("pbt copies checkpoints, and trial %d has saved none after %d reports", m.source.ID,
					m.source.Reports)
			}
			old = append(old, s.folder(&t))
			t.Copies, t.Params, t.Reports, t.Metrics = t.Copies+1, m.params, m.source.Reports, m.source.Metrics
			t.Schedule = append(slices.Clone(m.source.Schedule), Stage{t.Reports, t.ID, t.Params})
			if err := cmp.Or(os.RemoveAll(s.folder(&t)),
				s.runner.inherit(context.WithoutCancel(ctx), &t, m.source, s.folder(&t))); err != nil {
				return fmt.Errorf("copying the checkpoint of trial %d: %w", m.source.ID, err)
			}
		} else if t.Limit > 0 && t.Reports >= t.Limit { // a command may have run that far before it stopped
			t.State = Paused
		}
		e.Trials = append(e.Trials, t)
	}
	if err := s.commit(e); err != nil {
		return err
	}
	for _, folder := range old {
		_ = os.RemoveAll(folder)
	}
	return nil
}

// launch starts a trial's next job. The journal has the job's id first, so that a resumed search can find it.
func (s *search) launch(ctx context.Context, t trial) error {
	l := launch{folder: s.folder(&t), leftover: t.Open, labels: t.label(s.Config)}
	t.Launches++
	l.job = fmt.Sprintf("tune-%s-%d-%d", s.journal.ID, t.ID, t.Launches)
	t.Open = append(slices.Clone(t.Open), l.job)
	if err := s.commit(entry{Trials: []trial{t}}); err != nil {
		return err
	}
	log := &lazyFile{path: s.logPath(t.ID)}
	l.trial, l.log = t, log
	l.report = func(number int, metrics map[string]float64) {
		s.events <- func() error { return s.reported(s.trials[t.ID-1], number, metrics) }
	}
	l.settle = func() { s.events <- func() error { return nil } }
	l.waits = func(why string) {
		s.events <- func() error {
			s.notify(t.ID, Progress{Waiting: why})
			return nil
		}
	}
	l.pins = s.journal.Pins
	l.downloads = func(d gyre.Download) {
		s.events <- func() error {
			s.notify(t.ID, Progress{Download: &d})
			return nil
		}
	}
	own, cancel := context.WithCancel(ctx)
	s.live[t.ID] = cancel
	go func() {
		o := s.runner.run(own, l)
		log.close()
		s.events <- func() error { return s.ended(*s.trials[t.ID-1], o) }
	}()
	return nil
}

func (s *search) reported(t *trial, number int, metrics map[string]float64) error {
	_, hasFolds := metrics["cv_loss"]
	comesLater := s.reportedLast && !hasFolds
	if _, given := metrics[s.Metric]; !given && !s.measured && !comesLater {
		names := slices.Sorted(maps.Keys(metrics))
		s.unusable = s.journal.fresh
		return fault.Inputf("the metric %q is not reported: trial %d reports %s%s",
			s.Metric, t.ID, cmp.Or(strings.Join(names[:min(len(names), 50)], ", "), "none"),
			suggest.Hint(s.Metric, names))
	} else if number == t.Reports && maps.EqualFunc(t.Metrics, metrics, func(a, b float64) bool {
		return cmp.Compare(a, b) == 0
	}) {
		return nil
	}
	if err := s.commit(entry{Trial: t.ID, Report: number, Metrics: metrics}); err != nil {
		return err
	}
	if !s.pruned[t.ID] && s.scheduler.shouldPrune(t, s.trials) {
		s.pruned[t.ID] = true
		s.live[t.ID]()
	}
	return nil
}

// ended records how a trial's job ended.
func (s *search) ended(t trial, o outcome) error {
	s.live[t.ID]()
	delete(s.live, t.ID)
	if s.trained = s.trained || o.began || t.Reports > 0; o.diskFull() {
		s.noSpace = cmp.Or(s.noSpace, fmt.Errorf("trial %d met a full disk: %s", t.ID, o.err.Error()))
		return s.noSpace
	} else if o.clusterFailed() {
		return o.err
	}
	t.Open, t.JobID, t.Checkpoint = nil, cmp.Or(o.job, t.JobID), cmp.Or(o.checkpoint, t.Checkpoint)
	if o.checkpoint != "" {
		t.From, t.Base = o.job, o.saved
	}
	paused := t.Limit > 0 && t.Reports >= t.Limit
	switch {
	case o.err != nil:
	case !o.finished && !paused && !s.pruned[t.ID]: // with the whole search, or by a user of the cluster
		s.interrupted[t.ID] = true
		return s.commit(entry{Trials: []trial{t}})
	case t.Reports == 0 && o.finished:
		o.err = fault.Inputf("it ended with no report of %s", s.Metric)
	case t.Reports > 0 && math.IsInf(t.score(), 0):
		o.err = fmt.Errorf("%s is not a finite number", s.Metric)
	case o.finished:
		t.State = Finished
	case paused:
		t.State = Paused
	default:
		t.State = Stopped
	}
	if o.err != nil {
		t.State, t.Error, s.errs = Failed, strings.ToValidUTF8(fmt.Sprintf("%.2000s", o.err), "?"),
			append(s.errs, o.err)
	}
	if err := s.commit(entry{Trials: []trial{t}}); err != nil || o.err == nil {
		return err
	}
	return s.afterFailure(t.ID, o.err)
}

// afterFailure returns an error if a trial's failure should end the whole search.
func (s *search) afterFailure(id int, err error) error {
	differs := func(other error) bool { return other.Error() != err.Error() }
	if len(s.errs) >= maxSameErrors && !s.trained && !s.measured && errors.Is(err, gyre.ErrBadInput) &&
		!slices.ContainsFunc(s.errs, differs) {
		s.unusable = s.journal.fresh
		return err
	} else if s.MaxFailures != 0 && len(s.errs) > max(s.MaxFailures, 0) {
		return trialsError{fmt.Errorf("more trials have failed than the limit of %d; trial %d: %s",
			max(s.MaxFailures, 0), id, err.Error())}
	}
	return nil
}
