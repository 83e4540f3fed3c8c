package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/proto"
)

// ringMargin makes the ring wait longer than the coordinator, which can say who is to blame.
const ringMargin = time.Minute

// groups are those in which the function's goroutine may wait.
type groups struct {
	mu  sync.Mutex
	all []*allreduce.Group
}

func (g *groups) list() []*allreduce.Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.all
}

func (g *groups) describe(beat *proto.Heartbeat) {
	for _, group := range g.list() {
		entered, waiting := group.Entered()
		beat.Collectives, beat.Waiting, beat.WaitedMs = beat.Collectives+entered, beat.Waiting || waiting, beat.WaitedMs+group.Waited().Milliseconds()
	}
}

// waited is for the function's goroutine, which alone adds to the groups.
func (g *groups) waited() (sum time.Duration) {
	for _, group := range g.all {
		sum += group.Waited()
	}
	return sum
}

func (g *groups) close() {
	var all sync.WaitGroup
	for _, group := range g.list() {
		all.Go(func() { _ = group.Close() })
	}
	all.Wait()
}

func (w *Worker) collectiveTimeout() time.Duration {
	return time.Duration(w.begin.GetJob().GetStepTimeoutMs())*time.Millisecond + ringMargin
}

// join forms a group of some ranks, or with nil of all. It lasts as long as the generation. Another goroutine's is not watched.
func (w *Worker) join(name string, ranks []int, watched bool) (*allreduce.Group, error) {
	job := w.begin.GetJob()
	cfg := allreduce.Config{
		Rank: w.Rank(), Peers: w.begin.GetPeers(), Generation: w.generation, Name: name, Plaintext: job.GetPlaintext(), Timeout: w.collectiveTimeout(),
	}
	if ranks != nil {
		cfg.Rank, cfg.Peers = slices.Index(ranks, w.Rank()), nil
		for _, rank := range ranks {
			cfg.Peers, cfg.Numbers = append(cfg.Peers, w.begin.GetPeers()[rank]), ranks
		}
	}
	if job.GetGrpcOnly() {
		cfg.Transport = allreduce.GRPC
	}
	group, err := w.process.endpoint.Join(w.ctx, cfg)
	if err != nil {
		return nil, err
	} else if watched {
		w.groups.mu.Lock()
		w.groups.all = append(w.groups.all, group)
		w.groups.mu.Unlock()
	}
	// The function may call a collective with a context of its own, which an abort would not reach.
	context.AfterFunc(w.ctx, func() { _ = group.Close() })
	return group, nil
}

// broadcastBytes returns root's message, whatever its length, on every rank of a group.
func (w *Worker) broadcastBytes(group *allreduce.Group, message []byte, root int) ([]byte, error) {
	size := []int64{int64(len(message))}
	if err := allreduce.Broadcast(w.ctx, group, size, root); err != nil {
		return nil, err
	}
	if group.Rank() != root {
		message = make([]byte, size[0])
	}
	return message, allreduce.Broadcast(w.ctx, group, message, root)
}

// fromAll returns the values of each rank of a group, which all have equally many.
func fromAll[T allreduce.Element](ctx context.Context, group *allreduce.Group, own ...T) ([][]T, error) {
	all := make([]T, len(own)*group.Size())
	err := allreduce.AllGather(ctx, group, all, own)
	return slices.Collect(slices.Chunk(all, len(own))), err
}
