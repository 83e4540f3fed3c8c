// Package coordinator queues jobs, places their ranks on nodes, numbers their generations, and decides which
// checkpoints are published. It knows nothing of models, and is not on the path of a training step.
//
// Programs use it through package gyre.
//
// This package is a shell around three internal ones. Package core makes every decision, and does no I/O. Package store
// keeps the core's state, and package artifacts the jobs' files. The shell turns gRPC calls, [View] calls and clock
// ticks into events for the core. Its commit loop stores the resulting changes, and then carries out the core's
// actions.
package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/gyre/gyre/coordinator/internal/artifacts"
	"github.com/gyre/gyre/coordinator/internal/core"
	"github.com/gyre/gyre/coordinator/internal/store"
	"github.com/gyre/gyre/internal/base/retry"
	"github.com/gyre/gyre/internal/cluster/audit"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/gossip"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/secret"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/proto"
)

const (
	// closeGrace is how long callers get to hear why the coordinator is closing.
	closeGrace = time.Second
	// sweepInterval is how often old uploads are deleted.
	sweepInterval = time.Minute
)

// Config describes a coordinator. Its fields are of Gyre's internal types.
type Config struct {
	Keys    *auth.Keyring
	Tenants tenant.Set
	// HTTPS is set if the head's HTTP routes need TLS. Commands are told so.
	HTTPS bool
	Pool  *gossip.Pool
	// Dir is the state folder of a persistent head. Without one, the state ends with the process.
	Dir      string
	Files    filestore.Store
	Provider Provider
	// AfterShutdown, if it is set, is called once the nodes have left. [Server.Shutdown] returns its error.
	AfterShutdown func() error
	Log           *slog.Logger
}

// A Provider describes the nodes that an autoscaler can add while jobs wait. The zero value adds none.
type Provider = core.Provider

// A Server is a running coordinator. It is safe for concurrent use.
type Server struct {
	cfg     Config
	store   store.Store
	dir     *artifacts.Dir
	secrets *secret.Store

	auditLog    *audit.Log
	auditedMark string // the value of auditedHeader

	life         context.Context // its cause is the error that callers get
	end          context.CancelCauseFunc
	tasks        sync.WaitGroup
	wake         chan struct{} // wakes the commit loop
	shutdownDone chan struct{}

	mu          sync.Mutex
	core        *core.Core
	taken, done uint64        // the number of commits that have begun, and finished
	committed   chan struct{} // closed and replaced after each commit
	nodes       map[string]*link[*proto.NodeCommand]
	workers     map[uint64]*link[*proto.WorkerCommand]
	cursors     map[string]*eventCursor        // by job
	folders     map[string]*artifacts.Folder   // by job
	profiles    map[uint64]chan *proto.Profile // the requests that workers have yet to answer
	attendants  map[string]*attendant          // by job
	followers   int
}

// Open returns a coordinator that has restored its stored state. The caller must call [Server.Serve].
func Open(cfg Config) (*Server, error) {
	dir := artifacts.New(cfg.Dir, cfg.Log)
	db, state, err := store.OpenBolt(cfg.Dir)
	if store.IsDiskFull(err) {
		dir.ReleaseReserve()
		db, state, err = store.OpenBolt(cfg.Dir)
	}
	if err != nil {
		return nil, err
	}
	secrets, err := secret.Open(cfg.Dir)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s := &Server{
		cfg:          cfg,
		store:        db,
		dir:          dir,
		secrets:      secrets,
		auditLog:     audit.New(cfg.Dir),
		auditedMark:  rand.Text(),
		wake:         make(chan struct{}, 1),
		shutdownDone: make(chan struct{}, 1),
		core:         newCore(cfg),
		committed:    make(chan struct{}),
		nodes:        map[string]*link[*proto.NodeCommand]{},
		workers:      map[uint64]*link[*proto.WorkerCommand]{},
		cursors:      map[string]*eventCursor{},
		attendants:   map[string]*attendant{},
		folders:      map[string]*artifacts.Folder{},
		profiles:     map[uint64]chan *proto.Profile{},
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	for _, j := range state.Jobs {
		s.cursor(j.Spec.GetId()).last = j.Record.GetEvents()
	}
	s.decide(func(c *core.Core) { c.Restore(state) })
	return s, nil
}

func newCore(cfg Config) *core.Core {
	tenants := map[string]core.Tenant{}
	for id, t := range cfg.Tenants {
		tenants[id] = core.Tenant{
			Quota: t.Quota, MaxJobs: t.MaxJobs, Weight: t.Weight, MaxPriority: t.MaxPriority, HasToken: t.Token != "",
		}
	}
	// Ids start from the clock, since nodes may still have the workers of a coordinator whose state was deleted.
	lastID := uint64(time.Now().UnixMicro())
	return core.New(core.Config{Persistent: cfg.Dir != "", Provider: cfg.Provider, Tenants: tenants, LastID: lastID})
}

func (s *Server) persistent() bool { return s.cfg.Dir != "" }

// Serve runs the coordinator until ctx ends, a caller shuts the cluster down, or storing the state fails for a reason
// other than a full disk. It closes listener. Jobs that are running at that point go on without it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) (err error) {
	rpc := protocol.NewServer(s.cfg.Keys, s.authorize, func(err error) {
		s.cfg.Log.Warn("refused a caller", "error", err)
	})
	proto.RegisterControlServer(rpc, service{Server: s})
	failed := make(chan error, 2)
	s.dir.EmptyTrash()
	s.tasks.Go(func() { failed <- rpc.Serve(listener) })
	s.tasks.Go(func() { failed <- s.commitLoop() })
	s.tasks.Go(func() {
		for retry.Sleep(s.life, sweepInterval) {
			s.sweepUploads()
		}
	})
	defer func() {
		s.end(errClosed)
		force := time.AfterFunc(closeGrace, rpc.Stop)
		rpc.GracefulStop()
		force.Stop()
		s.tasks.Wait()
		s.dir.Wait()
		for _, f := range s.folders {
			f.Release()
		}
		err = errors.Join(err, s.store.Close())
	}()

	ticker := time.NewTicker(rules.Beat)
	defer ticker.Stop()
	poolChanged := s.readPool()
	for {
		select {
		case <-ticker.C:
			s.decide((*core.Core).Tick)
		case <-poolChanged:
			poolChanged = s.readPool()
		case err := <-failed:
			return err
		case <-s.shutdownDone:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// readPool tells the core of the gossip pool's members, and returns a channel that closes when they change.
func (s *Server) readPool() <-chan struct{} {
	members, changed := s.cfg.Pool.Members()
	s.decide(func(c *core.Core) { c.SetPool(members) })
	s.wakeCommit()
	return changed
}

// sweepUploads deletes the old uploads that no live job needs.
func (s *Server) sweepUploads() {
	var needed []string
	s.decide(func(c *core.Core) { needed = c.FilesInUse() })
	s.cfg.Files.Sweep(needed)
}

// AwaitNode returns once the node with an id can be given workers.
func (s *Server) AwaitNode(ctx context.Context, id string) error {
	return s.await(ctx, func() bool { return s.core.Schedulable(id) })
}

// SetProviderFault records why the provider last failed or, for "", that it works.
func (s *Server) SetProviderFault(fault string) {
	s.decide(func(c *core.Core) { c.SetProviderFault(fault) })
}
