package kernel

import "unsafe"

// MatVec computes C = A·B and adds the bias, which may be nil, for an A of a few rows in float32. B is the transpose of
// a stored matrix, in float32 or any [Format], which MatVec reads once and never copies. So it runs at the speed of the
// memory, where MatMul would spend most of its time packing.
//
// Each element of C is a dot product in float32. Its bits depend on the instruction set, but not on the threads or on
// the other rows of A.
func (t *Team) MatVec(c, a, b Matrix, bias []float32) {
	checkProduct(&c, &a, &b, &Epilogue{Bias: bias})
	if !b.Transposed || a.Transposed || a.BF16 != nil || c.BF16 != nil || b.packed {
		panic("kernel: MatVec takes rows of float32, and a transposed view")
	}
	j := &t.matVec
	*j = matVecJob{c: c, a: a, b: b, bias: bias, scratch: t.product.scratch}
	// A part is long enough for the prefetches to get ahead.
	const leastValues = 1 << 15
	parts := max(min(b.Rows*b.Cols/leastValues, 2*t.Threads()), 1)
	if j.cols = roundUp(ceilDiv(c.Cols, parts), dotRows); parts > 1 && t.Threads() > 1 {
		t.run(j, ceilDiv(c.Cols, j.cols))
	} else {
		j.cols = c.Cols
		j.run(0, 0)
	}
	*j = matVecJob{}
}

// dotRows is the number of B's stored rows that the routines take together.
const dotRows = 4

type matVecJob struct {
	c, a, b Matrix
	bias    []float32
	cols    int // of a part
	scratch []*scratch
}

func (j *matVecJob) run(part, thread int) {
	// A run of B's stored rows stays in the first-level cache for all rows of A.
	const cachedValues = 8 << 10
	run := roundUp(ceilDiv(cachedValues, max(j.a.Cols, 1)), dotRows)
	for lo, end := part*j.cols, min((part+1)*j.cols, j.c.Cols); lo < end; lo += run {
		j.columns(j.scratch[thread], lo, min(lo+run, end))
	}
}

func (j *matVecJob) columns(s *scratch, lo, hi int) {
	a, b, c, depth := &j.a, &j.b, &j.c, j.a.Cols
	format, words := b.format, b.BF16
	if words == nil {
		format, words = wide, unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(b.Data))), 2*len(b.Data))
	}
	if routine := active.dots[format]; routine != nil && depth > 0 && (depth|b.Stride|int(b.skip))%QuantBlock == 0 {
		whole, stride := lo+(hi-lo)/dotRows*dotRows, format.Words(b.Stride)
		for i := 0; i < a.Rows && whole > lo; i++ {
			routine(c.Data[i*c.Stride:][lo:whole], a.Data[i*a.Stride:][:depth], words[lo*stride:], stride)
		}
		j.dotEach(s, whole, hi)
	} else {
		j.dotEach(s, lo, hi)
	}
	for i := 0; i < a.Rows && j.bias != nil; i++ {
		row := c.Data[i*c.Stride:][lo:hi]
		Add(row, row, j.bias[lo:hi])
	}
}

// dotEach computes the columns that no routine takes.
func (j *matVecJob) dotEach(s *scratch, lo, hi int) {
	a, b, c := &j.a, &j.b, &j.c
	for col := lo; col < hi; col++ {
		var weights []float32
		if b.BF16 == nil {
			weights = b.Data[col*b.Stride:][:a.Cols]
		} else {
			weights = grow(&s.expanded, a.Cols)
			b.format.Expand(weights, b.BF16, int(b.skip)+col*b.Stride)
		}
		for i := range a.Rows {
			c.Data[i*c.Stride+col] = Dot(a.Data[i*a.Stride:][:a.Cols], weights)
		}
	}
}
