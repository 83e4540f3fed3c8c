package worker

import (
	"context"
	"slices"
	"sync"
)

// noStep answers a worker when all are to meet.
const noStep = -1

// A desk deals the steps of a round to the parameter server's workers.
type desk struct {
	mu                     sync.Mutex
	next, limit, staleness int64
	open                   []int64       // the steps under way, in order
	changed                chan struct{} // closed and replaced
}

// take gives a step back, which all servers have applied, and waits until the next is no further ahead of the
// oldest than the staleness allows. With pause, no more are dealt.
func (d *desk) take(ctx context.Context, done int64, pause bool) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open = slices.DeleteFunc(d.open, func(step int64) bool { return step == done }); pause {
		d.limit = d.next
	}
	if d.changed != nil {
		close(d.changed)
	}
	for d.changed = make(chan struct{}); d.next < d.limit; {
		if len(d.open) == 0 || d.next-d.open[0] <= d.staleness {
			d.open, d.next = append(d.open, d.next), d.next+1
			return d.next - 1, nil
		}
		changed := d.changed
		d.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if d.mu.Lock(); ctx.Err() != nil {
			return noStep, context.Cause(ctx)
		}
	}
	return noStep, nil
}
