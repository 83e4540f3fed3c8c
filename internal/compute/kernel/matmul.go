package kernel

import (
	"fmt"
	"math"
)

// Epilogue is the work that MatMul does on C while it is still in registers,
// in the order of the fields.
type Epilogue struct {
	// Term, if not nil, is added to the product.
	Term *Term
	// Accumulate adds the product to C instead of replacing it.
	Accumulate bool
	// Bias, if not nil, has one value to add to each column of C.
	Bias []float32
	// ReLU replaces negative values by zero.
	ReLU bool
	// Mask, if not nil, has the layout of C and does not overlap it. C becomes
	// zero where Mask <= 0, which is the backward pass of ReLU.
	Mask []float32
	// MaskBF16 is a Mask that is stored in bf16, for MatMulBF16.
	MaskBF16 []uint16

	// Then, if not nil, is given each finished run of C, by its indices in C's Data, while that is in the first-level
	// cache. Warm has the matrices that it will touch, with the shape and the stride of C, which are prefetched for it.
	Then   Finisher
	Warm   []Matrix
	origin int // the index of the block's first element
}

// A Term is a second product, of a depth from 1 to MaxTermDepth. Its operands are packed behind the first one's, so it
// costs only its multiplications. Its A is not transposed, its B is in float32, and the first product is not empty.
type Term struct{ A, B Matrix }

// MaxTermDepth bounds the columns of a [Term]'s A.
const MaxTermDepth = 64

// from returns the epilogue of the block of C that starts at (i, j).
func (e Epilogue) from(i, j, stride int) Epilogue {
	if e.Bias != nil {
		e.Bias = e.Bias[j:]
	}
	if e.Mask != nil {
		e.Mask = e.Mask[i*stride+j:]
	}
	if e.MaskBF16 != nil {
		e.MaskBF16 = e.MaskBF16[i*stride+j:]
	}
	e.origin += i*stride + j
	return e
}

// MatMul computes C = A·B and applies e. A and B may be transposed views. C
// may not, and may not overlap them.
//
// Each element of C is one chain of multiply-adds in the order of k, starting
// from zero or from C. Its bits depend on its row of A and its column of B, but
// not on the shapes, strides or transpositions.
func (t *Team) MatMul(c, a, b Matrix, e Epilogue) { t.matMul(c, a, b, e, plain) }

// A method is the arithmetic of a product.
type method int

const (
	plain  method = iota
	paired        // of bf16 values
	fast          // Winograd's inner product
)

func (t *Team) matMul(c, a, b Matrix, e Epilogue, how method) {
	checkProduct(&c, &a, &b, &e)
	if c.BF16 != nil || a.BF16 != nil || e.Term != nil && e.Term.A.BF16 != nil || b.packed || e.MaskBF16 != nil {
		checkStoredBF16(&c, &a, &e, how == paired)
	}
	if c.Rows == 0 || c.Cols == 0 {
		return
	}
	p := &t.product
	switch parts := p.divide(&c, a.Cols, t.Threads()); {
	case a.Cols == 0:
		if emptyProduct(c, e); e.Then != nil {
			p.scratch[0].finish(&c, &e, 0, c.Rows)
		}
	case parts == 1:
		p.scratch[0].compute(&c, &a, &b, e, how)
	default:
		p.c, p.a, p.b, p.e, p.how = c, a, b, e, how
		t.run(p, parts)
		*p = productJob{scratch: p.scratch}
	}
}

func checkProduct(c, a, b *Matrix, e *Epilogue) {
	a.check(false)
	b.check(false)
	c.check(true)
	if a.Rows != c.Rows || b.Cols != c.Cols || a.Cols != b.Rows {
		panic(fmt.Sprintf("kernel: %dx%d times %dx%d is not %dx%d", a.Rows, a.Cols, b.Rows, b.Cols, c.Rows, c.Cols))
	}
	if c.Transposed {
		panic("kernel: the result of a product is a transposed view")
	}
	if t := e.Term; t != nil {
		if checkProduct(
			c,
			&t.A,
			&t.B,
			&Epilogue{},
		); t.A.Cols > MaxTermDepth || t.A.Cols*a.Cols == 0 || t.B.BF16 != nil ||
			b.packed {
			panic("kernel: this product cannot have this term")
		}
	}
	if e.Bias != nil && len(e.Bias) < c.Cols {
		panic(fmt.Sprintf("kernel: %d biases for %d columns", len(e.Bias), c.Cols))
	}
	if e.Mask != nil || e.MaskBF16 != nil {
		mask := *c
		mask.Data, mask.BF16 = e.Mask, e.MaskBF16
		mask.check(true)
	}
}

// emptyProduct is MatMul for an A with no columns.
func emptyProduct(c Matrix, e Epilogue) {
	for i := range c.Rows {
		row := c.Data[i*c.Stride:][:c.Cols]
		if !e.Accumulate {
			clear(row)
		}
		if e.Bias != nil {
			Add(row, row, e.Bias[:c.Cols])
		}
		if e.ReLU {
			ReLU(row, row)
		}
		if e.Mask != nil {
			ReLUGrad(row, row, e.Mask[i*c.Stride:][:c.Cols])
		}
	}
}

// productJob shares a product among threads as a grid of blocks of C.
type productJob struct {
	c, a, b            Matrix
	e                  Epilogue
	how                method
	partRows, partCols int
	scratch            []*scratch // one for each thread
}

const (
	// minPart is the fewest multiply-adds worth a thread.
	minPart = 1 << 19
	// packCost is roughly how many multiply-adds it costs to pack one value.
	packCost = 16
)

// divide chooses the grid whose blocks finish soonest, and returns their number.
func (p *productJob) divide(c *Matrix, k, threads int) int {
	m, n := c.Rows, c.Cols
	threads = int(min(float64(threads), float64(m)*float64(n)*float64(k)/minPart))
	if threads < 2 {
		return 1
	}
	best := math.MaxInt
	for down := 1; down <= threads; down++ {
		rows := roundUp(ceilDiv(m, down), len(active.tiles))
		cols := roundUp(ceilDiv(n, threads/down), max(active.tileCols, line))
		if cost := rows*cols + packCost*(rows+cols); cost < best {
			best, p.partRows, p.partCols = cost, rows, cols
		}
	}
	return ceilDiv(m, p.partRows) * ceilDiv(n, p.partCols)
}

func (p *productJob) run(part, thread int) {
	across := ceilDiv(p.c.Cols, p.partCols)
	i, j := part/across*p.partRows, part%across*p.partCols
	rows, cols := min(p.partRows, p.c.Rows-i), min(p.partCols, p.c.Cols-j)
	c, a, b := p.c.block(i, j, rows, cols), p.a.block(i, 0, rows, p.a.Cols), p.b.block(0, j, p.b.Rows, cols)
	p.scratch[thread].compute(&c, &a, &b, p.e.from(i, j, c.Stride), p.how)
}
