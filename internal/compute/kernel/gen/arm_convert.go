package main

import "fmt"

// conversions emits the routines that pass through float64. Each takes four
// values at a time, as float32 in V0 or as float64 in V1 and V2.
func (g arm) conversions() {
	begin := func(slices ...string) {
		for i, name := range slices {
			g.fetch(fmt.Sprintf("%s_base+%d(FP)", name, 24*i), g.bases[i])
		}
		g.fetch("dst_len+8(FP)", g.count)
		g.loop("next")
	}
	end := func() {
		g.op("SUBS", "$4", g.count)
		g.op("BGT", "next")
	}
	read := func() {
		g.op("FMOVQ.P", "16(R1)", "F0")
		g.widen("V0", "V1", "V2")
	}
	write := func() {
		g.narrow("V1", "V2", "V0")
		g.op("FMOVQ.P", "F0", "16(R0)")
	}

	g.routine("widen", "dst []float64", "src []byte")
	begin("dst", "src")
	read()
	g.op("VST1.P", "[V1.D2, V2.D2]", "32(R0)")
	end()
	g.ret()

	g.routine("narrow", "dst []float32", "src []float64", "n *narrowing")
	g.fetch("n+48(FP)", "R6")
	g.op("FMOVD", "narrowing_offset(R6)", "F3")
	g.op("VDUP", "V3.D[0]", "V3.D2")
	g.zero("V4")
	begin("dst", "src")
	g.op("VLD1.P", "32(R1)", "[V1.D2, V2.D2]")
	g.emit(sub.arm.double(), "V3", "V1", "V1")
	g.emit(sub.arm.double(), "V3", "V2", "V2")
	write()
	g.do(sub, "V0", "V0", "V0") // zero if finite, and otherwise NaN
	g.do(or, "V0", "V4", "V4")
	end()
	g.store("V4", "narrowing_odd(R6)", false)
	g.ret()

	g.routine("standardize", "dst []float32", "src []float32", "fill []float64", "center []float64", "factor []float64")
	begin("dst", "src", "fill", "center", "factor")
	read()
	for _, x := range []string{"V1", "V2"} {
		g.op("FMOVQ.P", "16(R2)", "F3")
		g.op("FMOVQ.P", "16(R3)", "F4")
		g.op("FMOVQ.P", "16(R4)", "F5")
		g.emit(equal.double(), x, x, "V6")
		g.emit(insertUnless, "V6", "V3", x)
		g.emit(sub.arm.double(), "V4", x, x)
		g.emit(mul.arm.double(), "V5", x, x)
	}
	write()
	end()
	g.ret()
}

func (g arm) squares() {
	const sums = sumLanes / 2
	x, halves := g.vec(sums), [2]string{g.vec(sums + 1), g.vec(sums + 2)}
	g.routine("squares", "lanes *[sumLanes]float64", "x []float32")
	g.fetch("lanes+0(FP)", "R0")
	g.fetch("x_base+8(FP)", "R1")
	g.fetch("x_len+16(FP)", "R2")
	for i := range sums {
		g.zero(g.vec(i))
	}
	g.op("CBZ", "R2", "done")
	g.loop("next")
	for i := 0; i < sums; i += 2 {
		g.load(at(8*i, "(R1)"), x, false)
		g.widen(x, halves[0], halves[1])
		for j, half := range halves {
			g.emit(addProduct.arm.double(), half, half, g.vec(i+j))
		}
	}
	g.op("ADD", imm(4*sumLanes), "R1")
	g.op("SUBS", imm(sumLanes), "R2")
	g.op("BGT", "next")
	g.label("done")
	for i := range sums {
		g.store(g.vec(i), at(i*g.vectorBytes(), "(R0)"), false)
	}
	g.ret()
}

// formats emits the expansion of bf16, which most published weights are in. The other formats use the portable code.
func (g arm) formats() {
	name := g.function("expandBF16", 0, "dst []float32", "src []uint16")
	g.field("expand", "[wide]expandRoutine{BF16: "+name+"}")
	g.fetch("dst_base+0(FP)", "R0")
	g.fetch("dst_len+8(FP)", g.count)
	g.fetch("src_base+24(FP)", "R1")
	g.zero("V6")
	g.loop("next")
	g.op("VLD1.P", "32(R1)", "[V4.H8, V5.H8]")
	for i := range 4 {
		g.op(fmt.Sprint("VZIP", 1+i%2), fmt.Sprintf("V%d.H8", 4+i/2), "V6.H8", fmt.Sprintf("V%d.H8", i))
	}
	g.op("VST1.P", "[V0.S4, V1.S4, V2.S4, V3.S4]", "64(R0)")
	g.op("SUBS", "$16", g.count)
	g.op("BGT", "next")
	g.ret()
}
