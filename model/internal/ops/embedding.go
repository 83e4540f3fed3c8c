package ops

import (
	"slices"
	"sort"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/kernel"
	"github.com/gyre/gyre/model/internal/sparse"
)

// Embedding looks up each of its first input's ids, PerRow of them in a row, in its second, a table. The ids are
// float32, int32 or int64.
type Embedding struct{ PerRow, Width int }

type idType interface{ float32 | int32 | int64 }

// Shape implements Shaped.
func (o Embedding) Shape(in [][]int) []int { return append(slices.Clone(in[0]), o.Width) }

// Run implements Op.
func (o Embedding) Run(f *Frame, out, in []Tensor) error {
	switch ids := in[0]; ids.Type {
	case Int32:
		return lookUp(o, f, out[0].F32(), ids.I32(), in[1])
	case Int64:
		return lookUp(o, f, out[0].F32(), ids.I64(), in[1])
	default:
		return lookUp(o, f, out[0].F32(), ids.F32(), in[1])
	}
}

func lookUp[ID idType](o Embedding, f *Frame, out []float32, ids []ID, weight Tensor) error {
	count := weight.Len / o.Width
	var table []float32 // unless its rows must be widened
	if weight.Type == Float32 {
		table = weight.F32()
	}
	for i, v := range ids {
		if i%64 == 0 && table != nil {
			sparse.Fetch(table, o.Width, ids[i:min(i+64, len(ids))])
		}
		id := int(v)
		if id < 0 || id >= count || ID(id) != v {
			return o.badID(f, i, v, count)
		}
		if table == nil {
			weight.Read(id*o.Width, out[i*o.Width:][:o.Width])
		} else {
			copy(out[i*o.Width:], table[id*o.Width:][:o.Width])
		}
	}
	return nil
}

func (o Embedding) badID(f *Frame, index int, id any, count int) error {
	row := index / o.PerRow
	if f.Starts != nil {
		row = (sort.SearchInts(f.Starts, index+1) - 1) / f.PerRow
	}
	return fault.Inputf("row %d of the batch has the id %v; the embedding's are 0 to %d", f.Offset+row, id, count-1)
}

// Launch implements Launcher.
func (o Embedding) Launch(d *Device, out, in []buffer) {
	perRow := o.PerRow
	if d.Tokens.Len > 0 { // the host finds a token's row
		perRow = 1
	}
	d.Embed(out[0].Len, out[0], in[0], in[1].Using(out[0].Len), in[1].Len/o.Width, o.Width, perRow, d.Totals)
}

// Reaches implements Partial.
func (Embedding) Reaches(input int) bool { return input == 1 }

// Grad implements Differentiable.
func (o Embedding) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{nil, Apply(EmbeddingGrad{Width: o.Width}, in[1].Shape(), dy, in[0])}
}

// ShardedEmbedding is an [Embedding] in a table of Count rows, of which its second input is this rank's shard. All
// ranks run it together. Its second result is scratch space for the ids.
type ShardedEmbedding struct {
	Lookup Embedding
	Count  int
}

// Results implements Typed.
func (o ShardedEmbedding) Results(size int) []Result {
	return []Result{{Float32, size}, {Int32, size / o.Lookup.Width}}
}

// Run implements Op.
func (o ShardedEmbedding) Run(f *Frame, out, in []Tensor) (err error) {
	rows := out[1].I32()
	switch ids := in[0]; {
	case f.Rows == 0: // this rank only answers the others
		rows = nil
		clear(out[0].F32())
	case ids.Type == Int32:
		err = checkedIDs(o, f, rows, ids.I32())
	case ids.Type == Int64:
		err = checkedIDs(o, f, rows, ids.I64())
	default:
		err = checkedIDs(o, f, rows, ids.F32())
	}
	if err != nil {
		return err
	}
	return f.Tables.LookUp(out[0].F32(), rows, in[1].F32(), o.Count, o.Lookup.Width)
}

func checkedIDs[ID idType](o ShardedEmbedding, f *Frame, out []int32, ids []ID) error {
	for i, v := range ids {
		id := int(v)
		if id < 0 || id >= o.Count || ID(id) != v {
			return o.Lookup.badID(f, i, v, o.Count)
		}
		out[i] = int32(id)
	}
	return nil
}

// EmbeddingGrad is the dense gradient of a table. Its inputs are a row of values for each id, and the ids.
type EmbeddingGrad struct {
	Width int
	// Lazy gives the other rows [sparse.Untouched] in place of zeros. With no inputs, that is every row.
	Lazy bool
}

// Run implements Op.
func (o EmbeddingGrad) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	if !o.Lazy {
		clear(out)
	} else if sparse.MarkUntouched(out); len(in) == 0 || f.Rows == 0 { // padding touches nothing
		return nil
	}
	switch ids := in[1]; ids.Type {
	case Int32:
		addRows(o, out, ids.I32(), in[0].F32())
	case Int64:
		addRows(o, out, ids.I64(), in[0].F32())
	default:
		addRows(o, out, ids.F32(), in[0].F32())
	}
	return nil
}

func addRows[ID idType](o EmbeddingGrad, table []float32, ids []ID, values []float32) {
	for i, id := range ids {
		row := table[int(id)*o.Width:][:o.Width]
		if sparse.IsUntouched(row[0]) {
			clear(row)
		}
		kernel.Add(row, row, values[i*o.Width:][:o.Width])
	}
}

// Launch implements Launcher.
func (o EmbeddingGrad) Launch(d *Device, out, in []buffer) {
	var untouched float32
	if o.Lazy {
		untouched = sparse.Untouched
	}
	if d.Fill(out[0].Len, out[0], untouched); len(in) > 0 {
		d.EmbedGrad(in[1].Len*ceilDiv(o.Width, 256), out[0].Using(in[0].Len), in[0], in[1], in[1].Len,
			out[0].Len/o.Width, o.Width, d.Pass)
	}
}

// RowIDs converts ids that an [Embedding] has accepted to int32, which holds those of any table.
type RowIDs struct{}

// Results implements Typed.
func (RowIDs) Results(size int) []Result { return []Result{{Int32, size}} }

// Run implements Op.
func (RowIDs) Run(_ *Frame, out, in []Tensor) error {
	switch ids := in[0]; ids.Type {
	case Int32:
		copy(out[0].I32(), ids.I32())
	case Int64:
		narrowIDs(out[0].I32(), ids.I64())
	default:
		narrowIDs(out[0].I32(), ids.F32())
	}
	return nil
}

func narrowIDs[ID idType](out []int32, ids []ID) {
	for i, id := range ids {
		out[i] = int32(id)
	}
}

// StoreRows is [Store] for a sparse gradient, and has no result. It adds to one of the frame's Sparse gradients. Its
// inputs come in pairs, one for each lookup in the table: int32 ids, and a row of values for each.
type StoreRows struct{ Table int }

// Run implements Op.
func (o StoreRows) Run(f *Frame, _, in []Tensor) error {
	for ; len(in) > 0 && f.Rows > 0; in = in[2:] { // padding touches nothing
		f.Sparse[o.Table].Add(in[0].I32(), in[1].F32())
	}
	return nil
}
