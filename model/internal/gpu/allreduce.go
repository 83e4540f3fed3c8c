package gpu

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// allReduce is how an updater all-reduces over the ranks: with NCCL if its reducer offers a group, and otherwise with
// the reducer itself, through pinned memory. The step's totals always go through the reducer, which so notices a rank
// that is lost or late.
type allReduce struct {
	reducer ir.Reducer
	channel
	agreed [1]float32

	hostGradients cuda.Pinned[float32]
	// The first leaving buckets are on their way to the host.
	buckets []*bucket
	leaving int
}

type bucket struct {
	lo, hi  int
	arrived cuda.Event
}

func (e *allReduce) close() {
	e.hostGradients.Free()
	for _, b := range e.buckets {
		b.arrived.Close()
	}
}

func (u *updater) chooseTransport() error {
	if offering, ok := u.reducer.(interface{ NCCL() *cuda.Group }); ok {
		u.channel = u.open(offering.NCCL())
	}
	if u.reducer == nil || u.group != nil {
		return nil
	}
	return growPinned(&u.hostGradients, u.gradients.Len+ir.TotalsSize)
}

// sum is for a pass that needs the result at once.
func (b *Backend) sum(values cuda.Span[float64]) error {
	c := b.channelOf(ops.GradientGroup)
	if b.active != nil && b.active.group != nil {
		c = b.active.channel
	}
	if c.group != nil {
		c.stream.After(b.main)
		defer b.main.After(c.stream)
		return cuda.Sum(b.nccl, c.group, c.stream, values, values)
	}
	if len(b.sums) < values.Len {
		if err := b.settle(); err != nil {
			return err
		} else if err := growPinned(&b.sums, values.Len); err != nil {
			return err
		}
	}
	host := b.sums[:values.Len]
	cuda.Download(b.main, host, values)
	err := b.wait()
	if err == nil {
		err = b.frame.Sum(host)
		cuda.Upload(b.main, values, host)
	}
	return err
}

// start sends a bucket on its way, once the main stream has finished it.
func (u *updater) start(lo, hi int) error {
	if values := u.gradients.Slice(lo, hi); u.group != nil {
		u.stream.After(u.main)
		return cuda.Sum(u.nccl, u.group, u.stream, values, values)
	}
	u.side.After(u.main)
	if u.leaving == len(u.buckets) {
		u.buckets = append(u.buckets, new(bucket))
	}
	b := u.buckets[u.leaving]
	b.lo, b.hi, u.leaving = lo, hi, u.leaving+1
	cuda.Download(u.side, u.hostGradients[lo:hi], u.gradients.From(lo))
	u.side.Record(&b.arrived)
	return u.side.Err()
}

// endPass hands the reducer each bucket as it arrives, while the GPU goes on, and then waits for that.
func (u *updater) endPass(err error) error {
	for _, b := range u.buckets[:u.leaving] {
		if err = cmp.Or(err, u.side.WaitFor(&b.arrived)); err == nil {
			u.reducer.Start(u.hostGradients[b.lo:b.hi:b.hi])
		}
	}
	if u.leaving = 0; err != nil {
		u.nccl.Abort()
	}
	return cmp.Or(err, u.wait())
}

func (u *updater) Reduce(totals []float32, failure error) error {
	if u.reducer == nil {
		return failure
	}
	return u.device.Do(func() error {
		if last := u.layout.LastBucket(); u.group == nil && u.hostGradients != nil {
			cuda.Download(u.main, u.hostGradients[last:u.gradients.Len], u.gradients.From(last))
			err := u.layout.ReduceLast(u.reducer, u.hostGradients, totals, cmp.Or(failure, u.main.Wait()))
			cuda.Upload(u.main, u.gradients, u.hostGradients[:u.gradients.Len])
			return err
		} else if failure == nil {
			failure = u.start(last, u.gradients.Len)
		}
		if failure == nil {
			u.reducer.Start(totals)
			failure = u.reducer.Wait()
		}
		// A rank that aborts lets its peers' sums end with wrong values. So none trusts its own until all have theirs.
		if failure == nil {
			if failure = u.settle(); failure == nil {
				u.reducer.Start(u.agreed[:])
				failure = u.reducer.Wait()
			}
		}
		if failure != nil {
			u.nccl.Abort()
			_ = u.settle()
		}
		return failure
	})
}
