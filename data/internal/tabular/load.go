package tabular

import (
	"context"
	"slices"

	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/fault"
)

// Load implements [kind.Kind].
func (Kind) Load(ctx context.Context, src input.Source, s *schema.Schema) (*kind.Dataset, error) {
	in, err := input.OpenUnder(ctx, src, s)
	if err != nil {
		return nil, err
	}
	d, err := kind.BuildUnder(ctx, in, s, func(b *store.Builder) (*kind.Fitted, error) {
		return loadRows(ctx, in, s, b)
	})
	if err == nil {
		setEncoder(d)
	}
	return d, err
}

func loadRows(ctx context.Context, in *input.Input, s *schema.Schema, b *store.Builder) (*kind.Fitted, error) {
	p := NewPass(in, s)
	slots := make([]moments, p.Width)
	part := b.Part(p.Width, order.BlockRows(p.Width-schema.LabelSlots), func(block []float32) {
		addMoments(slots, block)
	})
	p.keep, p.begin = part.Append, func(f input.File) error { return part.Expect(f.Rows()) }
	if err := p.run(ctx); err != nil {
		return nil, err
	}
	if part.Rows() == 0 {
		return nil, fault.Input(p.ErrEmpty(s.Label.Name))
	}
	err := part.Seal()
	var gaps imputed
	for i := range p.Fields {
		gaps.add(&p.Fields[i].Column, countMissing(slots, &p.Fields[i]))
	}
	bindings, _ := BindInOrder(s)
	return &kind.Fitted{
		Schema: *s, Bindings: bindings, Notes: slices.Concat(in.Notes, p.Notes(), gaps.notes(s), p.unseenNotes()),
	}, err
}
