package model

import (
	"errors"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

func init() {
	registerLayer("batch_norm", layerType{
		optional: []string{"local"},
		build:    func(l LayerSpec, _ listContext) Layer { return batchNormLayer(!l.Local) },
	})
}

// runningMomentum is how far a step moves a running statistic towards the batch's.
const runningMomentum = 0.1

// BatchNorm standardizes each channel, which is the last axis. In training it uses the batch of all ranks, as PyTorch's
// SyncBatchNorm does, and otherwise "running_mean" and "running_var". "weight" and "bias" then scale and shift it. If
// the running statistics are frozen, training uses them too.
func BatchNorm() Layer { return batchNormLayer(true) }

// LocalBatchNorm is [BatchNorm] over each rank's own rows. It saves two collectives a step, but the
// result then depends on the number of ranks.
func LocalBatchNorm() Layer { return batchNormLayer(false) }

func batchNormLayer(shared bool) Layer {
	return overLastAxis("BatchNorm", func(b *Builder, x *gorgonia.Node, c int) (*gorgonia.Node, error) {
		norm := batchNorm{shared: shared, momentum: runningMomentum, epsilon: ops.Epsilon}
		return norm.normalize(b, x, b.param("weight", Fill(1), c), b.param("bias", nil, c))
	})
}

// batchNorm has the settings of [BatchNorm], and those that gorgonia's may differ in.
type batchNorm struct {
	shared            bool
	momentum, epsilon float64
	// prefix comes before the names of the running statistics. They start at 0 and 1 unless an Init is given.
	prefix         string
	mean, variance Init
}

func (n batchNorm) normalize(b *Builder, x, scale, shift *gorgonia.Node) (*gorgonia.Node, error) {
	c := lastWidth(x)
	if n.variance == nil {
		n.variance = Fill(1)
	}
	mean, variance := b.param(n.prefix+"running_mean", n.mean, c), b.param(n.prefix+"running_var", n.variance, c)
	frozen := b.isFrozen(mean.Name())
	if frozen != b.isFrozen(variance.Name()) {
		return nil, errors.New("freeze both of BatchNorm's running statistics, or neither")
	}
	channels, in := ops.Channels{Rows: b.rows, C: c, Shared: n.shared}, gorgonia.Nodes{x, scale, shift, mean, variance}
	if b.training && !frozen {
		moments := ops.Call(ops.BatchMoments{Channels: channels}, x, variance)
		in = append(in[:3], ops.Part(moments, 0, c), ops.Part(moments, c, c), ops.Part(moments, 3*c, 1))
		b.statistics = append(b.statistics, n.statistic(mean, in[3]), n.statistic(variance, ops.Part(moments, 2*c, c)))
		b.syncBatchNorm = b.syncBatchNorm || n.shared
	}
	if n.epsilon != ops.Epsilon { // which the operation adds
		in[4] = ops.WithScalar(ops.Add, in[4], float32(n.epsilon-ops.Epsilon))
	}
	return ops.Call(ops.BatchNorm{Channels: channels}, in...), nil
}

// statistic returns the value towards which a step moves a running statistic. A step always goes runningMomentum of
// the way, so for another momentum the value is nearer or further than the batch's.
func (n batchNorm) statistic(running, batch *gorgonia.Node) passes.TracedStatistic {
	if n.momentum != runningMomentum {
		way := ops.WithScalar(ops.Mul, ops.Call(ops.Sub, batch, running), float32(n.momentum/runningMomentum))
		batch = ops.Call(ops.Add, way, running)
	}
	return passes.TracedStatistic{Name: running.Name(), Value: batch}
}
