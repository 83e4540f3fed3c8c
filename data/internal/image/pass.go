package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/base/inorder"
)

// An pass decodes an input's images once, to a schema's size and classes.
type pass struct {
	input.Skipper
	layout
	in      *imageInput
	classes []string
	kept    int
}

func newPass(in *imageInput, s *schema.Schema) *pass {
	return &pass{Skipper: input.Skipper{Source: in.Source}, layout: newLayout(s), in: in, classes: s.Label.Classes}
}

// run hands every row to use, in order. That includes those which are left out, and have an error.
func (p *pass) run(ctx context.Context, use func(imageRow) error) error {
	const progressRows = 64
	rows := func(yield func(imageRow, error) bool) {
		err := p.in.read(ctx, true, func(row imageRow) error {
			if !yield(row, nil) {
				return input.ErrStop
			}
			return nil
		})
		if err != nil {
			yield(imageRow{}, err)
		}
	}
	classes, unreported := schema.FixedDictionary(p.classes), table.Chunk{}
	// Map starts one call more before it waits for the oldest.
	for row, err := range inorder.Map(rows, p.in.Parallelism()-1, p.decode) {
		if err != nil {
			return err
		}
		if err := p.checkRow(&row, classes); err != nil {
			return err
		}
		if err := use(row); err != nil {
			return err
		}
		if unreported.Rows++; unreported.Rows == progressRows {
			p.CountRows(&unreported)
			unreported.Rows = 0
		}
	}
	p.CountRows(&unreported)
	return nil
}

func (p *pass) decode(row imageRow) (imageRow, error) {
	switch {
	case row.bad != nil:
	case row.encoded == nil:
		row.image = row.image.Resize(p.target())
	default:
		var err error
		row.image, err = imagefile.Decode(row.encoded, p.target(), p.window)
		row.fail(row.column, err)
	}
	return row, nil
}

// checkRow finds a row's class, and fails if the row is one bad row too many.
func (p *pass) checkRow(row *imageRow, classes *schema.Dictionary) error {
	if row.bad == nil && !p.in.Predicting {
		if row.class = classes.ID(row.label); row.class < 0 {
			row.fail("",
				fmt.Errorf(
					"%q is not among the training data's classes (%s); fix or remove it, or train on some like it",
					row.label.Name(), table.List(p.classes)))
		}
	}
	if row.bad != nil {
		if err := p.Skip(row.source, row.place(), row.bad); err != nil {
			return fault.Inputf("%s: %w", row.source, err)
		}
	}
	return nil
}

func (p *pass) part(b *store.Builder) *store.Part {
	return b.Part(p.pixelSlots()+schema.LabelSlots, order.BlockRows(p.pixelSlots()), nil)
}

// storeRows hands keep each good row, and its stored form. It fails if there is none.
func (p *pass) storeRows(ctx context.Context, keep func(row imageRow, stored []float32) error) error {
	stored := make([]float32, p.pixelSlots()+schema.LabelSlots)
	err := p.run(ctx, func(row imageRow) error {
		if row.bad != nil {
			return nil
		}
		copy(p.pixels(stored), row.image.WithChannels(p.channels).Pix)
		stored[p.pixelSlots()+schema.LabelID] = float32(row.class)
		p.kept++
		return keep(row, stored)
	})
	if err == nil && p.kept == 0 {
		return fault.Input(p.ErrEmpty(p.in.Label))
	}
	return err
}

// Load implements [kind.Kind].
func (Kind) Load(ctx context.Context, src input.Source, s *schema.Schema) (*kind.Dataset, error) {
	in, err := newImageInput(ctx, src, s.Label.Name, s.Images.Column, toLoad)
	if err != nil {
		return nil, err
	}
	d, err := kind.BuildUnder(ctx, in.Input, s, func(b *store.Builder) (*kind.Fitted, error) {
		p := newPass(in, s)
		part := p.part(b)
		err := p.storeRows(ctx, func(_ imageRow, stored []float32) error { return part.Append(stored) })
		return &kind.Fitted{Schema: *s, Notes: slices.Concat(in.Notes, p.Notes())}, err
	})
	if err != nil {
		return nil, err
	}
	d.Encode = newEncoder(s).batchEncoder(0, false)
	return d, nil
}

// Scan implements [kind.Kind].
func (Kind) Scan(ctx context.Context, src input.Source, s *schema.Schema, yield func(kind.Scanned) bool) error {
	in, err := newImageInput(ctx, src, s.Label.Name, s.Images.Column, toScan)
	if err != nil {
		return err
	}
	e, run := newEncoder(s), kind.Scanned{}
	inputs, most := e.inputs(), kind.ScanRows(e.inputs())
	flush := func() error {
		if run.Skipped != nil {
			run.Skipped = run.Skipped[:run.Rows]
		}
		if run.Rows > 0 && !yield(run) {
			return input.ErrStop
		}
		run = kind.Scanned{X: run.X[:0]}
		return nil
	}
	err = newPass(in, s).run(ctx, func(row imageRow) error {
		run.X = slices.Grow(run.X, inputs)[:len(run.X)+inputs]
		if x := run.X[run.Rows*inputs:]; row.bad == nil {
			e.encode(x, row.image.WithChannels(e.channels).Pix)
		} else {
			clear(x)
			run.Skipped = table.Resize(run.Skipped, most)
			run.Skipped[run.Rows] = fault.Inputf("%s: %w", row.source, row.place().Explain(row.bad))
		}
		run.Files = append(run.Files, cmp.Or(row.file, row.source))
		if run.Rows++; run.Rows == most {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if errors.Is(err, input.ErrStop) {
		return nil
	}
	return err
}
