package coordinator

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/proto"
)

func (s service) Submit(ctx context.Context, spec *proto.JobSpec) (*proto.Empty, error) {
	v, entry := s.view(ctx), audit.Entry{Target: spec.GetId(), TargetTenant: spec.GetTenant()}
	err := v.Submit(ctx, spec)
	if _, unseen := v.Job(spec.GetId()); status.Code(err) == codes.AlreadyExists && unseen == nil {
		// the caller retried
		err = s.sync(ctx)
	}
	return new(proto.Empty), s.auditCall(ctx, entry, err)
}

func (s service) StopJob(ctx context.Context, id *proto.Name) (*proto.Empty, error) {
	_, err := s.view(ctx).Stop(ctx, id.GetName())
	return new(proto.Empty), s.auditCall(ctx, audit.Entry{Target: id.GetName()}, err)
}

// An eventCursor is a position in a job's events.
type eventCursor struct {
	last     uint64          // the number of the last stored event
	progress *proto.JobEvent // the latest progress, which is not stored, if it is newer than that
}

// cursor returns how far a job's events have been committed. The caller holds the lock.
func (s *Server) cursor(id string) *eventCursor {
	if s.cursors[id] == nil {
		s.cursors[id] = new(eventCursor)
	}
	return s.cursors[id]
}

func (c *eventCursor) advance(e *proto.JobEvent) {
	c.last = max(c.last, e.GetNumber())
	switch {
	case e.GetProgress() != nil || e.GetDownload() != nil:
		c.progress = e
	case e.GetGroup() != nil || e.GetReport() != nil || e.GetEnd() != nil:
		c.progress = nil
	}
}

func (s service) Follow(r *proto.FollowRequest, stream proto.Control_FollowServer) error {
	id, viewer := r.GetJob(), s.view(stream.Context()).Tenant
	var job core.JobRef
	var unknown error
	err := s.await(stream.Context(), func() bool {
		if job, unknown = s.core.Find(viewer, id); unknown == nil && !job.IsCommand() {
			s.followers++
			s.core.AddFollowers(id, 1)
		}
		return unknown == nil || !r.GetAwait()
	})
	if err := cmp.Or(err, toStatus(unknown)); err != nil {
		return err
	} else if job.IsCommand() {
		return status.Errorf(codes.InvalidArgument,
			"job %s is a command: `gyre job logs --follow` follows it, and `gyre job checkpoint` fetches what it saved",
			id)
	}
	defer s.decide(func(c *core.Core) {
		s.followers--
		c.AddFollowers(id, -1)
		s.wakeCommit()
	})
	if err := stream.SendHeader(nil); err != nil { // this tells a caller that reconnects that the head is back
		return err
	}
	return s.sendEvents(stream, job, eventCursor{last: r.GetAfter()})
}

// sendEvents sends a job's events until the caller closes the stream. It does not return at the job's end, so that a
// shutdown waits for the client to copy the checkpoints.
func (s *Server) sendEvents(stream proto.Control_FollowServer, job core.JobRef, sent eventCursor) error {
	for {
		committed, err := s.awaitEvents(stream.Context(), job, sent)
		if err != nil {
			return err
		}
		var events []*proto.JobEvent
		if committed.last > sent.last {
			if events, err = s.store.Events(job.ID, sent.last); err != nil {
				return err
			}
		} else if sent.progress = committed.progress; sent.progress != nil {
			events = append(events, sent.progress)
		}
		for _, e := range events {
			if e.GetNumber() > sent.last+1 {
				if err := stream.Send(gapNote(e.GetNumber()-sent.last-1, e.GetUnixMs())); err != nil {
					return err
				}
			}
			if err := stream.Send(e); err != nil {
				return err
			}
			sent.last = max(sent.last, e.GetNumber())
		}
	}
}

// awaitEvents waits until a job has events beyond a position, or is deleted.
func (s *Server) awaitEvents(
	ctx context.Context, job core.JobRef, sent eventCursor,
) (committed eventCursor, err error) {
	deleted := false
	err = s.await(ctx, func() bool {
		if now, _ := s.core.Find("", job.ID); now.Order != job.Order {
			deleted = true
			return true
		}
		committed = *s.cursor(job.ID)
		return committed.last > sent.last || committed.progress != sent.progress
	})
	if deleted {
		err = toStatus(core.NoSuchJob(job.ID))
	}
	return committed, err
}

// gapNote stands in for events that the store no longer has.
func gapNote(missing uint64, unixMs int64) *proto.JobEvent {
	lines := "1 line"
	if missing > 1 {
		lines = fmt.Sprintf("%d lines", missing)
	}
	note := lines + " of output or events had to be dropped here, for want of room on the head"
	return &proto.JobEvent{Event: &proto.JobEvent_Note{Note: note}, UnixMs: unixMs}
}
