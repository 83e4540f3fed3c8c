package model

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/cpu"
	"github.com/gyre/gyre/model/internal/gpu"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
	"github.com/gyre/gyre/model/internal/stored"
)

// Config describes a model.
type Config struct {
	Inputs int // features in a row
	// NamedInputs, if there are any, divide a row, and Inputs may be left out. [Builder.Value] gives each.
	NamedInputs []Input
	// Sequences, unless it is zero, says that a row has so many examples of token ids, each in an equal share of the
	// row and ending at its first negative value. The model drops that padding, and packs the examples of a pass into
	// one sequence in which they do not see each other. It needs an architecture with [Needs].Examples.
	Sequences int
	// Context is the most tokens that a language model sees as it generates. 0 means Inputs.
	Context int
	Net     Layer
	Loss    Loss   // nil for a model that only predicts
	Seed    uint64 // of the initial weights and of dropout
	Threads int    // 0 means 1
	// Frozen names parameters that training leaves alone. A name stands for all below it too, such as "0"
	// for "0.weight", and may have the wildcards of [path.Match].
	Frozen []string
	// Base has, by name, parameters that the model reads where they lie and never changes. They are not among its
	// Params, and have no gradient or optimizer state.
	Base map[string]BaseTensor
	// LoRA, if it has a rank, adds adapters to linear layers.
	LoRA LoRA
	// Loaded, if it is set, names the parameters that the caller will fill, which therefore need not be drawn.
	Loaded func(name string) bool
	// GPU puts the model on the first NVIDIA GPU that the process sees, which in a worker is its own. See [Model.Sync].
	GPU bool
	// Place, if it is set, has this rank build only its part of the model.
	Place Place
	// Precision is that of Predict, Evaluate and Next: "float32" (the default) or "bf16". See [Optimizer].Precision,
	// which is that of training.
	Precision string

	inferred inferred
	stored   *stored.Plan // in place of Net
}

func (c Config) check() error {
	if c.Inputs < 1 || c.Inputs > maxValues {
		return fault.Inputf("a model needs from 1 to %d inputs, not %d", maxValues, c.Inputs)
	} else if c.Threads < 0 {
		return fault.Inputf("a model cannot have %d threads", c.Threads)
	}
	return cmp.Or(checkInferencePrecision(c.Precision), c.Place.check(c.GPU), c.checkSequences(), c.LoRA.Check())
}

// Batch is rows of data. The model reads X and Y in place and keeps neither.
type Batch struct {
	X      []float32 // Rows × Config.Inputs
	Y      []float32 // Rows × Model.Targets
	Rows   int
	Offset int // index of the first row in the global batch
	Total  int // rows of the global batch; 0 means Rows
}

// Sums are totals over rows.
type Sums struct {
	Rows    int64
	Loss    float64
	Correct int64 // targets classified correctly, with CrossEntropy and BinaryCrossEntropy
	// Both of these equal Rows, unless CrossEntropy has several targets in a row, ignored ones, or
	// class weights. They then count the targets that are not ignored, and sum their weights.
	Targets int64
	Weight  float64
}

func (s Sums) values() [5]float64 {
	return [...]float64{float64(s.Rows), s.Loss, float64(s.Correct), float64(s.Targets), s.Weight}
}

func sumsOf(v []float64) Sums { return Sums{int64(v[0]), v[1], int64(v[2]), int64(v[3]), v[4]} }

// Add adds the totals of further rows.
func (s *Sums) Add(more Sums) {
	s.Rows, s.Targets, s.Correct = s.Rows+more.Rows, s.Targets+more.Targets, s.Correct+more.Correct
	s.Loss, s.Weight = s.Loss+more.Loss, s.Weight+more.Weight
}

// Mean returns the mean loss.
func (s Sums) Mean() float64 { return s.Loss / s.Weight }

// Accuracy returns the share of the targets that were classified correctly.
func (s Sums) Accuracy() float64 { return float64(s.Correct) / float64(s.Targets) }

// Model is a network, its loss and its weights. Calls from several goroutines take turns.
type Model struct {
	config           Config
	outputs, targets int
	width            int            // of the output's last axis
	chunk            int            // the most rows that Predict computes at once
	scoreChunk       int            // and Evaluate
	namedOutputs     map[string]int // the values of each in a row
	gathers          bool           // the loss calls AllGather
	usesGorgonia     bool           // the network has some of gorgonia's own operations
	perToken         bool           // the rows are packed, and the network has outputs for each token
	notes            []string
	syncBatchNorm    bool // so all ranks take part in each training pass
	params           []*weight
	byName           map[string]*weight
	layout           ir.Layout
	weights          []float32
	transposed       map[string]ops.Transpose // the weights that Load has transposed in memory
	segment          int                      // of activation checkpointing, in blocks; 0 if it is off

	// Others may write to the weights: at any time once they are lent, and until the next pass if written is set.
	lent, written atomic.Bool
	// shared is set once the ranks of a host have shared the weights.
	shared atomic.Pointer[cpu.Shared]

	mu      sync.Mutex
	backend ir.Backend
	// device is the back end if that is a GPU with the weights on it. plansForGPU is also set if they are offloaded.
	device      *gpu.Backend
	plansForGPU bool
	closed      bool
	plans       planCache
	frame       ops.Frame
	padX, padY  []float32
	starts      []int // for the frame of a packed pass
	generation
	split
}

var (
	errClosed = errors.New("the model is closed")
	errNoLoss = fault.Inputf("the model has no loss, so it can only predict")
)

// New builds a model and draws its weights. It reports mistakes in the network and the loss, such
// as shapes that do not fit.
func New(c Config) (*Model, error) {
	if c.stored != nil {
		return nil, fault.Inputf("a stored plan only predicts, with weights from Load")
	} else if err := cmp.Or(c.resolveInputs(), c.check()); err != nil {
		return nil, err
	}
	m := &Model{config: c}
	if err := ops.Guard(func() error {
		first, second, err := m.inspect()
		if err != nil {
			return err
		}
		return m.initialize(first, second)
	}); err != nil {
		return nil, fault.Input(err)
	}
	m.backend = cpu.New(m.weights, c.Threads)
	var err error
	if c.Place.Splits() {
		err = m.joinGroups()
	}
	if err == nil && m.usesGorgonia {
		err = fault.Input(m.probeNetwork())
	}
	if err == nil {
		err = fault.Input(m.probeLoss())
	}
	if err == nil && c.GPU {
		err = m.moveToGPU()
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// inspect lays the model out. It traces it at two sizes, which shows up a batch size that was written into it.
func (m *Model) inspect() (first, second *trace, err error) {
	if first, err = m.config.firstTrace(); err != nil {
		return nil, nil, err
	}
	m.outputs, m.targets, m.width, m.syncBatchNorm = first.outputs, first.targets, first.width, first.syncBatchNorm
	m.namedOutputs, m.gathers, m.usesGorgonia = first.namedOutputs, first.gathers, first.usesGorgonia
	m.perToken = first.perToken
	if first.float64 {
		m.notes = append(m.notes, "the model's gorgonia graph is float64, and Gyre computes it in float32")
	}
	if err := cmp.Or(m.config.LoRA.checkTargets(first.linear, first.adapted), m.checkPacking()); err != nil {
		return nil, nil, err
	} else if err := m.layOut(first); err != nil {
		return nil, nil, err
	}
	if second, err = m.retrace(planKey{rows: minRows + 1, mode: training}); err != nil {
		return nil, nil, err
	}
	m.chooseChunks(second.graph, minRows+1)
	m.chunk = cmp.Or(m.config.fixedRows(), m.chunk)
	if m.config.Loss != nil && len(m.params) > 0 {
		if !passes.Learns(second.graph, func(name string) bool { return m.byName[name].role.Has(ir.OfState) }) {
			return nil, nil, errors.New("the loss has no gradient with respect to any parameter that is not frozen")
		} else if _, err := m.compileTrace(second, planKey{mode: training}); err != nil {
			return nil, nil, err
		}
	}
	_, err = m.retrace(planKey{rows: minRows, mode: evaluating})
	return first, second, err
}

// Close stops the model's threads, and frees its share of a GPU. Its tensors stay readable, and later calls that
// compute fail.
func (m *Model) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.backend.Close()
	}
	m.closed, m.plans = true, nil
}

// Notes returns what a user should be told about how the model runs.
func (m *Model) Notes() []string { return slices.Clone(m.notes) }

// Place returns the one that the model was built for.
func (m *Model) Place() Place { return m.config.Place }

// Outputs returns the number of values that the network gives for a row.
func (m *Model) Outputs() int { return m.outputs }

// Targets returns the number of values that Batch.Y holds for a row.
func (m *Model) Targets() int { return m.targets }

// Predict and Evaluate compute at most chunkRows at once, and fewer if a layer would give over chunkValues. A GPU needs
// more to be kept busy.
const chunkRows, chunkValues, gpuChunkValues = 256, 1 << 21, 1 << 25

// chooseChunks takes the whole model's graph for some rows. Evaluate can take more if its logits are never whole.
func (m *Model) chooseChunks(g *ir.Graph, rows int) {
	values := chunkValues
	if m.config.GPU {
		values = gpuChunkValues
	}
	fitting := func(except *ir.Node) int { return min(max(values/g.Widest(rows, except), minRows), chunkRows) }
	m.chunk, m.scoreChunk = fitting(nil), fitting(passes.ChunkedLogits(g))
	if m.config.Sequences > 0 { // the tokens bound a pass
		m.chunk, m.scoreChunk = chunkRows, chunkRows
	} else if m.config.Place.TensorParallel > 1 {
		m.scoreChunk = m.chunk
	}
}

// Predict sets the start of dst to the network's raw outputs for the rows of x, with dropout off.
func (m *Model) Predict(dst, x []float32, rows int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return errClosed
	}
	if err := checkLength("x", x, rows, m.config.Inputs); err != nil {
		return err
	}
	if err := checkLength("dst", dst[:min(len(dst), rows*m.outputs)], rows, m.outputs); err != nil {
		return err
	}
	chunks, err := m.chunks(x, m.chunk)
	for i, lo := 0, 0; i < chunks && err == nil; i++ {
		b, padded := m.predictionChunk(x, lo)
		m.frame = m.inferenceFrame()
		var out []float32
		if out, err = m.run(predicting, b, padded); m.perToken && out != nil {
			m.unpack(dst[lo*m.outputs:][:b.Rows*m.outputs], out)
		} else {
			copy(dst[lo*m.outputs:][:b.Rows*m.outputs], out)
		}
		lo += b.Rows
	}
	if err := m.confirmTransfers(err); err != nil {
		return err
	}
	return m.broadcastFromLastStage(dst[:rows*m.outputs])
}

// predictionChunk returns a chunk of the rows of x, from lo on, and the rows of its graph. Rounding those up lets a few
// plans serve requests of every size.
func (m *Model) predictionChunk(x []float32, lo int) (_ Batch, padded int) {
	n := m.passRows(x[lo*m.config.Inputs:], m.chunk)
	padded = min(1<<bits.Len(uint(max(n, 1)-1)), (n+15)&^15, m.chunk)
	padded = max(padded, m.config.fixedRows())
	return Batch{X: x[lo*m.config.Inputs:][:n*m.config.Inputs], Rows: n}, padded
}

// Evaluate scores the rows of b, with dropout off. It involves no other rank, unless the model is split.
func (m *Model) Evaluate(b Batch) (sums Sums, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkBatch(b); err != nil {
		return Sums{}, err
	}
	chunks, err := m.chunks(b.X, m.scoreChunk)
	for i := 0; i < chunks && err == nil; i++ {
		m.frame = m.inferenceFrame()
		n := m.passRows(b.X, m.scoreChunk)
		err = m.score(evaluating, m.rowsOf(b, 0, n), &sums)
		b = m.rowsOf(b, n, b.Rows)
	}
	if err = m.confirmTransfers(err); err == nil {
		err = m.sumFromLastStage(&sums)
	}
	if err != nil {
		return Sums{}, err
	}
	return sums, nil
}

func checkLength(name string, data []float32, rows, width int) error {
	if rows < 0 || rows > len(data) && width > 0 || len(data) != rows*width {
		return fault.Inputf("%s has %d values, which is not %d rows of %d", name, len(data), rows, width)
	}
	return nil
}

func (m *Model) checkBatch(b Batch) error {
	if m.closed {
		return errClosed
	}
	if m.config.Loss == nil {
		return errNoLoss
	}
	if err := checkLength("the batch's X", b.X, b.Rows, m.config.Inputs); err != nil {
		return err
	}
	if err := checkLength("the batch's Y", b.Y, b.Rows, m.targets); err != nil {
		return err
	}
	return m.config.Loss.check(b.Y, m.width, m.targets, b.Offset)
}

// rowsOf returns rows lo to hi-1 of b.
func (m *Model) rowsOf(b Batch, lo, hi int) Batch {
	b.X, b.Y = b.X[lo*m.config.Inputs:hi*m.config.Inputs], b.Y[lo*m.targets:hi*m.targets]
	b.Rows, b.Offset = hi-lo, b.Offset+lo
	return b
}

// score runs a plan that ends in the loss, and adds its totals to sums.
func (m *Model) score(mode mode, b Batch, sums *Sums) error {
	return m.addTotals(b, sums, func() ([]float32, error) { return m.run(mode, b, b.Rows) })
}

// addTotals adds the totals of a pass to sums, if it gives losses.
func (m *Model) addTotals(b Batch, sums *Sums, pass func() ([]float32, error)) error {
	m.frame.Targets, m.frame.Denominator = int64(b.Rows), float64(b.Rows)
	losses, err := pass()
	if err != nil || losses == nil {
		return err
	}
	var total float64
	for _, l := range losses {
		total += float64(l)
	}
	sums.Rows += int64(b.Rows)
	sums.Loss += total * float64(m.lossesOf(b)) / float64(len(losses))
	sums.Correct += m.frame.Correct
	sums.Targets += m.frame.Targets
	sums.Weight += m.frame.Denominator
	return nil
}

// lossesOf returns the number of losses whose sum is that of b. A packed sequence has one for all its rows.
func (m *Model) lossesOf(b Batch) int {
	if m.perToken {
		return min(b.Rows, 1)
	}
	return b.Rows
}

// run computes b in m.frame with a graph of at least the given rows.
func (m *Model) run(mode mode, b Batch, rows int) ([]float32, error) {
	m.pack(b)
	p, err := m.planFor(mode, rows)
	if err == nil {
		err = m.receive(p, 0)
	}
	if err != nil {
		return nil, err
	}
	return m.forward(p, b, rows)
}

// graphRows returns the rows of the graph for a pass in m.frame. A GPU often trains on one long sequence at a time, which
// it does not compute twice if the graph is all Gyre's own.
func (m *Model) graphRows(rows int) int {
	_, ownLoss := m.config.Loss.(*crossEntropy)
	if ownLoss && m.plansForGPU && m.frame.Training && m.targets > 1 && !m.usesGorgonia && m.config.Sequences == 0 {
		return max(rows, 1)
	}
	return max(rows, minRows)
}

// keyFor returns the key of the plan for a pass in m.frame.
func (m *Model) keyFor(mode mode, rows int) planKey {
	key := planKey{rows: m.graphRows(rows), mode: mode, bf16: m.storesBF16(), total: m.gatheredRows()}
	if starts := m.frame.Starts; starts != nil {
		if key.tokens = m.config.roundTokens(starts[len(starts)-1]); m.perToken {
			key.rows = minRows
		}
	}
	return key
}

func (m *Model) planFor(mode mode, rows int) (*ir.Plan, error) {
	p, err := m.plan(m.keyFor(mode, rows))
	if err != nil {
		return nil, fmt.Errorf("building the graph for %d rows: %w", m.graphRows(rows), err)
	}
	return p, nil
}

// operands returns the features and the targets for a graph of at least the given rows. b's last row fills the rest.
func (m *Model) operands(b Batch, rows int) (x, y []float32) {
	switch rows = m.graphRows(rows); {
	case m.perToken:
		b.X, b.Y = m.padX, m.padY
	case m.config.Sequences > 0:
		m.padY = pad(m.padY, b.Y, m.targets, rows)
		b.X, b.Y = m.padX, m.padY
	case rows > b.Rows:
		m.padX, m.padY = pad(m.padX, b.X, m.config.Inputs, rows), pad(m.padY, b.Y, m.targets, rows)
		b.X, b.Y = m.padX, m.padY
	}
	m.frame.Rows, m.frame.Offset = b.Rows, b.Offset
	if m.previous != nil {
		b.X = m.received[m.frame.Slot]
	}
	return b.X, b.Y
}

// pad copies data into buf, and repeats its last row until there are enough. With no row they are zeros.
func pad(buf, data []float32, width, rows int) []float32 {
	if len(data) == 0 {
		return append(buf[:0], make([]float32, width*rows)...)
	}
	for buf = append(buf[:0], data...); len(buf) < width*rows; {
		buf = append(buf, data[len(data)-width:]...)
	}
	return buf
}
