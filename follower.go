package gyre

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/proto"
)

// A follower turns the coordinator's messages into a caller's events and result.
type follower struct {
	log       *slog.Logger
	handlers  []func(Event)
	token     string
	stopAfter int64
	series    *Series

	job      string // its id, on a cluster
	accepted bool
	first    *proto.Progress // at the run's first finished step
}

func newFollower(job string, options []Option) *follower {
	f := &follower{job: job, log: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(f)
	}
	return f
}

func (f *follower) handle(ctx context.Context) func(*proto.JobEvent) {
	return func(message *proto.JobEvent) {
		if message.GetAccepted() != nil {
			if f.accepted = true; f.job == "" {
				return
			}
		}
		event := f.event(message)
		f.logEvent(ctx, event)
		for _, handle := range f.handlers {
			handle(event)
		}
	}
}

func (f *follower) event(message *proto.JobEvent) Event {
	progress := func(kind EventKind, p *proto.Progress) Event {
		return Event{Kind: kind, Step: p.GetStep(), TotalSteps: p.GetTotalSteps(), RowsPerSecond: f.rate(p), Elapsed: f.elapsed(p)}
	}
	switch m := message.GetEvent().(type) {
	case *proto.JobEvent_Accepted:
		return Event{Kind: EventAccepted, JobID: f.job}
	case *proto.JobEvent_Group:
		if f.first == nil {
			f.first = m.Group.GetProgress()
		}
		e := Event{Kind: EventGroup, Generation: m.Group.GetGeneration(), Step: m.Group.GetStep(), TotalSteps: m.Group.GetProgress().GetTotalSteps()}
		e.Nodes = m.Group.GetNodes()
		for _, pid := range m.Group.GetPids() {
			e.PIDs = append(e.PIDs, int(pid))
		}
		return e
	case *proto.JobEvent_Progress:
		return progress(EventProgress, m.Progress)
	case *proto.JobEvent_Report:
		e := progress(EventReport, m.Report.GetProgress())
		e.Report, e.Epoch, e.Rows, e.Metrics = int(m.Report.GetNumber()), int(m.Report.GetEpoch()), m.Report.GetRows(), m.Report.GetMetrics()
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
		f.log.InfoContext(ctx, "group started", "generation", e.Generation, "step", e.Step, "pids", e.PIDs, "nodes", e.Nodes)
	case EventProgress:
		f.log.DebugContext(ctx, "progress", "step", e.Step, "total_steps", e.TotalSteps, "rows_per_s", e.RowsPerSecond)
	case EventReport:
		f.log.InfoContext(ctx, "report", "epoch", e.Epoch, "step", e.Step, "rows", e.Rows, "metrics", e.Metrics)
	case EventCheckpoint:
		f.log.InfoContext(ctx, "checkpoint", "step", e.Step, "path", e.Checkpoint)
	case EventNote:
		f.log.InfoContext(ctx, "note", "text", e.Message)
	case EventOutput:
		f.log.InfoContext(ctx, "worker output", "rank", e.Rank, "line", e.Message)
	}
}

// result words how following a job ended. With no end and no error, the job is detached.
func (f *follower) result(ctx context.Context, end *proto.End, err error) (Result, error) {
	at := end.GetProgress()
	r := Result{
		Steps: at.GetStep(), Epochs: int(end.GetEpochs()), Reports: int(end.GetReports()), Rows: at.GetRows(), RowsPerSecond: f.rate(at),
		Metrics: end.GetMetrics(), WeightsSHA256: end.GetWeightsSha256(),
		Checkpoint: end.GetLatestCheckpoint(), Best: end.GetBestCheckpoint(), JobID: f.job,
	}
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
