package ops

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gyre/gyre/internal/compute/kernel"
)

func noise(n int) []float32 {
	r, x := rand.New(rand.NewPCG(uint64(n), 1)), make([]float32, n)
	for i := range x {
		x[i] = float32(r.NormFloat64())
	}
	return x
}

func frameOn(t *testing.T, threads int) *Frame {
	f := &Frame{Threads: kernel.NewTeam(threads)}
	t.Cleanup(f.Threads.Close)
	return f
}

func TestPermutationsMatchPlainViews(t *testing.T) {
	f := frameOn(t, 3)
	for _, c := range []struct {
		axes     []Axis
		permutes bool
	}{
		{[]Axis{{131, 1}, {161, 131}}, true},
		{[]Axis{{2, 9 * 29 * 35}, {9, 1}, {29, 9}, {35, 9 * 29}}, true},
		{[]Axis{{5, 90}, {40, 450}, {90, 1}}, false},
		{[]Axis{{131, 1}, {161, 130}}, false},
		{[]Axis{{2, 0}, {131, 1}, {161, 131}}, false},
	} {
		v, size := NewView(0, c.axes...), 1
		for _, a := range c.axes {
			size *= a.N
		}
		if _, ok := permutationOf(v, size); c.permutes && !ok {
			t.Errorf("%v is not taken for a permutation", v)
		}
		x, got, want := noise(size), make([]float32, size), make([]float32, size)
		err := Gather(v).Run(f, Tensors(got), Tensors(x))
		if runs(v.axes, want, x, read); err != nil || !slices.Equal(got, want) {
			t.Errorf("gathering through %v differs, with error %v", v, err)
		}
		clear(want)
		err = Scatter{v}.Run(f, Tensors(got), Tensors(x))
		if runs(v.axes, x, want, add); err != nil || !slices.Equal(got, want) {
			t.Errorf("scattering through %v differs, with error %v", v, err)
		}
	}
}

// The images make two wide blocks, of which the second starts within an image.
func TestWideWinogradMatchesNarrow(t *testing.T) {
	o := winograd{Conv{Window{3, 37, 41, 9, 3, 3, 1, 1}, 17, 1, true, Epilogue{Add: true, ReLU: true}}}
	pixels := o.N * o.H * o.W
	x, dy, want := noise(pixels*o.C), noise(pixels*o.Out), make([]float32, pixels*o.Out)
	in, f := Tensors(x, noise(9*o.C*o.Out), noise(o.Out), dy), frameOn(t, 1)
	if err := o.Run(f, Tensors(want), in); err != nil {
		t.Fatal(err)
	}
	narrow, wide := slices.Clone(o.planeGrads(f, dy, x)), slices.Clone(o.widePlaneGrads(f, dy, x))
	for i, v := range narrow {
		if math.Abs(float64(v-wide[i])) > 1e-4*math.Abs(float64(slices.Max(narrow))) {
			t.Fatalf("value %d of the gradient is %v, want %v", i, wide[i], v)
		}
	}
	f, got := frameOn(t, 3), make([]float32, len(want))
	if o.runWide(f, got, in); !slices.Equal(got, want) {
		t.Error("the results differ")
	}
	if !slices.Equal(o.widePlaneGrads(f, dy, x), wide) {
		t.Error("the gradient depends on the threads")
	}
}
