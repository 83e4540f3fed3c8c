package device

import (
	"cmp"

	"github.com/gyre/gyre/internal/cuda"
	"github.com/gyre/gyre/model/internal/plan"
)

// squareParts is the most warps that share a sum of squares.
const squareParts = 4096

// A Learner is the learner of package model, on a GPU.
type Learner struct {
	*Runner
	exchange
	layout                   *plan.Layout
	gradients, first, second cuda.Floats
	// squares has two sums, and then their parts.
	squares     cuda.Span[float64]
	hostSquares cuda.Pinned[float64]
}

// NewLearner takes the optimizer's state, either buffer of which may be nil. It lasts as long as the runner.
func (r *Runner) NewLearner(layout *plan.Layout, first, second []float32, tallySize int, reducer plan.Reducer) (*Learner, error) {
	l := &Learner{Runner: r, layout: layout, exchange: exchange{reducer: reducer, tallySize: tallySize}}
	r.learners = append(r.learners, l)
	return l, r.device.Do(func() error {
		var firstErr, secondErr error
		l.first, firstErr = r.mirror(first)
		l.second, secondErr = r.mirror(second)
		err := cmp.Or(firstErr, secondErr, grow(&l.gradients, layout.Ends[plan.Staged], forModel), grow(&l.squares, 2+squareParts, forModel), growPinned(&l.hostSquares, 2))
		r.main.Fill(l.gradients.Len, l.gradients, 0) // for the gaps between parameters
		return cmp.Or(err, r.main.Wait())
	})
}

func (l *Learner) close() {
	l.exchange.close()
	l.gradients.Free()
	l.squares.Free()
	l.hostSquares.Free()
}

// Begin implements the interface.
func (l *Learner) Begin(idle bool) error {
	l.learner = l
	return l.device.Do(func() error {
		err := cmp.Or(l.refreshDevice(), l.chooseWay())
		if idle && err == nil {
			l.main.Fill(l.gradients.Len, l.gradients, 0)
			for i, lo := 0, 0; i < len(l.layout.Cuts) && l.reducer != nil && err == nil; i++ {
				err, lo = l.start(lo, l.layout.Cuts[i]), l.layout.Cuts[i]
			}
			err = l.endPass(err)
		}
		return err
	})
}

// Squares implements the interface.
func (l *Learner) Squares() (trained, staged float64, err error) {
	err = l.device.Do(func() error {
		end := l.layout.Ends[plan.Trained]
		for i, values := range []cuda.Floats{l.gradients.Slice(0, end), l.gradients.From(end)} {
			if l.hostSquares[i] = 0; values.Len > 0 {
				parts := min(values.Len/256+1, squareParts)
				l.main.SquareParts(parts, l.squares.From(2), values, values.Len)
				l.main.ColumnTotals(1, cuda.Floats{}, l.squares.From(i), l.squares.From(2), parts, 1)
				cuda.Download(l.main, l.hostSquares[i:i+1], l.squares.From(i))
			}
		}
		return l.main.Wait()
	})
	return l.hostSquares[0], l.hostSquares[1], err
}

// Update implements the interface. It does not wait for the GPU.
func (l *Learner) Update(u plan.Update) error {
	l.deviceAhead = true
	return l.device.Do(func() error {
		n := l.layout.Ends[plan.Trained]
		if a, s := u.Adam, u.SGD; a != nil {
			l.main.Adam(n, l.weights, l.gradients, l.first, l.second, cuda.AdamStep(*a))
		} else {
			l.main.Descend(n, l.weights, l.gradients, l.first, s.GradScale, s.L2, s.Momentum, s.LR)
		}
		l.main.Blend(l.gradients.Len-n, l.weights.From(n), l.gradients.From(n), u.Share)
		return l.main.Err()
	})
}

// Gradients implements the interface.
func (l *Learner) Gradients() ([]float32, error) {
	host := make([]float32, l.gradients.Len)
	return host, l.device.Do(func() error { return l.download(host, l.gradients) })
}
