package ops

import "github.com/gyre/gyre/internal/compute/cuda"

// Field reads integers out of rows of features, which hold them bit for bit. Each row has RowWords words, and Count
// integers start at word Offset.
type Field struct {
	Type                    Type
	Offset, Count, RowWords int
}

// Results implements Typed.
func (o Field) Results(size int) []Result { return []Result{{o.Type, size}} }

// Run implements Op.
func (o Field) Run(_ *Frame, out, in []Tensor) error {
	words := o.Type.Words(o.Count)
	for row := range out[0].Len / o.Count {
		copy(out[0].words[row*words:][:words], in[0].F32()[row*o.RowWords+o.Offset:])
	}
	return nil
}

// Launch implements Launcher. A gather moves the words bit for bit.
func (o Field) Launch(d *Device, out, in []buffer) {
	d.gather(cuda.TensorOf(out[0].Words()), in[0], o.Offset, Axis{out[0].Len / o.Count, o.RowWords},
		Axis{o.Type.Words(o.Count), 1})
}
