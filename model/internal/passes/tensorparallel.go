package passes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// An UnevenError says that ranks cannot share something equally.
type UnevenError struct {
	What  string
	Count int
}

func (e *UnevenError) Error() string { return fmt.Sprintf("the model has %d %s", e.Count, e.What) }

// TensorParallel returns one rank's shard of a graph, as in Megatron-LM, and its piece of each parameter that is split.
//
// Where only operations whose [ops.SplitRule] has Columns lie between linear layers, the earlier layers become
// column-parallel and the later ones row-parallel, and an all-reduce follows. Any other linear layer is row-parallel on
// a replicated input. With sequence parallelism, a reduce-scatter takes the all-reduce's place, and each rank goes on
// with some of the positions until an operation needs them all.
func TensorParallel(g *ir.Graph, rank, ranks int, sequence bool) (*ir.Graph, map[string]piece.Piece, error) {
	s := &sharder{
		to: &ir.Graph{}, rank: rank, ranks: ranks, sequence: sequence,
		readers:    map[*ir.Node][]*ir.Node{g.Result: {nil}},
		columns:    map[*ir.Node]int{},
		bySequence: map[*ir.Node]bool{},
		made:       map[*ir.Node]*ir.Node{},
		sharedAs:   map[*ir.Node]*ir.Node{},
		pieces:     map[string]piece.Piece{},
	}
	order := g.Forward()
	for _, n := range order {
		for _, in := range n.In {
			s.readers[in] = append(s.readers[in], n)
		}
	}
	for _, n := range order {
		if err := s.convert(n); err != nil {
			return nil, nil, err
		}
	}
	s.to.Result = s.replicated(g.Result)
	for _, statistic := range g.Statistics {
		statistic.Value = s.replicated(statistic.Value)
		s.to.Statistics = append(s.to.Statistics, statistic)
	}
	switch {
	case len(s.pieces) == 0 && s.leftWhole != nil:
		return nil, nil, s.leftWhole
	case len(s.pieces) == 0:
		return nil, nil, errors.New(
			"tensor_parallel divides linear and attention layers, and the model has none; " +
				"use zero or pipeline_parallel")
	case sequence && len(s.bySequence) == 0:
		return nil, nil, errors.New(
			"sequence_parallel divides sequences, and the model's layers work on none; leave it out")
	}
	return s.to, s.pieces, nil
}

// A sharder is the state of [TensorParallel]. Its maps are keyed by the nodes of the whole graph. A shard is flat: the
// ranks take turns at runs of the whole tensor's values.
type sharder struct {
	to          *ir.Graph
	rank, ranks int
	sequence    bool

	readers map[*ir.Node][]*ir.Node
	// columns has the nodes from a column-parallel layer up to its row-parallel one, with the length of a run.
	columns map[*ir.Node]int
	// bySequence has the nodes of which a rank has only some positions.
	bySequence     map[*ir.Node]bool
	made, sharedAs map[*ir.Node]*ir.Node
	pieces         map[string]piece.Piece
	// leftWhole is why the last linear layer that was not split could not be.
	leftWhole *UnevenError
}

func (s *sharder) convert(n *ir.Node) error {
	product, isLinear := s.linear(n)
	if isLinear && s.columns[n] == 0 {
		if err := s.findRegion(n, product.M); err != nil {
			return err
		}
	}
	switch run := s.columns[n]; {
	case isLinear && run > 0:
		s.columnParallel(n, product, run)
	case isLinear && product.K%s.ranks != 0:
		s.leftWhole = &UnevenError{"inputs to a layer", product.K}
		s.replicate(n)
	case isLinear:
		return s.rowParallel(n, product)
	case run > 0:
		s.onColumns(n, run)
	case s.staysBySequence(n):
		s.sequenceParallel(n)
	default:
		s.replicate(n)
	}
	return nil
}

// linear reports whether n is a product by parameters that nothing else uses.
func (s *sharder) linear(n *ir.Node) (ops.MatMul, bool) {
	product, ok := n.Op.(ops.MatMul)
	for _, in := range n.In[1:] {
		ok = ok && in.Source.Space == ir.Weights && len(s.readers[in]) == 1
	}
	return product, ok && !product.TransA
}

// dataOf returns the inputs of an operation that are not its parameters.
func dataOf(n *ir.Node) []*ir.Node { return n.In[:cmp.Or(ops.RuleOf(n.Op).FirstParam, len(n.In))] }

// region returns all that must be split by columns if a linear layer of so many rows is: the operations up to the
// next linear layers, and the other linear layers that feed those operations. It returns nil if that cannot be.
func (s *sharder) region(first *ir.Node, rows int) (members []*ir.Node) {
	for next := []*ir.Node{first}; len(next) > 0; next = next[1:] {
		n := next[0]
		if slices.Contains(members, n) {
			continue
		} else if n == nil || n.Op == nil || s.made[n] != nil || n.Size()%rows != 0 {
			return nil
		}
		members = append(members, n)
		if product, ok := s.linear(n); ok && (product.M != rows || s.columns[n.In[0]] > 0) {
			return nil
		} else if !ok && !ops.RuleOf(n.Op).Columns {
			return nil
		} else if !ok {
			next = append(next, dataOf(n)...)
		}
		for _, reader := range s.readers[n] {
			if reader == nil {
				return nil
			} else if product, ok := s.linear(reader); !ok {
				next = append(next, reader)
			} else if product.M != rows || s.columns[reader] > 0 {
				return nil
			}
		}
	}
	if slices.ContainsFunc(members, func(n *ir.Node) bool { // a layer cannot be both column-parallel and row-parallel
		_, ok := s.linear(n)
		return ok && slices.Contains(members, n.In[0])
	}) {
		return nil
	}
	return members
}

// findRegion marks the columns of a linear layer's region, if it has one.
func (s *sharder) findRegion(first *ir.Node, rows int) error {
	members, sections := s.region(first, rows), map[*ir.Node]int{}
	units := &UnevenError{"outputs of a layer", first.Size() / rows}
	var divide func(n *ir.Node, count int)
	divide = func(n *ir.Node, count int) {
		sections[n] = count
		if _, ok := s.linear(n); !ok {
			for _, in := range dataOf(n) {
				divide(in, count)
			}
		}
	}
	for _, n := range members {
		rule := ops.RuleOf(n.Op)
		if rule.Sections == 0 {
			continue
		} else if units.What == "heads" || n.Size()/rows != rule.Width {
			return nil
		}
		units = &UnevenError{"heads", rule.Heads}
		for _, in := range n.In {
			divide(in, rule.Sections)
		}
	}
	run := func(n *ir.Node) int { return n.Size() / rows / cmp.Or(sections[n], 1) / s.ranks }
	uneven := units.Count%s.ranks != 0
	for _, n := range members {
		if length := ops.RuleOf(
			n.Op,
		).RowLength; length > 0 &&
			(length == n.Size()/rows || !uneven && run(n)%length != 0) {
			return nil
		}
	}
	if members != nil && uneven {
		return units
	}
	for _, n := range members {
		s.columns[n] = run(n)
	}
	return nil
}

// onColumns applies an operation within a region.
func (s *sharder) onColumns(n *ir.Node, run int) {
	in := make([]*ir.Node, len(n.In))
	for i, operand := range n.In {
		if in[i] = s.made[operand]; i >= len(dataOf(n)) {
			in[i] = s.shared(operand)
		}
	}
	s.made[n] = s.onShard(n, run, in...)
}

func (s *sharder) columnParallel(n *ir.Node, product ops.MatMul, run int) {
	shard, weightRun := product.ColumnParallel(s.ranks, run)
	in := []*ir.Node{s.shared(n.In[0]), s.splitParam(n.In[1], weightRun)}
	if product.Bias {
		in = append(in, s.splitParam(n.In[2], run))
	}
	s.made[n] = s.to.Apply(shard, s.shardShape(n), in...)
}

func (s *sharder) rowParallel(n *ir.Node, product ops.MatMul) error {
	shard, weightRun := product.RowParallel(s.ranks)
	x := s.made[n.In[0]]
	if whole := n.In[0]; s.columns[whole] == 0 {
		x = s.to.Apply(ops.Gather(s.ownRuns(whole.Size(), shard.K)), s.shardShape(whole), s.shared(whole))
	}
	y := s.to.Apply(shard, []int{n.Size()}, x, s.splitParam(n.In[1], weightRun))
	bias := s.replicated
	switch {
	case !s.sequence || len(n.Shape) != 3:
		y = s.exchange(y, ops.AllReduce, ops.NoOp, n.Size())
	case n.Shape[1]%s.ranks != 0:
		return &UnevenError{"positions in a sequence", n.Shape[1]}
	default:
		y = s.exchange(y, ops.ReduceScatter, ops.AllGather, n.Size()/s.ranks)
		bias, s.bySequence[n] = s.shared, true
	}
	if product.Bias {
		y = s.to.Apply(ops.AddToRows{}, y.Shape, y, bias(n.In[2]))
	}
	s.made[n] = y
	return nil
}

// staysBySequence reports whether n can go on with the positions that a rank has of one of its inputs.
func (s *sharder) staysBySequence(n *ir.Node) bool {
	rule := ops.RuleOf(n.Op)
	sharded := slices.ContainsFunc(dataOf(n), func(in *ir.Node) bool { return s.bySequence[in] })
	return rule.Sequence && sharded && n.In[0].Size()/s.ranks%cmp.Or(rule.RowLength, 1) == 0
}

func (s *sharder) sequenceParallel(n *ir.Node) {
	in := make([]*ir.Node, len(n.In))
	for i, operand := range n.In {
		switch {
		case i >= len(dataOf(n)):
			in[i] = s.shared(operand)
		case s.bySequence[operand]:
			in[i] = s.made[operand]
		default:
			in[i] = s.exchange(s.replicated(operand), ops.KeepShard, ops.AllGather, operand.Size()/s.ranks)
		}
	}
	s.made[n], s.bySequence[n] = s.onShard(n, n.Size()/s.ranks, in...), true
}

// onShard applies n's operation to this rank's runs of its inputs.
func (s *sharder) onShard(n *ir.Node, run int, in ...*ir.Node) *ir.Node {
	switch rule := ops.RuleOf(n.Op); {
	case rule.Shard != nil:
		return s.to.Apply(rule.Shard(s.rank, s.ranks), s.shardShape(n), in...)
	case rule.Positional: // it runs on a whole tensor, with zeros for the other ranks' values
		own := s.ownRuns(n.Size(), run)
		whole := s.to.Apply(n.Op, n.Shape, s.to.Apply(ops.Scatter{own}, n.Shape, in...))
		return s.to.Apply(ops.Gather(own), s.shardShape(n), whole)
	}
	return s.to.Apply(n.Op, s.shardShape(n), in...)
}

func (s *sharder) shardShape(n *ir.Node) []int { return []int{n.Size() / s.ranks} }

// ownRuns views this rank's runs among so many values.
func (s *sharder) ownRuns(size, run int) ops.View {
	return ops.NewView(s.rank*run, ops.Axis{N: size / run / s.ranks, Stride: run * s.ranks},
		ops.Axis{N: run, Stride: 1})
}

func (s *sharder) exchange(n *ir.Node, forward, backward ops.Collective, size int) *ir.Node {
	return s.to.Apply(ops.Exchange{Forward: forward, Backward: backward}, []int{size}, n)
}

// splitParam returns this rank's runs of a parameter.
func (s *sharder) splitParam(n *ir.Node, run int) *ir.Node {
	s.pieces[n.Source.Name] = piece.Of(s.rank, s.ranks, run)
	return s.to.Input(n.Source, s.shardShape(n))
}

// replicated returns all of n, as an input of something that every rank computes alike.
func (s *sharder) replicated(n *ir.Node) *ir.Node {
	switch {
	case s.made[n] == nil && n.Op == nil:
		s.made[n] = s.to.Input(n.Source, n.Shape)
	case s.made[n] == nil: // a statistic
		s.replicate(n)
	case s.bySequence[n]:
		return s.to.Reshape(s.exchange(s.made[n], ops.AllGather, ops.KeepShard, n.Size()), n.Shape)
	}
	return s.to.Reshape(s.made[n], n.Shape)
}

// shared returns all of n, as an input of something of which each rank computes a shard. Its gradient is the sum of
// the ranks' gradients.
func (s *sharder) shared(n *ir.Node) *ir.Node {
	switch {
	case s.sharedAs[n] != nil:
	case s.bySequence[n]:
		s.sharedAs[n] = s.exchange(s.made[n], ops.AllGather, ops.ReduceScatter, n.Size())
	default:
		s.sharedAs[n] = s.exchange(s.replicated(n), ops.NoOp, ops.AllReduce, n.Size())
	}
	return s.sharedAs[n]
}

// replicate has every rank compute all of n.
func (s *sharder) replicate(n *ir.Node) {
	in := make([]*ir.Node, len(n.In))
	for i := range in {
		in[i] = s.replicated(n.In[i])
	}
	s.made[n] = s.to.Apply(n.Op, n.Shape, in...)
}
