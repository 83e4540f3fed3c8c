package worker

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
)

// heal gives every rank the state of one step to begin from: that of the survivors which are furthest ahead
// or, if they lack some of it, the latest checkpoint. A rank gives up its own only once the new state has
// arrived whole, since the donor may die too.
func (w *Worker) heal() (err error) {
	if w.strategy.independent() { // no survivor is at a step that the others have taken
		w.process.held = nil
	}
	var loaded bool
	if w.strategy.sharded() {
		w.origin, loaded, err = w.healShards()
	} else {
		w.origin, loaded, err = w.healReplicas()
	}
	if err != nil {
		return err
	}
	record, err := readRecord(w.origin)
	if err != nil {
		return err
	}
	if loaded {
		w.process.onDisk = record.Commits
	}
	w.retain(w.origin)
	w.at, w.committed = record.position, record.position
	w.loop.began, w.loop.replaying = w.at.Step, w.at.Commits > 0
	w.gauge.set(&w.at, 0, 0)
	return nil
}

// retain keeps a state for the next generation, unless its values were never read.
func (w *Worker) retain(state *checkpoint.Checkpoint) {
	if w.hasValues() {
		w.process.held, w.process.heldAt = state, w.Place()
		w.process.heldAt.Join = nil
	}
}

func (w *Worker) hasValues() bool { return w.stored == nil || w.trainer != nil }

func (w *Worker) healReplicas() (held *checkpoint.Checkpoint, loaded bool, _ error) {
	held = w.process.held
	record, err := readRecord(held)
	if err != nil {
		return nil, false, err
	}
	commits := make([]int64, w.WorldSize())
	if err := allreduce.AllGather(w.ctx, w.Group(), commits, []int64{record.Commits}); err != nil {
		return nil, false, err
	}
	donor := slices.Index(commits, slices.Max(commits))
	if loaded = commits[donor] == 0; loaded && w.Rank() == donor {
		if held, err = w.loadLatest(); err != nil {
			return nil, false, err
		}
	}
	held, err = w.copyState(w.Group(), held, donor)
	return held, loaded, err
}

// copyState returns the donor's, which may be nil, on every rank of a group.
func (w *Worker) copyState(group *allreduce.Group, held *checkpoint.Checkpoint, donor int) (_ *checkpoint.Checkpoint, err error) {
	var message []byte
	if group.Rank() == donor && held != nil && group.Size() > 1 {
		if message, err = held.MarshalBinary(); err != nil {
			return nil, err
		}
	}
	if message, err = w.broadcastBytes(group, message, donor); err != nil || group.Rank() == donor {
		return held, err
	} else if len(message) == 0 {
		return nil, nil
	}
	held = new(checkpoint.Checkpoint)
	return held, held.UnmarshalBinary(message)
}

// A holding is the shard that a rank has, and its commit, which is 0 if it has none.
type holding struct{ commits, shard int64 }

// findDonors returns for each rank one that has its shard, at the last commit of which every shard is held. It is nil if there is none.
func findDonors(held []holding, shardOf func(rank int) int) (donors []int) {
	var best int64
	for _, candidate := range held {
		var found []int
		for rank := 0; rank < len(held) && candidate.commits > best; rank++ {
			if wanted := (holding{candidate.commits, int64(shardOf(rank))}); held[rank] == wanted {
				found = append(found, rank)
			} else {
				found = append(found, slices.Index(held, wanted))
			}
		}
		if found != nil && slices.Min(found) >= 0 {
			best, donors = candidate.commits, found
		}
	}
	return donors
}

// shardOf returns the lowest rank that has the same state as the given one.
func (w *Worker) shardOf(rank int) int {
	place := w.Place()
	if place.Rank = rank; w.strategy.local() {
		return rank
	}
	return place.Shard()
}

func (w *Worker) healShards() (own *checkpoint.Checkpoint, loaded bool, _ error) {
	record, err := readRecord(w.process.held)
	if err != nil {
		return nil, false, err
	} else if w.process.heldAt.Ranks != w.WorldSize() {
		record.Commits = 0
	}
	all, err := fromAll(w.ctx, w.Group(), record.Commits, int64(w.process.heldAt.Shard()))
	if err != nil {
		return nil, false, err
	}
	var held []holding
	for _, h := range all {
		held = append(held, holding{h[0], h[1]})
	}
	donors := findDonors(held, w.shardOf)
	if donors == nil {
		own, err = w.goBack()
		return own, true, err
	}
	own = w.process.held
	for rank, donor := range donors {
		if donor == rank || w.Rank() != rank && w.Rank() != donor {
			continue
		}
		pair, err := w.join(fmt.Sprint("healing ", rank), []int{donor, rank}, true)
		if err != nil {
			return nil, false, err
		}
		if got, err := w.copyState(pair, w.process.held, 0); err != nil {
			return nil, false, err
		} else if w.Rank() == rank {
			own = got
		}
	}
	return own, false, nil
}

// goBack has every rank find the latest checkpoint, whose values Prepare will read. It is nil if there is none.
func (w *Worker) goBack() (c *checkpoint.Checkpoint, err error) {
	if w.process.held = nil; w.generation > 1 {
		debug.FreeOSMemory() // for the model that takes its place
	}
	if w.stored, err = w.inspectLatest(); err != nil {
		return nil, err
	} else if w.stored != nil {
		c = &w.stored.Checkpoint
	}
	record, err := readRecord(c)
	if err != nil {
		return nil, err
	}
	all, err := fromAll(w.ctx, w.Group(), record.Commits)
	if err == nil && slices.ContainsFunc(all, func(theirs []int64) bool { return theirs[0] != record.Commits }) {
		err = fmt.Errorf("%w: the ranks have found different checkpoints", allreduce.ErrPeerLost)
	}
	return c, err
}
