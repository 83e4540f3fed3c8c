package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// fitted is all that a pass found out about its rows.
type fitted struct {
	Schema storedSchema
	// Bindings has one for each feature, then the label's and, if the rows have weights, theirs.
	Bindings []binding
	Notes    []string
}

// finish fits the schema to the rows that were read.
func (f *fitter) finish() (_ *fitted, err error) {
	rows, held := f.train.Rows(), 0
	if f.holdout != nil {
		held = f.holdout.Rows()
	}
	switch {
	case rows+held == 0:
		return nil, f.errEmpty(f.target.Name)
	case rows == 0:
		return nil, fmt.Errorf("holding out %v of %s leaves none to train on; hold out less", f.spec.Holdout, count(held, "row"))
	case held == 0 && f.spec.Holdout > 0:
		return nil, fmt.Errorf("holding out %v of %s gives none to validate on; hold out more, or nothing", f.spec.Holdout, count(rows, "row"))
	}
	r := &fitted{Notes: slices.Concat(f.in.notes, f.notes(), f.doubts)}
	s := &r.Schema
	*s = storedSchema{Version: schemaVersion, Task: f.spec.Task, Normalize: cmp.Or(f.spec.Normalize, "standard"), Transforms: f.spec.Transforms}
	if s.Raw = f.spec.Raw; s.Raw {
		s.Version = rawVersion
	}
	if s.Task == "" && f.labels.categorical {
		s.Task = Classify
	} else if s.Task == "" {
		s.Task, s.Why = f.census.infer()
	}
	if err := cmp.Or(f.fitFeatures(r), f.fitLabel(r)); err != nil {
		return nil, fmt.Errorf("%s: %w", f.in.name(), err)
	}
	if i := slices.IndexFunc(f.fields, func(f field) bool { return f.isWeight }); i >= 0 {
		r.Bindings = append(r.Bindings, binding{Slot: f.fields[i].slot})
	}
	return r, nil
}

func (f *fitter) fitFeatures(r *fitted) error {
	var ids []string
	var gaps gaps
	st, counts, inputs := f.statistics, f.statistics.counts, 0
	for i := range f.fields {
		field := &f.fields[i]
		if field.isWeight {
			continue
		}
		c, b, why := field.column, binding{Slot: field.slot}, ""
		switch c.Kind {
		case kindCategory:
			b.Lookup, why = f.fitCategory(&c, field.lexicon, counts[0])
			if why == "" && field.lexicon.overflowed {
				r.Notes = append(r.Notes, fmt.Sprintf("only the first %d different values of %q were counted, so a later one gets no input, however common", len(field.lexicon.keys), c.Name))
			}
			r.Notes, counts = append(r.Notes, totalNotes(field, counts[0], st.last[field.slot])...), counts[1:]
		case kindVector:
			for j := range c.Elements {
				c.Elements[j] = st.scaling(field.slot+j, 0, r.Schema.Normalize)
			}
		case kindDate: // its days are standardized, since nobody wants them raw
			c.scaling, c.Timed = st.scaling(field.slot, c.Offset, "standard"), !slices.Contains(st.untimed, field.slot)
		default:
			c.scaling = st.scaling(field.slot, c.Offset, r.Schema.Normalize)
		}
		absent := countMissing(st.moments, field)
		if absent == st.rows*c.slots() {
			why = "every value is missing"
		}
		if why != "" {
			f.leftOut.add(why, c.Name)
			continue
		}
		if c.Sparse = absent > 0; c.Sparse && !f.spec.Raw && c.Kind == kindNumber && st.constant(field.slot) {
			// The mean would erase the one thing that the column says, as of a box that is ticked or empty.
			c.Presence, c.Scale, c.Fill = true, 1, c.Fill-max(1, math.Abs(c.Fill))
		}
		gaps.add(&c, absent)
		rising := slices.ContainsFunc(st.rising, func(r rise) bool { return r.slot == field.slot })
		if idName.MatchString(c.Name) && !hasName(f.spec.Categorical, c.Name) || rising && st.rows >= idRows {
			ids = append(ids, c.Name)
		}
		r.Schema.Features, r.Bindings, inputs = append(r.Schema.Features, c), append(r.Bindings, b), inputs+r.Schema.inputsOf(&c)
	}
	r.Notes = slices.Concat(r.Notes, f.leftOut.notes(), gaps.notes(&r.Schema), idNotes(ids))
	switch {
	case inputs == 0:
		return f.errNoFeatures()
	case inputs > maxInputs:
		return fmt.Errorf("a row encodes to %d inputs, and the limit is %d; lower --max-categories", inputs, maxInputs)
	}
	return nil
}

func countMissing(slots []moments, f *field) (n int) {
	for _, m := range slots[f.slot:][:f.slots()] {
		n += m.missing
	}
	return n
}

// fitCategory keeps the commonest values, and returns the lookup from ids to them. why is set if the
// column is of no use.
func (f *fitter) fitCategory(c *column, x *lexicon, counts idCounts) (lookup []int32, why string) {
	var seen []int
	for id, rows := range counts.rows {
		if rows > 0 {
			seen = append(seen, id)
		}
	}
	if len(seen) == 0 || counts.looksLikeID() && !hasName(f.spec.Categorical, c.Name) {
		return nil, whyID
	}
	byKey := func(a, b int) int { return x.keys[a].compare(x.keys[b]) }
	slices.SortFunc(seen, func(a, b int) int {
		if more := counts.rows[b] - counts.rows[a]; more != 0 {
			return more
		}
		return byKey(a, b)
	})
	kept := seen[:min(len(seen), cmp.Or(f.spec.MaxCategories, defaultCategories))]
	slices.SortFunc(kept, byKey)
	lookup = slices.Repeat([]int32{-1}, len(x.keys))
	for i, id := range kept {
		lookup[id], c.Classes = int32(i), append(c.Classes, x.names[id])
	}
	c.Other, c.Missing = len(kept) < len(seen) || counts.rest > 0, f.statistics.moments[counts.slot].missing > 0
	return lookup, ""
}

func (f *fitter) fitLabel(r *fitted) error {
	s, st := &r.Schema, f.statistics
	s.Label = f.target
	b := binding{Slot: f.width - labelSlots}
	if s.Task == Regress {
		method := "standard"
		if s.Normalize == "none" {
			method = "none"
		}
		if s.Label.scaling = st.scaling(b.Slot+labelValue, f.target.Offset, method); s.Label.Scale == 0 {
			s.Label.Scale = 1
			r.Notes = append(r.Notes, fmt.Sprintf("the label %q is the same in every training row", s.Label.Name))
		}
	} else {
		var err error
		s.Label.Kind, s.Label.Offset = kindClass, 0
		if s.Label.Classes, b.Lookup, err = f.census.classes(s.Label.Name); err != nil {
			return err
		}
		trained := make([]bool, len(b.Lookup))
		for id, rows := range st.counts[len(st.counts)-1].rows {
			trained[b.Lookup[id]] = rows > 0
		}
		r.Notes = append(r.Notes, classNotes(s.Label.Classes, trained, f.census.rows)...)
	}
	b.Slot += s.Label.labelSlot()
	r.Bindings = append(r.Bindings, b)
	return nil
}
