package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/compute/head"
)

// Each label has a Pass that reads it and, while fitting, a fitter. The first label's also read the features, and hold
// the others'.

var defaultQuantiles = []float64{0.1, 0.5, 0.9}

// readLabels fills the labels' slots of a stored row. columns has each label's values.
func (p *Pass) readLabels(stored []float32, columns []table.Values, row int) *table.RowError {
	if p.item != nil {
		return p.checkItem(stored, row)
	}
	for i := range 1 + len(p.more) {
		own := p
		if i > 0 {
			own = p.more[i-1]
		}
		var err error
		if own.list != nil {
			err = own.list.read(stored[own.labelAt:], &columns[i], row)
		} else if l, bad := schema.ValueAt(&columns[i], row); bad != nil {
			err = bad
		} else {
			err = own.Label(stored[own.labelAt:], l)
		}
		if err != nil {
			return &table.RowError{Row: row, Column: own.Target.Name, Err: err}
		}
	}
	if p.list != nil { // the tests of what a column says about the label use one of the classes
		has := float32(int(stored[p.labelAt]) & 1)
		stored[p.Width-schema.LabelSlots+schema.LabelID], stored[p.Width-schema.LabelSlots+schema.LabelValue] = has, has
	}
	return nil
}

// moreWants lists the labels after the first.
func (p *Pass) moreWants() (wants []input.Want) {
	for _, own := range p.more {
		wants = append(wants, input.Want{Name: own.Target.Name, Mark: input.DecimalMarks[own.Target.Decimal]})
	}
	return wants
}

// decoderUnder returns a decoder whose rows have room for a schema's labels.
func decoderUnder(s *schema.Schema, src input.Source) *decoder {
	d := newDecoder(s.Features, src)
	_, d.Width = s.LabelStarts(d.Width - schema.LabelSlots)
	return d
}

// NewPass returns a pass that lacks only its keep.
func NewPass(in *input.Input, s *schema.Schema) *Pass {
	bindings, _ := BindInOrder(s)
	var passes []*Pass
	for i, c := range s.Labels() {
		p := &Pass{Target: *c, labelAt: bindings[len(s.Features)+i].Slot - c.LabelSlot(), Label: kind.LabelUnder(c)}
		if c.Kind == schema.ClassList {
			p.list = &listReader{slots: schema.BitSlots(len(c.Classes)), known: c.Dictionary()}
		}
		passes = append(passes, p)
	}
	p := passes[0]
	p.In, p.decoder, p.more = in, decoderUnder(s, in.Source), passes[1:]
	p.item = p.itemField(s.Task, s.Label.Name)
	return p
}

// chooseLabels gives each label its fitter, and its slots after the decoder's.
func (f *fitter) chooseLabels(all []*profile) error {
	f.labelFitters = []*fitter{f}
	for range f.spec.MoreLabels {
		own := &fitter{Pass: Pass{In: f.In}, spec: f.spec}
		f.labelFitters, f.more = append(f.labelFitters, own), append(f.more, &own.Pass)
	}
	f.labels = standInForLabel(all)
	for _, c := range all {
		if c.isLabel {
			f.labelFitters[c.labelPlace].labels = c
		}
	}
	for i, own := range f.labelFitters {
		if own.labels == nil {
			return fmt.Errorf("two of the labels %q are one column", f.spec.Labels())
		} else if err := own.chooseLabel(); err != nil {
			return err
		}
		if own.labelAt = f.Width - schema.LabelSlots; own.list != nil {
			f.Width += own.list.slots
		} else if i > 0 {
			f.Width += schema.LabelSlots
		}
	}
	if f.list == nil {
		f.labelAt = f.Width - schema.LabelSlots
	}
	return nil
}

// chooseLabel decides how to read the fitter's own label.
func (f *fitter) chooseLabel() error {
	t := f.labels
	f.Target, f.Label = schema.Column{Name: t.Name, Kind: schema.Number, Decimal: t.decimal()}, f.readLabel
	f.numericLabels = t.numbers > t.texts+t.booleans+t.dates && len(t.words) < manyWords && !t.categorical
	f.textLabels = t.lateWord || !f.numericLabels && t.texts+t.dates > 0
	f.labelCounts.Dictionary = schema.NewDictionary(schema.MaxClasses)
	loss, named := f.spec.LossOf(t.Name)
	switch isList := f.spec.ClassLists && t.holdsClassLists(); {
	case isList && f.spec.Raw:
		return fmt.Errorf("the label %q is a list of classes, and trees predict one class in a row; "+
			"train a network, or pass --categorical to make each whole list a class", t.Name)
	case named && (isList || t.categorical), isList && f.spec.Task == schema.Regress:
		return fmt.Errorf("the label %q has classes, so it cannot have the loss %s", t.Name,
			cmp.Or(loss, head.SquaredError))
	case isList:
		t.labelSlots = max(t.labelSlots, 2)
		f.spec.Task, f.list = schema.Classify, &listReader{slots: t.labelSlots, counts: &f.labelCounts}
		return nil
	case t.kind() == schema.Vector || t.Type == table.TypeDate:
		return fmt.Errorf("column %q holds %ss, which cannot be labels", t.Name, t.kind())
	case named:
		f.spec.Task = schema.Regress
	case loss != "" && f.spec.Task == "" && f.numericLabels && (t.numeric || t.fractions || t.high-t.low > 1):
		f.spec.Task = schema.Regress // but two values, such as 0 and 1, stay classes
	}
	if loss != head.SquaredError && f.spec.Task == schema.Regress {
		f.Target.Loss = loss
	}
	if f.Target.Loss != head.Poisson {
		f.Target.Offset = t.offset(f.spec)
	}
	return nil
}

// countLabels has the statistics count each further label's classes, before the first's.
func (f *fitter) countLabels() {
	for _, own := range f.labelFitters[1:] {
		if own.statistics = f.statistics; own.list == nil {
			st := f.statistics
			st.counts = slices.Insert(st.counts, len(st.counts)-1, idCounts{slot: own.labelAt + schema.LabelID})
		}
	}
}

// checkLabels returns ErrRestart if all rows have shown that a label must be read in another way.
func (f *fitter) checkLabels() (err error) {
	for _, own := range f.labelFitters {
		c, counts := own.labels, &own.labelCounts
		switch {
		case own.list != nil && len(counts.Keys) > schema.MaxListClasses:
			return fmt.Errorf("the label %q has more than the limit of %d classes for a list; is it the right column?",
				c.Name, schema.MaxListClasses)
		case own.list != nil && schema.BitSlots(len(counts.Keys)) > c.labelSlots:
			c.labelSlots, err = schema.BitSlots(len(counts.Keys)), input.ErrRestart
		case own.sawNoneLabel && counts.Words && 2*counts.Numbers <= counts.Rows && !c.lateWord:
			c.lateWord, err = true, input.ErrRestart
		}
	}
	for _, own := range f.labelFitters {
		err = cmp.Or(err, own.checkUnlabelled())
	}
	return err
}

// fitLabels adds each label to the schema, with its binding.
func (f *fitter) fitLabels(r *kind.Fitted) error {
	hasLoss := false
	for i, own := range f.labelFitters {
		fitted := kind.Fitted{Schema: schema.Schema{Normalize: r.Schema.Normalize}}
		task, why := own.task()
		fit := own.fitLabel
		if fitted.Schema.Task = task; own.list != nil {
			fit = own.fitList
		}
		if err := fit(&fitted); err != nil {
			return err
		}
		c := fitted.Schema.Label
		if err := own.fitLoss(&c); err != nil {
			return err
		}
		if i == 0 {
			r.Schema.Label = c
		} else {
			r.Schema.MoreLabels = append(r.Schema.MoreLabels, c)
		}
		if len(f.more) > 0 && why != "" { // --task would be for all of them
			r.Schema.Why = ""
			why, _, _ = strings.Cut(why, ";")
			r.Notes = append(r.Notes, fmt.Sprintf("%s %q, %s; --categorical or --numeric can say otherwise", task,
				c.Name, why))
		}
		r.Bindings, r.Notes = append(r.Bindings, fitted.Bindings...), append(r.Notes, fitted.Notes...)
		loss, _ := f.spec.LossOf(c.Name)
		hasLoss = hasLoss || loss != "" && own.spec.Task == schema.Regress
	}
	if !hasLoss && (f.spec.Loss != "" || len(f.spec.Quantiles) > 0) {
		return errors.New("the loss is for numbers, and no label was taken for one; name its label, as in a=poisson")
	}
	for _, field := range f.Fields {
		if field.isWeight && !f.spec.Raw && f.statistics.moments[field.slot].sum == 0 {
			return fmt.Errorf("--sample-weight: column %q is 0 in every training row", field.Name)
		}
	}
	return nil
}

// fitLoss completes a numeric label. The Poisson loss divides it by its mean, so that an output of 0 predicts that.
func (f *fitter) fitLoss(c *schema.Column) error {
	switch base := f.labels.base; {
	case c.Loss == head.Quantile:
		if c.Quantiles = f.spec.Quantiles; len(c.Quantiles) == 0 {
			c.Quantiles = defaultQuantiles
		}
	case c.Loss == head.Poisson && (base == nil || base.Loss != head.Poisson):
		mean := f.statistics.scaling(f.labelAt+schema.LabelValue, 0, "standard").Center
		if c.Scaling = (schema.Scaling{Scale: mean}); mean == 0 {
			return fmt.Errorf("the label %q is 0 in every training row, which the Poisson loss cannot fit", c.Name)
		}
	}
	return nil
}

// labelRows returns the training rows that have each id of the fitter's own label.
func (f *fitter) labelRows() []int {
	counts := f.statistics.counts
	return counts[slices.IndexFunc(counts, func(c idCounts) bool { return c.slot == f.labelAt+schema.LabelID })].rows
}
