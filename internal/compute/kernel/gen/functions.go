package main

import "math"

// functions emits the element-wise routines beyond the common activations.
func (g *emitter) functions() {
	x, y, z := g.vec(0), g.vec(1), g.vec(2)
	// Each body replaces x by the result.
	unary := func(name string, body func()) {
		g.elementwise(name, "dst x", nil, nil, func() {
			g.get(1, x)
			body()
			g.put(x, 0)
		})
	}
	binary := func(name string, body func()) {
		g.elementwise(name, "dst a b", nil, nil, func() {
			g.get(1, x)
			g.get(2, y)
			body()
			g.put(x, 0)
		})
	}
	binary("sub", func() { g.do(sub, y, x, x) })
	binary("div", func() { g.do(div, y, x, x) })
	unary("sqrt", func() { g.do(sqrt, x, x) })
	unary("abs", func() { g.abs(x, x) })
	unary("log", func() { g.log(x, y, z) })
	// divisor sets dst to the inverse of the logistic function of v, which it overwrites.
	divisor := func(v, dst string) {
		g.do(mul, g.number(-1), v, v)
		g.exp(v, dst)
		g.do(add, g.number(1), dst, dst)
	}
	unary("sigmoid", func() {
		divisor(x, y)
		g.do(div, y, g.number(1), x)
	})
	binary("swiGLU", func() {
		g.do(mul, x, y, y)
		divisor(x, z)
		g.do(div, z, y, x)
	})
	binary("siluGrad", func() {
		// With s the logistic function of y, the derivative is s + s·(1-s)·y.
		divisor(y, z)
		g.do(div, z, g.number(1), z)
		g.do(mul, z, x, x)
		g.do(sub, g.number(1), z, z) // y has been negated
		g.do(mul, y, z, z)
		g.do(add, g.number(1), z, z)
		g.do(mul, z, x, x)
	})
	binary("sigmoidGrad", func() {
		g.do(sub, y, g.number(1), z)
		g.do(mul, z, y, y)
		g.do(mul, y, x, x)
	})
	unary("softplus", func() {
		// This is max(x, 0) + ln(1+t) with t = exp(-|x|), and ln(1+t) = 2·atanh(t / (2+t)).
		g.do(or, g.scalar(g.pooled(1<<31)), x, z)
		g.exp(z, y)
		g.do(add, g.number(2), y, z)
		g.do(div, z, y, y)
		g.twiceAtanh(y, z, 7)
		g.atLeast(x, g.number(0))
		g.do(add, z, x, x)
	})
	// slope leaves y where x <= 0, and sets it to one elsewhere.
	slope := func() {
		g.do(xor, g.number(1), y, z)
		g.keepIf(z, x, notLessEqual, g.number(0), g.vec(3))
		g.do(xor, z, y, y)
	}
	binary("leakyReLU", func() {
		slope()
		g.do(mul, y, x, x)
	})
	binary("leakySlope", func() {
		slope()
		g.do(move, y, x)
	})
}

// twiceAtanh sums so many terms of the series of 2·atanh(s).
func (g *emitter) twiceAtanh(s, dst string, terms int) {
	var coefficients []float32
	for i := terms - 1; i >= 0; i-- {
		coefficients = append(coefficients, 2/float32(2*i+1))
	}
	square := g.vec(3)
	g.do(mul, s, s, square)
	g.polynomial(square, dst, coefficients...)
	g.do(mul, s, dst, dst)
}

// log replaces x by its logarithm. With x = 2ᵉ·m and m between √½ and √2, that is e·ln 2 + 2·atanh((m-1) / (m+1)).
func (g *emitter) log(x, m, e string) {
	const leastNormal, lift = 0x1p-126, 24
	t, u, scratch := g.vec(4), g.vec(5), g.vec(3)
	// A denormal x is first multiplied by 2 to the power of t.
	g.do(move, g.number(1), t)
	g.keepIf(t, g.number(leastNormal), notLess, x, scratch)
	g.do(move, g.number(1), m)
	g.do(addProduct, g.number(1<<lift-1), t, m)
	g.do(mul, x, m, m)

	// The exponent's bits become a number as the low bits of 2²³.
	g.do(shiftRight, "$23", m, e)
	g.do(or, g.number(0x1p23), e, e)
	g.do(sub, g.number(0x1p23+127), e, e)
	g.do(subProduct, g.number(lift), t, e)
	g.do(and, g.scalar(g.pooled(1<<23-1)), m, m)
	g.do(or, g.number(1), m, m)
	g.do(move, g.number(1), t)
	g.keepIf(t, m, notLess, g.number(math.Sqrt2), scratch)
	g.do(add, t, e, e)
	g.do(mul, m, t, t)
	g.do(subProduct, g.number(0.5), t, m)

	g.do(add, g.number(1), m, t)
	g.do(sub, g.number(1), m, m)
	g.do(div, t, m, m)
	g.twiceAtanh(m, u, 5)
	g.do(addProduct, g.number(math.Ln2), e, u)

	// Where x <= 0, adding -1/√x gives -Inf or NaN. Adding zero first drops the sign of a zero.
	g.do(add, g.number(0), x, t)
	g.do(sqrt, t, t)
	g.do(div, t, g.number(-1), t)
	g.keepIf(t, g.number(0), notLess, x, scratch)
	g.do(add, t, u, u)
	g.keepIf(x, x, notLess, g.number(float32(math.Inf(1))), scratch)
	g.do(add, u, x, x)
}
