package kernel

import "math"

// The functions in this file follow the rules of those in vector.go.

// Sub sets dst = a - b.
func Sub(dst, a, b []float32) { binary(active.sub, dst, a, b) }

// Div sets dst = a / b.
func Div(dst, a, b []float32) { binary(active.div, dst, a, b) }

// Sqrt sets dst = √x.
func Sqrt(dst, x []float32) { unary(active.sqrt, dst, x) }

// Abs sets dst = |x|.
func Abs(dst, x []float32) { unary(active.abs, dst, x) }

// Log sets dst = ln x.
func Log(dst, x []float32) { unary(active.log, dst, x) }

// Sigmoid sets dst = 1 / (1 + e⁻ˣ).
func Sigmoid(dst, x []float32) { unary(active.sigmoid, dst, x) }

// SigmoidGrad sets dst = dy·y·(1 - y), where y is the result of Sigmoid.
func SigmoidGrad(dst, dy, y []float32) { binary(active.sigmoidGrad, dst, dy, y) }

// SwiGLU sets dst = SiLU(gate)·x, where SiLU(v) = v / (1 + e⁻ᵛ).
func SwiGLU(dst, gate, x []float32) { binary(active.swiGLU, dst, gate, x) }

// SiLUGrad sets dst to dy times the derivative of SiLU at x.
func SiLUGrad(dst, dy, x []float32) { binary(active.siluGrad, dst, dy, x) }

// Softplus sets dst = ln(1 + eˣ).
func Softplus(dst, x []float32) { unary(active.softplus, dst, x) }

// LeakyReLU sets dst to x·slope where x <= 0, and to x elsewhere.
func LeakyReLU(dst, x, slope []float32) { binary(active.leakyReLU, dst, x, slope) }

// LeakySlope sets dst to the derivative of LeakyReLU: slope where x <= 0, and 1 elsewhere.
func LeakySlope(dst, x, slope []float32) { binary(active.leakySlope, dst, x, slope) }

func subGo(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

func divGo(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// inFloat64 makes a portable routine of a function of one value.
func inFloat64(f func(float64) float64) func(dst, x []float32) {
	return func(dst, x []float32) {
		for i, v := range x {
			dst[i] = float32(f(float64(v)))
		}
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func sigmoidGradGo(dst, dy, y []float32) {
	for i, v := range y {
		dst[i] = dy[i] * (v * (1 - v))
	}
}

func swiGLUGo(dst, gate, x []float32) {
	for i, v := range gate {
		dst[i] = float32(float64(v) * float64(x[i]) * sigmoid(float64(v)))
	}
}

func siluGradGo(dst, dy, x []float32) {
	for i, v := range x {
		s := sigmoid(float64(v))
		dst[i] = float32(float64(dy[i]) * s * (1 + float64(v)*(1-s)))
	}
}

func leakySlopeAt(x, slope float32) float32 {
	if x <= 0 {
		return slope
	}
	return 1
}

func leakyReLUGo(dst, x, slope []float32) {
	for i, v := range x {
		dst[i] = v * leakySlopeAt(v, slope[i])
	}
}

func leakySlopeGo(dst, x, slope []float32) {
	for i, v := range x {
		dst[i] = leakySlopeAt(v, slope[i])
	}
}
