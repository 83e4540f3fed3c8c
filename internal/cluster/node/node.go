// Package node is the node agent: it joins a head, and starts and stops the worker processes of one machine.
//
// It fetches each job's files, unpacks them into a workspace, and uploads the job's outputs when its last worker on
// the node has exited. No worker outlives its node.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/auth"
	"github.com/gyre/gyre/internal/cluster/filestore"
	"github.com/gyre/gyre/internal/cluster/gossip"
	"github.com/gyre/gyre/internal/cluster/mailbox"
	"github.com/gyre/gyre/internal/cluster/protocol"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/sys/network"
	"github.com/gyre/gyre/proto"
)

// drainTimeout is how long a node that is draining waits for an unreachable head.
const drainTimeout = 10 * time.Second

// ErrReplaced ends a node when another process with the same ID has taken its place, or may take it.
var ErrReplaced = errors.New("the node has handed over")

// Config describes a node.
type Config struct {
	Head, Token string
	ID          string // by default a new one
	Name        string
	Resources   map[string]float64
	GPUs        *gpus.Set // if set, they replace the number of GPUs in Resources
	// Host is the IP address to listen on, and Advertise is the one at which other nodes reach it. Both default to the
	// address of the interface that routes to the head.
	Host, Advertise string
	Pool            *gossip.Pool // by default the node joins the gossip pool by itself
	Files           filestore.Store
	Log             *slog.Logger

	// Patience is how long the node and its workers keep running while the head is unreachable.
	Patience time.Duration
	// Closing Leave drains the node: it hands its work over to other nodes, and Run returns.
	Leave <-chan struct{}
	// Ready is called once the node has joined, with the name that the head gave it.
	Ready func(name string)

	// These let the head's own node run as a separate process only while it has workers, which then survive a restart
	// of the head.
	Successor bool          // this process continues an earlier one with the same ID
	Wanted    func()        // is called instead of starting a worker; Run returns when the successor connects
	IdleLimit time.Duration // Run returns after this long without workers, or if it has none and the head is lost
}

// A node starts and stops one machine's workers.
type node struct {
	Config
	conn  *protocol.Conn
	out   *mailbox.Mailbox[*proto.NodeMessage]
	tasks sync.WaitGroup
	end   context.CancelCauseFunc
	*workerSet

	connected, leaving, joining atomic.Bool
	joined, wanted              bool
}

var errDismissed = errors.New("dismissed")

// Run joins a head, and runs the workers that the head asks for. It returns nil once the node has left the cluster, and
// an error when ctx ends or the head stays unreachable. By then every worker has exited.
func Run(ctx context.Context, cfg Config) (err error) {
	n := &node{Config: cfg, out: mailbox.New[*proto.NodeMessage]()}
	n.ID = cmp.Or(n.ID, rand.Text())
	if n.conn, err = protocol.Dial(n.Head, n.Token, "node "+n.Name); err != nil {
		return err
	}
	defer n.conn.Close()
	if n.Pool == nil {
		if err := n.findAddresses(ctx); err != nil {
			return err
		}
		if n.Pool, err = gossip.Start(gossip.Config{
			Host: n.Host, Advertise: n.Advertise, Token: n.Token, Logger: n.Log,
		}); err != nil {
			return fault.Input(err)
		}
		defer n.Pool.Close()
	}
	n.workerSet = newWorkerSet(n)
	defer n.tasks.Wait()
	ctx, n.end = context.WithCancelCause(ctx)
	defer n.end(nil)
	n.tasks.Go(func() { n.monitor(ctx) })
	if n.GPUs.Len() > 0 {
		go n.watchGPUs(ctx) // not waited for, since NVML may hang on a failing GPU
	}
	if n.Files != "" {
		n.tasks.Go(n.sweepWorkspaces)
	}

	for ctx.Err() == nil {
		err := n.session(ctx)
		switch was := n.connected.Swap(false); {
		case ctx.Err() != nil:
		case n.wanted:
			n.end(ErrReplaced)
		case status.Code(err) == codes.InvalidArgument || !n.joined && !n.Successor:
			n.end(protocol.Plain(err))
		case was:
			n.Log.Warn("lost the head; its workers go on meanwhile", "head", n.Head, "error", protocol.Plain(err),
				"limit", n.Patience)
		default:
			protocol.Pause(ctx)
		}
	}
	if err = context.Cause(ctx); errors.Is(err, errDismissed) {
		return nil
	}
	return err
}

// findAddresses fills in Host and Advertise.
func (n *node) findAddresses(ctx context.Context) error {
	if n.Host == "" && n.Advertise != "" {
		if listener, err := network.Listen(net.JoinHostPort(n.Advertise, "0")); err == nil {
			// otherwise a NAT gateway owns it
			n.Host = n.Advertise
			_ = listener.Close()
		}
	}
	if n.Advertise == "" && !network.IsAny(n.Host) {
		n.Advertise = n.Host
	}
	if n.Host == "" || n.Advertise == "" {
		own, err := network.Reach(ctx, n.Head)
		if err == nil && network.IsLoopback(own) { // the head's machine, so use the address that the head advertises
			var cluster *proto.ClusterStatus
			cluster, err = n.conn.Status(ctx, new(proto.Empty))
			own = cluster.GetHost()
		}
		if err != nil {
			return fmt.Errorf("joining %s: %w", n.Head, protocol.Plain(err))
		}
		n.Host, n.Advertise = cmp.Or(n.Host, own), cmp.Or(n.Advertise, own)
	}
	if n.Token == auth.Public && !network.IsLoopback(n.Host) {
		return fault.Inputf("the cluster has no token, so its nodes may listen only on loopback, not on %s", n.Host)
	}
	return nil
}

// monitor sends heartbeats, and ends the node when one of its timeouts has passed. It counts ticks instead of reading
// the clock, so that time for which the node itself was suspended does not count.
func (n *node) monitor(ctx context.Context) {
	ticker, leave := time.NewTicker(rules.Beat), n.Leave
	defer ticker.Stop()
	var lost, idle time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-leave:
			leave, lost = nil, 0
			n.leaving.Store(true)
			n.out.Put(&proto.NodeMessage{Message: &proto.NodeMessage_Leaving{Leaving: true}})
			continue
		case <-ticker.C:
		}
		if lost += rules.Beat; n.connected.Load() {
			if lost = 0; n.out.Backlog() == 0 {
				n.out.Put(&proto.NodeMessage{Message: &proto.NodeMessage_Heartbeat{Heartbeat: true}})
			}
		}
		if idle += rules.Beat; n.size() > 0 {
			idle = 0
		}
		switch {
		case n.leaving.Load() && lost > 0 && idle > 0:
			n.end(errDismissed)
		case n.leaving.Load() && lost > drainTimeout:
			n.end(fmt.Errorf("the head at %s is lost, so the workers were ended without handing over", n.Head))
		case n.IdleLimit > 0 && (idle > n.IdleLimit || idle > time.Second && lost > time.Second):
			n.end(ErrReplaced)
		case lost > n.Patience:
			n.end(fmt.Errorf("the head at %s has been lost for %v, so the node has ended its workers", n.Head,
				n.Patience))
		}
	}
}

// session runs the head's commands until the stream breaks. The workers that it starts run until life ends.
func (n *node) session(life context.Context) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(life)
	defer cancel()
	stream, err := n.conn.Attach(ctx)
	if err != nil {
		return err
	}
	hello := &proto.NodeHello{
		Info: &proto.NodeInfo{
			Id: n.ID, Name: n.Name, Host: n.Advertise, Platform: protocol.Platform, Resources: n.Resources,
			Gpus: n.GPUs.List(),
		},
		GossipName: n.Pool.Name(), GossipAddress: n.Pool.Addr(), First: !n.joined && !n.Successor,
		Leaving: n.leaving.Load(),
	}
	hello.Workers, hello.Exits = n.list()
	// when a Send fails, Recv has the reason
	_ = stream.Send(&proto.NodeMessage{Message: &proto.NodeMessage_Hello{Hello: hello}})
	sending.Go(func() { _ = n.out.Deliver(ctx, stream.Send) })

	var headGossip string
	for {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		switch command := message.GetCommand().(type) {
		case *proto.NodeCommand_Welcome:
			headGossip = command.Welcome.GetGossipAddress()
			if err := n.handleWelcome(command.Welcome); err != nil {
				return err
			}
		case *proto.NodeCommand_Admitted:
			if n.Ready != nil {
				n.Ready(n.Name)
				n.Ready = nil
			}
		case *proto.NodeCommand_Rejoin:
			n.rejoin(headGossip)
		case *proto.NodeCommand_Dismiss:
			n.end(errDismissed)
		case *proto.NodeCommand_Release:
			n.release(command.Release)
		case *proto.NodeCommand_Launch:
			if n.Wanted == nil {
				n.launch(life, command.Launch)
			} else if !n.wanted {
				n.wanted = true
				n.Wanted()
			}
		}
	}
}

func (n *node) handleWelcome(welcome *proto.NodeWelcome) error {
	n.connected.Store(true)
	if n.Name = welcome.GetName(); n.joined || n.Successor {
		if n.joined {
			n.Log.Info("the head is back", "head", n.Head)
		}
		n.rejoin(welcome.GetGossipAddress())
	} else if err := n.Pool.Join(welcome.GetGossipAddress()); err != nil {
		return fault.Inputf("node %s at %s cannot reach the head at %s, the address that the head advertises (%v); "+
			"its call went to %s, so check the head's --advertise and its firewall", n.Name, n.Advertise,
			network.Host(welcome.GetGossipAddress()), err, n.Head)
	}
	n.joined = true
	return nil
}

// rejoin joins the gossip pool again, in the background. If that fails, the head asks again.
func (n *node) rejoin(address string) {
	if n.joining.CompareAndSwap(false, true) {
		n.tasks.Go(func() {
			defer n.joining.Store(false)
			if err := n.Pool.Join(address); err != nil {
				n.Log.Warn("cannot join the gossip pool", "address", address, "error", err)
			}
		})
	}
}
