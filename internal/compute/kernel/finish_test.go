package kernel

import (
	"slices"
	"testing"
)

// adder adds each run of from to the same run of to, by way of its room.
type adder struct{ to, from []float32 }

func (a *adder) Finish(lo, hi int, room []float32) {
	for ; lo < hi; lo += FinishRoom {
		end := min(lo+FinishRoom, hi)
		copy(room, a.from[lo:end])
		Add(a.to[lo:end], a.to[lo:end], room[:end-lo])
	}
}

func TestAFinisherGetsEachElementOfAProductOnceItIsFinal(t *testing.T) {
	teams := []*Team{newTeam(t, 1), newTeam(t, 3)}
	shapes := [][3]int{{1, 1, 1}, {5, 7, 0}, {40, 3, 50}, {29, 64, 9}, {270, 37, 800}, {30, 700, 200}}
	if !testing.Short() {
		shapes = append(shapes, [3]int{1024, 1024, 1024})
	}
	for seed, shape := range shapes {
		r, m, n, k := seeded(seed), shape[0], shape[1], shape[2]
		a, b := Dense(random(r, k*m), k, m).T(), Dense(random(r, k*n), k, n)
		c, bias := Matrix{Rows: m, Cols: n, Stride: n + seed%2}, random(r, n)
		check := func() {
			for _, team := range teams {
				for _, multiply := range []func(c, a, b Matrix, e Epilogue){team.MatMul, team.MatMulBF16} {
					c.Data = make([]float32, m*c.Stride)
					copies := &adder{make([]float32, len(c.Data)), c.Data}
					warm := Matrix{Data: copies.to, Rows: m, Cols: n, Stride: c.Stride}
					multiply(c, a, b, Epilogue{Bias: bias, Then: copies, Warm: []Matrix{warm, warm}})
					if !slices.Equal(copies.to, c.Data) || c.Data[0] == 0 {
						t.Fatalf("%v on %d threads of %s: the runs are not the result", shape, team.Threads(), Name())
					}
				}
			}
		}
		if m*n*k < 1<<24 {
			eachSet(check)
		} else if active != &portable {
			check()
		}
	}
}

func TestFinishCoversItsRangeOnce(t *testing.T) {
	for threads := 1; threads < 4; threads++ {
		team := newTeam(t, threads)
		for _, n := range []int{1, 31, 32, 1000, 3 * FinishRoom} {
			copies := &adder{make([]float32, n), random(seeded(n), n)}
			team.Finish(n, 16, copies)
			sameBits(t, "the copy", copies.to, copies.from)
		}
	}
}
