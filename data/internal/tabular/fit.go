package tabular

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/celltext"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/head"
)

// Fitter implements [kind.Fitter]. A table has no settings of its own.
type Fitter struct{}

// Check implements [kind.Fitter].
func (Fitter) Check(kind.Spec) error { return nil }

// Fit implements [kind.Fitter].
func (Fitter) Fit(ctx context.Context, src input.Source, spec kind.Spec) ([]*kind.Dataset, error) {
	if strings.TrimSpace(spec.Label) == "" {
		return nil, fault.Inputf("no label is given: name the column to predict with --label")
	}
	in, err := input.New(ctx, src, spec.Label, spec.Transforms)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	if spec.Base != nil {
		in.FitAs(spec.Base.Reading)
		spec.Embed = spec.Embed && !spec.Base.IsLegacy()
	}
	if err := in.Spool(ctx); err != nil {
		return nil, err
	}
	sets, err := kind.Build(ctx, in, spec.CacheKey(), func(b *store.Builder) (*kind.Fitted, error) {
		return fitRows(ctx, in, spec, defaultIDLimits, b)
	})
	for _, d := range sets {
		setEncoder(d)
	}
	return sets, err
}

// fitRows infers the columns' types from a sample, and then reads all rows. It starts again if they correct a type.
func fitRows(
	ctx context.Context, in *input.Input, spec kind.Spec, limits idLimits, b *store.Builder,
) (*kind.Fitted, error) {
	all, err := profileColumns(ctx, in, spec)
	var byColumn *columnSplit
	if err == nil {
		byColumn, err = newColumnSplit(ctx, in, spec, all)
	}
	for err == nil {
		f := &fitter{Pass: Pass{In: in, Skipper: newSkipper(in.Source, all)}, spec: spec, limits: limits}
		f.byColumn = byColumn
		if err = f.read(ctx, b, all); err == nil {
			err = f.reviseTypes()
		}
		if err == nil {
			result, err := f.finish()
			return result, fault.Input(err)
		}
		if errors.Is(err, input.ErrRestart) {
			err = b.Reset()
		}
	}
	return nil, err
}

// fitter stores the rows and gathers their statistics in one pass.
type fitter struct {
	Pass
	spec         kind.Spec
	limits       idLimits
	labels       *profile
	profiles     []*profile // of each field
	sawNoneLabel bool       // a label such as "none" was taken for a missing one
	// textLabels is set if the labels are mostly words, and numericLabels if they are mostly numbers.
	textLabels, numericLabels bool
	labelCounts               schema.LabelCounts
	labelFitters              []*fitter // of each label, starting with this one

	split          *order.Holdout
	train, holdout *store.Part
	statistics     *statistics
	drafts         []*draft
	leftOut        groupedNotes
	dateNotes      []string
	// goodRows counts the rows on both sides of any split, and sums has a hash of each slot over them.
	goodRows int
	sums     []uint64
}

func (f *fitter) read(ctx context.Context, b *store.Builder, all []*profile) error {
	if err := f.chooseColumns(all); err != nil {
		return fault.Inputf("%s: %w", f.In.Name(), err)
	}
	f.statistics = newStatistics(f.decoder, f.spec.Normalization() == "minmax")
	f.countLabels()
	f.statistics.catalogue = f.newCatalogue()
	blockRows := order.BlockRows(f.Width - schema.LabelSlots)
	f.train = b.Part(f.Width, blockRows, f.statistics.observe)
	f.keep = f.train.Append
	if f.byColumn != nil && (f.spec.Holdout > 0 || f.spec.Folds > 0) {
		f.holdout, f.keep = b.Part(f.Width, blockRows, nil), f.splitByColumn
	} else if f.spec.Holdout > 0 {
		f.split, f.holdout, f.keep = order.NewHoldout(f.spec.Holdout, f.spec.Seed), b.Part(f.Width, blockRows, nil),
			f.splitHoldout
	}
	f.timeItems()
	f.sumRows()
	known := map[string]bool{}
	for _, c := range all {
		known[celltext.Fold(c.Name)] = true
	}
	f.begin = func(in input.File) error {
		for _, name := range in.Header.Names {
			if fold := celltext.Fold(name); !known[fold] && !input.UnnamedColumn.MatchString(name) {
				known[fold] = true
				f.leftOut.add("the first file lacks it", name)
			}
		}
		return f.train.Expect(in.Rows())
	}
	if err := f.run(ctx); err != nil {
		return err
	}
	if err := f.checkLabels(); errors.Is(err, input.ErrRestart) {
		return err
	} else if err != nil {
		return fault.Input(err)
	}
	return errors.Join(fault.Input(f.checkSides()), f.train.Seal())
}

func (f *fitter) chooseColumns(all []*profile) error {
	if all == nil {
		return input.ErrNoHeader
	}
	var columns []schema.Column
	weight := -1 // its place among them
	for i, c := range all {
		switch why := c.whyUnusable(); {
		case c.isLabel:
		case c.isWeight && (why != "" || c.kind() != schema.Number):
			return fmt.Errorf("--sample-weight: column %q does not hold numbers", c.Name)
		case c.isWeight:
			weight, columns = len(columns),
				append(columns, schema.Column{Name: c.Name, Kind: schema.Number, Decimal: c.decimal()})
			f.profiles = append(f.profiles, c)
		case c.excluded:
		case why != "" && c.categorical:
			return fmt.Errorf("--categorical: column %q cannot be a feature: %s", c.Name, why)
		case c.Name == "":
			f.leftOut.add(why, fmt.Sprint("column ", i+1))
		case why != "":
			f.leftOut.add(why, c.Name)
		default:
			if columns, f.profiles = append(columns, c.column(f.spec)),
				append(f.profiles, c); c.kind() != c.inferredKind() {
				f.dateNotes = append(f.dateNotes, fmt.Sprintf("%q is %s", c.Name, ambiguousDateNote))
			}
		}
	}
	f.decoder = newDecoder(columns, f.In.Source)
	if err := f.chooseLabels(all); err != nil {
		return err
	}
	if len(columns) == table.OneIf(weight >= 0) {
		return f.errNoFeatures()
	}
	if f.item = f.itemField(f.spec.Task, f.Target.Name); weight >= 0 {
		f.Fields[weight].isWeight = true
	}
	for i, c := range f.profiles {
		if field := &f.Fields[i]; f.spec.Embed && (field.Kind == schema.Category || field.Length > 0) {
			field.dictionary, field.ids = nil, &idReader{index: new(schema.IDIndex), limits: f.limits}
			if c.base != nil || c.isItem || input.HasName(f.spec.Categorical, c.Name) {
				field.ids.limits.key = 0
			}
		}
	}
	if f.Width-schema.LabelSlots > table.MaxColumns {
		return fmt.Errorf("a row has %d numbers, and the limit is %d", f.Width-schema.LabelSlots, table.MaxColumns)
	}
	return nil
}

func (f *fitter) errNoFeatures() error {
	return errors.New(strings.Join(append([]string{
		fmt.Sprintf("there is no column to learn from besides the label %q", f.labels.Name),
	}, f.leftOut.notes()...), "; "))
}

func (f *fitter) readLabel(slots []float32, l schema.Value) error {
	if f.isUnlabelled(l) {
		return input.ErrUnlabelled
	}
	value := l.Target()
	switch {
	case math.IsNaN(value) && f.spec.Task == schema.Regress:
		return kind.ErrTarget(l)
	case value < 0 && f.Target.Loss == head.Poisson:
		return kind.ErrNegative(value)
	case math.IsNaN(l.Number) && f.spec.Task == "" && f.numericLabels:
		return fmt.Errorf("%s is not a number, as most labels are; fix it, or pass --task classify if it is a class",
			table.Quote(l.Text))
	}
	if slots[schema.LabelValue] = float32(value - f.Target.Offset); math.IsNaN(value) {
		slots[schema.LabelValue] = schema.MissingValue
	} else if schema.NotFinite(slots[schema.LabelValue]) {
		return schema.ErrRange(value)
	}
	slots[schema.LabelID] = float32(f.labelCounts.Add(l))
	return nil
}

// splitHoldout gives each row to the training or the held-out part.
func (f *fitter) splitHoldout(rows []float32) error {
	for ; len(rows) > 0; rows = rows[f.Width:] {
		part := f.train
		if f.split.Next() {
			part = f.holdout
		}
		if err := part.Append(rows[:f.Width]); err != nil {
			return err
		}
	}
	return nil
}
