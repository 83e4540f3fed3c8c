package main

import "math"

func (g *emitter) activations() {
	// Registers 3 to 5 belong to the helpers below.
	x, y, z := g.vec(0), g.vec(1), g.vec(2)
	g.elementwise("relu", "dst x", nil, nil, func() {
		g.get(1, x)
		g.atLeast(x, g.number(0))
		g.put(x, 0)
	})
	g.elementwise("reluGrad", "dst dy y", nil, nil, func() {
		g.get(1, x)
		g.get(2, y)
		g.keepIf(x, y, notLessEqual, g.number(0), y)
		g.put(x, 0)
	})
	g.elementwise("exp", "dst x", nil, nil, func() {
		g.get(1, x)
		g.exp(x, y)
		g.put(y, 0)
	})
	g.elementwise("tanh", "dst x", nil, nil, func() {
		g.get(1, x)
		g.tanh(x, y)
		g.put(y, 0)
	})
	g.elementwise("tanhGrad", "dst dy y", nil, nil, func() {
		g.get(1, x)
		g.get(2, y)
		g.op("VMULPS", y, y, y)
		g.op("VSUBPS", y, g.number(1), y)
		g.op("VMULPS", y, x, x)
		g.put(x, 0)
	})
	g.elementwise("gelu", "dst x", nil, nil, func() {
		g.get(1, x)
		g.normal(x, y, z)
		g.op("VMULPS", x, y, y)
		g.put(y, 0)
	})
	g.elementwise("geluGrad", "dst dy x", nil, nil, func() {
		g.get(2, x)
		g.normal(x, y, z)
		g.op("VFMADD231PS", x, z, y)
		g.get(1, x)
		g.op("VMULPS", x, y, y)
		g.put(y, 0)
	})
}

// polynomial evaluates at x the polynomial with the given coefficients, highest
// power first.
func (g *emitter) polynomial(x, dst string, coefficients ...float32) {
	g.op("VMOVAPS", g.number(coefficients[0]), dst)
	for _, c := range coefficients[1:] {
		g.op("VFMADD213PS", g.number(c), x, dst)
	}
}

// reduce splits r, which is between -86 and 89, as n·ln 2 + f with a whole n.
// It sets power = 2ⁿ⁻¹, which is finite even where 2ⁿ is not, and fraction =
// eᶠ - 1. It overwrites r.
func (g *emitter) reduce(r, power, fraction string) {
	const (
		// Adding this rounds to a whole number, and leaves n+126 in the low bits.
		rounder = 0x1.8p23 + 126
		// ln2High has so few bits that its product with n is exact.
		ln2High = 0x1.62ep-1
		ln2Low  = math.Ln2 - ln2High
	)
	n := fraction
	g.op("VMOVAPS", g.number(rounder), power)
	g.op("VFMADD231PS", g.number(math.Log2E), r, power)
	g.op("VSUBPS", g.number(rounder), power, n)
	g.op("VPSLLD", "$23", power, power)
	g.op("VFNMADD231PS", g.number(ln2High), n, r)
	g.op("VFNMADD231PS", g.number(ln2Low), n, r)
	g.polynomial(r, fraction, 1./5040, 1./720, 1./120, 1./24, 1./6, 1./2, 1)
	g.op("VMULPS", r, fraction, fraction)
}

// exp sets dst = eˣ, and leaves x unchanged.
func (g *emitter) exp(x, dst string) {
	const floor, overflow = -86, 89
	r, power := g.vec(3), g.vec(4)
	g.op("VMOVAPS", x, r)
	g.atLeast(r, g.number(floor))
	g.atMost(r, g.number(overflow))
	g.reduce(r, power, dst)
	two := g.number(2)
	g.op("VFMADD213PS", two, two, dst)
	g.op("VMULPS", power, dst, dst)
	g.keepIf(dst, x, notLess, g.number(floor), r)
}

// tanh uses tanh |x| = h / (h+1) with h = (exp 2|x| - 1) / 2, formed so that it
// loses no digits near zero. It overwrites x.
func (g *emitter) tanh(x, dst string) {
	const saturated = 9.5
	r, power, fraction := g.vec(3), g.vec(4), g.vec(5)
	g.abs(x, r)
	g.op("VXORPS", r, x, x)
	g.atMost(r, g.number(saturated))
	g.op("VADDPS", r, r, r)
	g.reduce(r, power, fraction)
	g.op("VSUBPS", g.number(0.5), power, dst)
	g.op("VFMADD231PS", power, fraction, dst)
	g.op("VADDPS", g.number(1), dst, r)
	g.op("VDIVPS", r, dst, dst)
	g.op("VORPS", x, dst, dst)
}

// normal evaluates the standard normal distribution and density at x. The tail
// beyond |x| is formula 26.2.17 of Abramowitz and Stegun, good to 7.5e-8.
func (g *emitter) normal(x, cdf, density string) {
	t, tail, exponent := g.vec(3), g.vec(4), g.vec(5)
	g.op("VMULPS", g.number(-0.5), x, exponent)
	g.op("VMULPS", x, exponent, exponent)
	g.exp(exponent, density)
	g.op("VMULPS", g.number(1/(math.Sqrt2*math.SqrtPi)), density, density)

	g.abs(x, t)
	g.op("VMULPS", g.number(0.2316419), t, t)
	one := g.number(1)
	g.op("VADDPS", one, t, t)
	g.op("VDIVPS", t, one, t)
	g.polynomial(t, tail, 1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
	g.op("VMULPS", t, tail, tail)
	g.op("VMULPS", density, tail, tail)

	// The result is tail for a negative x, and tail + (1 - 2·tail) otherwise.
	g.op("VADDPS", tail, tail, cdf)
	g.op("VSUBPS", cdf, g.number(1), cdf)
	g.keepIf(cdf, x, notLess, g.number(0), t)
	g.op("VADDPS", tail, cdf, cdf)
}
