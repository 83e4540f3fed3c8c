package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/gossip"
	"github.com/gyre/gyre/proto"
)

// node is the agent that starts and ends one machine's workers.
type node struct {
	log      *slog.Logger
	children sync.WaitGroup

	mu      sync.Mutex
	stream  proto.Control_AttachClient
	running map[uint64]chan<- *proto.Release
}

// RunNode finds the head in pool, and runs the workers that it asks for, which listen on host. It
// returns when ctx ends or the head is lost, and by then every worker has exited.
func RunNode(ctx context.Context, pool *gossip.Pool, host, token string, log *slog.Logger) error {
	head, err := pool.Head(ctx)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(head.Control, auth.DialOptions(token)...)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	n := &node{log: log, running: map[uint64]chan<- *proto.Release{}}
	defer n.children.Wait()
	live, cancel := context.WithCancel(ctx)
	defer cancel()
	if n.stream, err = proto.NewControlClient(conn).Attach(live); err == nil {
		n.send(&proto.NodeMessage{Message: &proto.NodeMessage_Hello{Hello: pool.Name()}})
	}
	for err == nil {
		var command *proto.NodeCommand
		command, err = n.stream.Recv()
		if launch := command.GetLaunch(); launch != nil {
			boot := &proto.Bootstrap{Worker: launch.GetWorker(), ControlAddress: head.Control, Token: token, Host: host}
			n.launch(live, boot, launch.GetWorkingDir())
		} else if release := command.GetRelease(); release != nil {
			n.release(release)
		}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("%s has left the coordinator at %s: %w", pool.Name(), head.Control, err)
}

// send ignores errors: a broken stream also fails RunNode's Recv, with the reason.
func (n *node) send(message *proto.NodeMessage) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.stream.Send(message)
}

func (n *node) launch(ctx context.Context, boot *proto.Bootstrap, dir string) {
	id, release := boot.GetWorker(), make(chan *proto.Release, 1)
	n.mu.Lock()
	n.running[id] = release
	n.mu.Unlock()
	n.children.Go(func() {
		exit := runChild(ctx, boot, dir, release, func(line []byte) {
			n.send(&proto.NodeMessage{Message: &proto.NodeMessage_Output{Output: &proto.WorkerOutput{Worker: id, Line: line}}})
		})
		n.log.Debug("worker ended", "worker", id, "cause", exit.GetCause())
		n.mu.Lock()
		delete(n.running, id)
		n.mu.Unlock()
		n.send(&proto.NodeMessage{Message: &proto.NodeMessage_Exit{Exit: exit}})
	})
}

func (n *node) release(r *proto.Release) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case n.running[r.GetWorker()] <- r:
	default: // it has exited, or has been told
	}
}
