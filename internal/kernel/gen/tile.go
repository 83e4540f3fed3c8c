package main

import (
	"fmt"
	"strings"
)

// tile emits the routine for a strip of C, which it computes one tile at a time
// with the whole tile in registers. See the type strip in package kernel.
//
//	DI        the strip
//	SI, R11   A at rows 0 and 6; R8, R9 and R10 are 1, 3 and 5 rows, R12 a step of k
//	BX        B; R13 is a step of k, and on AVX2, which has no row 6, R11 is three
//	CX        steps of k left
//	R15       the tile's offset in a row of C
//	AX, DX    the row and offset to prefetch; R14 counts the rows left
//
// Outside the loop over k, SI and CX walk the rows of C and of the mask.
type tile struct {
	*emitter
	rows, vectors int
	edge          bool // a single tile, whose last vector is partial
}

func (g *emitter) tiles() {
	var table strings.Builder
	for rows := 1; rows <= g.tileRows; rows++ {
		fmt.Fprintf(&table, "{%s, %s, %s},\n",
			tile{g, rows, 2, false}.emit(), tile{g, rows, 2, true}.emit(), tile{g, rows, 1, true}.emit())
	}
	g.field("tileCols", 2*g.lanes)
	g.field("depth", g.depth)
	g.field("tiles", "[]tileRoutines{\n"+table.String()+"}")
}

func (t tile) sum(row, v int) string { return t.vec(row*t.vectors + v) }

// spare returns one of the three registers that hold no sum.
func (t tile) spare(i int) string { return t.vec(2*t.tileRows + i) }

func (t tile) isPartial(v int) bool { return t.edge && v == t.vectors-1 }

func (t tile) emit() string {
	kind := "strip"
	if t.edge {
		kind = "edge"
	}
	name := t.function(fmt.Sprintf("%s%dx%d", kind, t.rows, t.vectors*t.lanes), 8, "s *strip")
	t.setUp()
	t.label("tile")
	t.startSums()
	t.multiply()
	t.epilogue()
	t.eachVector("strip_c(DI)", func(sum, address string, partial bool) { t.store(sum, address, partial) })
	if !t.edge {
		t.bytes("strip_bPanel(DI)", "CX")
		t.op("ADDQ", "CX", "panel-8(SP)")
		t.op("ADDQ", imm(2*t.vectorBytes()), "R15")
		t.bytes("strip_cols(DI)", "CX")
		t.op("CMPQ", "R15", "CX")
		t.op("JLT", "tile")
	}
	t.ret()
	return name
}

// bytes loads a count of float32 values as a count of bytes.
func (g *emitter) bytes(count, register string) {
	g.op("MOVQ", count, register)
	g.op("SHLQ", "$2", register)
}

func (t tile) setUp() {
	t.op("MOVQ", "s+0(FP)", "DI")
	if t.edge {
		t.op("MOVQ", "strip_cols(DI)", "CX")
		if t.vectors == 2 {
			t.op("SUBQ", imm(t.lanes), "CX")
		}
		t.setTail()
	}
	t.bytes("strip_aRow(DI)", "R8")
	t.op("LEAQ", "(R8)(R8*2)", "R9")
	t.op("LEAQ", "(R8)(R8*4)", "R10")
	t.bytes("strip_aStep(DI)", "R12")
	t.bytes("strip_bStep(DI)", "R13")
	if t.target == avx2 {
		t.op("LEAQ", "(R13)(R13*2)", "R11")
	}
	t.op("MOVQ", "strip_b(DI)", "BX")
	t.op("MOVQ", "BX", "panel-8(SP)")
	t.op("MOVQ", "strip_ahead+region_start(DI)", "AX")
	t.op("MOVQ", "strip_ahead+region_rows(DI)", "R14")
	t.op("XORL", "DX", "DX")
	t.op("XORL", "R15", "R15")
}

// eachVector visits the tile in a matrix with the layout of C.
func (t tile) eachVector(base string, visit func(sum, address string, partial bool)) {
	t.op("MOVQ", base, "SI")
	t.op("ADDQ", "R15", "SI")
	t.bytes("strip_cStride(DI)", "CX")
	for row := range t.rows {
		if row > 0 {
			t.op("ADDQ", "CX", "SI")
		}
		for v := range t.vectors {
			visit(t.sum(row, v), at(v*t.vectorBytes(), "(SI)"), t.isPartial(v))
		}
	}
}

func (t tile) skipUnless(compare, field, label string) {
	t.op(compare, field, "$0")
	t.op("JEQ", label)
}

func (t tile) startSums() {
	t.skipUnless("CMPB", "strip_accumulate(DI)", "fresh")
	t.eachVector("strip_c(DI)", func(sum, address string, partial bool) { t.load(address, sum, partial) })
	t.op("JMP", "started")
	t.label("fresh")
	for i := range t.rows * t.vectors {
		t.zero(t.vec(i))
	}
	t.label("started")
	t.prefetchBelow("strip_c(DI)")
	t.skipUnless("CMPQ", "strip_mask(DI)", "multiply")
	t.prefetchBelow("strip_mask(DI)")
	t.label("multiply")
}

// prefetchBelow asks for the tile under this one, which the next strip needs.
func (t tile) prefetchBelow(base string) {
	t.bytes("strip_cStride(DI)", "CX")
	t.op("IMUL3Q", imm(t.rows), "CX", "SI")
	t.op("ADDQ", base, "SI")
	for range t.rows {
		for offset := 0; offset < t.vectors*t.vectorBytes(); offset += 64 {
			t.op("PREFETCHT1", at(offset, "(SI)(R15*1)"))
		}
		t.op("ADDQ", "CX", "SI")
	}
}

func (t tile) multiply() {
	t.op("MOVQ", "strip_a(DI)", "SI")
	if t.rows > 6 {
		t.op("LEAQ", "(SI)(R9*2)", "R11")
	}
	t.op("MOVQ", "panel-8(SP)", "BX")
	t.op("MOVQ", "strip_depth(DI)", "CX")
	if !t.edge {
		t.op("CMPQ", "R12", "$4")
		t.op("JNE", "one")
	}
	t.op("SUBQ", imm(t.unroll), "CX")
	t.op("JLT", "rest")
	t.loop("many")
	t.steps()
	t.op("TESTQ", "R14", "R14")
	t.op("JNE", "prefetch")
	t.label("next")
	t.op("SUBQ", imm(t.unroll), "CX")
	t.op("JGE", "many")
	t.label("rest")
	t.op("ADDQ", imm(t.unroll), "CX")
	t.op("JEQ", "multiplied")
	t.label("one")
	t.step(0, "(BX)")
	t.advance()
	t.op("DECQ", "CX")
	t.op("JNE", "one")
	t.op("JMP", "multiplied")

	t.label("prefetch")
	t.op("PREFETCHT1", "(AX)(DX*1)")
	t.op("ADDQ", "$64", "DX")
	t.op("CMPQ", "DX", "strip_ahead+region_width(DI)")
	t.op("JLT", "next")
	t.op("XORL", "DX", "DX")
	t.op("ADDQ", "strip_ahead+region_stride(DI)", "AX")
	t.op("DECQ", "R14")
	t.op("JMP", "next")
	t.label("multiplied")
}

// steps emits a pass of the unrolled loop. For whole tiles it assumes that A's
// rows are contiguous, and moves each pointer only once: when two threads share
// a core, the number of instructions limits the speed.
func (t tile) steps() {
	if t.edge {
		for range t.unroll {
			t.step(0, "(BX)")
			t.advance()
		}
		return
	}
	for k, index := range []string{"", "(R13*1)", "(R13*2)", "(R11*1)"}[:t.unroll] {
		t.step(4*k, "(BX)"+index)
	}
	if t.target == avx512 {
		// B comes from the second-level cache, two lines a step.
		for offset := 0; offset < t.unroll*2*t.vectorBytes(); offset += 64 {
			t.op("PREFETCHT0", at(offset, "(BX)(R13*8)"))
		}
	}
	t.op("LEAQ", fmt.Sprintf("(BX)(R13*%d)", t.unroll), "BX")
	t.advanceA(imm(4 * t.unroll))
}

// step adds the outer product of a column of A and a row of B to the sums.
func (t tile) step(aOffset int, b string) {
	rowOffsets := [6]string{"", "(R8*1)", "(R8*2)", "(R9*1)", "(R8*4)", "(R10*1)"}
	bases := [2]string{"(SI)", "(R11)"}
	for v := range t.vectors {
		t.load(at(v*t.vectorBytes(), b), t.spare(v), t.isPartial(v))
	}
	for row := range t.rows {
		t.op("VBROADCASTSS", at(aOffset, bases[row/6]+rowOffsets[row%6]), t.spare(2))
		for v := range t.vectors {
			t.op("VFMADD231PS", t.spare(v), t.spare(2), t.sum(row, v))
		}
	}
}

func (t tile) advance() {
	t.op("ADDQ", "R13", "BX")
	t.advanceA("R12")
}

func (t tile) advanceA(bytes string) {
	t.op("ADDQ", bytes, "SI")
	if t.rows > 6 {
		t.op("ADDQ", bytes, "R11")
	}
}

func (t tile) epilogue() {
	value, zero := t.spare(0), t.spare(1)
	t.skipUnless("CMPQ", "strip_bias(DI)", "relu")
	t.op("MOVQ", "strip_bias(DI)", "SI")
	for v := range t.vectors {
		t.load(at(v*t.vectorBytes(), "(SI)(R15*1)"), value, t.isPartial(v))
		for row := range t.rows {
			t.op("VADDPS", value, t.sum(row, v), t.sum(row, v))
		}
	}
	t.label("relu")
	t.zero(zero)
	t.skipUnless("CMPB", "strip_relu(DI)", "mask")
	for i := range t.rows * t.vectors {
		t.atLeast(t.vec(i), zero)
	}
	t.label("mask")
	t.skipUnless("CMPQ", "strip_mask(DI)", "store")
	t.eachVector("strip_mask(DI)", func(sum, address string, partial bool) {
		t.load(address, value, partial)
		t.keepIf(sum, value, notLessEqual, zero, value)
	})
	t.label("store")
}
