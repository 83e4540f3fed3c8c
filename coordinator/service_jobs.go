package coordinator

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/internal/resource"
	"github.com/gyre/gyre/proto"
)

// service keeps the gRPC methods out of Server's API.
type service struct {
	proto.UnimplementedControlServer
	*Server
}

var jobID = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)

// A feed is what a job's followers can be sent.
type feed struct {
	last     uint64          // the number of the last stored event
	progress *proto.JobEvent // if it is newer than those
}

func (s *Server) feed(id string) *feed {
	if s.feeds[id] == nil {
		s.feeds[id] = new(feed)
	}
	return s.feeds[id]
}

func (f *feed) add(e *proto.JobEvent) {
	switch f.last = max(f.last, e.GetNumber()); {
	case e.GetProgress() != nil:
		f.progress = e
	case e.GetGroup() != nil || e.GetReport() != nil || e.GetEnd() != nil:
		f.progress = nil
	}
}

func (s service) Submit(ctx context.Context, spec *proto.JobSpec) (*proto.Empty, error) {
	if err := s.check(spec); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	var err error
	var needed []string
	s.decide(func(c *core) {
		err = c.submit(spec)
		for _, j := range c.jobs {
			needed = append(needed, filesOf(j.spec)...)
		}
	})
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	s.cfg.Files.Sweep(needed)
	return new(proto.Empty), s.sync(ctx)
}

func filesOf(spec *proto.JobSpec) []string {
	return slices.DeleteFunc(append([]string{spec.GetProgram(), spec.GetSeed()}, spec.GetFiles()...), func(name string) bool { return name == "" })
}

func (s *Server) check(spec *proto.JobSpec) (err error) {
	switch least, most := spec.GetMinWorkers(), spec.GetWorkers(); {
	case !jobID.MatchString(spec.GetId()):
		return fmt.Errorf("%q cannot be a job's id", spec.GetId())
	case least < 1 || least > most || most > protocol.MaxWorkers:
		return fmt.Errorf("a job has 1 to %d workers, not %d to %d", protocol.MaxWorkers, least, most)
	case spec.GetSeed() != "" && (s.cfg.Dir == "" || spec.GetStoragePath() != ""):
		return fmt.Errorf("only a folder of the head's own can be seeded")
	}
	for _, name := range filesOf(spec) {
		if !s.cfg.Files.Use(name) {
			return fmt.Errorf("the file %q has not been uploaded", name)
		}
	}
	spec.Resources, err = resource.Clean(spec.GetResources())
	return err
}

func noSuchJob(id string) error {
	return status.Errorf(codes.NotFound, "there is no job %q; gyre status lists the jobs", id)
}

func (s service) StopJob(ctx context.Context, id *proto.Name) (*proto.Empty, error) {
	known := false
	s.decide(func(c *core) {
		known = c.find(id.GetName()) != nil
		c.stop(id.GetName(), "it was asked to stop")
	})
	if !known {
		return nil, noSuchJob(id.GetName())
	}
	return new(proto.Empty), s.sync(ctx)
}

func (s service) Follow(r *proto.FollowRequest, stream proto.Control_FollowServer) error {
	ctx, id, known := stream.Context(), r.GetJob(), false
	err := s.await(ctx, func() bool {
		if known = s.core.find(id) != nil; known {
			s.followers++
			s.core.follow(id, 1)
		}
		return known || !r.GetAwait()
	})
	if err != nil {
		return err
	} else if !known {
		return noSuchJob(id)
	}
	defer s.decide(func(c *core) {
		s.followers--
		c.follow(id, -1)
		s.rouse()
	})
	if err := stream.SendHeader(nil); err != nil { // which tells the caller that the head is back
		return err
	}

	// After the end this goes on waiting, so that a shutdown waits for the client's copy of the checkpoints.
	var now, sent feed
	for sent.last = r.GetAfter(); ; {
		err := s.await(ctx, func() bool {
			if known = s.core.find(id) != nil; known {
				now = *s.feed(id)
			}
			return !known || now.last > sent.last || now.progress != sent.progress
		})
		if err != nil {
			return err
		} else if !known {
			return noSuchJob(id)
		}
		var events []*proto.JobEvent
		if now.last > sent.last {
			if events, err = s.journal.events(id, sent.last); err != nil {
				return err
			}
		} else if sent.progress = now.progress; now.progress != nil {
			events = append(events, now.progress)
		}
		for _, e := range events {
			if err := stream.Send(e); err != nil {
				return err
			}
			sent.last = max(sent.last, e.GetNumber())
		}
	}
}
