package data

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gyre/gyre/internal/fault"
)

// Dataset is a set of encoded, labelled rows. Its methods may be called concurrently.
type Dataset struct {
	schema                *Schema
	rows, inputs, targets int
	notes                 []string
	// content is nil once the data set is closed.
	content atomic.Pointer[content]

	hashOnce    sync.Once
	fingerprint string
}

type content struct{ x, y matrix }

func newDataset(schema *Schema, x, y matrix, notes []string) *Dataset {
	d := &Dataset{schema: schema, rows: x.rows, inputs: x.width, targets: y.width, notes: notes}
	d.content.Store(&content{x, y})
	return d
}

// FromSlices returns a data set of rows that are already encoded: inputs values a row in x, and
// targets values a row in y. It has no schema. It shares the slices, which must not change until it
// is closed.
func FromSlices(x, y []float32, inputs, targets int) (*Dataset, error) {
	switch {
	case inputs < 1 || targets < 1:
		return nil, fault.Inputf("a row needs at least one input and one target, not %d and %d", inputs, targets)
	case len(x) == 0:
		return nil, fault.Inputf("the data set has no rows")
	case len(x)%inputs != 0:
		return nil, fault.Inputf("x has %d values, which do not make whole rows of %d inputs", len(x), inputs)
	case len(y)%targets != 0 || len(y)/targets != len(x)/inputs:
		return nil, fault.Inputf("x has %s, but y has %d values at %d a row", count(len(x)/inputs, "row"), len(y), targets)
	case len(x)/inputs > maxRows:
		return nil, fault.Inputf("the data set has more than the limit of %d rows", maxRows)
	}
	if i := slices.IndexFunc(x, notFinite); i >= 0 {
		return nil, fault.Inputf("x[%d], in row %d, is %v; values must be finite", i, i/inputs, x[i])
	}
	if i := slices.IndexFunc(y, notFinite); i >= 0 {
		return nil, fault.Inputf("y[%d], in row %d, is %v; values must be finite", i, i/targets, y[i])
	}
	return newDataset(nil, matrixOf(x, inputs), matrixOf(y, targets), nil), nil
}

func notFinite(v float32) bool { return math.Float32bits(v)>>23&0xff == 0xff }

// Rows returns the number of rows.
func (d *Dataset) Rows() int { return d.rows }

// Schema returns the schema that encoded the rows, or nil for a data set from [FromSlices].
func (d *Dataset) Schema() *Schema { return d.schema }

// Notes returns what the user should be told about the data, one line each.
func (d *Dataset) Notes() []string { return slices.Clone(d.notes) }

// Fingerprint returns a hash of the encoded rows, in order, and of their scaling and classes. It
// detects changed data, not forged data. Its first call must come before [Dataset.Close].
func (d *Dataset) Fingerprint() string {
	d.hashOnce.Do(func() {
		c := d.content.Load()
		if c == nil {
			return
		}
		// Two checksums with different polynomials give 64 bits at the speed of memory.
		first, second := crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))
		add := func(b []byte) {
			_, _ = first.Write(b)
			_, _ = second.Write(b)
		}
		add(fmt.Appendln(nil, d.rows, d.inputs, d.targets))
		if d.schema != nil {
			add(d.schema.stored.appendMeaning(nil))
		}
		for _, block := range slices.Concat(c.x.blocks, c.y.blocks) {
			add(bytesOf(block))
		}
		d.fingerprint = fmt.Sprintf("%08x%08x", first.Sum32(), second.Sum32())
	})
	return d.fingerprint
}

// appendMeaning appends what tells apart data that encodes alike, such as a column in other units
// or renamed classes, but nothing that depends on how a file spells its values.
func (s *storedSchema) appendMeaning(b []byte) []byte {
	for _, c := range append([]column{s.Label}, s.Features...) {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(c.Offset+c.Center)))
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(c.Scale)))
		for _, class := range c.Classes {
			b = fmt.Appendln(b, keyOfName(class))
		}
	}
	return b
}

// Close releases the rows. After it, the data set's shards return errors.
func (d *Dataset) Close() error {
	d.content.Store(nil)
	return nil
}
