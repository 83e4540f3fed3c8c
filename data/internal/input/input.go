// Package input lists a source's files and opens each with the reader for its format. It adds what is the same for all
// formats: partition columns, markers of missing values, the user's transforms, and the count of skipped rows.
package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/format/textfile"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/internal/base/celltext"
	"github.com/gyre/gyre/internal/sys/storage"
)

// Input is a source whose files are listed, with the transforms that its rows go through. Every
// pass over it sees the same versions of the same files.
type Input struct {
	Source
	Files []storage.Object
	Notes []string
	chain []*Transform
	Label string // or ""
	// Predicting turns filters off and makes the label optional, so that each row gets an answer.
	Predicting bool
	// Tap, if it is set, has the next pass follow the source's Copy and Share.
	Tap *Tap
	// HeadOnly gives up knowing everything, to read only the start.
	HeadOnly bool
	// Nested says that lists of objects can be read, so that they may be all that a row has.
	Nested bool
	// Reading goes into a schema that is being fitted, and otherwise comes from it. Legacy is as in table.Request.
	Reading schema.Reading
	Legacy  bool
	// isTable is set unless the rows are images or text.
	isTable bool
	// naming is set while the columns' names are learned from the first file.
	naming bool
	// sparse names the columns that a JSON file may lack, since JSON can leave a missing value out.
	sparse []string
	spool  *os.File // holds an iterator's rows, if any
}

// New checks a source, and prepares to read it. The caller must close the input.
func New(ctx context.Context, src Source, label string, transforms []string) (in *Input, err error) {
	if err := src.Check(); err != nil {
		return nil, err
	}
	in = &Input{
		Source: src, Label: label, Files: []storage.Object{{}},
		Reading: schema.Reading{Rules: schema.ReadingRules, Missing: src.Missing}, isTable: true,
	}
	if in.chain, err = findTransforms(transforms); err != nil || src.InMemory() {
		return in, err
	}
	if in.Files, in.Notes, err = ListTables(ctx, src.Path); err == nil {
		in.Files, err = in.WithoutExcepted(ctx, in.Files, ListVisible)
	}
	return in, err
}

// Spool saves an iterator's rows, if that is what the source is, so that there can be several
// passes. The caller must then call close.
func (in *Input) Spool(ctx context.Context) (err error) {
	if in.Structs == nil || !in.Structs.Once {
		return nil
	}
	if in.spool, err = store.NewFile(); err != nil {
		return err
	}
	in.Format = "parquet"
	return in.Save(ctx, in.spool)
}

// Close frees the temporary file that holds an iterator's rows.
func (in *Input) Close() {
	if in.spool != nil {
		_ = in.spool.Close()
	}
}

// File is one open file of an input, with its partition's columns and its transforms.
type File struct {
	table.Reader
	Name   string
	Header Header
}

// ErrStop ends a pass early, and is no failure.
var ErrStop = errors.New("enough")

// EachFile opens the files in turn and calls visit for each that is not empty. needed names the columns
// that will be read, or is nil if that is yet to be chosen. Errors name the file.
func (in *Input) EachFile(ctx context.Context, needed []string, visit func(File) error) error {
	chain, needed := in.PlanTransforms(needed)
	sought := needed
	if in.Tap != nil {
		sought = slices.Concat(needed, in.Copy)
	}
	for i, o := range in.Files {
		if in.Tap != nil && !in.Tap.begin(in.Share, i, o.Size) {
			continue
		}
		name := o.Path
		if in.InMemory() {
			name = in.Name()
		}
		err := in.open(ctx, o, sought, func(r table.Reader) (err error) {
			if in.Tap != nil {
				if r, err = in.Tap.apply(r, o.Path, in.Copy); err != nil {
					return err
				}
			}
			r = in.WithMissingMarkers(in.WithPartition(r, o.Path, needed))
			if in.isTable && needed != nil && !in.Predicting && !in.Legacy {
				r = table.WithoutTotals(r)
			}
			for _, t := range chain {
				if r, err = t.Apply(r, table.DateOrder(in.DateOrder)); err != nil {
					return err
				}
			}
			return visit(File{r, name, NewHeader(r.Columns())})
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrStop):
			return nil
		case errors.Is(err, store.ErrDisk):
			return err
		case err != nil && !errors.Is(err, textfile.ErrEmpty):
			return storage.Blame(fmt.Errorf("%s: %w", name, err))
		}
	}
	return nil
}

// FirstFile returns the first file's columns, or none if all files are empty.
func (in *Input) FirstFile(ctx context.Context) (first File, err error) {
	in.naming = true
	defer func() { in.naming = false }()
	err = in.EachFile(ctx, nil, func(f File) error {
		first = File{Name: f.Name, Header: f.Header}
		return ErrStop
	})
	return first, err
}

// Want asks for a column by name. numbers and mark are as in table.Want.
type Want struct {
	Name    string
	Numbers bool
	Mark    table.Mark
	Sparse  bool
}

// Read hands the wanted columns of every row to yield. It calls begin, unless that is nil, before
// each file's rows.
func (in *Input) Read(
	ctx context.Context, wants []Want, begin func(File) error, yield func(name string, c *table.Chunk) error,
) error {
	names := make([]string, len(wants))
	in.sparse = nil
	for i, w := range wants {
		if names[i] = w.Name; w.Sparse {
			in.sparse = append(in.sparse, w.Name)
		}
	}
	return in.EachFile(ctx, names, func(f File) error {
		places, err := f.Header.FindReadable(names)
		if err == nil && begin != nil {
			err = begin(f)
		}
		if err != nil {
			return err
		}
		req := table.Request{Threads: in.Parallelism(), KeepBlank: in.Predicting, Legacy: in.Legacy}
		for i, place := range places {
			req.Wants = append(req.Wants, table.Want{Column: place, Numbers: wants[i].Numbers, Mark: wants[i].Mark})
		}
		return f.Read(ctx, req, func(c *table.Chunk) error { return yield(f.Name, c) })
	})
}

// PlanTransforms returns the transforms that have a part in the needed columns, and the columns that the files
// must have for them.
func (in *Input) PlanTransforms(needed []string) (chain []*Transform, stored []string) {
	if needed == nil {
		return in.chain, nil
	}
	stored = slices.Clone(needed)
	for _, t := range slices.Backward(in.chain) {
		before := len(stored)
		if t.out != nil {
			stored = slices.DeleteFunc(stored, func(name string) bool { return HasColumn(t.out.Columns, name) })
		}
		if len(stored) < before || t.out == nil && !in.Predicting {
			chain, stored = slices.Insert(chain, 0, t), append(stored, t.In.Names()...)
		}
	}
	return chain, stored
}

// HasColumn reports whether a column has the name, as [SameName] compares them.
func HasColumn(columns []table.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c table.Column) bool { return SameName(c.Name, name) })
}

// HasName is [HasColumn] for a list of names.
func HasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return SameName(other, name) })
}

// SameName reports whether two columns' names are equal after [celltext.Fold].
func SameName(a, b string) bool { return a == b || celltext.Fold(a) == celltext.Fold(b) }
