package net

import (
	"context"
	"math"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/registry"
	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/internal/compute/head"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

// Load builds the network from its architecture if this program has that, and otherwise from the stored plan.
func (Kind) Load(ctx context.Context, d *trainer.Description, s *checkpoint.Stored) (trainer.Model, error) {
	read := func(params []checkpoint.Tensor) error { return s.Fill(params, nil, 0) }
	if s.Kind == registry.Declared && (d.Job.Model == "" || architecture(d.Job).Name != "") {
		c, err := config(d, 0, false, model.Place{})
		if err != nil {
			return nil, err
		}
		from, err := newStart(ctx, d, nil, c, false)
		if err != nil {
			return nil, err
		}
		fits := func(params []checkpoint.Tensor) error { return tensors.Match(params, s.Weights) }
		return newPool(from.config, fits, read)
	}
	in, err := trainer.ReadInference(&s.Checkpoint)
	if err != nil {
		return nil, err
	} else if d.Job.LoRA > 0 {
		in = &trainer.Inference{Problem: "it has adapters"}
	}
	if in.Plan == nil {
		return nil, fault.Inputf("%w %q, and cannot run it from a stored plan: %s; "+
			"open it in a program that calls model.Register for it", trainer.ErrUnregistered, d.Job.Model, in.Problem)
	}
	c, err := model.ParsePlan(in.Plan)
	if err != nil {
		return nil, err
	}
	p, err := newPool(c, func(params []checkpoint.Tensor) error {
		used := map[string]bool{}
		for _, t := range params {
			used[t.Name] = true
		}
		// Only the loss or training may read the others.
		unused := func(t checkpoint.Tensor) bool { return !used[t.Name] }
		return tensors.Match(params, slices.DeleteFunc(slices.Clone(s.Weights), unused))
	}, read)
	if err != nil {
		return nil, err
	}
	numbers, classes := c.Inputs, len(d.Schema.Classes())
	for _, in := range c.NamedInputs {
		if in.Type == "int32" || in.Type == "int64" {
			p.packing = &packing{c.NamedInputs, c.Inputs}
		}
		if in.Type == "int64" {
			numbers -= dims.Product(in.Shape)
		}
	}
	tokens := d.Schema.Vocabulary()
	outputs, _ := head.Widths(d.Schema.Heads())
	if plain := d.Schema.IsPlain(); !plain && p.outputs != outputs || numbers != d.Schema.Inputs() ||
		tokens > 0 && (p.outputs != numbers*tokens || p.packing != nil) ||
		plain && classes > 0 && p.outputs != classes && (classes != 2 || p.outputs != 1) {
		p.Close()
		return nil, fault.Inputf(
			"the stored plan, with %d inputs and %d outputs, does not fit the data schema",
			numbers,
			p.outputs,
		)
	}
	return p, nil
}

// A packing turns rows of numbers into those of a model that has integer inputs, as model.Model.Pack does.
type packing struct {
	inputs []model.Input
	width  int // of a packed row
}

// maxID is the first whole number that a float32 may have been rounded to.
const maxID = 1 << 24

// pack fills one row of dst from the start of x, and returns the rest of x. A bad id becomes 0, and gives an error.
func (p *packing) pack(dst, x []float32) (rest []float32, err error) {
	dst = dst[:0]
	for _, in := range p.inputs {
		size := dims.Product(in.Shape)
		for _, v := range x[:size] {
			if in.Type == "int32" || in.Type == "int64" {
				if !(v >= 0 && v < maxID && v == float32(int32(v))) {
					v, err = 0, fault.Inputf(
						"input %q has %v; it takes whole numbers from 0 to %d",
						in.Name,
						v,
						maxID-1,
					)
				}
				v = math.Float32frombits(uint32(v))
			}
			if dst = append(dst, v); in.Type == "int64" {
				dst = append(dst, 0)
			}
		}
		x = x[size:]
	}
	return x, err
}
