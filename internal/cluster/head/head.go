// Package head runs a coordinator behind its one port, and the node of its own machine.
package head

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/gossip"
	"github.com/gyre/gyre/internal/cluster/node"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/cluster/tenant"
	"github.com/gyre/gyre/internal/sys/network"
)

// Config describes a head. The zero value, with a logger, is a private one: on a free loopback
// port, with a token of its own, and with no state on disk.
type Config struct {
	Host, Port    string // to listen on
	Advertise     string // the IP address at which nodes reach it
	Token         string
	Dir           string // for its state
	Files         filestore.Store
	Provider      coordinator.Provider
	AfterShutdown func() error
	Tenants       tenant.Set
	TenantsFile   string // that Tenants came from, if any
	Log           *slog.Logger

	// Routes, if it is set, returns the handler of all HTTP requests but those for health.
	Routes func(*Head) http.Handler
	// These are as in [auth.Web].
	Certificate *tls.Certificate
	Authority   *auth.Authority
	PlainHTTP   bool
}

// Web says which callers of the HTTP routes need TLS.
func (c *Config) Web() auth.Web {
	return auth.Web{Certificate: c.Certificate, Authority: c.Authority, PlainHTTP: c.PlainHTTP}
}

// A Head is a running coordinator, which nodes can join.
type Head struct {
	*coordinator.Server
	Config
	// Local is the head's address from its own machine, and Address from others.
	Local, Address string
	Keys           *auth.Keyring

	reloading sync.Mutex // so that the tokens that were read last are the ones that stay

	pool  *gossip.Pool
	life  context.Context
	stop  context.CancelFunc
	parts *errgroup.Group
}

// Start starts a head that has no node yet.
func Start(cfg Config) (h *Head, err error) {
	cfg.Host, cfg.Port, cfg.Token = cmp.Or(cfg.Host, network.Loopback), cmp.Or(cfg.Port, "0"),
		cmp.Or(cfg.Token, auth.NewToken())
	local := cfg.Host
	switch {
	case cfg.Token == auth.Public && !network.IsLoopback(cfg.Host):
		return nil, fault.Inputf("--no-auth is only for loopback: on %s, anyone could run programs here", cfg.Host)
	case network.IsAny(cfg.Host):
		if local = network.Loopback; cfg.Advertise == "" {
			if cfg.Advertise, err = network.Own(); err != nil {
				return nil, fault.Input(err)
			}
		}
	}
	cfg.Advertise = cmp.Or(cfg.Advertise, cfg.Host)
	listener, err := network.Listen(net.JoinHostPort(cfg.Host, cfg.Port))
	if err != nil {
		return nil, fault.Inputf("starting the head: %w", err)
	}
	cfg.Port = network.Port(listener.Addr().String())
	h = &Head{Config: cfg, Local: net.JoinHostPort(local, cfg.Port), Address: net.JoinHostPort(cfg.Advertise, cfg.Port)}
	h.Keys = auth.NewKeyring(cfg.Token, cfg.Tenants.Tokens())
	if h.pool, err = gossip.Start(gossip.Config{
		Host: cfg.Host, Advertise: cfg.Advertise, Token: cfg.Token, Logger: cfg.Log,
	}); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	h.Server, err = coordinator.Open(coordinator.Config{
		Keys: h.Keys, Tenants: cfg.Tenants, HTTPS: cfg.Web().HTTPS(),
		Pool: h.pool, Dir: cfg.Dir, Files: cfg.Files, Provider: cfg.Provider, AfterShutdown: cfg.AfterShutdown,
		Log: cfg.Log,
	})
	if err != nil {
		h.pool.Close()
		return nil, errors.Join(err, listener.Close())
	}

	h.life, h.stop = context.WithCancel(context.Background())
	h.parts, h.life = errgroup.WithContext(h.life) // an error in any part ends them all
	rpc, web, wait := network.Split(h.life, listener, auth.IsRPC, h.Keys.WebConfig(cfg.Web().TLS(cfg.Advertise)))
	h.Go(func(ctx context.Context) error {
		defer wait()
		defer h.stop()
		return h.Serve(ctx, rpc)
	})
	h.Go(func(ctx context.Context) error { return h.serveHTTP(ctx, web) })
	return h, nil
}

func (h *Head) serveHTTP(ctx context.Context, listener net.Listener) error {
	routes := http.NotFoundHandler()
	if h.Routes != nil {
		routes = h.Routes(h)
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true) // for the gRPC calls of `ray status`
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 16},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Server", protocol.ServerName); r.URL.Path == protocol.HealthPath &&
				(r.Method == http.MethodGet || r.Method == http.MethodHead) {
				_, _ = io.WriteString(w, "success")
			} else {
				routes.ServeHTTP(w, r)
			}
		}),
		// Routes that transfer large bodies extend these deadlines as they go.
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(h.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Go runs a background task of the head. If it fails, the head exits.
func (h *Head) Go(part func(context.Context) error) {
	h.parts.Go(func() error {
		if err := part(h.life); !errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(h.life)) {
			return err
		}
		return nil
	})
}

// Own fills in the settings that a node in the head's own process shares with the head.
func (h *Head) Own(cfg node.Config) node.Config {
	cfg.ID, cfg.Head, cfg.Token, cfg.Host, cfg.Advertise = rules.HeadNode, h.Local, h.Token, h.Host, h.Advertise
	cfg.Pool, cfg.Files, cfg.Log, cfg.Patience = h.pool, h.Files, h.Log, protocol.HeadLimit
	return cfg
}

// URL is the address of the head's HTTP routes.
func (h *Head) URL() string { return protocol.URL(h.Address, h.Web().HTTPS()) }

// Context ends when the head does.
func (h *Head) Context() context.Context { return h.life }

// Close ends the head and its parts. It returns the error, if any, that ended the head earlier.
func (h *Head) Close() error {
	h.stop()
	err := h.parts.Wait()
	h.pool.Close()
	return err
}
