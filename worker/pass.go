package worker

import "errors"

// Pass takes the place of [Worker.Batches] in an epoch that is a single step over so many rows of all ranks, as
// a round of boosting is. It calls step, unless that was done before a resume or a failure.
func (w *Worker) Pass(rows int, step func() error) error {
	if w.strategy.independent() {
		return w.fail(errors.New("Pass needs workers that step together"))
	} else if w.fail(w.beginBatches(1)) != nil || !w.nextTurn(int64(1-w.at.Batch)) {
		return w.err
	}
	before := w.at.Step
	w.loop.inBatch = true
	w.endTurn(w.fail(step()) == nil, before, rows)
	w.loop.inBatch = false
	return w.err
}
