// Package coordinator places a job's ranks on nodes, numbers its generations, and decides which
// checkpoints are published. It knows nothing of models, and is not on the path of a step.
//
// Programs use it through package gyre.
package coordinator

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/gossip"
	"github.com/gyre/gyre/internal/protocol"
	"github.com/gyre/gyre/proto"
)

// maxBacklog is the number of events that a client may fall behind before its workers' output and
// progress are dropped. Reports never are.
const maxBacklog = 10_000

// server carries messages to and from the core.
type server struct {
	proto.UnimplementedControlServer
	log     *slog.Logger
	readers sync.WaitGroup

	mu      sync.Mutex
	core    *core
	nodes   map[string]*mailbox[*proto.NodeCommand]
	workers map[uint64]*mailbox[*proto.WorkerCommand]
	clients map[uint64]*client
}

// Serve runs a coordinator for the nodes of pool until ctx ends. It closes listener.
func Serve(ctx context.Context, listener net.Listener, pool *gossip.Pool, token string, log *slog.Logger) error {
	s := &server{
		log:     log,
		core:    newCore(),
		nodes:   map[string]*mailbox[*proto.NodeCommand]{},
		workers: map[uint64]*mailbox[*proto.WorkerCommand]{},
		clients: map[uint64]*client{},
	}
	rpc := grpc.NewServer(append(auth.ServerOptions(token), grpc.WaitForHandlers(true))...)
	proto.RegisterControlServer(rpc, s)
	failed := make(chan error, 1)
	s.readers.Go(func() { failed <- rpc.Serve(listener) })
	defer s.readers.Wait()
	defer rpc.Stop()

	ticker := time.NewTicker(protocol.Beat)
	defer ticker.Stop()
	changed := s.readPool(pool)
	for {
		select {
		case <-ticker.C:
			s.decide((*core).tick)
		case <-changed:
			changed = s.readPool(pool)
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// readPool tells the core of the pool's members, and returns a channel that closes when they change.
func (s *server) readPool(pool *gossip.Pool) <-chan struct{} {
	nodes, changed := pool.Nodes()
	cpus := make(map[string]int, len(nodes))
	for _, node := range nodes {
		cpus[node.Name] = node.CPUs
	}
	s.log.Debug("gossip pool changed", "nodes", len(nodes))
	s.decide(func(c *core) { c.setMembers(cpus) })
	return changed
}

// decide gives the core an event, under the lock, and posts the messages that result.
func (s *server) decide(event func(*core)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	event(s.core)
	for _, a := range s.core.take() {
		switch {
		case a.toNode != nil:
			s.nodes[a.node].put(a.toNode)
		case a.toWorker != nil:
			s.workers[a.id].put(a.toWorker)
		case s.clients[a.id] != nil:
			events := s.clients[a.id].events
			if expendable := a.toClient.GetOutput() != nil || a.toClient.GetProgress() != nil; !expendable || events.backlog() < maxBacklog {
				events.put(a.toClient)
			}
		}
	}
}
