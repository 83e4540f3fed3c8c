package kernel

import (
	"math"
	"slices"
)

// The float32 conversions around products in this file stop the compiler from
// fusing them with an addition, as it otherwise does on some architectures.

var portable = set{
	name:            "portable",
	tiles:           slices.Repeat([]tileRoutines{{stripGo, stripGo, stripGo}}, portableTile),
	tileCols:        portableTile,
	depth:           256,
	panels:          panelsGo,
	transpose:       transposeGo,
	addFourRows:     addFourRowsGo,
	add:             addGo,
	mul:             mulGo,
	scale:           scaleGo,
	relu:            reluGo,
	reluGrad:        reluGradGo,
	tanh:            tanhGo,
	tanhGrad:        tanhGradGo,
	gelu:            geluGo,
	geluGrad:        geluGradGo,
	exp:             expGo,
	geluTanh:        geluTanhGo,
	geluTanhGrad:    geluTanhGradGo,
	shiftScale:      shiftScaleGo,
	sub:             subGo,
	div:             divGo,
	sqrt:            inFloat64(math.Sqrt),
	abs:             inFloat64(math.Abs),
	log:             inFloat64(math.Log),
	sigmoid:         inFloat64(sigmoid),
	sigmoidGrad:     sigmoidGradGo,
	swiGLU:          swiGLUGo,
	siluGrad:        siluGradGo,
	softplus:        inFloat64(softplus),
	leakyReLU:       leakyReLUGo,
	leakySlope:      leakySlopeGo,
	copyRows:        copyRowsGo,
	addRows:         byRows3(addGo),
	mulRows:         byRows3(mulGo),
	maxRows:         byRows3(maxGo),
	expRows:         byRows3(expSumGo),
	softmaxGradRows: byRows3(softmaxGradGo),
	mulAddRows:      byRows4(mulAddGo),
	moments:         byRows4(momentsGo),
	inputDown:       inputGo.down,
	inputAcross:     inputGo.across,
	outputDown:      outputGo.down,
	outputAcross:    outputGo.across,
	gradientDown:    gradientGo.down,
	gradientAcross:  gradientGo.across,
	stencilDot:      stencilDotGo,
	stencilMax:      stencilMaxGo,
	stencilRoute:    stencilRouteGo,
	prefetchLines:   func(*prefetchArgs) {},
	crossMoments:    crossMomentsGo,
	normalize:       normalizeGo,
	normSums:        normSumsGo,
	normGrad:        normGradGo,
	widen:           widenGo,
	narrow:          narrowGo,
	standardize:     standardizeGo,
	squares:         squaresGo,
	adam:            adamGo,
	adamInto:        adamIntoGo,
	sgd:             sgdGo,
	momentum:        momentumGo,
}

// expFloor is the least argument for which Exp is not zero.
const expFloor = -86

func addGo(dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

func addFourRowsGo(dst, x []float32, stride int) {
	a, b, c, d := x[:len(dst)], x[stride:][:len(dst)], x[2*stride:][:len(dst)], x[3*stride:][:len(dst)]
	for i := range dst {
		dst[i] = dst[i] + a[i] + b[i] + c[i] + d[i]
	}
}

func mulGo(dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

func scaleGo(dst, x []float32, s float32) {
	for i, v := range x {
		dst[i] = v * s
	}
}

// zeroIf selects on the bits, which compiles to a conditional move. The signs
// of activations are too random for a branch.
func zeroIf(zero bool, v float32) float32 {
	bits := math.Float32bits(v)
	if zero {
		bits = 0
	}
	return math.Float32frombits(bits)
}

func reluGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = zeroIf(v < 0, v)
	}
}

func reluGradGo(dst, dy, y []float32) {
	for i, v := range y {
		dst[i] = zeroIf(v <= 0, dy[i])
	}
}

func tanhGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Tanh(float64(v)))
	}
}

func tanhGradGo(dst, dy, y []float32) {
	for i, v := range y {
		dst[i] = dy[i] * (1 - float32(v*v))
	}
}

func normalCDF(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func geluGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = v * float32(normalCDF(float64(v)))
	}
}

func geluGradGo(dst, dy, x []float32) {
	for i := range x {
		v := float64(x[i])
		density := math.Exp(-v*v/2) / (math.Sqrt2 * math.SqrtPi)
		dst[i] = dy[i] * float32(normalCDF(v)+v*density)
	}
}

func shiftScaleGo(dst, x []float32, shift, scale float32) {
	for i, v := range x {
		dst[i] = (v + shift) * scale
	}
}

// gate is the factor of x in GELUTanh.
func gate(x float64) float64 { return 1 / (1 + math.Exp(-math.Sqrt(8/math.Pi)*(x+0.044715*x*x*x))) }

func geluTanhGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = v * float32(gate(float64(v)))
	}
}

func geluTanhGradGo(dst, dy, x []float32) {
	for i := range x {
		v := min(max(float64(x[i]), -10), 10)
		s := gate(v)
		dst[i] = dy[i] * float32(s+v*s*(1-s)*math.Sqrt(8/math.Pi)*(1+3*0.044715*v*v))
	}
}

func expGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = zeroIf(v < expFloor, float32(math.Exp(float64(v))))
	}
}

func squaresGo(lanes *[sumLanes]float64, x []float32) {
	clear(lanes[:])
	for ; len(x) >= sumLanes; x = x[sumLanes:] {
		for i, v := range x[:sumLanes] {
			lanes[i] += float64(v) * float64(v)
		}
	}
}

// flush returns v, or zero if v is smaller in size than limit.
func flush(v, limit float32) float32 {
	const sign = 1 << 31
	return zeroIf(math.Float32bits(v)&^sign < math.Float32bits(limit), v)
}

func adamGo(w, g, m, v []float32, step *AdamStep) {
	s := *step
	g, m, v = g[:len(w)], m[:len(w)], v[:len(w)]
	for i := range w {
		d := flush(float32(g[i]*s.GradScale)+float32(w[i]*s.L2), tiny)
		mean := flush(float32(m[i]*s.Beta1)+float32(d*s.OneMinusBeta1), tiny)
		square := flush(float32(v[i]*s.Beta2)+float32(float32(d*d)*s.OneMinusBeta2), tinySquared)
		root := float32(math.Sqrt(float64(square)))
		m[i], v[i] = mean, square
		w[i] = float32(w[i]*s.Decay) - float32(mean*s.StepSize)/(float32(root*s.InvSqrtBias2)+s.Eps)
	}
}

func adamIntoGo(w, g, m, v, newW, newM, newV []float32, step *AdamStep) {
	copy(newW, w)
	copy(newM, m)
	copy(newV, v)
	adamGo(newW, g, newM, newV, step)
}

func sgdGo(w, g []float32, step *SGDStep) {
	s := *step
	for i := range w {
		d := float32(g[i]*s.GradScale) + float32(w[i]*s.L2)
		w[i] -= float32(d * s.LR)
	}
}

func momentumGo(w, g, velocity []float32, step *SGDStep) {
	s := *step
	for i := range w {
		d := float32(g[i]*s.GradScale) + float32(w[i]*s.L2)
		velocity[i] = flush(float32(velocity[i]*s.Momentum)+d, tiny)
		w[i] -= float32(velocity[i] * s.LR)
	}
}
