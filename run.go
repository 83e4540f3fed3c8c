package gyre

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/head"
	"github.com/gyre/gyre/proto"
)

// A follower turns the coordinator's messages into a caller's events and result.
type follower struct {
	log      *slog.Logger
	handlers []func(Event)
	first    *proto.Progress // at the run's first finished step
}

// run starts a private head, and runs one job on it.
func run(ctx context.Context, spec *proto.JobSpec, options []Option) (result Result, err error) {
	if !mainCalled.Load() {
		return Result{}, errors.New("gyre.Main was not called: call it first in main or TestMain, or each worker would run the whole program")
	}
	if ctx.Err() != nil {
		return Result{}, fmt.Errorf("%w before it began: %w", ErrStopped, ctx.Err())
	}
	f := &follower{log: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(f)
	}
	h, err := head.Start(f.log)
	if err != nil {
		return Result{}, err
	}
	defer func() {
		if closeErr := h.Close(); closeErr != nil && err != nil {
			err = errors.Join(err, closeErr)
		}
	}()
	end, err := f.submit(ctx, h.Control, h.Token, spec)
	if err != nil {
		return Result{}, fmt.Errorf("lost the coordinator at %s: %w", h.Control, err)
	}
	return f.result(ctx, end)
}

// submit gives a job to a coordinator, and follows it to its end.
func (f *follower) submit(ctx context.Context, address, token string, spec *proto.JobSpec) (*proto.End, error) {
	conn, err := grpc.NewClient(address, auth.DialOptions(token)...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	// The stream outlives ctx, to hear of the last checkpoint. The coordinator bounds that wait.
	stream, err := proto.NewControlClient(conn).Run(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	// When a Send fails, Recv has the reason.
	_ = stream.Send(&proto.ClientMessage{Message: &proto.ClientMessage_Submit{Submit: spec}})
	defer context.AfterFunc(ctx, func() {
		_ = stream.Send(&proto.ClientMessage{Message: &proto.ClientMessage_Stop{Stop: &proto.Stop{}}})
	})()
	for {
		message, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		if end := message.GetEnd(); end != nil {
			return end, nil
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
		return Event{Kind: kind, Step: p.GetStep(), TotalSteps: p.GetTotalSteps(), RowsPerSecond: f.rate(p)}
	}
	switch m := message.GetEvent().(type) {
	case *proto.JobEvent_Group:
		if f.first == nil {
			f.first = m.Group.GetProgress()
		}
		e := Event{Kind: EventGroup, Generation: m.Group.GetGeneration(), Step: m.Group.GetStep(), TotalSteps: m.Group.GetProgress().GetTotalSteps()}
		for _, pid := range m.Group.GetPids() {
			e.PIDs = append(e.PIDs, int(pid))
		}
		return e
	case *proto.JobEvent_Progress:
		return progress(EventProgress, m.Progress)
	case *proto.JobEvent_Report:
		e := progress(EventReport, m.Report.GetProgress())
		e.Epoch, e.Rows, e.Metrics = int(m.Report.GetEpoch()), m.Report.GetRows(), m.Report.GetMetrics()
		return e
	case *proto.JobEvent_Published:
		return Event{Kind: EventCheckpoint, Checkpoint: m.Published.GetPath(), Step: m.Published.GetStep()}
	case *proto.JobEvent_Output:
		return Event{Kind: EventOutput, Rank: int(m.Output.GetRank()), Message: string(m.Output.GetLine())}
	default:
		return Event{Kind: EventNote, Message: message.GetNote()}
	}
}

// rate is the rows a second between the run's first finished step and p.
func (f *follower) rate(p *proto.Progress) float64 {
	rows, elapsed := p.GetRows()-f.first.GetRows(), time.Duration(p.GetUnixNanos()-f.first.GetUnixNanos())
	if f.first == nil || rows <= 0 || elapsed <= 0 {
		return 0
	}
	return float64(rows) / elapsed.Seconds()
}

func (f *follower) logEvent(ctx context.Context, e Event) {
	switch e.Kind {
	case EventGroup:
		f.log.InfoContext(ctx, "group started", "generation", e.Generation, "step", e.Step, "pids", e.PIDs)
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

func (f *follower) result(ctx context.Context, end *proto.End) (Result, error) {
	at := end.GetProgress()
	r := Result{
		Steps: at.GetStep(), Epochs: int(end.GetEpochs()), Rows: at.GetRows(), RowsPerSecond: f.rate(at),
		Metrics: end.GetMetrics(), WeightsSHA256: end.GetWeightsSha256(),
		Checkpoint: end.GetLatestCheckpoint(), Best: end.GetBestCheckpoint(),
	}
	why := ctx.Err()
	if why == nil {
		why = errors.New("a worker got a signal")
	}
	switch outcome := end.GetOutcome(); {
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
