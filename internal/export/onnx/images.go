package onnx

import "slices"

// Images describes the input of a model of images.
type Images struct {
	Height, Width, Channels int
	// Centres and Scales, if there are any, standardize each channel within the graph.
	Centres, Scales []float64
}

type imageSize struct{ height, width, channels int }

func (s imageSize) values() int { return s.height * s.width * s.channels }

func (g *Graph) pixels(m *Images) matrix {
	size := imageSize{m.Height, m.Width, m.Channels}
	x := matrix{value: "pixel_values", width: size.values(), planes: size}
	if g.input(x.value, typeFloat, m.Channels, m.Height, m.Width); m.Centres == nil {
		return x
	}
	centres, factors := make([]float32, m.Channels), make([]float32, m.Channels)
	for i, scale := range m.Scales {
		if centres[i] = float32(m.Centres[i]); scale > 0 {
			factors[i] = float32(1 / scale)
		}
	}
	x.value = g.op(
		"Mul",
		g.op("Sub", x.value, shaped(g, centres, m.Channels, 1, 1)),
		shaped(g, factors, m.Channels, 1, 1),
	)
	return x
}

// flat returns a matrix that is not in planes.
func (g *Graph) flat(m matrix) matrix {
	if m.planes == (imageSize{}) {
		return m
	}
	return matrix{value: g.reshape(g.permute(m.value, 0, 2, 3, 1), -1, m.width), width: m.width}
}

// takesPlanes reports whether an operation runs with the channels first. ONNX's convolution and pooling must, and those
// between them do so that nothing is transposed on the way.
func takesPlanes(n node, in []matrix) bool {
	switch size := in[0].planes; n.Op {
	case "Conv", "Pool":
		return true
	case "BatchNorm":
		return size.channels == n.Attributes["C"].fixed
	case "Identity", "Elementwise":
		return size != imageSize{} && !slices.ContainsFunc(in, func(m matrix) bool { return m.planes != size })
	}
	return false
}

// onPlanes is [Graph.operation] for a node that takes planes.
func (g *Graph) onPlanes(n node, in []matrix) (v value, size imageSize, err error) {
	switch v, size = in[0].value, in[0].planes; n.Op {
	case "Identity":
	case "Elementwise":
		v, err = g.function(n.Name, v, in[len(in)-1].value)
	case "BatchNorm":
		args := []value{v}
		for _, m := range in[1:] {
			args = append(args, g.parameter(m, size.channels))
		}
		v, err = g.opWith("BatchNormalization", attributes{"epsilon": epsilon}, args...), wantFixed(in[1:])
	default:
		return g.slide(n, in)
	}
	return v, size, err
}

// slide gives a convolution or a pooling.
func (g *Graph) slide(n node, in []matrix) (value, imageSize, error) {
	attribute := func(name string) int { return n.Attributes[name].fixed }
	x, size := in[0].value, imageSize{attribute("H"), attribute("W"), attribute("C")}
	if n.Attributes["N"] != (dim{perRow: 1}) || in[0].width != size.values() {
		return "", size, errMixesRows
	} else if in[0].planes != size {
		x = g.permute(g.reshape(g.flat(in[0]).value, -1, size.height, size.width, size.channels), 0, 3, 1, 2)
	}
	height, width, stride, padding := attribute("KH"), attribute("KW"), attribute("Stride"), attribute("Padding")
	a := attributes{
		"kernel_shape": []int64{int64(height), int64(width)}, "strides": slices.Repeat([]int64{int64(stride)}, 2),
		"pads": slices.Repeat([]int64{int64(padding)}, 4),
	}
	out := imageSize{(size.height+2*padding-height)/stride + 1, (size.width+2*padding-width)/stride + 1, size.channels}
	switch {
	case n.Op == "Pool" && attribute("Mean") == 0:
		return g.opWith("MaxPool", a, x), out, nil
	case n.Op == "Pool":
		a["count_include_pad"] = 1
		return g.opWith("AveragePool", a, x), out, nil
	}
	groups, filters := attribute("Groups"), g.floats(in[1].value)
	if out.channels, a["group"] = attribute("Out"), groups; filters == nil {
		return "", size, errNoForm
	}
	// A plan's filters are [groups, taps, inputs, outputs], and ONNX's [groups, outputs, inputs, taps].
	taps, inputs, outputs := height*width, size.channels/groups, out.channels/groups
	turned := make([]float32, len(filters))
	for i, v := range filters {
		output, input, tap, group := i%outputs, i/outputs%inputs, i/outputs/inputs%taps, i/outputs/inputs/taps
		turned[((group*outputs+output)*inputs+input)*taps+tap] = v
	}
	args := []value{x, shaped(g, turned, out.channels, inputs, height, width)}
	if len(in) > 2 {
		args = append(args, g.parameter(in[2], out.channels))
	}
	return g.opWith("Conv", a, args...), out, wantFixed(in[1:])
}
