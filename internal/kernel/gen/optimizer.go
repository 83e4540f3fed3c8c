package main

import "fmt"

// The optimizers round after every operation, in the order of the portable
// code, so that all instruction sets give the same bits.

const tiny = 0x1p-56

func (g *emitter) optimizers() {
	w, d, m, v, t := g.vec(0), g.vec(1), g.vec(2), g.vec(3), g.vec(4)

	var step string
	field := func(name string) string { return g.scalar(fmt.Sprintf("%s_%s(DX)", step, name)) }
	optimizer := func(name, stepType, slices string, count int, update func()) {
		step = stepType
		findStep := func() { g.op("MOVQ", fmt.Sprintf("s+%d(FP)", 24*count), "DX") }
		g.elementwise(name, slices, []string{"s *" + step}, findStep, func() {
			// A large model's state comes from memory, faster if it is asked for this far ahead.
			for _, base := range bases[:count] {
				g.op("PREFETCHT0", at(2048, "("+base+")(AX*4)"))
			}
			g.get(0, w)
			g.get(1, d)
			g.op("VMULPS", field("GradScale"), d, d)
			g.op("VMULPS", field("L2"), w, t)
			g.op("VADDPS", t, d, d)
			update()
			g.op("VSUBPS", d, w, w)
			g.put(w, 0)
		})
	}
	flush := func(x string, limit float32) {
		g.abs(x, t)
		g.keepIf(x, t, notLess, g.number(limit), t)
	}

	// Each update turns the gradient d into the amount to take from w.
	optimizer("sgd", "SGDStep", "w grad", 2, func() {
		g.op("VMULPS", field("LR"), d, d)
	})
	optimizer("momentum", "SGDStep", "w grad velocity", 3, func() {
		g.get(2, v)
		g.op("VMULPS", field("Momentum"), v, v)
		g.op("VADDPS", d, v, v)
		flush(v, tiny)
		g.put(v, 2)
		g.op("VMULPS", field("LR"), v, d)
	})
	optimizer("adam", "AdamStep", "w grad m v", 4, func() {
		g.get(2, m)
		g.get(3, v)
		flush(d, tiny)
		g.op("VMULPS", field("Beta1"), m, m)
		g.op("VMULPS", field("OneMinusBeta1"), d, t)
		g.op("VADDPS", t, m, m)
		flush(m, tiny)
		g.op("VMULPS", field("Beta2"), v, v)
		g.op("VMULPS", d, d, d)
		g.op("VMULPS", field("OneMinusBeta2"), d, d)
		g.op("VADDPS", d, v, v)
		flush(v, tiny*tiny)
		g.put(m, 2)
		g.put(v, 3)
		g.op("VSQRTPS", v, v)
		g.op("VMULPS", field("InvSqrtBias2"), v, v)
		g.op("VADDPS", field("Eps"), v, v)
		g.op("VMULPS", field("StepSize"), m, d)
		g.op("VDIVPS", v, d, d)
		g.op("VMULPS", field("Decay"), w, w)
	})
}
