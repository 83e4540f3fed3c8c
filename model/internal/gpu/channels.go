package gpu

import (
	"cmp"
	"slices"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ops"
)

// A channel is an NCCL communicator, with a stream of its own. So its collectives overlap the main
// stream's work. The zero channel is none, and its group's values go through the host.
type channel struct {
	group  *cuda.Group
	stream *cuda.Stream
}

// A Side is one of the two neighbouring pipeline stages.
type Side int

// The sides. Each number is also that stage's rank in its group with this one.
const (
	Previous Side = iota
	Next
)

// A link is the channel to a neighbouring stage, with what has come from it by slot, and a copy of what goes to it.
type link struct {
	channel
	incoming []cuda.Floats
	outgoing cuda.Floats
}

type channels struct {
	nccl    cuda.Groups
	streams []*cuda.Stream
	byGroup []channel
	links   [2]link
}

// Connect gives a split model its communicators: one for each ops.GroupID, and one for each Side. Any may be nil.
func (b *Backend) Connect(groups []*cuda.Group, stages [2]*cuda.Group) error {
	return b.device.Do(func() error {
		for _, group := range groups {
			b.byGroup = append(b.byGroup, b.open(group))
		}
		for side, group := range stages {
			b.links[side].channel = b.open(group)
		}
		return nil
	})
}

// open returns the channel of a group, which may be nil. If it has no stream, its first use says why.
func (b *Backend) open(group *cuda.Group) channel {
	if group == nil {
		return channel{}
	} else if !slices.Contains(b.nccl, group) {
		b.nccl, b.streams = append(b.nccl, group), append(b.streams, b.device.NewStream())
	}
	return channel{group, b.streams[slices.Index(b.nccl, group)]}
}

func (b *Backend) disconnect() {
	for _, l := range b.links {
		for _, buffer := range append(l.incoming, l.outgoing) {
			buffer.Free()
		}
	}
	for _, stream := range b.streams {
		stream.Close()
	}
}

// wait returns when the main stream is idle. That may be waiting for other ranks.
func (b *Backend) wait() error { return b.nccl.Wait(b.main) }

// settle is wait for the channels too.
func (b *Backend) settle() (err error) {
	for _, stream := range b.streams {
		err = cmp.Or(err, b.nccl.Wait(stream))
	}
	return cmp.Or(err, b.wait())
}

func (b *Backend) channelOf(id ops.GroupID) channel {
	if int(id) < len(b.byGroup) {
		return b.byGroup[id]
	}
	return channel{}
}

// begin starts a transfer, once the main stream has finished its input.
func (b *Backend) begin(t ops.Transfer, out, in cuda.Floats) error {
	if t.Skipped(b.frame) {
		return nil
	}
	c := b.byGroup[t.Group]
	switch c.stream.After(b.main); t.Collective {
	case ops.AllReduce:
		return cuda.Sum(b.nccl, c.group, c.stream, out, in)
	case ops.AllGather:
		return b.nccl.AllGather(c.group, c.stream, out, in)
	}
	return b.nccl.ReduceScatter(c.group, c.stream, out, in)
}

// end holds the main stream back until a transfer is done.
func (b *Backend) end(t ops.Transfer) error {
	if !t.Skipped(b.frame) {
		b.main.After(b.byGroup[t.Group].stream)
	}
	return b.main.Err()
}

// Linked reports whether values go between this stage and another by [Backend.Send] and [Backend.Receive]. b may be nil.
func (b *Backend) Linked(side Side) bool { return b != nil && b.links[side].group != nil }

func (b *Backend) growLink(buffer *cuda.Floats, n int) error {
	if buffer.Len >= n {
		return nil
	} else if err := b.beforeMoving(); err != nil {
		return err
	}
	return grow(buffer, n, "the values between pipeline stages; lower the batch (--batch)")
}

// Receive starts to take n values for the passes of a slot: their features from the previous stage, or from the next
// their targets, which are the gradient of the result. It does not wait.
func (b *Backend) Receive(from Side, slot, n int) error {
	l := &b.links[from]
	for len(l.incoming) <= slot {
		l.incoming = append(l.incoming, cuda.Floats{})
	}
	return b.device.Do(func() error {
		if err := b.growLink(&l.incoming[slot], n); err != nil {
			return err
		}
		defer b.main.After(l.stream)
		return b.nccl.Broadcast(l.group, l.stream, l.incoming[slot].Slice(0, n), int(from))
	})
}

// Send starts to send the result of the last pass. The next pass runs meanwhile.
func (b *Backend) Send(to Side) error {
	l := &b.links[to]
	return b.device.Do(func() error {
		if err := b.growLink(&l.outgoing, b.result.Len); err != nil {
			return err
		}
		values := l.outgoing.Slice(0, b.result.Len)
		b.main.After(l.stream) // which may still be sending the one before
		b.main.Write(cuda.TensorOf(values), cuda.TensorOf(b.result))
		l.stream.After(b.main)
		return b.nccl.Broadcast(l.group, l.stream, values, 1-int(to))
	})
}

// Flush returns when all that was sent has left.
func (b *Backend) Flush() error { return b.device.Do(b.settle) }
