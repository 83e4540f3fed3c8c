package comm

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/internal/compute/cuda"
)

// ncclJoinTimeout is how long NCCL may take to form its communicator.
const ncclJoinTimeout = 2 * time.Minute

// JoinNCCL forms a communicator of the ranks of a group, which must all call it. Unless each has NCCL and a GPU of its
// own, it returns nil on all of them. Rank 0 of the job tells notef which way some values go.
func (c *Comm) JoinNCCL(of *allreduce.Group, what string, notef func(format string, args ...any)) (*cuda.Group, error) {
	device, err := cuda.Open()
	if err != nil || of.Size() == 1 || c.transport() != allreduce.Auto {
		return nil, err
	}
	fallBack := func(why string) (*cuda.Group, error) {
		if c.Rank == 0 {
			notef("%s go by the ring, since %s", what, why)
		}
		return nil, nil
	}

	version, missing := cuda.NCCL()
	if strings.Contains(device.Name, "MIG") {
		version = 0
	}
	cards, err := AllGather(c.ctx, of, device.Card[:]...)
	if err != nil {
		return nil, err
	}
	versions := make([]int64, of.Size())
	if err := allreduce.AllGather(c.ctx, of, versions, []int64{int64(version)}); err != nil {
		return nil, err
	}
	slices.SortFunc(cards, bytes.Compare)
	switch {
	case len(slices.CompactFunc(cards, bytes.Equal)) < of.Size():
		return fallBack("some ranks share a card")
	case missing != nil:
		return fallBack(missing.Error())
	case slices.Min(versions) == 0 || slices.Min(versions) != slices.Max(versions):
		return fallBack("NCCL needs a whole card and the same version on every rank")
	}

	var id cuda.GroupID
	var group *cuda.Group
	var failure error
	if of.Rank() == 0 {
		if id, failure = device.NewGroupID(); failure != nil {
			id = cuda.GroupID{}
		}
	}
	if err := allreduce.Broadcast(c.ctx, of, id[:], 0); err != nil {
		return nil, err
	}
	failures := []int64{1}
	if id != (cuda.GroupID{}) {
		if group, failure = device.Join(c.ctx, id, of.Rank(), of.Size(), ncclJoinTimeout); failure == nil {
			failures[0], group.Timeout, c.nccl = 0, c.timeout(), append(c.nccl, group)
		}
	}
	if err := allreduce.Sum(c.ctx, of, failures); err != nil {
		return nil, err
	}
	if failures[0] > 0 {
		return fallBack(cmp.Or(failure, errors.New("NCCL could not start on another rank")).Error())
	}
	if c.Rank == 0 && c.Generation == 1 {
		notef("%s go by NCCL", what)
	}
	return group, nil
}

// AbortNCCL ends this rank's communicators. It fails if NCCL hangs, and so leaves the GPU unusable.
func (c *Comm) AbortNCCL() error {
	if c.nccl == nil {
		return nil
	}
	c.nccl.Abort()
	device, _ := cuda.Open() // as JoinNCCL did
	return device.Err()
}
