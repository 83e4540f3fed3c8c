package op

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/rng"
)

// Dropout zeroes each value with probability P, rounded to a multiple of 2⁻¹⁶, and divides the rest
// by 1-P. The choice is a function of Key, the step, the row's place in the global batch and the
// column, so the backward pass draws it again instead of storing it.
type Dropout struct {
	Key  rng.Key
	P    float64
	Cols int // values in a row
}

// Run implements Op.
func (o Dropout) Run(f *Frame, out []float32, in [][]float32) error {
	f.dropoutTask = dropoutTask{
		out: out, in: in[0], cols: o.Cols,
		key: o.Key.Sub(uint64(f.Step)), offset: f.Offset, last: f.Rows - 1,
		threshold: int32(math.Round(o.P * (1 << 16))),
		scale:     math.Float32bits(float32(1 / (1 - o.P))),
	}
	f.Team.Split(len(out)/o.Cols, max(1, mapGrain/o.Cols), &f.dropoutTask)
	return nil
}

// Grad implements Differentiable.
func (o Dropout) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(o, in[0].Shape(), dy)}
}

type dropoutTask struct {
	out, in      []float32
	cols         int
	key          rng.Key
	offset, last int
	threshold    int32
	scale        uint32
}

func (t *dropoutTask) Run(lo, hi int) {
	threshold, scale := t.threshold, t.scale
	// factor has no branch, which would be mispredicted by design.
	factor := func(draw uint64) float32 {
		dropped := uint32((int32(uint16(draw)) - threshold) >> 31)
		return math.Float32frombits(scale &^ dropped)
	}
	for r := lo; r < hi; r++ {
		key := t.key.Sub(uint64(t.offset + min(r, t.last)))
		out, in := t.out[r*t.cols:][:t.cols], t.in[r*t.cols:][:t.cols]
		var i uint64
		for ; len(in) >= 4 && len(out) >= 4; i++ {
			draws := key.At(i)
			out[0] = in[0] * factor(draws)
			out[1] = in[1] * factor(draws>>16)
			out[2] = in[2] * factor(draws>>32)
			out[3] = in[3] * factor(draws>>48)
			out, in = out[4:], in[4:]
		}
		for j, v := range in {
			out[j] = v * factor(key.At(i)>>(16*j))
		}
	}
}
