package tabular

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
)

// holdsClassLists reports whether a label's values are lists of words or of whole numbers.
func (c *profile) holdsClassLists() bool {
	switch {
	case c.categorical, c.fractional, c.base != nil && c.base.Kind == schema.Class:
		return false
	case c.Type == table.TypeVector, c.Lists:
		return true
	}
	return c.textLists+c.vectors > c.texts-c.textLists+c.numbers+c.dates+c.booleans
}

// A listReader stores a label that is a list of classes, as a bit for each. It has counts while fitting, and known
// under a schema.
type listReader struct {
	slots  int
	counts *schema.LabelCounts
	known  *schema.Dictionary
	items  [][]byte
}

// read takes a missing list for an empty one, since not every format tells them apart.
func (r *listReader) read(slots []float32, v *table.Values, row int) (err error) {
	if clear(slots[:r.slots]); r.counts != nil {
		r.counts.Rows++
	}
	if v.Missing(row) {
		return nil
	}
	var numbers []float64
	if r.items = r.items[:0]; v.Type == table.TypeVector {
		numbers, err = v.Vector(row, nil)
	} else {
		r.items, err = v.Items(r.items, row)
	}
	for i := 0; i < len(numbers) && err == nil; i++ {
		if !math.IsNaN(numbers[i]) {
			err = r.add(slots, schema.Value{Number: numbers[i]})
		}
	}
	for i := 0; i < len(r.items) && err == nil; i++ {
		err = r.add(slots, schema.Value{Number: math.NaN(), Text: r.items[i]})
	}
	return err
}

// add leaves out a class that has no bit while fitting, since the pass then starts again with more.
func (r *listReader) add(slots []float32, l schema.Value) error {
	var id int
	if r.known == nil {
		id = r.counts.AddItem(l)
	} else if id = r.known.ID(l); id < 0 {
		return kind.ErrNewClass(l, r.known.Names)
	}
	if slot := id / schema.SlotBits; id >= 0 && slot < r.slots {
		slots[slot] = float32(int(slots[slot]) | 1<<(id%schema.SlotBits))
	}
	return nil
}

// fitList is fitLabel for a list.
func (f *fitter) fitList(r *kind.Fitted) (err error) {
	c, b := schema.Column{Name: f.Target.Name, Kind: schema.ClassList}, kind.Binding{Slot: f.labelAt}
	if len(f.labelCounts.Keys) < 2 {
		return fmt.Errorf("the lists of the label %q have fewer than two classes in all", c.Name)
	}
	if b.Lookup = schema.ClassesInBase(f.labels.base, f.labelCounts.Names); b.Lookup != nil {
		c.Classes = f.labels.base.Classes
	} else {
		c.Classes, b.Lookup, err = f.labelCounts.Classes(c.Name)
	}
	r.Schema.Label, r.Bindings = c, append(r.Bindings, b)
	return err
}

// multiHot writes 1 for each class whose bit is set, and 0 for the others.
func (s *step) multiHot(dst, stored []float32) {
	clear(dst)
	ids := len(dst)
	if s.lookup != nil {
		ids = len(s.lookup)
	}
	for slot, v := range stored[:schema.BitSlots(ids)] {
		for set := uint(v); set != 0; set &= set - 1 {
			dst[s.index(float32(slot*schema.SlotBits+bits.TrailingZeros(set)))] = 1
		}
	}
}
