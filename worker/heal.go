package worker

import (
	"slices"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/checkpoint"
)

// heal gives every rank the same state to begin from: that of the survivor which is furthest ahead
// or, if no rank has any, the latest checkpoint. A rank gives up its own only once the new state has
// arrived whole, since the donor may die too.
func (w *Worker) heal() error {
	held := w.process.held
	record, err := readRecord(held)
	if err != nil {
		return err
	}
	commits := make([]int64, w.WorldSize())
	if err := allreduce.AllGather(w.ctx, w.Group(), commits, []int64{record.Commits}); err != nil {
		return err
	}
	donor := slices.Index(commits, slices.Max(commits))

	var message []byte
	if w.Rank() == donor {
		if commits[donor] == 0 {
			if held, err = w.loadLatest(); err != nil {
				return err
			}
		}
		if held != nil && w.WorldSize() > 1 {
			if message, err = held.MarshalBinary(); err != nil {
				return err
			}
		}
	}
	if message, err = w.broadcastBytes(message, donor); err != nil {
		return err
	}
	if w.Rank() != donor {
		if held = nil; len(message) > 0 {
			held = new(checkpoint.Checkpoint)
			if err := held.UnmarshalBinary(message); err != nil {
				return err
			}
		}
	}

	if record, err = readRecord(held); err != nil {
		return err
	}
	if commits[donor] == 0 {
		w.process.onDisk = record.Commits
	}
	w.process.held, w.origin = held, held
	w.at, w.committed = record.position, record.position
	w.loop.began, w.loop.replaying = w.at.Step, w.at.Commits > 0
	w.gauge.set(&w.at, 0, 0)
	return nil
}

// broadcastBytes returns root's message, whatever its length, on every rank.
func (w *Worker) broadcastBytes(message []byte, root int) ([]byte, error) {
	size := []int64{int64(len(message))}
	if err := allreduce.Broadcast(w.ctx, w.Group(), size, root); err != nil {
		return nil, err
	}
	if w.Rank() != root {
		message = make([]byte, size[0])
	}
	return message, allreduce.Broadcast(w.ctx, w.Group(), message, root)
}
