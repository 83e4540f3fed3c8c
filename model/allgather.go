package model

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
)

// AllGather returns the rows of x from every rank, in the order of the global batch. Gradients flow back to the rank
// that has each row. So a loss whose rows affect each other, such as an in-batch softmax, gives the same result on any
// number of workers. Only a loss may call it.
//
// In [Model.Evaluate], and where a step involves no other rank, it returns x.
func (b *Builder) AllGather(x *gorgonia.Node) (*gorgonia.Node, error) {
	if !b.inLoss {
		return nil, errors.New("only a loss may call AllGather, since a row's prediction must not depend on other rows")
	} else if err := b.checkRows("AllGather", x); err != nil {
		return nil, err
	}
	if b.gathers = true; b.total == 0 {
		return x, nil
	}
	return ops.Call(ops.AllGatherRows{Total: b.total, Width: ops.Size(x) / b.rows}, x), nil
}

// checkRows requires a node of b's graph whose first axis is the batch's rows.
func (b *Builder) checkRows(what string, x *gorgonia.Node) error {
	if x == nil || x.Graph() != b.graph {
		return fmt.Errorf("%s needs a node of the builder's graph", what)
	} else if x.Dims() == 0 || x.Shape()[0] != b.rows {
		return fmt.Errorf("%s needs the batch's rows as the first axis, and the shape is %s", what, b.describe(x))
	}
	return nil
}

// GathersRows reports whether the loss calls [Builder.AllGather]. What Evaluate gives then depends on which rows are
// evaluated together.
func (m *Model) GathersRows() bool { return m.gathers }

// gatheredRows returns the number of rows that AllGather gives in the present pass, or 0 if it has nothing to do.
func (m *Model) gatheredRows() int {
	if !m.gathers || m.frame.Sum == nil {
		return 0
	}
	return max(m.frame.Total, minRows)
}

// checkGathering refuses the ways to train in which AllGather could not see the whole batch.
func (m *Model) checkGathering(o Optimizer) error {
	if m.gathers && (o.MicroBatches > 1 || m.config.Place.stages() > 1) {
		return fault.Inputf("the loss calls AllGather, which needs the whole batch in one pass; " +
			"leave out micro-batches and pipeline stages")
	}
	return nil
}
