package main

import "fmt"

// conversions emits the routines that pass through float64. Memory limits them, so AVX-512 uses
// those of AVX2. Each takes four values at a time, and is given a positive multiple of four.
func (g *emitter) conversions() {
	if g.target != avx2 {
		for _, name := range []string{"widen", "narrow", "standardize"} {
			g.field(name, name+"AVX2")
		}
		return
	}
	begin := func(slices ...string) {
		for i, name := range slices {
			g.op("MOVQ", fmt.Sprintf("%s_base+%d(FP)", name, 24*i), bases[i])
		}
		g.op("MOVQ", "dst_len+8(FP)", "CX")
		g.op("XORL", "AX", "AX")
		g.loop("next")
	}
	end := func() {
		g.op("ADDQ", "$4", "AX")
		g.op("CMPQ", "AX", "CX")
		g.op("JLT", "next")
	}

	g.routine("widen", "dst []float64", "src []byte")
	begin("dst", "src")
	g.op("VCVTPS2PD", "(SI)(AX*4)", "Y0")
	g.op("VMOVUPD", "Y0", "(DI)(AX*8)")
	end()
	g.ret()

	g.routine("narrow", "dst []float32", "src []float64", "n *narrowing")
	g.op("MOVQ", "n+48(FP)", "DX")
	g.op("VBROADCASTSD", "narrowing_offset(DX)", "Y1")
	g.zero("X2")
	begin("dst", "src")
	g.op("VMOVUPD", "(SI)(AX*8)", "Y0")
	g.op("VSUBPD", "Y1", "Y0", "Y0")
	g.op("VCVTPD2PSY", "Y0", "X0")
	g.op("VMOVUPS", "X0", "(DI)(AX*4)")
	g.op("VSUBPS", "X0", "X0", "X0") // zero if finite, and otherwise NaN
	g.op("VORPS", "X0", "X2", "X2")
	end()
	g.op("VMOVUPS", "X2", "narrowing_odd(DX)")
	g.ret()

	g.routine("standardize", "dst []float32", "src []float32", "fill []float64", "center []float64", "factor []float64")
	begin("dst", "src", "fill", "center", "factor")
	g.op("VCVTPS2PD", "(SI)(AX*4)", "Y0")
	g.op("VCMPPD", unordered, "Y0", "Y0", "Y1")
	g.op("VBLENDVPD", "Y1", "(R8)(AX*8)", "Y0", "Y0")
	g.op("VSUBPD", "(R9)(AX*8)", "Y0", "Y0")
	g.op("VMULPD", "(R10)(AX*8)", "Y0", "Y0")
	g.op("VCVTPD2PSY", "Y0", "X0")
	g.op("VMOVUPS", "X0", "(DI)(AX*4)")
	end()
	g.ret()
}
