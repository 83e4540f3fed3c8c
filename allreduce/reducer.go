package allreduce

import "context"

// A Reducer sums buckets of gradients while its caller computes the next ones.
// It may be used for any number of steps, by one goroutine at a time.
type Reducer struct {
	group *Group
	ctx   context.Context
	last  uint64 // the number of the last bucket's collective
}

// Reducer returns a Reducer whose sums are bounded by ctx.
func (g *Group) Reducer(ctx context.Context) *Reducer {
	return &Reducer{group: g, ctx: ctx}
}

// Start begins a [Sum] of bucket and returns at once. The caller must leave the
// bucket alone until Wait returns. It may call other collectives meanwhile,
// which run after the buckets already started.
//
// The sum proceeds in the background, unless the whole group shares memory and
// has no core to spare. Then it could only take time from the computation, so
// it is left to Wait, or for half a second at most.
func (r *Reducer) Start(bucket []float32) {
	r.last = r.group.enter(newCall(r.ctx, opSum, len(bucket), bucket, bucket))
	if r.group.overlap.Load() {
		signal(r.group.work)
	}
}

// Wait returns when every bucket that was started is summed, or one has failed.
// Either way, nothing touches the buckets afterwards.
func (r *Reducer) Wait() error { return r.group.await(r.last) }
