package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// product is a test case. c holds the values from before the product.
type product struct {
	c, a, b Matrix
	e       Epilogue
}

func (p product) String() string {
	return fmt.Sprintf("%dx%dx%d (transposed %t, %t; strides %d, %d, %d; accumulate %t, bias %t, ReLU %t, mask %t)",
		p.c.Rows, p.c.Cols, p.a.Cols, p.a.Transposed, p.b.Transposed, p.c.Stride, p.a.Stride, p.b.Stride,
		p.e.Accumulate, p.e.Bias != nil, p.e.ReLU, p.e.Mask != nil)
}

// randomMatrix ends at its last element. Any gaps between its rows hold NaN.
func randomMatrix(r *rand.Rand, rows, cols int, transposed bool) Matrix {
	if transposed {
		return randomMatrix(r, cols, rows, false).T()
	}
	m := Matrix{Rows: rows, Cols: cols, Stride: cols}
	switch r.IntN(8) {
	case 0, 1, 2:
		m.Stride += r.IntN(20)
	case 3:
		if rows <= trials(1000) {
			m.Stride = roundUp(cols, 512)
		}
	}
	if rows > 0 && cols > 0 {
		m.Data = slices.Repeat([]float32{nan}, (rows-1)*m.Stride+cols)
		for i := range rows {
			fill(r, m.Data[i*m.Stride:][:cols])
		}
	}
	return m
}

func randomProduct(r *rand.Rand, m, n, k int) product {
	coin := func() bool { return r.IntN(2) == 0 }
	p := product{
		c: randomMatrix(r, m, n, false), a: randomMatrix(r, m, k, coin()), b: randomMatrix(r, k, n, coin()),
		e: Epilogue{Accumulate: coin(), ReLU: coin()},
	}
	fill(r, p.c.Data)
	if coin() {
		p.e.Bias = random(r, n)
	}
	if coin() {
		p.e.Mask = random(r, len(p.c.Data))
		reluGo(p.e.Mask[:len(p.e.Mask)/2], p.e.Mask[:len(p.e.Mask)/2])
	}
	return p
}

// reference returns element (i, j) in float64, and a bound on float32's error.
func (p *product) reference(i, j int) (value, tolerance float64) {
	at := i*p.c.Stride + j
	if p.e.Accumulate {
		value = float64(p.c.Data[at])
	}
	aRow, aStep := p.a.steps()
	bStep, bCol := p.b.steps()
	for k := range p.a.Cols {
		term := float64(p.a.Data[i*aRow+k*aStep]) * float64(p.b.Data[k*bStep+j*bCol])
		value += term
		tolerance += math.Abs(term) + math.Abs(value)
	}
	if p.e.Bias != nil {
		value += float64(p.e.Bias[j])
		tolerance += math.Abs(value)
	}
	if p.e.ReLU && value < 0 || p.e.Mask != nil && p.e.Mask[at] <= 0 {
		return 0, tolerance * 0x1p-23
	}
	return value, tolerance * 0x1p-23
}

// productChecker runs products with their operands against guard pages.
type productChecker struct {
	*testing.T
	team     *Team
	multiply func(c, a, b Matrix, e Epilogue)
	memory   [5][]float32
}

func newProductChecker(t *testing.T) *productChecker {
	c := &productChecker{T: t, team: newTeam(t, 1)}
	c.multiply = c.team.MatMul
	for i := range c.memory {
		c.memory[i] = guarded(t, 1<<22)
	}
	return c
}

func (t *productChecker) run(p product, atStart bool) []float32 {
	for i, x := range []*[]float32{&p.c.Data, &p.a.Data, &p.b.Data, &p.e.Bias, &p.e.Mask} {
		if *x != nil {
			*x = againstGuard(t.memory[i], *x, atStart)
		}
	}
	t.multiply(p.c, p.a, p.b, p.e)
	return slices.Clone(p.c.Data)
}

// check compares the best set with float64. It requires the same bits of the
// other assembly, and of the portable code nearly the same values.
func (t *productChecker) check(p product, seed int) {
	t.Helper()
	what := fmt.Sprintf("seed %d, %v", seed, p)
	var best []float32
	eachSet(func() {
		got := t.run(p, seed%4 == 0)
		if best != nil && active != &portable {
			sameBits(t.T, what, got, best)
			return
		}
		best = got
		t.checkNear(p, got, what)
	})
}

// checkNear holds got to p's result in float64, and its gaps to what they were.
func (t *productChecker) checkNear(p product, got []float32, what string) {
	t.Helper()
	for at := range got {
		i, j := at/p.c.Stride, at%p.c.Stride
		want, tolerance := float64(p.c.Data[at]), 0.0
		if j < p.c.Cols {
			want, tolerance = p.reference(i, j)
		}
		if !near(got[at], want, tolerance) {
			t.Fatalf("%s on %s: (%d, %d) is %g, want %g", what, Name(), i, j, got[at], want)
		}
	}
}

func TestMatMulEveryTile(t *testing.T) {
	c := newProductChecker(t)
	for m := range 14 {
		for n := range 67 {
			seed := 100*m + n
			r := seeded(seed)
			c.check(randomProduct(r, m, n, r.IntN(12)), seed)
		}
	}
}

func TestMatMulRandomShapes(t *testing.T) {
	c := newProductChecker(t)
	for seed := range trials(450) {
		r := seeded(seed)
		// One long side crosses the blocks' boundaries at little cost.
		size := [3]int{r.IntN(40), r.IntN(80), r.IntN(40)}
		size[seed%3] = r.IntN(700)
		c.check(randomProduct(r, size[0], size[1], size[2]), seed)
	}
}

func TestMatMulTurned(t *testing.T) {
	c := newProductChecker(t)
	for seed := range trials(60) {
		r := seeded(seed)
		m, k := 32+r.IntN(2*turnedRows), 32+r.IntN(9)
		p := randomProduct(r, m, 1+seed%12, k)
		p.a, p.e.Bias, p.e.Mask = randomMatrix(r, m, k, true), nil, nil
		c.check(p, seed)
	}
}

func TestMatMulManyBlocks(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow for an emulator")
	}
	c := newProductChecker(t)
	for seed := range 5 {
		r := seeded(seed)
		c.check(randomProduct(r, blockRows+1+r.IntN(40), 200+r.IntN(400), maxDepth+r.IntN(40)), seed)
	}
}

// TestMatMulEveryPlan cuts small products as only large ones would be.
func TestMatMulEveryPlan(t *testing.T) {
	team, s := newTeam(t, 1), newScratch()
	for seed := range trials(320) {
		r := seeded(seed)
		p := randomProduct(r, 1+r.IntN(30), 1+r.IntN(110), 1+r.IntN(24))
		cuts := plan{
			rows: 5 + r.IntN(26), depth: 3 + r.IntN(20), cols: 32 << r.IntN(2),
			packA: seed&1 != 0, packB: seed&2 != 0 || p.b.Transposed,
		}
		eachSet(func() {
			c := p.c
			c.Data = slices.Clone(c.Data)
			s.multiply(&c, &p.a, &p.b, p.e, cuts)
			sameBits(t, fmt.Sprintf("seed %d, %v, %+v", seed, p, cuts), c.Data, p.result(team))
		})
	}
}

func TestMatMulPropagatesNaN(t *testing.T) {
	c := newProductChecker(t)
	for seed := range trials(200) {
		r := seeded(seed)
		p := randomProduct(r, 1+r.IntN(20), 1+r.IntN(70), 1+r.IntN(9))
		for _, x := range [][]float32{p.a.Data, p.b.Data, p.c.Data, p.e.Bias, p.e.Mask} {
			if x != nil {
				x[r.IntN(len(x))] = nan
			}
		}
		c.check(p, seed)
	}
}

func (p product) result(team *Team) []float32 {
	p.c.Data = slices.Clone(p.c.Data)
	team.MatMul(p.c, p.a, p.b, p.e)
	return p.c.Data
}

func TestMatMulIgnoresThreads(t *testing.T) {
	teams := []*Team{newTeam(t, 1), newTeam(t, 2), newTeam(t, 3), newTeam(t, 4)}
	shapes := [][3]int{{131, 139, 121}, {3, 2100, 350}, {2100, 3, 350}, {32, 256, 256}, {700, 700, 5}}
	for seed := range trials(20) {
		s := shapes[seed%len(shapes)]
		p := randomProduct(seeded(seed), s[0], s[1], s[2])
		eachSet(func() {
			want := p.result(teams[0])
			for _, team := range teams[1:] {
				sameBits(t, fmt.Sprintf("seed %d, %d threads, %v", seed, team.Threads(), p), p.result(team), want)
			}
		})
	}
}

func TestMatMulIgnoresShape(t *testing.T) {
	team := newTeam(t, 1)
	for seed := range trials(50) {
		r := seeded(seed)
		p := randomProduct(r, 1+r.IntN(40), 1+r.IntN(90), 1+r.IntN(600))
		i, j := r.IntN(p.c.Rows), r.IntN(p.c.Cols)
		rows, cols, k := 1+r.IntN(p.c.Rows-i), 1+r.IntN(p.c.Cols-j), p.a.Cols
		part := product{
			p.c.block(i, j, rows, cols), p.a.block(i, 0, rows, k), p.b.block(0, j, k, cols), p.e.from(i, j, p.c.Stride),
		}
		eachSet(func() {
			got, want := part.result(team), p.result(team)[i*p.c.Stride+j:]
			for row := range rows {
				at := row * p.c.Stride
				sameBits(t, fmt.Sprintf("seed %d, %v", seed, part), got[at:at+cols], want[at:at+cols])
			}
		})
	}
}

func TestColumnSums(t *testing.T) {
	memory, sums := guarded(t, 1<<18), guarded(t, 2*span)
	for seed := range trials(400) {
		r := seeded(seed)
		rows, cols, accumulate := r.IntN(14), r.IntN(70), seed%3 == 0
		if seed == 1 {
			rows, cols = 6, span+5
		}
		m := randomMatrix(r, rows, cols, seed%5 == 0)
		m.Data = againstGuard(memory, m.Data, false)
		before, want := random(r, cols), make([]float32, cols)
		if accumulate {
			copy(want, before)
		}
		row, col := m.steps()
		for i := range rows {
			for j := range cols {
				want[j] += m.Data[i*row+j*col]
			}
		}
		eachSet(func() {
			got := againstGuard(sums, before, false)
			ColumnSums(got, m, accumulate)
			sameBits(t, fmt.Sprint("seed ", seed), got, want)
		})
	}
}

func TestATermIsAddedToTheProduct(t *testing.T) {
	team := newTeam(t, 3)
	eachSet(func() {
		for seed := range trials(40) {
			r := seeded(seed)
			m, n, k := 1+r.IntN(300), 1+r.IntN(200), 1+r.IntN([]int{100, 1700}[seed%8/7])
			rank := 1 + r.IntN(MaxTermDepth)
			a, b := randomMatrix(r, m, k, seed%3 == 0), randomMatrix(r, k, n, r.IntN(2) == 0)
			term := Term{randomMatrix(r, m, rank, false), randomMatrix(r, rank, n, r.IntN(2) == 0)}
			for _, multiply := range []func(c, a, b Matrix, e Epilogue){team.MatMul, team.MatMulFast, team.MatMulBF16} {
				got, want := Dense(Floats(m*n), m, n), Dense(Floats(m*n), m, n)
				multiply(got, a, b, Epilogue{Term: &term})
				multiply(want, a, b, Epilogue{})
				multiply(want, term.A, term.B, Epilogue{Accumulate: true})
				for i, v := range want.Data {
					if !near(got.Data[i], float64(v), 1e-3) {
						t.Fatalf("seed %d on %s: element %d is %g, want %g", seed, Name(), i, got.Data[i], v)
					}
				}
			}
		}
	})
}
