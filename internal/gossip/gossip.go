// Package gossip says which nodes exist. It wraps memberlist with an explicit address, encryption
// under the cluster's token, and a view that is safe to use outside memberlist's lock.
package gossip

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/gyre/gyre/internal/auth"
)

// leaveTimeout bounds the wait to tell the others that a member is going.
const leaveTimeout = time.Second

// A Node is what a member says of itself.
type Node struct {
	Name string `json:"-"`
	CPUs int    `json:"cpus"`
	// Control is the coordinator's address. Only the head has one.
	Control string `json:"control,omitempty"`
}

// Config describes a member.
type Config struct {
	Host   string // the IP address to listen on, at a free port
	Token  string
	Self   Node   // Start chooses the name
	Join   string // the address of any member; empty for the first
	Logger *slog.Logger
}

// A Pool is one member's view of all.
type Pool struct {
	self Node
	list *memberlist.Memberlist

	mu      sync.Mutex
	nodes   map[string]Node
	changed chan struct{}
}

// Start makes this process a member.
func Start(cfg Config) (*Pool, error) {
	p := &Pool{self: cfg.Self, nodes: map[string]Node{}, changed: make(chan struct{})}
	p.self.Name = "node-" + strings.ToLower(rand.Text()[:8])
	meta, err := json.Marshal(p.self)
	if err != nil {
		return nil, err
	}
	if len(meta) > memberlist.MetaMaxSize { // memberlist would panic
		return nil, fmt.Errorf("the node's description takes %d bytes; the limit is %d", len(meta), memberlist.MetaMaxSize)
	}

	c := memberlist.DefaultLANConfig()
	c.Name, c.SecretKey = p.self.Name, auth.Key(cfg.Token, "gossip")
	c.BindAddr, c.BindPort, c.AdvertiseAddr = cfg.Host, 0, cfg.Host
	c.Logger = slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug)
	hooks := delegate{p, meta}
	c.Delegate, c.Events = hooks, hooks
	if p.list, err = memberlist.Create(c); err != nil {
		return nil, fmt.Errorf("starting gossip on %s: %w", cfg.Host, err)
	}
	if cfg.Join != "" {
		if _, err := p.list.Join([]string{cfg.Join}); err != nil {
			p.Close()
			return nil, fmt.Errorf("joining %s (check the address and the token): %w", cfg.Join, err)
		}
	}
	return p, nil
}

// Name is this member's name, which no other has.
func (p *Pool) Name() string { return p.self.Name }

// Addr is where others can join.
func (p *Pool) Addr() string { return p.list.LocalNode().Address() }

// Nodes returns the live members by name, and a channel that closes when they next change.
func (p *Pool) Nodes() ([]Node, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) }), p.changed
}

// Head waits until the head is known, and returns it.
func (p *Pool) Head(ctx context.Context) (Node, error) {
	for {
		nodes, changed := p.Nodes()
		if i := slices.IndexFunc(nodes, func(n Node) bool { return n.Control != "" }); i >= 0 {
			return nodes[i], nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Node{}, fmt.Errorf("none of the %d nodes in the gossip pool is a head: %w", len(nodes), ctx.Err())
		}
	}
}

// Close leaves the pool. Call it once.
func (p *Pool) Close() {
	_ = p.list.Leave(leaveTimeout) // those who did not hear will find out
	_ = p.list.Shutdown()          // never fails
}

// delegate is called under memberlist's lock, so it only takes notes.
type delegate struct {
	pool *Pool
	meta []byte
}

func (d delegate) NotifyJoin(n *memberlist.Node)   { d.note(n, true) }
func (d delegate) NotifyUpdate(n *memberlist.Node) { d.note(n, true) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.note(n, false) }

func (d delegate) note(member *memberlist.Node, alive bool) {
	p, node := d.pool, Node{Name: member.Name}
	p.mu.Lock()
	defer p.mu.Unlock()
	if alive && json.Unmarshal(member.Meta, &node) == nil {
		p.nodes[node.Name] = node
	} else {
		delete(p.nodes, node.Name)
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

func (d delegate) NodeMeta(int) []byte           { return d.meta }
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
