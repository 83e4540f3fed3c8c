package headconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/gyre/gyre/internal/cluster/mailbox"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/proto"
)

// maxReplayBytes bounds the reports that a worker keeps in case the head has missed them.
const maxReplayBytes = 4 << 20

// A Stream is a worker's gRPC stream to the coordinator, which reconnects after a break. Sending never blocks, so
// training continues while the head is unreachable. Each new connection first replays what the last may have dropped.
type Stream struct {
	Conn   *protocol.Conn
	Worker uint64      // the worker's id
	Mask   secret.Mask // of its job's secrets

	out *mailbox.Mailbox[*proto.WorkerMessage]

	mu                        sync.Mutex
	reports                   []*proto.WorkerMessage // the most recent ones
	reportBytes               int
	welcomed                  bool // the current connection has been accepted
	firstStep, signalled, end *proto.WorkerMessage
}

var errDismissed = errors.New("dismissed")

// Dial prepares the stream of the worker that boot describes. [Stream.Serve] opens it.
func Dial(boot *proto.Bootstrap) (*Stream, error) {
	conn, err := protocol.Dial(boot.GetControlAddress(), boot.GetToken(), "the job's program")
	if err != nil {
		return nil, err
	}
	return &Stream{
		Conn: conn, Worker: boot.GetWorker(), Mask: secret.NewMask(boot.GetSecrets()),
		out: mailbox.New[*proto.WorkerMessage](),
	}, nil
}

// Send queues a message, and never blocks. It masks the secrets in notes and errors. Any goroutine may call it.
func (s *Stream) Send(message *proto.WorkerMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := MaxBacklog
	switch m := message.GetMessage().(type) {
	case *proto.WorkerMessage_Note:
		m.Note = s.Mask.Apply(m.Note)
	case *proto.WorkerMessage_Heartbeat:
		room = 1
	case *proto.WorkerMessage_Report:
		s.reports, s.reportBytes = append(s.reports, message), s.reportBytes+protobuf.Size(message)
		for len(s.reports) > MaxBacklog || s.reportBytes > maxReplayBytes {
			s.reportBytes -= protobuf.Size(s.reports[0])
			s.reports[0], s.reports = nil, s.reports[1:]
		}
		if !s.welcomed {
			return // it will be replayed
		}
	case *proto.WorkerMessage_FirstStep:
		s.firstStep, room = message, 0
	case *proto.WorkerMessage_Signalled:
		s.signalled, room = message, 0
	case *proto.WorkerMessage_End:
		m.End.Error, m.End.Stack = s.Mask.Apply(m.End.GetError()), s.Mask.Apply(m.End.GetStack())
		s.end, room = message, 0
	}
	if room == 0 || s.out.Backlog() < room {
		s.out.Put(message)
	}
}

// Notef sends a line to whoever follows the job.
func (s *Stream) Notef(format string, args ...any) {
	s.Send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Note{Note: Text(fmt.Sprintf(format, args...))}})
}

// LastReport returns the commit and index of the latest report, or nil.
func (s *Stream) LastReport() *proto.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.reports) == 0 {
		return nil
	}
	last := s.reports[len(s.reports)-1].GetReport()
	return &proto.Report{Commit: last.GetCommit(), Index: last.GetIndex()}
}

// Congested reports whether the head has fallen behind. The sender should then slow down, or reports will be dropped.
func (s *Stream) Congested() bool { return s.out.Backlog() >= MaxBacklog/2 }

// replay returns the messages to send again, given the last report that the coordinator has.
func (s *Stream) replay(last *proto.Report) []*proto.WorkerMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.welcomed = true
	all := slices.Concat([]*proto.WorkerMessage{s.firstStep}, s.reports, []*proto.WorkerMessage{s.signalled, s.end})
	return slices.DeleteFunc(all, func(m *proto.WorkerMessage) bool {
		return m == nil || m.GetReport() != nil && !rules.After(m.GetReport(), last)
	})
}

// run passes the coordinator's commands to handle, until the coordinator dismisses the worker. It retries for as long
// as the head is unreachable, since it is the node that stops its workers in that case.
func (s *Stream) run(hello *proto.WorkerHello, handle func(*proto.WorkerCommand)) error {
	for {
		err := s.session(hello, handle)
		s.mu.Lock()
		s.welcomed = false
		s.mu.Unlock()
		if code := status.Code(err); errors.Is(err, errDismissed) || code == codes.NotFound ||
			code == codes.InvalidArgument {
			return protocol.Plain(err)
		}
		protocol.Pause(context.Background())
	}
}

func (s *Stream) session(hello *proto.WorkerHello, handle func(*proto.WorkerCommand)) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := s.Conn.Work(ctx)
	if err != nil {
		return err
	}
	// when a Send fails, Recv has the reason
	_ = stream.Send(&proto.WorkerMessage{Message: &proto.WorkerMessage_Hello{Hello: hello}})
	for welcomed := false; ; {
		command, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case command.GetDismiss():
			return errDismissed
		case command.GetWelcome() == nil:
			handle(command)
		case !welcomed:
			welcomed = true
			replay := s.replay(command.GetWelcome().GetLastReport())
			sending.Go(func() {
				for _, message := range replay {
					_ = stream.Send(message)
				}
				_ = s.out.Deliver(ctx, stream.Send)
			})
		}
	}
}
