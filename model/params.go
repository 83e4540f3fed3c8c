package model

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gyre/gyre/internal/base/pattern"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/piece"
	"github.com/gyre/gyre/internal/compute/rng"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
)

// Tensor is a named view of live memory, in row-major order. Its owner keeps nothing derived from
// Data, so the caller may read and write it between the owner's calls. For a GPU, see [Model.Sync].
type Tensor struct {
	Name  string
	Shape []int
	Data  []float32
	// Piece is zero unless the model is split. Then it says which of the values Data has, which may be none.
	// Of the ranks that are their own [Place.Shard], one has each value that is not marked Spare.
	Piece piece.Piece
}

// A weight is a parameter as the model has it.
type weight struct {
	name  string
	shape []int
	role  ir.Role
	// rowWidth, unless it is zero, makes it a table that is updated lazily.
	rowWidth int
	// held is the number of values that this rank has, if the role is Sparse.
	held int
	// If the model is split, these are the stages that have it, and a tensor-parallel rank's piece, before ZeRO shards
	// it.
	stages []int
	piece  piece.Piece
	// base has this rank's piece if the role is Mapped: as it is stored, and in float32. Each is made when a plan first
	// needs it, under ops.Guard.
	base [2]ops.Tensor
}

// pieceSize returns the number of values in its piece.
func (w *weight) pieceSize() int {
	if w.piece.Whole() {
		return dims.Product(w.shape)
	}
	return dims.Product(w.shape) / w.piece.Stride * w.piece.Run
}

// Params returns the parameters in the order in which the network declares them, with those that are frozen
// and BatchNorm's running statistics.
//
// The caller may write to them at any time, so later steps are slower, with the same results. The model keeps no bf16
// copy of them from one call to the next, and the workers of a host stop sharing the optimizer's work.
func (m *Model) Params() []Tensor {
	m.lent.Store(true)
	m.ownWeights()
	m.syncForWriting()
	return m.views(m.weights, ir.OfWeights, "")
}

// views cuts a buffer into tensors. Those of a sparse table's optimizer state have no Data.
func (m *Model) views(flat []float32, of ir.Buffer, suffix string) []Tensor {
	tensors := make([]Tensor, 0, len(m.params))
	for _, p := range m.params {
		if !p.role.Has(of) {
			continue
		}
		t := Tensor{Name: p.name + suffix, Shape: slices.Clone(p.shape), Piece: p.piece}
		switch s, ok := m.layout.Slot(p.name); {
		case !ok, p.role == ir.Sparse && of == ir.OfState:
		case p.role == ir.Sparse:
			t.Data = slices.Clip(flat[s.Offset:][:p.held])
		default:
			h := m.layout.Owned(s, of)
			if t.Data = slices.Clip(flat[h.Offset:][:h.Size]); m.layout.Split {
				t.Piece.Skip, t.Piece.Spare = h.Skip, s.Duplicate || h.Duplicate && m.config.Place.allDiffer()
			}
		}
		tensors = append(tensors, t)
	}
	return tensors
}

// layOut gives each parameter of t that this rank has its place, in the order of the backward pass.
func (m *Model) layOut(t *trace) (err error) {
	var names []string
	m.byName = map[string]*weight{}
	for _, p := range t.params {
		w := &weight{name: p.name, shape: p.shape, role: m.roleOf(p.name, t)}
		if err := cmp.Or(m.chooseSparse(w, t), m.checkMapped(w)); err != nil {
			return err
		}
		m.params, m.byName[p.name], names = append(m.params, w), w, append(names, p.name)
	}
	if err := pattern.Check(m.config.Frozen, names); err != nil {
		return fmt.Errorf("freeze: %w", err)
	}
	p, graph := m.config.Place, t.graph
	if p.Splits() {
		m.layout.Sharding = ir.Sharding{Split: true, Zero: p.zero(), TensorRank: p.tensorRank()}
		m.layout.Replica, m.layout.Replicas = p.Replica()
		if graph, err = m.partition(t); err != nil {
			return err
		}
		m.formGroups()
		m.exchange.Shard = p.tableShard()
	}
	slots := map[string]ir.Slot{}
	for _, w := range m.params {
		s := ir.Slot{Name: w.name, Size: w.pieceSize(), Role: w.role, RowWidth: w.rowWidth}
		if w.held = s.Size; w.role == ir.Sparse && p.Splits() { // all ranks have the same room, and so the same layout
			w.piece, w.held = m.exchange.Piece(w.shape[0], w.rowWidth)
			s.Size = m.exchange.Room(w.shape[0]) * w.rowWidth
		}
		if w.role == ir.Mapped || p.Splits() && !slices.Contains(w.stages, p.stage()) {
			continue
		} else if len(w.stages) > 1 && w.role == ir.Trained {
			s.TiedGroup = m.tiedGroup(w.stages)
		}
		s.Duplicate = p.Splits() && (w.stages[0] != p.stage() || p.tensorRank() > 0 && s.Size == dims.Product(w.shape))
		slots[w.name] = s
	}
	var ordered []ir.Slot
	for _, name := range append(graph.BackwardOrder(), names...) { // some may be unused
		if s, ok := slots[name]; ok {
			ordered = append(ordered, s)
			delete(slots, name)
		}
	}
	m.layout.Place(ordered)
	if p.ShardEmbeddings && m.layout.SparseSize() == 0 {
		m.notes = append(m.notes, fmt.Sprintf("shard_embeddings finds nothing to shard: "+
			"the model trains no embedding table with sparse gradients, as those of over %d rows have", maxDenseRows))
	}
	if p.ActivationCheckpointing {
		m.segment = passes.BestSegment(graph)
	}
	m.allGatherUpdated, m.allReduceTied, m.stale = passes.AllGatherUpdated(&m.layout), passes.AllReduceTied(&m.layout),
		true
	return nil
}

func (m *Model) roleOf(name string, t *trace) ir.Role {
	switch _, mapped := m.config.Base[name]; {
	case mapped:
		return ir.Mapped
	case pattern.Match(m.config.Frozen, name):
		return ir.Frozen
	case slices.ContainsFunc(t.statistics, func(s passes.TracedStatistic) bool { return s.Name == name }):
		return ir.Running
	}
	return ir.Trained
}

// initialize sets the initial weights.
// A rank with a piece of a parameter draws all of it, one parameter at a time, or of a table a few rows at a time.
func (m *Model) initialize(first, second *trace) error {
	if n := m.layout.Length(ir.OfWeights); n > maxValues {
		return fmt.Errorf("the model has %d parameters on a rank; the limit is %d, so "+
			"share it among more (--zero 3, or --shard-embeddings for tables)", n, maxValues)
	}
	if err := m.classifyPlain(first, second); err != nil {
		return err
	}
	m.weights = kernel.Floats(m.layout.Length(ir.OfWeights))
	var buffer []float32
	own := slices.DeleteFunc(
		slices.Clone(first.params),
		func(p param) bool { return m.byName[p.name].role == ir.Mapped },
	)
	for i, w := range m.views(m.weights, ir.OfWeights, "") {
		p, whole := own[i], w.Data
		size := dims.Product(p.shape)
		switch {
		case len(w.Data) == 0, m.config.Loaded != nil && m.config.Loaded(p.name):
			continue
		case len(w.Data) < size && m.byName[p.name].role == ir.Sparse:
			m.drawShard(w, p)
			continue
		case len(w.Data) < size:
			buffer = resized(buffer, size)
			whole = buffer
			clear(whole)
		}
		if copy(whole, p.value); p.init != nil {
			p.init(whole, m.initStream(p.name))
		}
		if len(w.Data) < size {
			piece.Copy(w.Piece, w.Data, piece.Piece{}, whole)
		}
	}
	return nil
}

func (m *Model) initStream(name string) *rand.Rand {
	return rand.New(&rng.Source{Key: rng.Key(m.config.Seed).Named("init").Named(name)})
}

// drawShard gives this rank's rows of a table the values that they have in the whole. It relies on a table's Init to
// draw each row like any other, one after the other.
func (m *Model) drawShard(shard Tensor, table param) {
	const most = 1 << 16 // values at a time
	if table.init == nil {
		return
	}
	size, width, r := dims.Product(table.shape), table.shape[1], m.initStream(table.name)
	rows := make([]float32, max(most/width, 1)*width)
	for at := 0; at < size; at += len(rows) {
		rows = rows[:min(len(rows), size-at)]
		table.init(rows, r)
		piece.Copy(shard.Piece, shard.Data, piece.Piece{}.From(at), rows)
	}
}

// weightsChanged reports whether anything but the optimizer may have written to the weights since it was last asked.
func (m *Model) weightsChanged() bool { return m.written.Swap(false) || m.lent.Load() }
