package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// In an element-wise loop AX is the index and slice number i starts at bases[i].
// The body has the vector registers below working; the next is for scalars that
// found no register of their own.
var bases = []string{"DI", "SI", "R8", "R9", "R10"}

const working = 6

// elementwise emits a routine that takes the named slices and then extra.
func (g *emitter) elementwise(name, names string, extra []string, setUp, body func()) {
	var params []string
	for slice := range strings.FieldsSeq(names) {
		params = append(params, slice+" []float32")
	}
	g.routine(name, append(params, extra...)...)
	for i, slice := range strings.Fields(names) {
		g.op("MOVQ", fmt.Sprintf("%s_base+%d(FP)", slice, 24*i), bases[i])
	}
	g.op("MOVQ", strings.Fields(names)[0]+"_len+8(FP)", "CX")
	if setUp != nil {
		setUp()
	}

	// A first run of the body, whose code is dropped, finds the scalars it uses.
	g.hoisted, g.partial = nil, false
	code := g.code.String()
	body()
	g.code.Reset()
	g.code.WriteString(code)
	for _, address := range g.hoisted {
		g.op("VBROADCASTSS", address, g.scalar(address))
	}

	g.op("XORL", "AX", "AX")
	g.op("MOVQ", "CX", "BX")
	g.op("ANDQ", imm(-g.lanes), "BX")
	g.op("JEQ", "tail")
	g.loop("whole")
	body()
	g.op("ADDQ", imm(g.lanes), "AX")
	g.op("CMPQ", "AX", "BX")
	g.op("JLT", "whole")
	g.label("tail")
	g.op("SUBQ", "BX", "CX")
	g.op("JEQ", "done")
	g.setTail()
	g.op("MOVQ", "BX", "AX")
	g.partial = true
	body()
	g.label("done")
	g.ret()
}

// get loads the current elements of a slice into v, and put stores them.
func (g *emitter) get(slice int, v string) { g.load("("+bases[slice]+")(AX*4)", v, g.partial) }
func (g *emitter) put(v string, slice int) { g.store(v, "("+bases[slice]+")(AX*4)", g.partial) }

// scalar returns a register with the float32 at address in every lane. It is
// valid until the next call.
func (g *emitter) scalar(address string) string {
	room := g.registers - working - 2 // less the shared register and tailMask
	if !slices.Contains(g.hoisted, address) && len(g.hoisted) < room {
		g.hoisted = append(g.hoisted, address)
	}
	if i := slices.Index(g.hoisted, address); i >= 0 {
		return g.vec(working + 1 + i)
	}
	g.op("VBROADCASTSS", address, g.vec(working))
	return g.vec(working)
}

func (g *emitter) number(v float32) string { return g.scalar(g.pooled(math.Float32bits(v))) }

func (g *emitter) abs(x, dst string) { g.op("VANDPS", g.scalar(g.pooled(math.MaxInt32)), x, dst) }

func (g *emitter) arithmetic() {
	a, b := g.vec(0), g.vec(1)
	for _, f := range [][2]string{{"add", "VADDPS"}, {"mul", "VMULPS"}} {
		g.elementwise(f[0], "dst a b", nil, nil, func() {
			g.get(1, a)
			g.get(2, b)
			g.op(f[1], b, a, a)
			g.put(a, 0)
		})
	}
	g.elementwise("scale", "dst x", []string{"s float32"}, nil, func() {
		g.get(1, a)
		g.op("VMULPS", g.scalar("s+48(FP)"), a, a)
		g.put(a, 0)
	})
	findRows := func() {
		g.op("MOVQ", "stride+48(FP)", "DX")
		for i := 2; i <= 4; i++ {
			g.op("LEAQ", "("+bases[i-1]+")(DX*4)", bases[i])
		}
	}
	g.elementwise("addFourRows", "dst x", []string{"stride int"}, findRows, func() {
		g.get(0, a)
		for i := 1; i <= 4; i++ {
			g.get(i, b)
			g.op("VADDPS", b, a, a)
		}
		g.put(a, 0)
	})
}

func (g *emitter) squares() {
	const sumLanes = 32
	perVector := g.lanes / 2
	sums := sumLanes / perVector
	g.routine("squares", "lanes *[sumLanes]float64", "x []float32")
	g.op("MOVQ", "lanes+0(FP)", "DI")
	g.op("MOVQ", "x_base+8(FP)", "SI")
	g.op("MOVQ", "x_len+16(FP)", "CX")
	for i := range sums {
		g.zero(g.vec(i))
	}
	g.op("TESTQ", "CX", "CX")
	g.op("JEQ", "done")
	g.loop("next")
	for i := range sums {
		g.op("VCVTPS2PD", at(4*perVector*i, "(SI)"), g.vec(sums))
		g.op("VFMADD231PD", g.vec(sums), g.vec(sums), g.vec(i))
	}
	// A single stream is too little for the processor's own prefetcher to fill the bus with.
	for offset := 0; offset < 4*sumLanes; offset += 64 {
		g.op("PREFETCHT0", at(4096+offset, "(SI)"))
	}
	g.op("ADDQ", imm(4*sumLanes), "SI")
	g.op("SUBQ", imm(sumLanes), "CX")
	g.op("JGT", "next")
	g.label("done")
	for i := range sums {
		g.op("VMOVUPD", g.vec(i), at(i*g.vectorBytes(), "(DI)"))
	}
	g.ret()
}
