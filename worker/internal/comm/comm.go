// Package comm holds the process groups of one rank in one generation: the world, its subgroups and NCCL's
// communicators.
package comm

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/proto"
)

// timeoutMargin makes a collective wait longer than the coordinator does, since only the coordinator can name the rank
// that is stuck.
const timeoutMargin = time.Minute

// A Comm forms a rank's groups, and closes them when the generation ends.
type Comm struct {
	Rank, Size int
	Generation uint64
	// World has every rank. It is set by [Comm.JoinWorld].
	World *allreduce.Group

	ctx      context.Context
	endpoint *allreduce.Endpoint
	begin    *proto.Begin
	nccl     cuda.Groups

	mu sync.Mutex
	// tracked are the groups in which the training goroutine may block. Only that goroutine adds to them.
	tracked []*allreduce.Group
}

// New returns a Comm that has joined nothing yet. Its groups close when ctx ends.
func New(ctx context.Context, endpoint *allreduce.Endpoint, generation uint64, begin *proto.Begin) *Comm {
	return &Comm{
		Rank: int(begin.GetRank()), Size: len(begin.GetPeers()), Generation: generation,
		ctx: ctx, endpoint: endpoint, begin: begin,
	}
}

// JoinWorld forms the group of all ranks.
func (c *Comm) JoinWorld() (err error) {
	c.World, err = c.Join("", nil)
	return err
}

// Join forms a group of the given ranks, or of all if ranks is nil, for use by the training goroutine.
func (c *Comm) Join(name string, ranks []int) (*allreduce.Group, error) {
	group, err := c.JoinBackground(name, ranks)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tracked = append(c.tracked, group)
	return group, nil
}

// JoinBackground is Join for a group that another goroutine uses. Waiting in it does not count as the rank's waiting.
func (c *Comm) JoinBackground(name string, ranks []int) (*allreduce.Group, error) {
	job := c.begin.GetJob()
	cfg := allreduce.Config{
		Rank: c.Rank, Peers: c.begin.GetPeers(), Generation: c.Generation, Name: name,
		Transport: c.transport(), Plaintext: job.GetPlaintext(), Timeout: c.timeout(),
	}
	if ranks != nil {
		cfg.Rank, cfg.Peers, cfg.Numbers = slices.Index(ranks, c.Rank), nil, ranks
		for _, rank := range ranks {
			cfg.Peers = append(cfg.Peers, c.begin.GetPeers()[rank])
		}
	}
	group, err := c.endpoint.Join(c.ctx, cfg)
	if err != nil {
		return nil, err
	}
	// The training function may call a collective with a context of its own, which an abort would not cancel.
	context.AfterFunc(c.ctx, func() { _ = group.Close() })
	return group, nil
}

func (c *Comm) transport() allreduce.Transport {
	switch job := c.begin.GetJob(); {
	case job.GetGrpcOnly():
		return allreduce.GRPC
	case job.GetTcpOnly():
		return allreduce.TCP
	}
	return allreduce.Auto
}

func (c *Comm) timeout() time.Duration {
	return time.Duration(c.begin.GetJob().GetStepTimeoutMs())*time.Millisecond + timeoutMargin
}

func (c *Comm) groups() []*allreduce.Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tracked
}

// Heartbeat adds to beat how many collectives the rank has entered, and how long it has waited in them. Any goroutine
// may call it.
func (c *Comm) Heartbeat(beat *proto.Heartbeat) {
	for _, group := range c.groups() {
		entered, waiting := group.Entered()
		beat.Collectives += entered
		beat.Waiting = beat.Waiting || waiting
		beat.WaitedMs += group.Waited().Milliseconds()
	}
}

// Waited is the time that the training goroutine has spent blocked in collectives. Only that goroutine may call it.
func (c *Comm) Waited() (sum time.Duration) {
	for _, group := range c.tracked {
		sum += group.Waited()
	}
	return sum
}

// Close closes the training goroutine's groups, which releases any peer that waits for this rank.
func (c *Comm) Close() {
	var all sync.WaitGroup
	for _, group := range c.groups() {
		all.Go(func() { _ = group.Close() })
	}
	all.Wait()
}

// BroadcastBytes returns root's message on every rank of a group. Only root needs to know its length.
func BroadcastBytes(ctx context.Context, group *allreduce.Group, message []byte, root int) ([]byte, error) {
	size := []int64{int64(len(message))}
	if err := allreduce.Broadcast(ctx, group, size, root); err != nil {
		return nil, err
	}
	if group.Rank() != root {
		message = make([]byte, size[0])
	}
	return message, allreduce.Broadcast(ctx, group, message, root)
}

// AllGather returns every rank's values, indexed by rank. All ranks must pass the same number of them.
func AllGather[T allreduce.Element](ctx context.Context, group *allreduce.Group, own ...T) ([][]T, error) {
	all := make([]T, len(own)*group.Size())
	err := allreduce.AllGather(ctx, group, all, own)
	return slices.Collect(slices.Chunk(all, len(own))), err
}
