package net

import (
	"runtime"
	"slices"
	"sync"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// A pool is a trained network. It has copies of one thread each: only as many as have been in use at once. They share
// one set of weights.
type pool struct {
	weights   *model.Weights
	outputs   int
	context   int
	named     map[string]int
	packing   *packing // nil unless the network has integer inputs
	gpu       bool
	precision string

	busy chan struct{} // has a place for each core
	mu   sync.Mutex
	idle []*model.Model
}

var (
	_ trainer.LanguageModel = (*pool)(nil)
	_ trainer.RowModel      = (*pool)(nil)
)

// newPool takes the arguments of model.Load.
func newPool(c model.Config, check, read func([]checkpoint.Tensor) error) (*pool, error) {
	weights, err := model.Load(c,
		func(params []model.Tensor) error { return check(tensors.View(params)) },
		func(params []model.Tensor) error { return read(tensors.View(params)) })
	if err != nil {
		return nil, err
	}
	p := &pool{weights: weights, busy: make(chan struct{}, runtime.GOMAXPROCS(0))}
	return p, p.with(func(m *model.Model) error {
		p.outputs, p.context, p.named = m.Outputs(), m.Context(), m.NamedOutputs()
		return nil
	})
}

func (p *pool) with(use func(*model.Model) error) (err error) {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	var m *model.Model
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		m, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if m == nil {
		if m, err = p.newCopy(1); err != nil {
			return err
		}
	}
	err = use(m)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, m)
	return err
}

func (p *pool) newCopy(threads int) (*model.Model, error) {
	return p.weights.NewModel(threads, p.gpu, p.precision)
}

func (p *pool) Predict(x []float32, rows int) (outputs []float32, refused map[int]error, err error) {
	x, refused = p.packed(x, rows)
	outputs = make([]float32, rows*p.outputs)
	return outputs, refused, p.with(func(m *model.Model) error { return m.Predict(outputs, x, rows) })
}

func (p *pool) Outputs() int { return p.outputs }

func (p *pool) PredictRow(dst, x []float32) (_ []float32, err error) {
	if k := p.packing; k != nil { // the packed row goes after the outputs
		dst = slices.Grow(dst[:0], p.outputs+k.width)
		packed := dst[p.outputs : p.outputs+k.width]
		if _, err = k.pack(packed, x); err != nil {
			return dst, err
		}
		x = packed
	}
	dst = slices.Grow(dst[:0], p.outputs)[:p.outputs]
	return dst, p.with(func(m *model.Model) error { return m.Predict(dst, x, 1) })
}

func (p *pool) Next(sequence []float32) (logits []float32, err error) {
	err = p.with(func(m *model.Model) error {
		own, err := m.Next(sequence)
		logits = slices.Clone(own)
		return err
	})
	return logits, err
}

func (p *pool) Context() int { return p.context }

// makeRoom closes the idle copy on a GPU, where each copy has weights of its own.
func (p *pool) makeRoom() {
	if p.gpu {
		p.Close()
	}
}

func (p *pool) NewDecoder() (*model.Model, error) {
	p.makeRoom()
	return p.newCopy(runtime.GOMAXPROCS(0))
}

func (p *pool) NewScorer(schema *data.Schema) (*model.Model, error) {
	_, loss, err := objective(&trainer.Description{Schema: schema})
	if err != nil {
		return nil, err
	}
	p.makeRoom()
	return p.weights.NewScorer(loss, runtime.GOMAXPROCS(0), p.gpu, p.precision)
}

func (p *pool) UseGPU() (bool, error) {
	p.Close()
	p.gpu, p.busy = true, make(chan struct{}, 1)
	return true, p.with(func(*model.Model) error { return nil })
}

func (p *pool) UsePrecision(precision string) {
	p.Close()
	p.precision = precision
}

func (p *pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.idle {
		m.Close()
	}
	p.idle = nil
}
