package net

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// MarshalPlan returns the network's inference graph, for an exporter.
func (p *pool) MarshalPlan() (plan []byte, err error) {
	err = p.with(func(m *model.Model) (err error) {
		plan, err = m.MarshalPlan()
		return err
	})
	return plan, err
}

// The parameters of an adapter are named as its layer, followed by these.
const (
	AdapterDown = ".lora_A.weight"
	AdapterUp   = ".lora_B.weight"
)

// A Merged is a trained network as other programs want it. Its adapters are added to the base's weights as those were
// published, and a regression's head gives the label's own units. The weights stay in their files until they are read.
type Merged struct {
	// Params has the names and the shapes of the network without adapters.
	Params []checkpoint.Tensor
	// Adapters has their parameters, with Data, by name.
	Adapters map[string]checkpoint.Tensor

	from *start
	// atOnce is the most values that are read together, unless one tensor has more.
	atOnce int
}

// Merge opens a checkpoint of a network that this program can build or, for nil, what [DescribePublished] described.
func Merge(ctx context.Context, described *trainer.Description, s *checkpoint.Stored) (*Merged, error) {
	d := *described
	d.Job.Quantize = ""
	from, err := wholeStart(ctx, &d, s == nil)
	if err != nil {
		return nil, err
	}
	m := &Merged{Adapters: map[string]checkpoint.Tensor{}, from: from}
	all, err := m.from.config.Parameters()
	if err != nil {
		return nil, err
	}
	var adapters []checkpoint.Tensor
	for _, t := range tensors.View(all) {
		if strings.HasSuffix(t.Name, AdapterDown) || strings.HasSuffix(t.Name, AdapterUp) {
			t.Data = make([]float32, dims.Product(t.Shape))
			adapters, m.Adapters[t.Name] = append(adapters, t), t
		} else {
			m.Params = append(m.Params, t)
		}
	}
	if s != nil {
		if err := m.addCheckpoint(s, tensors.View(all)); err != nil {
			return nil, err
		}
	}
	return m, m.from.fill(adapters)
}

func (m *Merged) addCheckpoint(s *checkpoint.Stored, all []checkpoint.Tensor) error {
	own, total := &source{files: s, stored: s.Weights, storedAs: map[string]string{}}, 0
	for _, t := range s.Weights {
		own.storedAs[t.Name], total = t.Name, total+dims.Product(t.Shape)
	}
	if m.from.sources = append(m.from.sources, own); m.from.Job.LoRA == 0 {
		// Each read of a checkpoint goes through a whole file for its checksum, so there must be few.
		m.atOnce = max(1<<25, total/8)
	}
	return tensors.Match(
		slices.DeleteFunc(all, func(t checkpoint.Tensor) bool { return m.IsFrozen(t.Name) }),
		s.Weights,
	)
}

// IsFrozen reports whether a parameter is the base's, apart from any adapter.
func (m *Merged) IsFrozen(name string) bool {
	_, mapped := m.from.config.Base[name]
	return mapped
}

// IsInByOut reports whether a parameter is the weight of one of GPT-2's linear layers, which have the inputs first.
func IsInByOut(name string) bool {
	return slices.ContainsFunc([]string{"c_attn", "c_proj", "c_fc"}, func(layer string) bool {
		return strings.HasSuffix("."+name, "."+layer+".weight")
	})
}

// Read passes some of Params to use, in their order. A tensor's Data may be changed, and is valid only for that call.
func (m *Merged) Read(ctx context.Context, params []checkpoint.Tensor, use func(checkpoint.Tensor) error) error {
	var memory []float32
	for len(params) > 0 {
		count, values := 1, dims.Product(params[0].Shape)
		for ; count < len(params) && values+dims.Product(params[count].Shape) <= m.atOnce; count++ {
			values += dims.Product(params[count].Shape)
		}
		some := slices.Clone(params[:count])
		params, memory = params[count:], slices.Grow(memory[:0], values)[:values]
		for i, rest := 0, memory; i < count; i++ {
			size := dims.Product(some[i].Shape)
			some[i].Data, rest = rest[:size], rest[size:]
		}
		if err := cmp.Or(ctx.Err(), m.from.fill(some)); err != nil {
			return err
		}
		for _, t := range some {
			m.addAdapter(t)
			m.unscale(t)
			if err := use(t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Merged) addAdapter(t checkpoint.Tensor) {
	layer, isWeight := strings.CutSuffix(t.Name, ".weight")
	down, up := m.Adapters[layer+AdapterDown], m.Adapters[layer+AdapterUp]
	if !isWeight || down.Data == nil {
		return
	}
	rank, in, out := down.Shape[0], down.Shape[1], up.Shape[0]
	left, right := up.Data, down.Data
	if IsInByOut(t.Name) {
		left, right = make([]float32, in*rank), make([]float32, rank*out)
		kernel.Transpose(left, down.Data, rank, in, rank, in)
		kernel.Transpose(right, up.Data, out, rank, out, rank)
	}
	scale, width := float32(cmp.Or(m.from.Job.LoRAAlpha/float64(rank), 2)), t.Shape[1]
	change := make([]float32, width)
	for row := range t.Shape[0] {
		clear(change)
		for k, factor := range left[row*rank:][:rank] {
			for i, v := range right[k*width:][:len(change)] {
				change[i] += factor * v
			}
		}
		for i, v := range change {
			t.Data[row*width+i] += scale * v
		}
	}
}

// unscale makes the last layer of a regression give the label's own units.
func (m *Merged) unscale(t checkpoint.Tensor) {
	p := architecture(m.from.Job).Published
	if m.from.Schema.Task() != data.Regress || p == nil || len(p.Head) == 0 {
		return
	}
	h, shift := m.from.Schema.Heads()[0], 0.0
	switch last := p.Head[len(p.Head)-1]; t.Name {
	case last + ".bias":
		shift = h.Center + h.Offset
	case last + ".weight":
	default:
		return
	}
	for i, v := range t.Data {
		t.Data[i] = float32(float64(v)*h.Scale + shift)
	}
}

// MarshalPlan returns the inference graph, which has no adapters. An encoder's is for texts of one token.
func (m *Merged) MarshalPlan() ([]byte, error) {
	c := model.Config{Inputs: m.from.config.Inputs, Net: m.from.config.Net}
	if m.from.config.Sequences > 0 {
		c.Inputs = 1
	}
	return c.MarshalPlan()
}
