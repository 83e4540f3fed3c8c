// Package gossip is the cluster's membership and failure detection. It wraps memberlist with an explicit address,
// encryption under the cluster's token, and a view that is safe to use outside memberlist's lock.
package gossip

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/sys/network"
)

// leaveTimeout bounds the wait to tell the others that a member is going.
const leaveTimeout = 300 * time.Millisecond

// Config describes a member.
type Config struct {
	Host      string // the IP address to listen on, at a free port
	Advertise string // the one at which the others reach it
	Token     string
	Logger    *slog.Logger
}

// A Pool is one member's view of the membership.
type Pool struct {
	name, address string
	list          *memberlist.Memberlist

	mu      sync.Mutex
	members map[string]bool
	changed chan struct{}
}

// Start makes this process the one member of a new pool.
func Start(cfg Config) (*Pool, error) {
	p := &Pool{
		name: "node-" + strings.ToLower(rand.Text()[:12]), members: map[string]bool{}, changed: make(chan struct{}),
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.SecretKey, c.TCPTimeout = p.name, auth.Key(cfg.Token, "gossip"), network.DialLimit
	c.BindAddr, c.AdvertiseAddr = cfg.Host, cfg.Advertise
	c.Logger = slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug)
	c.Events = delegate{p}
	if err := network.OnFreePort(func(port int) (err error) {
		c.BindPort, c.AdvertisePort = port, port
		p.list, err = memberlist.Create(c)
		return err
	}); err != nil {
		return nil, fmt.Errorf("starting gossip on %s: %w", cfg.Host, err)
	}
	p.address = p.list.LocalNode().Address()
	return p, nil
}

// Join merges the pool with that of the member at an address. It also heals a long partition,
// which memberlist does not do by itself.
func (p *Pool) Join(address string) error {
	if address == p.address {
		return nil
	}
	_, err := p.list.Join([]string{address})
	if err != nil {
		// unwraps a list of one error
		err = fmt.Errorf("%s", strings.TrimSpace(err.Error()[strings.LastIndex(err.Error(), "* ")+1:]))
	}
	return err
}

// Name is this member's name, which no other has.
func (p *Pool) Name() string { return p.name }

// Addr is where others can join.
func (p *Pool) Addr() string { return p.address }

// Members returns the names of the live members, and a channel that closes when they next change.
func (p *Pool) Members() (map[string]bool, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.members), p.changed
}

// Close leaves the pool. Call it once.
func (p *Pool) Close() {
	_ = p.list.Leave(leaveTimeout) // those who did not hear will find out
	_ = p.list.Shutdown()          // never fails
}

// delegate is called under memberlist's lock, so it only records the change.
type delegate struct{ pool *Pool }

func (d delegate) NotifyJoin(n *memberlist.Node)  { d.note(n.Name, true) }
func (d delegate) NotifyLeave(n *memberlist.Node) { d.note(n.Name, false) }
func (delegate) NotifyUpdate(*memberlist.Node)    {}

func (d delegate) note(name string, alive bool) {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.members[name] = true; !alive {
		delete(p.members, name)
	}
	close(p.changed)
	p.changed = make(chan struct{})
}
