package model

import (
	"fmt"
	"slices"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/passes"
	"github.com/gyre/gyre/model/internal/stored"
)

// maxPlans bounds the cache. Plans hold instructions but no buffers, so each is small.
const maxPlans = 48

type planKey struct {
	rows     int
	mode     mode
	inputs   int // if not the model's own number
	tokens   int // of a packed pass
	decoding passes.Decoding
	total    int    // the rows that AllGather gives, if there are other ranks
	outputs  string // the named ones that take the result's place
	// keepNamed imports the named outputs beside the result.
	keepNamed bool
	bf16      bool // activations are stored in it
	gpu       bool
}

type cachedPlan struct {
	key  planKey
	plan *ir.Plan
}

// planCache lists plans from the most recently used.
type planCache []cachedPlan

// plan returns the plan for key, and compiles it if need be.
func (m *Model) plan(key planKey) (*ir.Plan, error) {
	key.gpu = m.plansForGPU
	i := slices.IndexFunc(m.plans, func(c cachedPlan) bool { return c.key == key })
	if i < 0 {
		p, err := m.compile(key)
		if err != nil {
			return nil, err
		}
		i = min(len(m.plans), maxPlans-1)
		m.plans = append(m.plans[:i], cachedPlan{key, p})
	}
	found := m.plans[i]
	copy(m.plans[1:], m.plans[:i])
	m.plans[0] = found
	return found.plan, nil
}

func (m *Model) compile(key planKey) (p *ir.Plan, err error) {
	err = ops.Guard(func() error {
		t, err := m.retrace(key)
		if err != nil {
			return err
		}
		if p, err = m.compileTrace(t, key); err == nil && m.config.stored != nil && p.Scratch > stored.MaxValues {
			return fmt.Errorf(
				"the stored plan needs %d values for a pass; the limit is %d",
				p.Scratch,
				stored.MaxValues,
			)
		}
		return err
	})
	return p, fault.Input(err)
}

func (m *Model) compileTrace(t *trace, key planKey) (*ir.Plan, error) {
	g, err := m.ownGraph(t.graph)
	if err != nil {
		return nil, err
	}
	passes.TransposeWeights(g, m.transposed)
	if err := passes.BindBase(g, m.baseTensor); err != nil {
		return nil, err
	} else if err := passes.Decode(g, key.decoding, key.rows, key.gpu); err != nil {
		return nil, err
	}
	return passes.Compile(g, &m.layout, passes.Options{
		Training: key.mode == training, BF16: key.bf16, Segment: m.segment, GPU: key.gpu,
	})
}

// retrace builds another graph of the model, and checks that it fits the first.
func (m *Model) retrace(key planKey) (*trace, error) {
	rows := key.rows
	t, err := m.config.trace(key)
	if err != nil {
		return nil, err
	}
	if t.outputs != m.outputs && key.inputs == 0 {
		return nil, fmt.Errorf("the network gave [rows, %d] and now, for %d rows, gives [rows, %d]", m.outputs, rows,
			t.outputs)
	}
	for _, p := range t.params {
		known, ok := m.byName[p.name]
		if !ok {
			return nil, fmt.Errorf("parameter %q is not declared for every batch size and mode", p.name)
		}
		if !slices.Equal(p.shape, known.shape) {
			return nil, fmt.Errorf("parameter %q had shape %v and now, for %d rows, has %v; give it a shape that "+
				"does not depend on the rows and broadcast it, or use Builder.Constant", p.name, known.shape, rows,
				p.shape)
		}
	}
	return t, nil
}
