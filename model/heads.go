package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/head"
	"github.com/gyre/gyre/model/internal/ops"
)

// A Head is a run of a network's outputs that predicts one label. data.Schema.Heads returns those of a table. Its Loss
// is "squared_error", "poisson", "quantile", "cross_entropy" or "multi_label".
type Head = head.Head

// HeadsLoss is the mean of the heads' losses. A row has each head's outputs in turn, and each head's targets. If the
// rows are weighted, a last target is the row's weight, and the loss is a weighted mean over the global batch.
func HeadsLoss(heads []Head, weighted bool) Loss {
	if len(heads) == 1 && !weighted { // these have kernels of their own
		switch h := heads[0]; {
		case h.Loss == head.SquaredError:
			return SquaredError()
		case h.Loss == head.CrossEntropy && h.Outputs == 1 && h.ClassWeights == nil && h.Smoothing == 0:
			return BinaryCrossEntropy()
		case h.Loss == head.CrossEntropy:
			return WeightedCrossEntropy(h.ClassWeights, h.Smoothing)
		}
	}
	return headsLoss{slices.Clone(heads), weighted}
}

type headsLoss struct {
	heads    []Head
	weighted bool
}

func (l headsLoss) targets(outputs, _ int) (int, error) {
	for i := range l.heads {
		if err := checkHead(&l.heads[i], len(l.heads) == 1); err != nil {
			return 0, fmt.Errorf("head %d: %w", i, err)
		}
	}
	needed, targets := head.Widths(l.heads)
	if outputs != needed {
		return 0, fmt.Errorf("the labels need [rows, %d], and the network gives [rows, %d]", needed, outputs)
	} else if l.weighted {
		targets++
	}
	return targets, nil
}

func checkHead(h *Head, alone bool) error {
	outputs, known := map[head.Loss]int{
		head.SquaredError: 1, head.Poisson: 1, head.Quantile: len(h.Quantiles), head.CrossEntropy: h.Outputs,
		head.MultiLabel: h.Outputs,
	}[h.Loss]
	switch {
	case !known || h.Outputs != outputs || outputs < 1:
		return fmt.Errorf("there is no loss %q of %d outputs", h.Loss, h.Outputs)
	case slices.ContainsFunc(h.Quantiles, func(q float64) bool { return !(q > 0 && q < 1) }):
		return fmt.Errorf("the quantiles are %v; they must lie between 0 and 1", h.Quantiles)
	case h.ClassWeights == nil && h.Smoothing == 0:
		return nil
	case h.Loss != head.CrossEntropy || !alone:
		return fmt.Errorf("class weights and smoothing are for %s, as the only head", head.CrossEntropy)
	}
	_, err := WeightedCrossEntropy(h.ClassWeights, h.Smoothing).targets(h.Outputs, h.Outputs)
	return err
}

func (l headsLoss) apply(_ *Builder, out, y *gorgonia.Node) (*gorgonia.Node, error) {
	return ops.Call(ops.Heads{Of: l.heads, Weighted: l.weighted}, out, y), nil
}

func (l headsLoss) check(y []float32, _, perRow, offset int) error {
	for row := 0; len(y) > 0; row, y = row+1, y[perRow:] {
		rest := y[:perRow]
		for i := range l.heads {
			h := &l.heads[i]
			for _, v := range rest[:h.Targets()] {
				if !fitsHead(h, v) {
					return fault.Inputf("row %d of the batch has target %v, which does not fit the %s loss of %q",
						offset+row, v, h.Loss, cmp.Or(h.Label, "its head"))
				}
			}
			rest = rest[h.Targets():]
		}
		if l.weighted && !(rest[0] >= 0 && rest[0] <= math.MaxFloat32) {
			return fault.Inputf("row %d of the batch has weight %v; it must be finite, and 0 or more", offset+row,
				rest[0])
		}
	}
	return nil
}

func fitsHead(h *Head, target float32) bool {
	switch h.Loss {
	case head.Poisson:
		return target >= 0
	case head.MultiLabel:
		return target >= 0 && target <= 1
	case head.CrossEntropy:
		return target >= 0 && target < float32(max(h.Outputs, 2)) && target == float32(int(target))
	}
	return true
}
