package coordinator

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/proto"
)

// An attendant is the client that answers the questions of a command's processes. The head stores neither a question
// nor a reply: a worker asks again until it has one.
type attendant struct {
	questions chan *proto.Question
	gone      chan struct{}
	waiting   sync.Map // of a chan *proto.Reply, by questionID
}

type questionID struct{ worker, number uint64 }

var errUnattended = status.Error(codes.Unavailable, "no client attends the job")

func (s service) Attend(stream proto.Control_AttendServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	id, viewer := first.GetJob(), s.view(stream.Context()).Tenant
	a := &attendant{questions: make(chan *proto.Question), gone: make(chan struct{})}
	if err := s.try(func(c *core.Core) error {
		_, err := c.Find(viewer, id)
		if err == nil {
			s.attendants[id] = a
			c.AddFollowers(id, 1)
		}
		return err
	}); err != nil {
		return err
	}
	defer s.decide(func(c *core.Core) {
		if c.AddFollowers(id, -1); s.attendants[id] == a {
			delete(s.attendants, id)
		}
	})
	go a.receive(stream)
	for {
		select {
		case q := <-a.questions:
			if err := stream.Send(q); err != nil {
				return err
			}
		case <-a.gone:
			return nil
		}
	}
}

// receive hands out the client's replies until its stream ends.
func (a *attendant) receive(stream proto.Control_AttendServer) {
	defer close(a.gone)
	for {
		reply, err := stream.Recv()
		if err != nil {
			return
		}
		if waiter, found := a.waiting.LoadAndDelete(questionID{reply.GetWorker(), reply.GetNumber()}); found {
			waiter.(chan *proto.Reply) <- reply
		}
	}
}

func (s service) Ask(ctx context.Context, q *proto.Question) (*proto.Reply, error) {
	var a *attendant
	if err := s.try(func(c *core.Core) error {
		by, err := c.Publisher(q.GetWorker(), q.GetGeneration())
		a, q.Rank, q.Checkpoint = s.attendants[by.Job], int32(by.Rank), by.Previous
		return err
	}); err != nil {
		return nil, err
	} else if a == nil {
		return nil, errUnattended
	}
	id, replied := questionID{q.GetWorker(), q.GetNumber()}, make(chan *proto.Reply, 1)
	a.waiting.Store(id, replied)
	defer a.waiting.CompareAndDelete(id, replied)
	for unsent := a.questions; ; unsent = nil {
		select {
		case unsent <- q:
		case reply := <-replied:
			return reply, nil
		case <-a.gone:
			return nil, errUnattended
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}
