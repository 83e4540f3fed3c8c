package gyre

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/launch"
	"github.com/gyre/gyre/internal/observe/runlog"
	"github.com/gyre/gyre/internal/observe/steptime"
	"github.com/gyre/gyre/internal/observe/tracker"
	"github.com/gyre/gyre/proto"
)

// A follower turns the coordinator's messages into a caller's events and result.
type follower struct {
	log       *slog.Logger
	handlers  []func(Event)
	token     string
	stopAfter int64
	params    map[string]string
	series    *Series
	profile   bool
	trackers  []*tracker.Tracker[Event]
	refusal   error // of an option

	job      string // its id, on a cluster
	accepted bool
	first    *proto.Progress // at the run's first finished step
	sampler  runlog.Sampler
}

func newFollower(job string, options []Option) *follower {
	f := &follower{job: job, params: map[string]string{}, log: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(f)
	}
	return f
}

// client describes the caller to package launch.
func (f *follower) client(ctx context.Context) launch.Client {
	c := launch.Client{Token: f.token, Log: f.log, Handle: f.handle(ctx)}
	if f.series != nil {
		c.Heads = &f.series.heads
	}
	return c
}

func (f *follower) handle(ctx context.Context) func(*proto.JobEvent) {
	return func(message *proto.JobEvent) {
		if message.GetTrace() != nil {
			return
		}
		event := f.event(message)
		if event.Time = time.Now(); message.GetUnixMs() != 0 {
			event.Time = time.UnixMilli(message.GetUnixMs())
		}
		switch _, sample := f.sampler.Take(message); {
		case event.Kind == EventStart:
			if f.accepted = true; f.job != "" {
				f.emit(ctx, Event{Kind: EventAccepted, Time: event.Time, JobID: f.job})
			}
		case event.Kind == EventProgress:
			event.Metrics = sample
		case len(sample) > 0: // reports come so often that they take the place of progress
			e := f.progress(EventProgress, message.GetReport().GetProgress())
			e.Time, e.Metrics = event.Time, sample
			f.emit(ctx, e)
		}
		f.emit(ctx, event)
	}
}

func (f *follower) emit(ctx context.Context, e Event) {
	for _, t := range f.trackers {
		own := e
		own.Metrics = maps.Clone(e.Metrics) // a handler may change it
		f.tell(ctx, t.Add(own, false))
	}
	f.show(ctx, e)
}

func (f *follower) show(ctx context.Context, e Event) {
	f.logEvent(ctx, e)
	for _, handle := range f.handlers {
		handle(e)
	}
}

// tell shows a note, unless it is empty.
func (f *follower) tell(ctx context.Context, note string) {
	if note != "" {
		f.show(ctx, Event{Kind: EventNote, Time: time.Now(), Message: note})
	}
}

// finish tells of the end, if there is one, and closes the trackers.
func (f *follower) finish(ctx context.Context, end *proto.End, r Result) {
	e := Event{
		Kind: EventEnd, Time: time.Now(), Status: runlog.Status(end), Step: r.Steps, Checkpoint: r.Checkpoint,
		Message: r.Verdict,
	}
	ended := f.accepted && end != nil
	for _, t := range f.trackers {
		if ended {
			t.Add(e, true)
		}
		f.tell(ctx, t.Close())
	}
	if ended {
		f.show(ctx, e)
	}
}

func (f *follower) progress(kind EventKind, p *proto.Progress) Event {
	return Event{
		Kind: kind, Step: p.GetStep(), TotalSteps: p.GetTotalSteps(), RowsPerSecond: f.rate(p), Elapsed: f.elapsed(p),
	}
}

func (f *follower) event(message *proto.JobEvent) Event {
	switch m := message.GetEvent().(type) {
	case *proto.JobEvent_Accepted:
		return Event{
			Kind: EventStart, JobID: m.Accepted.GetId(), Message: m.Accepted.GetTitle(),
			Params: maps.Clone(m.Accepted.GetParams()),
		}
	case *proto.JobEvent_Group:
		if f.first == nil {
			f.first = m.Group.GetProgress()
		}
		e := Event{
			Kind: EventGroup, Generation: m.Group.GetGeneration(), Step: m.Group.GetStep(),
			TotalSteps: m.Group.GetProgress().GetTotalSteps(),
		}
		e.Nodes = m.Group.GetNodes()
		for _, pid := range m.Group.GetPids() {
			e.PIDs = append(e.PIDs, int(pid))
		}
		return e
	case *proto.JobEvent_Progress:
		return f.progress(EventProgress, m.Progress)
	case *proto.JobEvent_Download:
		d := m.Download
		return Event{Kind: EventDownload, Download: Download{
			Model: d.GetModel(), Done: d.GetDone(), Total: d.GetTotal(), Ended: d.GetEnded(),
		}}
	case *proto.JobEvent_Report:
		e := f.progress(EventReport, m.Report.GetProgress())
		e.Report, e.Epoch, e.Rows, e.Metrics = int(m.Report.GetNumber()), int(m.Report.GetEpoch()), m.Report.GetRows(),
			maps.Clone(m.Report.GetMetrics())
		return e
	case *proto.JobEvent_Published:
		return Event{Kind: EventCheckpoint, Checkpoint: m.Published.GetPath(), Step: m.Published.GetStep()}
	case *proto.JobEvent_Output:
		return Event{Kind: EventOutput, Rank: int(m.Output.GetRank()), Message: string(m.Output.GetLine())}
	default:
		return Event{Kind: EventNote, Message: message.GetNote()}
	}
}

func (f *follower) elapsed(p *proto.Progress) time.Duration {
	if f.first == nil {
		return 0
	}
	return max(0, time.Duration(p.GetUnixNanos()-f.first.GetUnixNanos()))
}

// rate is the rows a second between the run's first finished step and p.
func (f *follower) rate(p *proto.Progress) float64 {
	rows, elapsed := p.GetRows()-f.first.GetRows(), f.elapsed(p)
	if rows <= 0 || elapsed <= 0 {
		return 0
	}
	return float64(rows) / elapsed.Seconds()
}

func (f *follower) logEvent(ctx context.Context, e Event) {
	switch e.Kind {
	case EventAccepted:
		f.log.InfoContext(ctx, "job accepted", "id", e.JobID)
	case EventGroup:
		f.log.InfoContext(ctx, "group started", "generation", e.Generation, "step", e.Step, "pids", e.PIDs, "nodes",
			e.Nodes)
	case EventProgress:
		f.log.DebugContext(ctx, "progress", "step", e.Step, "total_steps", e.TotalSteps, "rows_per_s", e.RowsPerSecond)
	case EventDownload:
		f.log.DebugContext(
			ctx,
			"download",
			"model",
			e.Download.Model,
			"done",
			e.Download.Done,
			"total",
			e.Download.Total,
		)
	case EventReport:
		f.log.InfoContext(ctx, "report", "epoch", e.Epoch, "step", e.Step, "rows", e.Rows, "metrics", e.Metrics)
	case EventCheckpoint:
		f.log.InfoContext(ctx, "checkpoint", "step", e.Step, "path", e.Checkpoint)
	case EventNote:
		f.log.InfoContext(ctx, "note", "text", e.Message)
	case EventOutput:
		f.log.InfoContext(ctx, "worker output", "rank", e.Rank, "line", e.Message)
	case EventEnd:
		f.log.InfoContext(ctx, "end", "status", e.Status, "step", e.Step, "verdict", e.Message)
	}
}

// result words how following a job ended. With no end and no error, the job is detached.
func (f *follower) result(ctx context.Context, end *proto.End, err error) (Result, error) {
	at := end.GetProgress()
	r := Result{
		Steps: at.GetStep(), Epochs: int(end.GetEpochs()), Reports: int(end.GetReports()), Rows: at.GetRows(),
		RowsPerSecond: f.rate(at),
		Metrics:       end.GetMetrics(), WeightsSHA256: end.GetWeightsSha256(),
		Checkpoint: end.GetLatestCheckpoint(), Latest: end.GetLatestCheckpoint(), Best: end.GetBestCheckpoint(),
		JobID: f.job, Verdict: steptime.Verdict(end.GetSplits()),
	}
	if chosen := end.GetChosen(); chosen != nil {
		r.Checkpoint, r.Metrics, r.WeightsSHA256 = chosen.GetCheckpoint(), chosen.GetMetrics(),
			chosen.GetWeightsSha256()
	}
	f.finish(ctx, end, r)
	why := cmp.Or(ctx.Err(), errors.New(end.GetStopReason()))
	switch outcome := end.GetOutcome(); {
	case err != nil || end == nil:
		return r, err
	case outcome == proto.Outcome_OUTCOME_FINISHED:
		return r, nil
	case outcome == proto.Outcome_OUTCOME_STOPPED:
		return r, fmt.Errorf("%w after step %d: %w", ErrStopped, r.Steps, why)
	case outcome == proto.Outcome_OUTCOME_CANCELED && end.GetError() == "":
		return r, fmt.Errorf("%w before its first step: %w", ErrStopped, why)
	case outcome == proto.Outcome_OUTCOME_CANCELED:
		return r, fmt.Errorf("%w: %s: %w", ErrStopped, end.GetError(), why)
	case outcome == proto.Outcome_OUTCOME_BAD_INPUT:
		return r, fault.Input(errors.New(end.GetError()))
	case end.GetStack() != "":
		return r, &PanicError{Message: end.GetError(), Stack: end.GetStack()}
	default:
		return r, errors.New(end.GetError())
	}
}
