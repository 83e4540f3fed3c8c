package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomWords returns n values in a format, and in float32 as the portable code reads them.
func randomWords(r *rand.Rand, f Format, n int) (words []uint16, values []float32) {
	n = roundUp(n, QuantBlock)
	words, values = make([]uint16, f.Words(n)), random(r, n)
	if f != FP16 {
		f.Compress(words, values)
	}
	for i := 0; i < n && f == FP16; i++ {
		words[i] = uint16(r.Uint32()) &^ 0x4000 // below 2
	}
	f.expandGo(values, words, 0)
	return words, values
}

func TestCompressKeepsValuesNear(t *testing.T) {
	r, x := seeded(1), make([]float32, 64*QuantBlock)
	for i := range x[QuantBlock:] { // the first block is zeros
		x[QuantBlock+i] = float32(r.NormFloat64() * 0.02)
	}
	for f, most := range map[Format]float64{BF16: 0.002, Q8: 0.006, Q4: 0.085} {
		words, got := make([]uint16, f.Words(len(x))), make([]float32, len(x))
		f.Compress(words, x)
		f.Expand(got, words, 0)
		Sub(got, got, x)
		if relative := math.Sqrt(float64(Dot(got, got) / Dot(x, x))); !(relative < most) {
			t.Errorf("format %d has a relative error of %g, want below %g", f, relative, most)
		}
		spoiled := slices.Clone(x)
		spoiled[40] = nan
		f.Compress(words, spoiled)
		if f.Expand(got, words, 0); !isNaN(got[40]) {
			t.Errorf("format %d turns NaN into %g", f, got[40])
		}
	}
}

func TestExpandFromAnyPlace(t *testing.T) {
	eachSet(func() {
		for seed := range trials(200) {
			r, f := seeded(seed), Format(seed%4)
			words, want := randomWords(r, f, 1+r.IntN(300))
			from := r.IntN(len(want))
			got := make([]float32, r.IntN(len(want)-from+1))
			f.Expand(got, words, from)
			sameBits(t, "Expand", got, want[from:][:len(got)])
		}
	})
}

func TestProductsTakeEveryFormat(t *testing.T) {
	team := newTeam(t, 3)
	eachSet(func() {
		for seed := range trials(60) {
			r, f := seeded(seed), Format(seed%4)
			m, n, k := 1+r.IntN(80), 1+r.IntN(200), 1+r.IntN([]int{100, 1700}[seed/4%5/4])
			words, values := randomWords(r, f, n*k)
			a, coded, plain := Dense(random(r, m*k), m, k), f.Matrix(words, k, n), Dense(values, k, n)
			if r.IntN(2) == 0 {
				coded, plain = f.Matrix(words, n, k).T(), Dense(values, n, k).T()
			}
			for _, multiply := range []func(c, a, b Matrix, e Epilogue){team.MatMul, team.MatMulFast, team.MatMulBF16} {
				got, want := Dense(Floats(m*n), m, n), Dense(Floats(m*n), m, n)
				multiply(got, a, coded, Epilogue{})
				multiply(want, a, plain, Epilogue{})
				sameBits(t, "a product", got.Data, want.Data)
			}
		}
	})
}

func TestMatVec(t *testing.T) {
	team, solo := newTeam(t, 3), newTeam(t, 1)
	eachSet(func() {
		for seed := range trials(100) {
			r, f := seeded(seed), Format(seed%5)
			m, n, k := 1+r.IntN(4), 1+r.IntN(400), QuantBlock*(1+r.IntN(12))-seed/5%3/2*r.IntN(QuantBlock)
			words, values := randomWords(r, f%wide, n*k)
			b := Dense(values, n, k)
			if f != wide {
				b = f.Matrix(words, n, k)
			}
			a, bias := Dense(random(r, m*k), m, k), random(r, n)
			got, want, alone := Dense(Floats(m*n), m, n), Dense(Floats(m*n), m, n), Dense(Floats(n), 1, n)
			team.MatVec(got, a, b.T(), bias)
			team.MatMul(want, a, Dense(values, n, k).T(), Epilogue{Bias: bias})
			for i, v := range want.Data {
				if !near(got.Data[i], float64(v), 1e-4) {
					t.Fatalf("seed %d on %s: element %d is %g, want %g", seed, Name(), i, got.Data[i], v)
				}
			}
			solo.MatVec(alone, Dense(a.Data[(m-1)*k:], 1, k), b.T(), bias)
			sameBits(t, "a row alone", alone.Data, got.Data[(m-1)*n:])
		}
	})
}
