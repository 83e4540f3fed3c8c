// Package head runs a coordinator and a node in one process.
package head

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/gossip"
	"github.com/gyre/gyre/worker"
)

const loopback = "127.0.0.1"

// A Head is a running cluster of one node, which others can join.
type Head struct {
	Control string // the coordinator's address
	Gossip  string // where nodes join
	Token   string

	pool  *gossip.Pool
	stop  context.CancelFunc
	parts *errgroup.Group
}

// Start starts a private head: on free loopback ports, with a token of its own.
func Start(log *slog.Logger) (*Head, error) { return start(log, runtime.GOMAXPROCS(0)) }

func start(log *slog.Logger, cpus int) (*Head, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, fmt.Errorf("starting the coordinator: %w", err)
	}
	h := &Head{Control: listener.Addr().String(), Token: auth.NewToken()}
	self := gossip.Node{CPUs: cpus, Control: h.Control}
	if h.pool, err = gossip.Start(gossip.Config{Host: loopback, Token: h.Token, Self: self, Logger: log}); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	h.Gossip = h.pool.Addr()

	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.parts, ctx = errgroup.WithContext(ctx) // either part's end is the other's, and so the client's
	h.parts.Go(func() error { return coordinator.Serve(ctx, listener, h.pool, h.Token, log) })
	h.parts.Go(func() error { return worker.RunNode(ctx, h.pool, loopback, h.Token, log) })
	return h, nil
}

// Close ends the head and its workers. It returns the fault, if any, that ended the head earlier.
func (h *Head) Close() error {
	h.stop()
	err := h.parts.Wait()
	h.pool.Close()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
