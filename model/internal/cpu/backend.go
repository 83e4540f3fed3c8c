// Package cpu runs a model's plans, and its optimizer, on the CPU.
package cpu

import (
	"runtime/debug"

	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
)

// Memory holds a buffer for each space.
type Memory [ir.Spaces][]float32

// Tensor returns the values at a place.
func (m *Memory) Tensor(p ir.Place) ops.Tensor {
	return ops.NewTensor(p.Type, p.Size, m[p.Space][p.Offset:])
}

// At returns the values at a float32 place.
func (m *Memory) At(p ir.Place) []float32 { return m.Tensor(p).F32() }

// Backend implements [ir.Backend]. Once its buffers have grown, running a plan allocates nothing of its own.
type Backend struct {
	Memory  Memory
	Threads *kernel.Team

	scratch  [][]float32  // of each slot
	operands []ops.Tensor // of the current instruction
	tasks    ops.Tasks
	packed   packedWeights
}

// New returns a back end that works on weights in place.
func New(weights []float32, threads int) *Backend {
	team := kernel.NewTeam(threads)
	return &Backend{Threads: team, Memory: Memory{ir.Weights: weights}, packed: packedWeights{threads: team}}
}

// Run implements [ir.Backend].
func (b *Backend) Run(p *ir.Plan, f *ops.Frame, features, targets []float32) ([]float32, error) {
	for len(b.scratch) <= f.Slot {
		b.scratch = append(b.scratch, nil)
	}
	if len(b.scratch[f.Slot]) < p.Scratch {
		b.growScratch(f.Slot, p.Scratch)
	}
	f.Threads, f.Tasks, f.Weights = b.Threads, &b.tasks, &b.packed
	m := &b.Memory
	b.packed.begin(m[ir.Weights], f.WeightsChanged)
	m[ir.Scratch], m[ir.Constants], m[ir.Features], m[ir.Targets] = b.scratch[f.Slot], p.Constants, features, targets
	defer b.forgetBatch()
	for i := range p.Code {
		c := &p.Code[i]
		b.operands = b.operands[:0]
		for _, out := range c.Out {
			b.operands = append(b.operands, m.Tensor(out))
		}
		for _, in := range c.In {
			if in.Space == ir.Base {
				b.operands = append(b.operands, p.Base[in.Offset])
			} else {
				b.operands = append(b.operands, m.Tensor(in))
			}
		}
		if err := c.Op.Run(f, b.operands[:len(c.Out)], b.operands[len(c.Out):]); err != nil {
			return nil, err
		} else if f.Training && f.Rows == 0 {
			b.keepFinite(c)
		}
	}
	return m.At(p.Result), nil
}

// growScratch replaces a slot's scratch space. Packed passes differ in size, so one that is large and outgrown goes back
// to the system first, and its successor has room to spare, which costs nothing until it is touched.
func (b *Backend) growScratch(slot, size int) {
	const large = 16 << 20
	if len(b.scratch[slot]) >= large {
		b.scratch[slot], b.Memory[ir.Scratch], size = nil, nil, size+size/4
		debug.FreeOSMemory()
	}
	b.scratch[slot] = kernel.Floats(size)
}

// keepFinite follows each instruction of a rank that has no rows. Its pass runs on zeros with a weight of zero, which
// would not cancel the NaN that a model may make of such rows.
func (b *Backend) keepFinite(c *ir.Instruction) {
	switch c.Op.(type) {
	case ops.Begin, ops.End: // these values come from other ranks
		return
	}
	for _, out := range c.Out {
		if out.Space == ir.Scratch {
			b.Memory.Tensor(out).ZeroNonFinite()
		}
	}
}

func (b *Backend) forgetBatch() {
	b.Memory[ir.Features], b.Memory[ir.Targets] = nil, nil
	clear(b.operands[:cap(b.operands)])
}

// Sync implements [ir.Backend]. The host's memory is the only copy.
func (*Backend) Sync(bool) error { return nil }

// Close implements [ir.Backend].
func (b *Backend) Close() {
	b.Threads.Close()
	*b = Backend{}
}
