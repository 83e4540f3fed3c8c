package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
	"github.com/gyre/gyre/model/internal/sparse"
)

// split is what a rank has besides its layout, if it holds only a part of the model.
type split struct {
	firstProducts []int // of the pipeline stages
	// members has the ranks of each ops.GroupID.
	members [][]int
	groups  []ops.Group
	// Each of these is nil if it would have no other rank.
	world, replicas, previous, next ProcessGroup

	// mayUseNCCL is the same on all ranks, though any one group may still go through the host.
	mayUseNCCL bool

	exchange sparse.Exchange // for the lookups in sharded tables

	// These plans run once a step, and may be nil.
	allGatherUpdated, allReduceTied *ir.Plan
	stale                           bool // the other replicas' shards may have changed since the last all-gather

	received         [][]float32 // by slot, from the previous stage
	receivedGradient []float32
}

// tensorShard returns the graph with this rank's part of each layer, and the pieces of the parameters that it divides.
func (p Place) tensorShard(g *ir.Graph) (*ir.Graph, map[string]piece.Piece, error) {
	if p.tensorRanks() == 1 {
		return g, nil, nil
	}
	g, pieces, err := passes.TensorParallel(g, p.tensorRank(), p.tensorRanks(), p.SequenceParallel)
	if uneven, ok := errors.AsType[*passes.UnevenError](err); ok {
		other := p.Layout
		other.TensorParallel = nearestDivisor(uneven.Count, p.tensorRanks())
		return nil, nil, layoutError("%v, which %d ranks cannot share equally; %s", uneven, p.tensorRanks(),
			p.instead(other))
	} else if err != nil {
		return nil, nil, layoutError("%v", err)
	}
	return g, pieces, nil
}

// partition decides which parameters each stage has, and which piece of them this rank. It returns the rank's graph.
func (m *Model) partition(t *trace) (own *ir.Graph, _ error) {
	p := m.config.Place
	g, pieces, err := p.tensorShard(t.graph)
	if err != nil {
		return nil, err
	}
	m.firstProducts = passes.BalanceStages(g, min(p.stages(), cmp.Or(t.layers, p.stages())))
	if len(m.firstProducts) < p.stages() {
		other := p.Layout
		other.PipelineParallel = len(m.firstProducts)
		return nil, layoutError("there are %d stages, and the model has only %d layers to divide among them; %s",
			p.stages(), len(m.firstProducts), p.instead(other))
	}
	for i := range m.firstProducts {
		stage := passes.PipelineStage(g, m.firstProducts, i)
		if i == p.stage() {
			own = stage
		}
		names := stage.BackwardOrder()
		for _, s := range stage.Statistics {
			names = append(names, s.Name)
		}
		for _, name := range names {
			if param := m.byName[name]; !slices.Contains(param.stages, i) {
				param.stages = append(param.stages, i)
			}
		}
	}
	for _, param := range m.params {
		if param.piece = pieces[param.name]; param.piece.Whole() {
			param.piece = piece.Of(0, 1, dims.Product(param.shape))
		}
		if param.stages == nil { // it is unused
			param.stages = []int{0}
		}
	}
	return own, nil
}

// ownGraph returns this rank's part of any graph of the model.
func (m *Model) ownGraph(g *ir.Graph) (*ir.Graph, error) {
	p := m.config.Place
	g, pieces, err := p.tensorShard(g)
	if err != nil || !p.Splits() {
		return g, err
	}
	same := true
	for name, piece := range pieces {
		same = same && piece == m.byName[name].piece
	}
	if g = passes.PipelineStage(g, m.firstProducts, p.stage()); g == nil || !same {
		return nil,
			layoutError("the model's graph depends on the rows or the mode, so it cannot be divided; use zero instead")
	}
	return g, nil
}

// formGroups lists the ranks of the process groups that plans use, except those of tied weights.
func (m *Model) formGroups() {
	p := m.config.Place
	replica, count := p.Replica()
	m.members = make([][]int, ops.FirstTiedGroup)
	for i := range count {
		m.members[ops.GradientGroup] = append(m.members[ops.GradientGroup], p.rank(p.stage(), i, p.tensorRank()))
	}
	if m.members[ops.WeightGroup] = m.members[ops.GradientGroup]; p.zero() == 0 {
		m.members[ops.WeightGroup] = []int{p.Rank}
	}
	for i := range p.tensorRanks() {
		m.members[ops.TensorGroup] = append(m.members[ops.TensorGroup], p.rank(p.stage(), replica, i))
	}
}

// across returns this rank's counterparts in some stages.
func (p Place) across(stages ...int) (ranks []int) {
	replica, _ := p.Replica()
	for _, stage := range stages {
		ranks = append(ranks, p.rank(stage, replica, p.tensorRank()))
	}
	return ranks
}

// tiedGroup returns the group of the stages that share a parameter.
func (m *Model) tiedGroup(stages []int) ops.GroupID {
	ranks := m.config.Place.across(stages...)
	i := slices.IndexFunc(m.members[ops.FirstTiedGroup:], func(other []int) bool { return slices.Equal(other, ranks) })
	if i < 0 {
		i, m.members = len(m.members[ops.FirstTiedGroup:]), append(m.members, ranks)
	}
	return ops.FirstTiedGroup + ops.GroupID(i)
}

// joinGroups goes in an order that all ranks share, so that none waits for one that waits for it.
func (m *Model) joinGroups() (err error) {
	p := m.config.Place
	join := func(purpose string, ranks []int) (group ProcessGroup) {
		if len(ranks) > 1 && err == nil {
			if p.Join == nil {
				err = errors.New("a model that is split needs Place.Join")
			} else {
				group, err = p.Join(fmt.Sprint(purpose, ranks), ranks)
			}
		}
		return group
	}
	everyone := make([]int, p.Ranks)
	for i := range everyone {
		everyone[i] = i
	}
	m.world = join("steps", everyone)
	if p.stage() > 0 {
		m.previous = join("stages", p.across(p.stage()-1, p.stage()))
	}
	if !p.last() {
		m.next = join("stages", p.across(p.stage(), p.stage()+1))
	}
	m.groups = make([]ops.Group, len(m.members))
	for id, ranks := range m.members {
		purpose := []string{"gradients", "weights", "layers", "ties"}[min(id, int(ops.FirstTiedGroup))]
		group := join(purpose, ranks)
		m.groups[id] = group
		if id == int(ops.GradientGroup) {
			m.replicas, m.exchange.Group = group, group
		}
	}
	return err
}

// waitForTransfers waits until no transfer touches memory, after a pass that has failed.
func (m *Model) waitForTransfers() {
	for _, group := range m.groups {
		if group != nil {
			_ = group.Wait()
		}
	}
}

// transfer runs a plan that computes nothing. It may be nil.
func (m *Model) transfer(p *ir.Plan) error {
	if p == nil {
		return nil
	}
	m.frame = ops.Frame{}
	_, err := m.launch(p, nil, nil)
	return err
}

// chunks returns the number of passes in which Predict or Evaluate compute the rows of x. Replicas with shards of the
// weights or of the tables must take the same number, and first bring those up to date.
func (m *Model) chunks(x []float32, chunk int) (int, error) {
	own := 0
	for ; len(x) > 0; own++ {
		x = x[m.passRows(x, chunk)*m.config.Inputs:]
	}
	if !m.config.Place.allDiffer() || m.replicas == nil {
		return own, nil
	}
	all := make([]float64, m.layout.Replicas+1)
	if all[1+m.layout.Replica] = float64(own); m.stale {
		all[0] = 1
	}
	err := m.replicas.Sum(all)
	if err == nil && all[0] > 0 {
		err = m.transfer(m.allGatherUpdated)
	}
	if m.stale = err != nil; m.layout.Zero < int(ir.OfWeights) && m.layout.SparseSize() == 0 {
		return own, err
	}
	return int(slices.Max(all[1:])), err
}
