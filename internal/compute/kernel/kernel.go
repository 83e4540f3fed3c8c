// Package kernel is the float32 arithmetic of training: matrix products,
// element-wise functions and optimizer steps, with one implementation for each
// instruction set.
//
// The number of threads never changes a bit of any result. Add, Scale, Mul,
// ColumnSums, SumSquares, Adam and SGD give the same bits on every instruction
// set. MatMul and the activations give the same bits on AVX2, AVX-512 and NEON,
// and the portable code agrees with them within rounding. NaN propagates, with
// an unspecified sign and payload, except that ReLU's backward pass zeroes every
// gradient of an inactive unit.
//
// Operands whose sizes disagree are a bug in the caller, and panic.
package kernel

//go:generate go run ./gen

import "os"

// Name returns the instruction set in use: "avx512", "avx2", "neon" or
// "portable". It is the best that the processor has, unless the environment
// variable GYRE_KERNELS names a lower one.
func Name() string { return active.name }

var active = choose(supported(), os.Getenv("GYRE_KERNELS"))

// extras allows the methods that only some processors with AVX-512 have or gain from: AMX, and Winograd's inner
// product. Naming the set turns them off.
var extras = os.Getenv("GYRE_KERNELS") != active.name

// A set holds the routines for one instruction set. They check no bounds, and
// callers keep each call short, since assembly cannot be preempted.
type set struct {
	name string

	// tiles[r-1] computes strips of r rows, in tiles of tileCols columns.
	tiles    []tileRoutines
	tileCols int
	// depth is the most steps of k in a block: a multiple of line, up to maxDepth.
	depth int
	// panels copies count panels of rows×tileCols values, which lie side by side
	// in src, to one after another in dst. Neither number is zero.
	panels func(dst, src []float32, stride, rows, count int)
	// transpose turns 8 rows of src into 8 columns of dst. cols is a positive
	// multiple of 8.
	transpose func(dst, src []float32, dstStride, srcStride, cols int)

	// These are nil unless the processor multiplies pairs of bf16 values. pairAlong rounds x, and puts
	// neighbours together; pairAcross puts a[i] with b[i]. Both fill up their last tile's width with zeros.
	pairTiles  []tileRoutines
	pairAlong  func(dst, x []float32)
	pairAcross func(dst, a, b []float32, step int)
	// The rest are valid only with pairTiles too. One whose name ends in BF16 pairs values that are bf16 already.
	pairAlongBF16  func(dst []float32, x []uint16)
	pairAcrossBF16 func(dst []float32, a, b []uint16, step int)
	toBF16         func(dst []uint16, x []float32)
	fromBF16       func(dst []float32, x []uint16)
	// These pair a tile's width of stored rows of B, of which x is the first, into panels that are size apart.
	// pairColumns is for a transposed B, and fills its panel up with zeros to a multiple of 16 pairs of rows.
	pairRows, pairColumns         func(dst, x []float32, stride, size int)
	pairRowsBF16, pairColumnsBF16 func(dst []float32, x []uint16, stride, size int)
	// pairTurnedBF16 pairs 32 rows of 16 values, and writes their transpose: 16 rows of 16 pairs.
	pairTurnedBF16 func(dst []float32, x []uint16, dstStride, stride int)

	// These are nil but on AVX-512. They serve [Team.MatMulFast], and take no empty operand. balanceRows may work in
	// place, and writes each row's correction and scale after it. balancePanel works in place, and writes the
	// corrections of its columns to terms, and then their scales.
	fastTiles    []tileRoutines
	balanceRows  func(dst, src []float32, dstStride, srcStride, rows, cols int)
	balancePanel func(panel, terms []float32, rows int)
	vendor       func(name *[12]byte)

	add, mul, reluGrad, tanhGrad, geluGrad func(dst, a, b []float32)
	relu, tanh, gelu, exp                  func(dst, x []float32)
	scale                                  func(dst, x []float32, s float32)

	sub, div, sigmoidGrad, leakyReLU, leakySlope func(dst, a, b []float32)
	sqrt, abs, log, sigmoid, softplus            func(dst, x []float32)
	swiGLU, siluGrad                             func(dst, a, b []float32)

	// These have a routine for each [Format], or nil where the portable code serves.
	expand [wide]expandRoutine
	dots   [wide + 1]dotsRoutine

	geluTanh     func(dst, x []float32)
	geluTanhGrad func(dst, dy, x []float32)
	shiftScale   func(dst, x []float32, shift, scale float32)

	// These are the functions of a [Grid] that is not empty.
	copyRows                                            grid2
	addRows, mulRows, maxRows, expRows, softmaxGradRows grid3
	mulAddRows, moments                                 grid4
	crossMoments                                        grid5

	// These are the passes of Winograd's transforms, and the functions of a [Stencil] that is not empty.
	inputDown, outputDown, gradientDown                  func(*downPass)
	inputAcross, outputAcross, gradientAcross            func(*acrossPass)
	stencilDot, stencilWideDot, stencilMax, stencilRoute func(*stencilArgs)
	prefetchLines                                        func(*prefetchArgs)

	// These are the methods of a [Standard].
	normalize func(dst, x, scale, bias []float32, shift, factor float32)
	normSums  func(products, dScale, dBias, dy, x []float32, shift, factor float32)
	normGrad  func(dx, dy, x, scale, addend []float32, shift, factor, mean, slope float32)

	// These take a positive multiple of lanes values, and return lanes results.
	lanes        int
	sum, largest func(x []float32) [16]float32
	dot          func(x, y []float32) [16]float32

	// addFourRows adds x, x[stride:], x[2*stride:] and x[3*stride:] to dst, in
	// that order.
	addFourRows func(dst, x []float32, stride int)
	// squares stores in lanes[i] the sum of x[i]², x[i+sumLanes]² and so on,
	// added in that order. len(x) is a multiple of sumLanes.
	squares  func(lanes *[sumLanes]float64, x []float32)
	adam     func(w, g, m, v []float32, s *AdamStep)
	adamInto func(w, g, m, v, newW, newM, newV []float32, s *AdamStep)
	sgd      func(w, g []float32, s *SGDStep)
	momentum func(w, g, velocity []float32, s *SGDStep)

	// For these len(dst) is a positive multiple of 4.
	widen       func(dst []float64, src []byte)
	narrow      func(dst []float32, src []float64, n *narrowing)
	standardize func(dst, src []float32, fill, center, factor []float64)
}

type (
	// An expandRoutine takes a positive number of whole blocks.
	expandRoutine func(dst []float32, src []uint16)
	// A dotsRoutine sets dst, a positive multiple of dotRows values, to the dot products of x with rows of w that are
	// stride words apart. x has a positive number of whole blocks.
	dotsRoutine func(dst, x []float32, w []uint16, stride int)
)

// choose returns the set with the given name, or else the first.
func choose(sets []*set, name string) *set {
	for _, s := range sets {
		if s.name == name {
			return s
		}
	}
	return sets[0]
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, d int) int { return ceilDiv(n, d) * d }
