package kernel

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// elementwise describes a function of x and perhaps a second operand, y.
type elementwise struct {
	name      string
	run       func(dst, x, y []float32)
	reference func(x, y float64) float64
	// The error is at most relative·|result| + absolute. With neither, the
	// result is correctly rounded.
	relative, absolute float64
}

func phi(x float64) float64 { return (1 + math.Erf(x/math.Sqrt2)) / 2 }

func geluTanh(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

func leaky(x, slope float64) float64 {
	if x <= 0 {
		return slope
	}
	return 1
}

func zeroWhere(zero bool, v float64) float64 {
	if zero {
		return 0
	}
	return v
}

var elementwiseCases = []elementwise{
	{"Add", Add, func(x, y float64) float64 { return x + y }, 0, 0},
	{"Mul", Mul, func(x, y float64) float64 { return x * y }, 0, 0},
	{"Scale", func(dst, x, _ []float32) { Scale(dst, x, 0.375) },
		func(x, _ float64) float64 { return x * 0.375 }, 0, 0},
	{"ReLU", func(dst, x, _ []float32) { ReLU(dst, x) },
		func(x, _ float64) float64 { return zeroWhere(x < 0, x) }, 0, 0},
	{"ReLUGrad", func(dst, x, y []float32) { ReLUGrad(dst, y, x) },
		func(x, y float64) float64 { return zeroWhere(x <= 0, y) }, 0, 0},
	{"Exp", func(dst, x, _ []float32) { Exp(dst, x) },
		func(x, _ float64) float64 { return zeroWhere(x < -86, math.Exp(x)) }, 2e-7, 0},
	{"Tanh", func(dst, x, _ []float32) { Tanh(dst, x) },
		func(x, _ float64) float64 { return math.Tanh(x) }, 3e-7, 0},
	{"TanhGrad", TanhGrad, func(x, y float64) float64 { return x * float64(1-float32(y*y)) }, 2e-7, 1e-44},
	{"GELU", func(dst, x, _ []float32) { GELU(dst, x) },
		func(x, _ float64) float64 { return x * phi(x) }, 2e-7, 5e-7},
	{"GELUGrad", func(dst, x, y []float32) { GELUGrad(dst, y, x) },
		func(x, y float64) float64 { return y * (phi(x) + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)) }, 0, 5e-7},
	{"ShiftScale", func(dst, x, _ []float32) { ShiftScale(dst, x, 3, 0.5) }, func(x, _ float64) float64 {
		return (x + 3) / 2
	}, 0, 0},
	{"GELUTanh", func(dst, x, _ []float32) { GELUTanh(dst, x) }, func(x, _ float64) float64 {
		return geluTanh(x)
	}, 2e-7, 5e-7},
	{"GELUTanhGrad", func(dst, x, y []float32) { GELUTanhGrad(dst, y, x) }, func(x, y float64) float64 {
		x = min(max(x, -30), 30)
		return y * (geluTanh(x+1e-5) - geluTanh(x-1e-5)) / 2e-5
	}, 0, 3e-6},
	{"Sub", Sub, func(x, y float64) float64 { return x - y }, 0, 0},
	{"Div", Div, func(x, y float64) float64 { return x / y }, 0, 0},
	{"Sqrt", func(dst, x, _ []float32) { Sqrt(dst, x) }, func(x, _ float64) float64 { return math.Sqrt(x) }, 0, 0},
	{"Abs", func(dst, x, _ []float32) { Abs(dst, x) }, func(x, _ float64) float64 { return math.Abs(x) }, 0, 0},
	{"Log", func(dst, x, _ []float32) { Log(dst, x) }, func(x, _ float64) float64 { return math.Log(x) }, 3e-7, 0},
	{"Sigmoid", func(dst, x, _ []float32) { Sigmoid(dst, x) },
		func(x, _ float64) float64 { return 1 / (1 + math.Exp(-x)) }, 3e-7, 1e-38},
	{"SwiGLU", SwiGLU, func(x, y float64) float64 { return float64(float32(x*y)) / (1 + math.Exp(-x)) }, 4e-7, 1e-36},
	{"SiLUGrad", func(dst, x, y []float32) { SiLUGrad(dst, y, x) }, func(x, y float64) float64 {
		s := 1 / (1 + math.Exp(-x))
		return y * s * (1 + x*(1-s))
	}, 0, 2e-6},
	{"SigmoidGrad", SigmoidGrad, func(x, y float64) float64 { return x * (y * (1 - y)) }, 3e-7, 1e-44},
	{"Softplus", func(dst, x, _ []float32) { Softplus(dst, x) }, func(x, _ float64) float64 {
		if x > 50 {
			return x
		}
		return math.Log1p(math.Exp(x))
	}, 4e-7, 1e-37},
	{"LeakyReLU", LeakyReLU, func(x, y float64) float64 { return x * leaky(x, y) }, 0, 0},
	{"LeakySlope", LeakySlope, leaky, 0, 0},
}

// awkward returns special values, then values of every size that matters.
func awkward(n int) []float32 {
	x := []float32{
		0, 1e-42, 1e-30, 1e-8, 0.5, 1, 9.5, 20, 85.9, 86, 86.1, 88.72, 88.73, 89, 104, 1e10, math.MaxFloat32, inf,
	}
	for _, v := range x {
		x = append(x, -v)
	}
	x = append(x, nan)
	for i, v := range random(seeded(1), n) {
		x = append(x, v*[]float32{1e-3, 1, 4, 15, 100}[i%5])
	}
	return x
}

func TestElementwiseAccuracy(t *testing.T) {
	x := awkward(max(trials(100_000), span+100))
	y := random(seeded(2), len(x))
	y[len(y)-1] = nan
	for _, f := range elementwiseCases {
		var best []float32
		eachSet(func() {
			got := make([]float32, len(x))
			f.run(got, x, y)
			if best != nil && active != &portable {
				sameBits(t, f.name, got, best)
				return
			}
			best = got
			for i := range x {
				want := f.reference(float64(x[i]), float64(y[i]))
				if f.relative == 0 && f.absolute == 0 {
					want = float64(float32(want))
				}
				if !near(got[i], want, f.relative*math.Abs(want)+f.absolute) {
					t.Fatalf("%s(%g, %g) on %s is %g, want %g", f.name, x[i], y[i], Name(), got[i], want)
				}
			}
		})
	}
}

func TestElementwiseIgnoresPositionAndAliasing(t *testing.T) {
	x := awkward(30)
	y := random(seeded(2), len(x))
	memory := [3][]float32{guarded(t, len(x)), guarded(t, len(x)), guarded(t, len(x))}
	for _, f := range elementwiseCases {
		eachSet(func() {
			want := make([]float32, len(x))
			f.run(want, x, y)
			for lo := range len(x) + 1 {
				for into := range memory {
					var operands [3][]float32
					for i, values := range [][]float32{x, y, y} {
						operands[i] = againstGuard(memory[i], values[lo:], lo%7 == 0)
					}
					f.run(operands[into], operands[0], operands[1])
					sameBits(t, fmt.Sprintf("%s into operand %d", f.name, into), operands[into], want[lo:])
				}
			}
		})
	}
}

func TestSumSquares(t *testing.T) {
	teams := []*Team{newTeam(t, 1), newTeam(t, 2), newTeam(t, 3), newTeam(t, 4)}
	memory := guarded(t, 14*span)
	for _, n := range []int{0, 1, 31, 32, 33, 1000, span, span + 1, 13*span + 77} {
		x := againstGuard(memory, random(seeded(n), n), false)
		var want float64
		for _, v := range x {
			want += float64(v) * float64(v)
		}
		first := teams[0].SumSquares(x)
		if math.Abs(first-want) > 1e-11*want {
			t.Errorf("%d values: got %g, want %g", n, first, want)
		}
		eachSet(func() {
			for _, team := range teams {
				if got := team.SumSquares(x); got != first {
					t.Errorf("%d values on %s with %d threads: got %x, want %x", n, Name(), team.Threads(), got, first)
				}
			}
		})
	}
}

func TestSumSquaresIsFiniteWhenItsInputIs(t *testing.T) {
	team := newTeam(t, 1)
	eachSet(func() {
		for _, v := range []float32{math.MaxFloat32, nan, inf, -inf} {
			for _, at := range []int{0, 31, 69} {
				x := slices.Repeat([]float32{-math.MaxFloat32}, 70)
				x[at] = v
				if sum := team.SumSquares(x); (sum <= math.MaxFloat64) != (v == math.MaxFloat32) {
					t.Errorf("%g at %d on %s: the sum is %g", v, at, Name(), sum)
				}
			}
		}
	})
}
