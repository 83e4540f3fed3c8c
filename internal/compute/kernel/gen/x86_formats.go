package main

import (
	"fmt"
	"strings"
)

// A weightFormat is a Format of package kernel, with the bytes that a block of 32 values takes.
type weightFormat struct {
	name  string
	bytes int
}

var weightFormats = []weightFormat{{"BF16", 64}, {"FP16", 64}, {"Q8", 34}, {"Q4", 18}, {"wide", 128}}

// These registers are for decoding. The routines keep their own values in the first eight.
const (
	decoded, blockScale    = 8, 9
	lowLevels, highLevels  = "X10", "X11"
	levelTable, nibbleMask = "X12", "X13"
	shiftedLevels          = "X14"
)

// formats emits the routines that read weights in a Format.
func (g x86) formats() {
	var expand, dots strings.Builder
	for _, f := range weightFormats {
		if f.name != "wide" {
			fmt.Fprintf(&expand, "%s: %s,\n", f.name, g.expand(f))
		}
		fmt.Fprintf(&dots, "%s: %s,\n", f.name, g.dots(f))
	}
	g.field("expand", "[wide]expandRoutine{\n"+expand.String()+"}")
	g.field("dots", "[wide + 1]dotsRoutine{\n"+dots.String()+"}")
}

func (g x86) beginDecoding(f weightFormat) {
	if f.name == "Q4" {
		g.op("VMOVDQU", "·q4Levels(SB)", levelTable)
		g.op("VPBROADCASTD", g.pooled(0x0f0f0f0f), nibbleMask)
	}
}

// decode visits each vector of the block at an address, by its index.
func (g x86) decode(f weightFormat, address string, visit func(index int, v string)) {
	v, scale := g.vec(decoded), g.vec(blockScale)
	if f.name[0] == 'Q' {
		g.op("VPBROADCASTD", address, scale)
		g.do(shiftLeft, "$16", scale, scale)
	}
	if f.name == "Q4" {
		g.op("VMOVDQU", at(2, address), lowLevels)
		g.op("VPSRLW", "$4", lowLevels, highLevels)
		for _, levels := range []string{lowLevels, highLevels} {
			g.op("VPAND", nibbleMask, levels, levels)
			g.op("VPSHUFB", levels, levelTable, levels)
		}
	}
	for i := 0; i < 32; i += g.lanes {
		switch f.name {
		case "wide":
			g.op("VMOVUPS", at(4*i, address), v)
		case "BF16":
			g.widenBF16(at(2*i, address), "", v, false)
		case "FP16":
			g.op("VCVTPH2PS", at(2*i, address), v)
		case "Q8":
			g.op("VPMOVSXBD", at(2+i, address), v)
		default:
			levels := []string{lowLevels, highLevels}[i/16]
			if i%16 > 0 {
				g.op("VPSRLDQ", imm(i%16), levels, shiftedLevels)
				levels = shiftedLevels
			}
			g.op("VPMOVSXBD", levels, v)
		}
		if f.name[0] == 'Q' {
			g.op("VCVTDQ2PS", v, v)
			g.do(mul, scale, v, v)
		}
		visit(i/g.lanes, v)
	}
}

func (g x86) expand(f weightFormat) string {
	name := g.function("expand"+f.name, 0, "dst []float32", "src []uint16")
	g.fetch("dst_base+0(FP)", "DI")
	g.fetch("dst_len+8(FP)", "CX")
	g.fetch("src_base+24(FP)", "SI")
	g.beginDecoding(f)
	g.loop("next")
	g.decode(f, "(SI)", func(i int, v string) { g.op("VMOVUPS", v, at(i*g.vectorBytes(), "(DI)")) })
	g.op("ADDQ", imm(f.bytes), "SI")
	g.op("ADDQ", "$128", "DI")
	g.op("SUBQ", "$32", "CX")
	g.op("JGT", "next")
	g.ret()
	return name
}

// dots emits the dot products of x with four rows at a time. Those are four short streams, which the processor's own
// prefetcher does not follow, so R11 runs ahead of them in a straight line.
func (g x86) dots(f weightFormat) string {
	name := g.function("dots"+strings.ToUpper(f.name), 0, "dst []float32", "x []float32", "w []uint16", "stride int")
	g.fetch("dst_base+0(FP)", "DI")
	g.fetch("dst_len+8(FP)", "DX")
	g.fetch("w_base+48(FP)", "R8")
	g.fetch("stride+72(FP)", "R9")
	g.op("ADDQ", "R9", "R9")
	g.op("LEAQ", "(R9)(R9*2)", "R10")
	g.beginDecoding(f)
	g.label("rows")
	for row := range 4 {
		g.zero(g.vec(row))
	}
	g.fetch("x_base+24(FP)", "SI")
	g.fetch("x_len+32(FP)", "CX")
	g.op("MOVQ", "R8", "AX")
	g.op("LEAQ", "4096(R8)(R9*4)", "R11")
	g.loop("block")
	for i := range 32 / g.lanes {
		g.op("VMOVUPS", at(i*g.vectorBytes(), "(SI)"), g.vec(4+i))
	}
	for row, address := range []string{"(AX)", "(AX)(R9*1)", "(AX)(R9*2)", "(AX)(R10*1)"} {
		g.decode(f, address, func(i int, v string) { g.do(addProduct, v, g.vec(4+i), g.vec(row)) })
	}
	for offset := 0; offset < 4*f.bytes; offset += 64 {
		g.prefetch(at(offset, "(R11)"))
	}
	g.op("ADDQ", imm(4*f.bytes), "R11")
	g.op("ADDQ", imm(f.bytes), "AX")
	g.op("ADDQ", "$128", "SI")
	g.op("SUBQ", "$32", "CX")
	g.op("JGT", "block")
	for row := 0; row < 4 && g.target == avx512; row++ {
		g.op("VEXTRACTF64X4", "$1", g.vec(row), "Y4")
		g.do(add, "Y4", fmt.Sprint("Y", row), fmt.Sprint("Y", row))
	}
	g.op("VHADDPS", "Y1", "Y0", "Y0")
	g.op("VHADDPS", "Y3", "Y2", "Y2")
	g.op("VHADDPS", "Y2", "Y0", "Y0")
	g.op("VEXTRACTF128", "$1", "Y0", "X1")
	g.do(add, "X1", "X0", "X0")
	g.op("VMOVUPS", "X0", "(DI)")
	g.op("ADDQ", "$16", "DI")
	g.op("LEAQ", "(R8)(R9*4)", "R8")
	g.op("SUBQ", "$4", "DX")
	g.op("JGT", "rows")
	g.ret()
	return name
}
