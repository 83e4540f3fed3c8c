package data

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/gyre/gyre/data/internal/order"
	"github.com/gyre/gyre/data/internal/table"
	"github.com/gyre/gyre/internal/fault"
)

// Spec says what to learn from a source.
type Spec struct {
	// Label names the column to predict. Every other named column of the first file is a feature,
	// unless Exclude names it.
	Label   string
	Exclude []string
	// Task is inferred from the label if it is empty.
	Task Task
	// Normalize is "standard" or "" to give each feature, and a regression's target, mean 0 and
	// variance 1, or "none" to leave them as they are.
	Normalize string
	// Holdout is the fraction of rows, chosen by Seed, to hold out for validation. They have no part
	// in the scaling. The task and the classes come from all rows.
	Holdout float64
	Seed    uint64
}

func (s Spec) check() error {
	switch {
	case strings.TrimSpace(s.Label) == "":
		return errors.New("no label is given: name the column to predict with --label")
	case s.Task != "" && s.Task != Classify && s.Task != Regress:
		return fmt.Errorf("the task is %q; it must be %q or %q", s.Task, Classify, Regress)
	case s.Normalize != "" && s.Normalize != "standard" && s.Normalize != "none":
		return fmt.Errorf(`normalize is %q; it must be "standard" or "none"`, s.Normalize)
	case !(s.Holdout >= 0 && s.Holdout < 1):
		return fmt.Errorf("the fraction to hold out is %v; it must be at least 0 and below 1", s.Holdout)
	}
	return nil
}

// Fit reads the source, learns a schema from it and returns the encoded rows. Rows with no label are
// left out and noted. holdout is nil unless spec.Holdout is set.
func Fit(ctx context.Context, src Source, spec Spec) (train, holdout *Dataset, err error) {
	if err := spec.check(); err != nil {
		return nil, nil, fault.Input(err)
	}
	f := newFitter(src, spec, table.Nothing)
	err = f.read(ctx)
	if err == nil && f.sawNothing && spec.Task != Regress && f.census.isText() {
		// Only now is it known that a label such as "none" is a class.
		f = newFitter(src, spec, table.Missing)
		err = f.read(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	train, holdout, err = f.finish()
	return train, holdout, fault.Input(err)
}

// fitter reads a source once. It stores shifted rows as they come and scales them in place at the
// end, so the rows are never held twice.
type fitter struct {
	src  Source
	spec Spec
	// absent is the one word besides table.Missing that marks a row as having no label.
	absent     table.Word
	sawNothing bool

	label    string
	features []string
	encoder  *encoder // nil until the first file is open
	split    *order.Holdout
	census   *census
	budget   budget

	train, holdout part
	// head holds the first rows as they were read, and headHeld which of them are held out, until
	// there are enough to choose the offsets.
	head     []float64
	headHeld []bool
	headDone bool
	// waiting lists the columns with no value yet in a training row, and so with no offset.
	waiting []int
	// late holds the held-out values of such columns.
	late []lateValue

	unlabelled unlabelled
	notes      []string
}

// part is the training or the held-out rows.
type part struct {
	x, ids matrix
	values []float64 // the labels as numbers
}

func newFitter(src Source, spec Spec, absent table.Word) *fitter {
	return &fitter{
		src: src, spec: spec, absent: absent, headDone: spec.Normalize == "none",
		split: order.NewHoldout(spec.Holdout, spec.Seed), census: newCensus(),
	}
}

func (f *fitter) read(ctx context.Context) error {
	notes, err := f.src.each(ctx, f.spec.Label, func(in file) error {
		if f.encoder == nil {
			if err := f.chooseColumns(in); err != nil {
				return err
			}
		}
		req, err := in.request(f.features, f.label, f.src.threads())
		if err != nil {
			return err
		}
		if err := f.budget.expect(in.Rows(), len(f.features)); err != nil {
			return err
		}
		return in.Read(ctx, req, func(c *table.Chunk) error { return f.add(in.path, c) })
	})
	f.notes = append(notes, f.notes...)
	return err
}

// chooseColumns takes the features from the first file.
func (f *fitter) chooseColumns(in file) error {
	names := in.header.names
	label, err := in.header.find(f.spec.Label)
	if err != nil {
		return err
	}
	skip := map[int]bool{}
	for _, name := range f.spec.Exclude {
		if strings.TrimSpace(name) == "" {
			continue
		}
		places, err := in.header.matches(name)
		if err != nil {
			return fmt.Errorf("--exclude: %w", err)
		}
		for _, place := range places {
			skip[place] = true
		}
	}
	if skip[label] {
		return fmt.Errorf("%q is the label, so it cannot be excluded", names[label])
	}
	var columns []column
	var unfit, reasons []string
	for i, name := range names {
		if i == label || skip[i] {
			continue
		}
		if unnamed.MatchString(name) {
			f.notes = append(f.notes, fmt.Sprintf("left out column %d, which has no name", i+1))
		} else if what := in.Unfit(i); what != "" {
			unfit, reasons = append(unfit, name), append(reasons, fmt.Sprintf("column %q holds %s", name, what))
		} else {
			f.features, columns = append(f.features, name), append(columns, column{Name: name, Kind: kindNumber})
		}
	}
	if len(unfit) > 0 {
		return fmt.Errorf("%s; features must be numbers or booleans, so pass --exclude %s",
			strings.Join(reasons[:min(len(reasons), 3)], ", "), shellWord(strings.Join(unfit, ",")))
	}
	if len(columns) == 0 {
		return fmt.Errorf("there is no column to learn from besides the label %q", names[label])
	}
	f.label, f.encoder = names[label], newEncoder(columns)
	f.train = part{x: newMatrix(len(columns)), ids: newMatrix(1)}
	f.holdout = f.train
	return nil
}

// shellWord quotes s if a shell would split or expand it.
func shellWord(s string) string {
	if strings.ContainsAny(s, " \"'`$&|;<>()[]{}*?#!~\\") {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	return s
}

func (f *fitter) add(path string, c *table.Chunk) error {
	if err := f.budget.spend(c.Rows, len(f.features)); err != nil {
		return err
	}
	for row := range c.Rows {
		l := labelAt(c, row)
		if word := l.word(); word == table.Missing || word == f.absent {
			f.sawNothing = f.sawNothing || word == table.Nothing
			f.unlabelled.add(path, c, row)
			continue
		}
		value := l.value()
		if math.IsInf(float64(float32(value)), 0) {
			return cellError(c, row, f.label, errRange(value))
		}
		if math.IsNaN(value) && f.spec.Task == Regress {
			return cellError(c, row, f.label, errTarget(l))
		}
		if math.IsNaN(l.number) && f.census.firstText == "" {
			f.census.firstText = fmt.Sprintf("%s: %s, column %q: %s", path, c.Place(row), f.label, table.Quote(l.text))
		}
		p, held := &f.train, f.split.Next()
		if held {
			p = &f.holdout
		}
		p.ids.grow()[0] = float32(f.census.add(l))
		p.values = append(p.values, value)
		if err := f.addFeatures(p, held, c, row); err != nil {
			return err
		}
	}
	return nil
}

func errTarget(l label) error {
	return fmt.Errorf("%s is not a number, which a regression's label must be", table.Quote(l.text))
}
