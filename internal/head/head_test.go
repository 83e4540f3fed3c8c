package head

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/auth"
	"github.com/gyre/gyre/internal/gossip"
	"github.com/gyre/gyre/internal/registry"
	"github.com/gyre/gyre/proto"
	"github.com/gyre/gyre/worker"
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	var functions registry.Registry[worker.Func]
	functions.Add("threads", func(_ context.Context, w *worker.Worker, _ []byte) error {
		w.Notef("%q %q", os.Args, os.Environ())
		_, err := w.Report(1, map[string]float64{"threads": float64(w.Threads())})
		return err
	})
	worker.Main(&functions)
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// coreless starts a head that has no core to offer, so that jobs wait for another node.
func coreless(t *testing.T) *Head {
	h, err := start(quiet, 0)
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return h
}

// runJob returns the notes of a two-worker job, and its end.
func runJob(t *testing.T, h *Head, token string) (string, *proto.End, error) {
	conn, err := grpc.NewClient(h.Control, auth.DialOptions(token)...)
	must(t, err)
	defer func() { _ = conn.Close() }()
	stream, err := proto.NewControlClient(conn).Run(t.Context())
	if err != nil {
		return "", nil, err
	}
	spec := &proto.JobSpec{Function: "threads", Workers: 2, StepTimeoutMs: 600_000}
	_ = stream.Send(&proto.ClientMessage{Message: &proto.ClientMessage_Submit{Submit: spec}})
	for notes := ""; ; {
		event, err := stream.Recv()
		if err != nil || event.GetEnd() != nil {
			return notes, event.GetEnd(), err
		}
		notes += event.GetNote()
	}
}

func TestANodeJoinsThroughGossipAndGetsRanks(t *testing.T) {
	h := coreless(t)
	pool, err := gossip.Start(gossip.Config{Host: loopback, Token: h.Token, Self: gossip.Node{CPUs: 6}, Join: h.Gossip, Logger: quiet})
	must(t, err)
	defer pool.Close()
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() { left <- worker.RunNode(ctx, pool, loopback, h.Token, quiet) }()
	defer func() { leave(); <-left }()

	notes, end, err := runJob(t, h, h.Token)
	must(t, err)
	if end.GetOutcome() != proto.Outcome_OUTCOME_FINISHED || end.GetMetrics()["threads"] != 3 {
		t.Errorf("the job ended with %v", end)
	}
	if notes == "" || strings.Contains(notes, h.Token) {
		t.Error("the token is in a worker's arguments or environment")
	}
}

func TestNothingWorksWithoutTheToken(t *testing.T) {
	h := coreless(t)
	if _, _, err := runJob(t, h, auth.NewToken()); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a job with another token: %v", err)
	}
	if _, err := gossip.Start(gossip.Config{Host: loopback, Token: auth.NewToken(), Join: h.Gossip, Logger: quiet}); err == nil {
		t.Error("a node with another token joined")
	}
	if nodes, _ := h.pool.Nodes(); len(nodes) != 1 {
		t.Errorf("the pool has %v", nodes)
	}
}
