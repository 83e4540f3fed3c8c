package ops

import (
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// Conv is a convolution. Its inputs are the images, the filters as [groups, KH, KW, C/groups, Out/groups],
// and the bias if Bias is set.
//
// It goes a tile of output rows at a time: im2col copies their windows side by side into a matrix that stays
// in the cache, which is multiplied by the filters. Two kinds have kernels of their own: [winograd] and [depthwise].
type Conv struct {
	Window
	Out, Groups int
	Bias        bool
	Epilogue
}

// depth is the number of values in a group's window.
func (o Conv) depth() int { return o.KH * o.KW * o.C / o.Groups }

// tileRows is the number of output rows in a tile, which may come from several images.
func (o Conv) tileRows() int {
	const values, leastPixels, packedPixels = 24 << 10, 48, 264
	pixels := min(max(values/o.depth(), leastPixels), 4*packedPixels)
	if o.Out/o.Groups > 64 { // the product copies such filters for each tile
		pixels = max(pixels, packedPixels)
	}
	return max(pixels/o.OutW(), 1)
}

func (o Conv) tiles() int { return ceilDiv(o.N*o.OutH(), o.tileRows()) }

// isPointwise reports whether each window is one pixel, so that the images already are the matrix of their windows.
func (o Conv) isPointwise() bool { return o.KH == 1 && o.KW == 1 && o.Stride == 1 && o.Padding == 0 }

// AsProduct returns the product that o is, if it is pointwise and its filters are an Out×C matrix read through order.
func (o Conv) AsProduct(order View) (MatMul, bool) {
	transposed := NewView(0, Axis{o.C, 1}, Axis{o.Out, o.C})
	return MatMul{M: o.N * o.H * o.W, N: o.Out, K: o.C, TransB: true, Bias: o.Bias},
		o.isPointwise() && o.Groups == 1 && o.Epilogue == Epilogue{} && slices.Equal(order.axes, transposed.axes)
}

// im2col returns the matrix of a tile's windows in a group, and the number of the first.
func (o Conv) im2col(x []float32, tile, group int, on *kernel.Thread) (windows kernel.Matrix, first int) {
	outH, outW, channels, depth := o.OutH(), o.OutW(), o.C/o.Groups, o.depth()
	lo, hi := tile*o.tileRows(), min((tile+1)*o.tileRows(), o.N*outH)
	if o.isPointwise() {
		return kernel.Matrix{
			Data: x[lo*outW*o.C+group*channels:], Rows: (hi - lo) * outW, Cols: channels, Stride: o.C,
		}, lo * outW
	}
	b := band{Window: o.Window, from: group * channels, channels: channels}
	size := (hi - lo) * outW * depth
	room := on.Floats(size + ((min(hi-lo, outH)-1)*o.Stride+o.KH)*b.pitch() + slack)
	windows = kernel.Dense(carve(&room, size), (hi-lo)*outW, depth)
	byTaps := channels == 1 && o.Stride == 1
	if byTaps {
		windows = kernel.Dense(windows.Data, depth, windows.Rows).T()
	}
	for row := lo; row < hi; {
		image, top := row/outH, row%outH
		rows := min(hi-row, outH-top)
		b.top, b.rows = top*o.Stride, (rows-1)*o.Stride+o.KH
		b.load(x[image*o.H*o.W*o.C:], room)
		if byTaps {
			b.copyByTaps(windows.Data[(row-lo)*outW:], windows.Stride)
		} else {
			b.patches(windows.Data[(row-lo)*outW*depth:], top, top+rows,
				func(g kernel.Grid, inBand, inMatrix kernel.Strided) { g.Copy(inMatrix, inBand) })
		}
		row += rows
	}
	return windows, lo * outW
}

// pixels views a group's channels of some of the output's pixels.
func (o Conv) pixels(y []float32, first, count, group int) kernel.Matrix {
	cols := o.Out / o.Groups
	return kernel.Matrix{Data: y[first*o.Out+group*cols:], Rows: count, Cols: cols, Stride: o.Out}
}

func (o Conv) filters(w []float32, group int) kernel.Matrix {
	return kernel.Dense(w[group*len(w)/o.Groups:], o.depth(), o.Out/o.Groups)
}

func (o Conv) bias(in []Tensor) []float32 {
	if o.Bias {
		return in[2].F32()
	}
	return nil
}

// Shape implements Shaped.
func (o Conv) Shape(_ [][]int) []int { return []int{o.N, o.OutH(), o.OutW(), o.Out} }

// Run implements Op.
func (o Conv) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	if o.usesWinograd() {
		return winograd{o}.Run(f, results, in)
	} else if o.isDepthwise() {
		depthwise{o}.convolve(f, out, o.bias(in), false, o.Epilogue, in)
		return nil
	}
	f.Threads.Each(o.tiles(), func(tile int, on *kernel.Thread) {
		for group := range o.Groups {
			windows, first := o.im2col(in[0].F32(), tile, group, on)
			y, from := o.pixels(out, first, windows.Rows, group), group*o.Out/o.Groups
			if o.Add && group == 0 {
				copy(y.Data[:y.Rows*o.Out], o.addend(in).F32()[first*o.Out:])
			}
			e := o.forMatMul(in, first*o.Out+from)
			if o.Bias {
				e.Bias = in[2].F32()[from:]
			}
			f.matMul(on.Solo, y, windows, o.filters(in[1].F32(), group), e)
		}
	})
	return nil
}

// Launch implements Launcher.
func (o Conv) Launch(d *Device, out, in []buffer) {
	d.Convolve(o.convolution(), out[0], in[0], in[1])
	d.finish(out[0], optional(in, 2, o.Bias), o.Epilogue, in)
}

func (Conv) mixedOnGPU() {}

// Fuse implements Fusable.
func (o Conv) Fuse(next Elementwise) (Op, bool) {
	ok := o.take(next)
	return o, ok
}

// Grad implements Differentiable.
func (o Conv) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	grads := make(gorgonia.Nodes, len(in))
	if o.Stride == 1 && o.KH == o.KW && o.Padding < o.KH {
		back := Window{
			N: o.N, H: o.OutH(), W: o.OutW(), C: o.Out, KH: o.KH, KW: o.KW, Stride: 1, Padding: o.KH - 1 - o.Padding,
		}
		flipped := Apply(flipFilters{o}, tensor.Shape{Size(in[1])}, in[1])
		grads[0] = Apply(Conv{Window: back, Out: o.C, Groups: o.Groups}, in[0].Shape(), dy, flipped)
	} else {
		grads[0] = Apply(convInputGrad{of: o}, in[0].Shape(), dy, in[1])
	}
	grads[1] = Apply(convFilterGrad{o}, in[1].Shape(), dy, in[0])
	if o.Bias {
		grads[2] = Apply(columnSums{}, in[2].Shape(), dy)
	}
	return grads
}

// MulsPerOutput implements Costly.
func (o Conv) MulsPerOutput() int { return o.depth() }

// flipFilters gives the filters of the convolution that undoes the direction of another.
type flipFilters struct{ of Conv }

func (g flipFilters) Run(_ *Frame, out, in []Tensor) error {
	o := g.of
	taps, rows, cols := o.KH*o.KW, o.C/o.Groups, o.Out/o.Groups
	for i := range o.Groups * taps {
		kernel.Transpose(out[0].F32()[(i/taps*taps+taps-1-i%taps)*rows*cols:], in[0].F32()[i*rows*cols:], rows, cols,
			rows, cols)
	}
	return nil
}

func (g flipFilters) Launch(d *Device, out, in []buffer) {
	o := g.of
	taps, rows, cols := o.KH*o.KW, o.C/o.Groups, o.Out/o.Groups
	d.gather(out[0], in[0], (taps-1)*rows*cols, Axis{o.Groups, taps * rows * cols}, Axis{taps, -rows * cols},
		Axis{cols, 1}, Axis{rows, cols})
}

type convFilterGrad struct{ of Conv }

func (g convFilterGrad) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	o, dy, x := g.of, in[0].F32(), in[1].F32()
	if o.usesWinograd() {
		winograd{o}.filterGrad(f, out, dy, x)
		return nil
	} else if o.isDepthwise() {
		depthwise{o}.filterGrad(f, out, dy, x)
		return nil
	}
	size, depth, cols := len(out)/o.Groups, o.depth(), o.Out/o.Groups
	turned := cols < min(depth, 32) // which makes the product wide where there are few output channels
	sums := f.total(len(out), o.tiles(), len(dy)/16*depth, func(sum []float32, tile int, on *kernel.Thread) {
		for group := range o.Groups {
			a, first := o.im2col(x, tile, group, on)
			b := o.pixels(dy, first, a.Rows, group)
			if turned {
				a, b = b, a
			}
			c := kernel.Dense(sum[group*size:], a.Cols, b.Cols)
			f.matMul(on.Solo, c, a.T(), b, kernel.Epilogue{Accumulate: true})
		}
	})
	if !turned {
		copy(out, sums)
		return nil
	}
	for group := range o.Groups {
		kernel.Transpose(out[group*size:], sums[group*size:], cols, depth, cols, depth)
	}
	return nil
}

func (g convFilterGrad) Launch(d *Device, out, in []buffer) {
	d.ConvolveFilterGrad(g.of.convolution(), out[0], in[0], in[1])
}

func (convFilterGrad) mixedOnGPU() {}

// convInputGrad computes the gradient of each window, and adds it to the place that the window came from.
type convInputGrad struct {
	of Conv
	Epilogue
}

func (g convInputGrad) Fuse(next Elementwise) (Op, bool) {
	ok := g.take(next)
	return g, ok
}

func (g convInputGrad) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	o, dy, w := g.of, in[0].F32(), in[1].F32()
	if o.isDepthwise() {
		depthwise{o}.convolve(f, out, nil, true, g.Epilogue, in)
		return nil
	}
	// A tile is some rows of one image, or some small images.
	outH, outW, size := o.OutH(), o.OutW(), o.H*o.W*o.C
	images := max(o.tileRows()/outH, 1)
	tileRows := min(o.tileRows(), images*outH)
	inPlace := o.Padding == 0 && o.Groups == 1 // the image is its own band
	f.Threads.Each(ceilDiv(o.N, images), func(i int, on *kernel.Thread) {
		first, end := i*images*outH, min((i+1)*images, o.N)*outH
		b := band{Window: o.Window, channels: o.C / o.Groups, rows: o.H + 2*o.Padding}
		room := on.Floats(b.rows*b.pitch() + tileRows*outW*o.depth() + slack)
		b.data = carve(&room, b.rows*b.pitch())
		for group := range o.Groups {
			for lo := first; lo < end; lo += tileRows {
				hi := min(lo+tileRows, end)
				windows := kernel.Dense(room, (hi-lo)*outW, o.depth())
				f.matMul(on.Solo, windows, o.pixels(dy, lo*outW, windows.Rows, group), o.filters(w, group).T(),
					kernel.Epilogue{})
				for image := lo / outH; image*outH < hi; image++ {
					top, bottom := max(lo-image*outH, 0), min(hi-image*outH, outH)
					if inPlace {
						b.data = out[image*size:][:size]
					}
					if top == 0 {
						clear(b.data)
					}
					b.patches(room[(image*outH+top-lo)*outW*o.depth():], top, bottom,
						func(g kernel.Grid, inBand, inMatrix kernel.Strided) { g.Add(inBand, inBand, inMatrix) })
					if b.from = group * b.channels; bottom == outH && !inPlace {
						b.exchange(out[image*size:], func(g kernel.Grid, inImage, inBand kernel.Strided) {
							g.Copy(inImage, inBand)
						})
					}
					if bottom == outH && group == o.Groups-1 {
						g.finish(out, in, image*size, (image+1)*size)
					}
				}
			}
		}
	})
	return nil
}

func (g convInputGrad) Launch(d *Device, out, in []buffer) {
	d.ConvolveInputGrad(g.of.convolution(), out[0], in[0], in[1])
	d.finish(out[0], absent, g.Epilogue, in)
}

func (convInputGrad) mixedOnGPU() {}

func (o Conv) convolution() cuda.Convolution {
	return cuda.Convolution{Window: o.onDevice(), Images: o.N, Out: o.Out, Groups: o.Groups}
}
