package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/proto"
)

// tidyLimit bounds each of the last calls to a job's folder, so that a bucket that is down does not
// hold back the job's result.
const tidyLimit = 15 * time.Second

// A client is the submitter of a running job.
type client struct {
	events *mailbox[*proto.JobEvent]
	store  *checkpoint.Store // nil if the job keeps no checkpoints
}

// read hands each message of a stream to handle, in the background, and then calls closed. The
// stream, and so the reading, ends when its handler returns.
func read[T any](s *server, recv func() (T, error), handle func(T), closed func()) {
	s.readers.Go(func() {
		defer closed()
		for {
			message, err := recv()
			if err != nil {
				return
			}
			handle(message)
		}
	})
}

// Run implements proto.ControlServer.
func (s *server) Run(stream proto.Control_RunServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	// Any further message asks to stop, and is heard even while the folder is being claimed.
	wanted, stop := context.WithCancel(stream.Context())
	read(s, stream.Recv, func(*proto.ClientMessage) { stop() }, stop)

	spec := first.GetSubmit()
	store, err := admit(wanted, spec, func(note string) {
		_ = stream.Send(&proto.JobEvent{Event: &proto.JobEvent_Note{Note: note}}) // a later Send fails too
	})
	if err != nil {
		end := &proto.End{Outcome: proto.Outcome_OUTCOME_FAILED, Error: err.Error()}
		if errors.Is(err, context.Canceled) {
			end = &proto.End{Outcome: proto.Outcome_OUTCOME_CANCELED}
		} else if errors.Is(err, fault.ErrInput) {
			end.Outcome = proto.Outcome_OUTCOME_BAD_INPUT
		}
		return stream.Send(&proto.JobEvent{Event: &proto.JobEvent_End{End: end}})
	}

	var id uint64
	me := &client{events: newMailbox[*proto.JobEvent](), store: store}
	s.decide(func(c *core) {
		id = c.submit(spec)
		s.clients[id] = me
	})
	defer s.decide(func(*core) { delete(s.clients, id) })
	defer s.closeStore(store)
	s.readers.Go(func() {
		<-wanted.Done()
		s.decide(func(c *core) { c.stop(id) })
	})

	errEnded := errors.New("the job has ended")
	published := ""
	err = me.events.deliver(stream.Context(), func(e *proto.JobEvent) error {
		published = cmp.Or(e.GetPublished().GetPath(), published)
		end := e.GetEnd()
		if end == nil {
			return stream.Send(e)
		}
		if store != nil {
			end.LatestCheckpoint, end.BestCheckpoint = lookUp(stream.Context(), spec.GetStoragePath())
			end.LatestCheckpoint = cmp.Or(end.GetLatestCheckpoint(), published)
			s.closeStore(store) // first, since the client may resume at once
		}
		return errors.Join(stream.Send(e), errEnded)
	})
	if errors.Is(err, errEnded) {
		return nil
	}
	return err
}

// admit checks a job, and claims its folder if it has one.
func admit(ctx context.Context, spec *proto.JobSpec, notify func(string)) (*checkpoint.Store, error) {
	if n := spec.GetWorkers(); n < 1 || n > protocol.MaxWorkers {
		return nil, fault.Inputf("a job has 1 to %d workers, not %d", protocol.MaxWorkers, n)
	}
	if spec.GetStoragePath() == "" {
		return nil, nil
	}
	return checkpoint.Open(ctx, spec.GetStoragePath(), checkpoint.Options{Resume: spec.GetResume(), Keep: int(spec.GetKeep()), Notify: notify})
}

// lookUp returns a folder's latest and best checkpoints. Each is empty if none can be found.
func lookUp(ctx context.Context, path string) (latest, best string) {
	ctx, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	if latest, _ = checkpoint.Latest(ctx, path); latest != "" {
		best, _ = checkpoint.Best(ctx, path)
	}
	return latest, best
}

func (s *server) closeStore(store *checkpoint.Store) {
	if store == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), tidyLimit)
	defer cancel()
	if err := store.Close(ctx); err != nil {
		s.log.Warn("could not tidy a run's folder", "error", err)
	}
}

// Attach implements proto.ControlServer.
func (s *server) Attach(stream proto.Control_AttachServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	name, commands := first.GetHello(), newMailbox[*proto.NodeCommand]()
	taken := false
	s.decide(func(c *core) {
		if taken = s.nodes[name] != nil; !taken {
			s.nodes[name] = commands
			c.setAttached(name, true)
		}
	})
	if taken {
		return status.Errorf(codes.AlreadyExists, "a node named %q is attached already", name)
	}
	defer s.decide(func(c *core) {
		delete(s.nodes, name)
		c.setAttached(name, false)
	})

	ctx, cancel := context.WithCancel(stream.Context())
	read(s, stream.Recv, func(m *proto.NodeMessage) {
		s.decide(func(c *core) {
			if exit := m.GetExit(); exit != nil {
				c.exited(exit)
			} else {
				c.output(m.GetOutput())
			}
		})
	}, cancel)
	return commands.deliver(ctx, stream.Send)
}

// Work implements proto.ControlServer.
func (s *server) Work(stream proto.Control_WorkServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	id, commands := first.GetHello().GetWorker(), newMailbox[*proto.WorkerCommand]()
	wanted := false
	s.decide(func(c *core) {
		if wanted = c.hello(first.GetHello()); wanted {
			s.workers[id] = commands
		}
	})
	if !wanted {
		return status.Errorf(codes.NotFound, "no worker %d is expected", id)
	}
	// A closed stream says nothing of why. The worker's node will, or else its silence.
	defer s.decide(func(*core) { delete(s.workers, id) })

	ctx, cancel := context.WithCancel(stream.Context())
	read(s, stream.Recv, func(m *proto.WorkerMessage) { s.decide(func(c *core) { c.heard(id, m) }) }, cancel)
	return commands.deliver(ctx, stream.Send)
}

// Publish implements proto.ControlServer.
func (s *server) Publish(ctx context.Context, r *proto.PublishRequest) (*proto.PublishResponse, error) {
	var id uint64
	var allowed bool
	var store *checkpoint.Store
	s.decide(func(c *core) {
		if id, allowed = c.mayPublish(r.GetWorker(), r.GetGeneration()); allowed && s.clients[id] != nil {
			store = s.clients[id].store
		}
	})
	var what *proto.Published
	if allowed {
		defer s.decide(func(c *core) { c.published(id, what) })
	}
	if store == nil {
		return nil, status.Errorf(codes.FailedPrecondition, "generation %d may not publish a checkpoint", r.GetGeneration())
	}
	// This waits for the disk or the network, so it is outside the lock. It goes on if the worker
	// dies, since a request that is abandoned may still take effect later.
	path, err := store.Publish(context.WithoutCancel(ctx), r.GetStaged())
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	what = &proto.Published{Path: path, Step: r.GetStep()}
	return &proto.PublishResponse{}, nil
}
