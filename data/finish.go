package data

import (
	"fmt"
	"math"

	"github.com/gyre/gyre/data/internal/table"
)

// finish fits the schema to the rows that were read, and encodes them.
func (f *fitter) finish() (train, holdout *Dataset, err error) {
	rows, held := f.train.x.rows, f.holdout.x.rows
	switch {
	case rows+held == 0:
		return nil, nil, f.unlabelled.errEmpty(f.src.Path, f.label)
	case rows == 0:
		return nil, nil, fmt.Errorf("holding out %v of %s leaves none to train on; hold out less", f.spec.Holdout, count(held, "row"))
	case held == 0 && f.spec.Holdout > 0:
		return nil, nil, fmt.Errorf("holding out %v of %s gives none to validate on; hold out more, or nothing", f.spec.Holdout, count(rows, "row"))
	}
	stored := storedSchema{Version: schemaVersion, Task: f.spec.Task}
	if stored.Task == "" {
		if stored.Task, stored.Why, err = f.census.infer(); err != nil {
			return nil, nil, err
		}
	}
	f.notes = append(f.notes, f.unlabelled.notes()...)
	if stored.Task == Regress {
		stored.Label = f.fitTarget()
	} else if stored.Label, err = f.fitClasses(); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", f.src.Path, err)
	}
	stored.Features = f.fitFeatures()
	schema := &Schema{stored}
	train = newDataset(schema, f.train.x, f.train.ids, f.notes)
	if held > 0 {
		holdout = newDataset(schema, f.holdout.x, f.holdout.ids, nil)
	}
	return train, holdout, nil
}

func (f *fitter) standardize() bool { return f.spec.Normalize != "none" }

func (f *fitter) fitFeatures() []column {
	if !f.headDone {
		f.settleOffsets()
	}
	for _, late := range f.late {
		f.holdout.x.row(late.row)[late.column] = shift(late.value, f.encoder.offsets[late.column])
	}
	columns, threads := f.encoder.columns, f.src.threads()
	sums := measure(&f.train.x, threads)
	for i := range columns {
		columns[i].Offset = f.encoder.offsets[i]
		columns[i].fit(sums[i], f.train.x.rows, f.standardize())
	}
	f.notes = append(f.notes, missingNotes(columns, sums, f.train.x.rows)...)
	f.notes = append(f.notes, idNotes(columns, &f.train.x)...)
	e := newEncoder(columns)
	e.scaleAll(&f.train.x, threads)
	e.scaleAll(&f.holdout.x, threads)
	return columns
}

func (e *encoder) scaleAll(m *matrix, threads int) {
	table.Each(len(m.blocks), threads, func(i int) { e.scale(m.blocks[i]) })
}

// fitTarget replaces the label ids with encoded targets.
func (f *fitter) fitTarget() column {
	target := column{Name: f.label, Kind: kindNumber}
	if f.standardize() {
		target.Offset = chooseOffset(f.train.values[:min(len(f.train.values), headRows)])
	}
	parts := []*part{&f.train, &f.holdout}
	for _, p := range parts {
		for i, v := range p.values {
			p.ids.row(i)[0] = shift(v, target.Offset)
		}
	}
	target.fit(measure(&f.train.ids, 1)[0], f.train.ids.rows, f.standardize())
	if target.Scale == 0 {
		target.Scale = 1
		f.notes = append(f.notes, fmt.Sprintf("the label %q is the same in every training row", f.label))
	}
	for _, p := range parts {
		newEncoder([]column{target}).scaleAll(&p.ids, 1)
	}
	return target
}

// fitClasses replaces the label ids with class indexes.
func (f *fitter) fitClasses() (column, error) {
	names, classOf, err := f.census.classes(f.label)
	if err != nil {
		return column{}, err
	}
	trained := make([]bool, len(names))
	for _, p := range []*part{&f.train, &f.holdout} {
		for _, block := range p.ids.blocks {
			for i, id := range block {
				block[i] = classOf[int(id)]
				trained[int(block[i])] = trained[int(block[i])] || p == &f.train
			}
		}
	}
	f.notes = append(f.notes, classNotes(names, trained, f.census.rows)...)
	return column{Name: f.label, Kind: kindClass, Classes: names}, nil
}

// wholeAndRising reports whether a column's values are whole numbers that rise from row to row.
func wholeAndRising(m *matrix, column int, offset float64) bool {
	last := math.Inf(-1)
	for row := range m.rows {
		v := float64(m.row(row)[column]) + offset
		if !(v > last) || v != math.Trunc(v) {
			return false
		}
		last = v
	}
	return true
}
