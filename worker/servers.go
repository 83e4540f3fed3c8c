package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gyre/gyre/allreduce"
	"github.com/gyre/gyre/model"
)

// With the parameter server every rank is a worker, and serves a part of the weights. Between rounds all have the whole
// state, as replicas do, and so a checkpoint is an ordinary one.

// links are a rank's groups of two with each other rank: those in which it asks, and those in which it answers.
type links struct {
	asking, answering []*allreduce.Group
	gradient          []float32
}

// The ranks within a link, and what a worker asks.
const (
	asker, answerer = 0, 1

	askStep = iota
	askStepOrPause
	askWeights
	askToApply
	askNoMore
)

func (w *Worker) link() (l links, err error) {
	n := w.WorldSize()
	l.asking, l.answering = make([]*allreduce.Group, n), make([]*allreduce.Group, n)
	for i := 0; i < n*n && err == nil; i++ {
		switch from, to := i/n, i%n; {
		case from == to:
		case from == w.Rank():
			l.asking[to], err = w.join(fmt.Sprint("link ", i), []int{from, to}, true)
		case to == w.Rank():
			l.answering[from], err = w.join(fmt.Sprint("link ", i), []int{from, to}, false)
		}
	}
	return l, err
}

// A round is the steps from one meeting to the next.
type round struct {
	*Trainer
	ctx     context.Context
	serving *errgroup.Group
	desk    desk  // rank 0's deals
	dealt   int64 // the step that this rank has, or noStep
	taken   bool  // it has gone to the servers

	mu    sync.Mutex
	part  model.Flat
	apply func(step int64, gradient []float32)
}

// bounds returns which of so many values a rank serves.
func (w *Worker) bounds(rank, values int) (lo, hi int) {
	return values * rank / w.WorldSize(), values * (rank + 1) / w.WorldSize()
}

func runs(f model.Flat) [][]float32 { return append([][]float32{f.Weights}, f.State...) }

func (t *Trainer) beginRound(limit int64) *round {
	w, flat := t.w, t.local.Flat()
	r := &round{Trainer: t, dealt: noStep, part: flat.Part(w.bounds(w.Rank(), len(flat.Weights)))}
	r.desk.next, r.desk.limit, r.desk.staleness = w.at.Step, limit, int64(max(cmp.Or(w.strategy.Staleness, 4*(w.WorldSize()-1)), 0))
	r.part.Weights = slices.Clone(r.part.Weights)
	for i, moment := range r.part.State {
		r.part.State[i] = slices.Clone(moment)
	}
	r.apply = t.local.Applier(r.part)
	r.serving, r.ctx = errgroup.WithContext(w.ctx)
	for _, link := range t.answering {
		if link != nil {
			r.serving.Go(func() error { return r.serve(link) })
		}
	}
	return r
}

// answer does what a worker asks. values are this rank's part of the weights, or of a gradient.
func (r *round) answer(question, step int64, values []float32) (int64, error) {
	if question == askStep || question == askStepOrPause {
		return r.desk.take(r.ctx, step, question == askStepOrPause)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch question {
	case askWeights:
		copy(values, r.part.Weights)
	case askToApply:
		r.apply(step, values)
	}
	return 0, nil
}

// converse is both sides of a question that has been put. The answerer's think comes in the middle.
func (r *round) converse(link *allreduce.Group, question int64, values []float32, think func() (int64, error)) (_ int64, err error) {
	var reply [1]int64
	if question == askToApply {
		err = allreduce.Broadcast(r.ctx, link, values, asker)
	}
	if err == nil && think != nil {
		reply[0], err = think()
	}
	if err == nil && question == askWeights {
		err = allreduce.Broadcast(r.ctx, link, values, answerer)
	} else if err == nil {
		err = allreduce.Broadcast(r.ctx, link, reply[:], answerer)
	}
	return reply[0], err
}

func (r *round) serve(link *allreduce.Group) (err error) {
	values := make([]float32, len(r.part.Weights))
	for put := make([]int64, 2); err == nil && put[0] != askNoMore; {
		if err = allreduce.Broadcast(r.ctx, link, put, asker); err == nil {
			_, err = r.converse(link, put[0], values, func() (int64, error) { return r.answer(put[0], put[1], values) })
		}
	}
	return err
}

func (r *round) ask(rank int, question int64, values []float32) (reply int64, err error) {
	if link := r.asking[rank]; link == nil {
		reply, err = r.answer(question, r.dealt, values)
	} else if err = allreduce.Broadcast(r.ctx, link, []int64{question, r.dealt}, asker); err == nil {
		reply, err = r.converse(link, question, values, nil)
	}
	if err != nil && r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	return reply, err
}

// askAll hands each server its part of values, all at once.
func (r *round) askAll(question int64, values []float32) error {
	var all errgroup.Group
	for rank := range r.asking {
		all.Go(func() error {
			lo, hi := r.w.bounds(rank, len(values))
			_, err := r.ask(rank, question, values[lo:hi])
			return err
		})
	}
	return all.Wait()
}

// step is [Trainer.Step] within a round, which may be nil.
func (r *round) step(b model.Batch) (result model.StepResult, err error) {
	if r == nil || r.taken {
		return result, errors.New("with the parameter server, take one step in each turn of Batches or Steps, and none elsewhere")
	}
	if r.taken, err = true, r.askAll(askWeights, r.local.Flat().Weights); err == nil {
		result, err = r.local.Gradient(r.gradient, r.dealt, b)
	}
	if err == nil {
		err = r.askAll(askToApply, r.gradient)
	}
	return result, err
}

// deal gives this rank's step back and moves its position to the next that it gets. It reports false if all are to meet.
func (r *round) deal(pause bool) (_ bool, err error) {
	w, question := r.w, int64(askStep)
	if pause {
		question = askStepOrPause
	}
	if r.dealt, err = r.ask(0, question, nil); err != nil || r.dealt == noStep {
		return false, err
	}
	others := r.dealt - w.at.Step
	if w.at.Step, w.at.Commits, r.taken = r.dealt, w.at.Commits+others, false; w.loop.dealingBatches {
		w.at.Batch += int(others)
	}
	return true, nil
}

// end gives every rank what the servers have, and the position after all their steps.
func (r *round) end() error {
	w := r.w
	if err := r.askAll(askNoMore, nil); err != nil {
		return err
	} else if err := r.serving.Wait(); err != nil {
		return err
	}
	w.round = nil
	flat := r.local.Flat()
	for rank := range w.WorldSize() {
		for i, values := range runs(flat.Part(w.bounds(rank, len(flat.Weights)))) {
			if rank == w.Rank() {
				copy(values, runs(r.part)[i])
			}
			if err := allreduce.Broadcast(w.ctx, w.Group(), values, rank); err != nil {
				return err
			}
		}
	}
	if _, err := w.meet(arriving); err != nil {
		return err
	} else if err := w.capture(); err != nil {
		return err
	}
	return w.saveIfDue()
}

// dealTurn is nextTurn with the parameter server.
func (w *Worker) dealTurn(limit int64) (bool, error) {
	for {
		if w.round == nil {
			if w.at.Step >= limit || w.loop.broke {
				return false, nil
			} else if err := w.proceed(); err != nil {
				return false, err
			} else if w.trainer == nil {
				return false, errors.New("with the parameter server, prepare the model before the loop")
			}
			w.round = w.trainer.beginRound(limit)
		}
		if dealt, err := w.round.deal(w.at.Due || w.loop.broke || w.stopAsked.Load()); dealt || err != nil {
			return dealt, err
		} else if err := w.round.end(); err != nil {
			return false, err
		}
	}
}
