package gpu

import (
	"cmp"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/sparse"
)

// squareParts is the most warps that share a sum of squares.
const squareParts = 4096

// updater implements [ir.Updater].
type updater struct {
	*Backend
	allReduce
	layout                   *ir.Layout
	gradients, first, second cuda.Floats
	updated, owned           []ir.Span
	// squares has a sum, and then its parts. hostSquares has that of each owned span.
	squares     cuda.Span[float64]
	hostSquares cuda.Pinned[float64]
}

func (b *Backend) newUpdater(l *ir.Layout) *updater {
	return &updater{Backend: b, layout: l, updated: launchable(l.Spans(false)), owned: launchable(l.Spans(true))}
}

// NewUpdater implements [ir.Backend]. The updater lasts as long as the back end.
func (b *Backend) NewUpdater(layout *ir.Layout, first, second []float32, reducer ir.Reducer) (ir.Updater, error) {
	u := b.newUpdater(layout)
	u.reducer = reducer
	b.updaters = append(b.updaters, u)
	return u, b.device.Do(func() error {
		var firstErr, secondErr error
		u.first, firstErr = b.mirror(first)
		u.second, secondErr = b.mirror(second)
		err := cmp.Or(firstErr, secondErr,
			grow(&u.gradients, layout.Length(ir.OfGradients), forModel),
			grow(&u.squares, 2+squareParts, forModel),
			growPinned(&u.hostSquares, len(u.owned)),
		)
		u.fill(0, u.gradients.Len, 0) // for the gaps between parameters
		return cmp.Or(err, b.main.Wait())
	})
}

func (u *updater) close() {
	u.allReduce.close()
	u.gradients.Free()
	u.squares.Free()
	u.hostSquares.Free()
}

func (u *updater) Begin(idle bool) error {
	u.active = u
	return u.device.Do(func() error {
		err := cmp.Or(u.refreshDevice(), u.chooseTransport())
		if idle && err == nil {
			u.fill(0, u.gradients.Len, 0)
			for _, table := range u.layout.Tables {
				u.fill(table.Offset, table.Size, sparse.Untouched)
			}
			for i, lo := 0, 0; i < len(u.layout.Cuts) && u.reducer != nil && err == nil; i++ {
				err, lo = u.start(lo, u.layout.Cuts[i]), u.layout.Cuts[i]
			}
			err = u.endPass(err)
		}
		return err
	})
}

// mostValues is as many as one launch takes of a flat buffer, which may have more than a tensor.
const mostValues = 1 << 30

func partOf(of cuda.Floats, offset, size int) cuda.Tensor {
	if of.Len == 0 {
		return cuda.Tensor{}
	}
	return cuda.TensorOf(of.Slice(offset, offset+size))
}

// fill sets some of the gradients.
func (u *updater) fill(offset, size int, value float32) {
	for end := offset + size; offset < end; offset += mostValues {
		n := min(end-offset, mostValues)
		u.main.Fill(n, partOf(u.gradients, offset, n), value)
	}
}

// launchable cuts spans into those that one launch takes.
func launchable(spans []ir.Span) (cut []ir.Span) {
	for _, s := range spans {
		for ; s.Size > 0; s.Size -= mostValues {
			first := s
			first.Size = min(s.Size, mostValues)
			cut = append(cut, first)
			s.Weights, s.Gradients, s.State = s.Weights+mostValues, s.Gradients+mostValues, s.State+mostValues
		}
	}
	return cut
}

func (u *updater) sumSquares(s ir.Span) {
	parts := u.squares.Slice(2, 2+min(s.Size/256+1, squareParts))
	u.main.SquareParts(parts.Len, parts, partOf(u.gradients, s.Gradients, s.Size), s.Size)
	u.main.ColumnTotals(1, cuda.Tensor{}, u.squares.Slice(0, 1), parts, parts.Len, 1)
}

func (u *updater) Squares() (sums [ir.Frozen]float64, err error) {
	err = u.device.Do(func() error {
		for i, s := range u.owned {
			u.sumSquares(s)
			cuda.Download(u.main, u.hostSquares[i:i+1], u.squares)
		}
		return u.settle()
	})
	for i, s := range u.owned {
		sums[s.Role] += u.hostSquares[i]
	}
	return sums, err
}

// Update does not wait for the GPU.
func (u *updater) Update(update ir.Update) error {
	u.deviceAhead = true
	return u.device.Do(func() error {
		u.launchUpdate(update)
		return u.main.Err()
	})
}

func (u *updater) launchUpdate(update ir.Update) {
	for _, s := range u.updated {
		w, g := partOf(u.weights, s.Weights, s.Size), partOf(u.gradients, s.Gradients, s.Size)
		var rounded cuda.Tensor
		if u.isRounded {
			rounded = u.rounded.Slice(s.Weights, s.Weights+s.Size)
		}
		switch sgd := update.SGD; {
		case s.Role == ir.Running:
			u.main.Blend(s.Size, w, g, update.Momentum)
		case update.Adam != nil:
			u.main.AdamW(w, rounded, g, partOf(u.first, s.State, s.Size), partOf(u.second, s.State, s.Size),
				cuda.AdamStep(*update.Adam), s.Lazy)
			continue
		default:
			u.main.Descend(s.Size, w, g, partOf(u.first, s.State, s.Size), sgd.GradScale, sgd.L2, sgd.Momentum, sgd.LR,
				s.Lazy)
		}
		u.main.Convert(rounded.Len, rounded, w)
	}
}

func (u *updater) Gradients() ([]float32, error) {
	host := make([]float32, u.gradients.Len)
	return host, u.device.Do(func() error { return u.download(host, u.gradients) })
}
