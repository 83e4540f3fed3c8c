package ops

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/kernel"
)

// Pool takes the largest value of each channel in a window or, with Mean, their mean, in which padding
// counts as zeros. Every window must hold a pixel.
type Pool struct {
	Window
	Mean bool
}

func fill(x []float32, v float32) {
	x[0] = v
	for n := 1; n < len(x); n *= 2 {
		copy(x[n:], x[:n])
	}
}

// Shape implements Shaped.
func (o Pool) Shape(_ [][]int) []int { return []int{o.N, o.OutH(), o.OutW(), o.C} }

// Run implements Op.
func (o Pool) Run(f *Frame, results, in []Tensor) error {
	out, x := results[0].F32(), in[0].F32()
	if o.Mean {
		o.average(f, out, false, Epilogue{}, in)
		return nil
	}
	slideOf(f, o.Window, false).each(f, out, x, Epilogue{}, nil, func(s stretch, on *kernel.Thread) {
		s.Max(on, s.results(out), single(on.Floats(o.C)), s.source(x), s.taps, float32(math.Inf(-1)))
	})
	return nil
}

// average computes the means or, backwards, their gradient. It is a depthwise convolution whose weights are all alike.
func (o Pool) average(f *Frame, out []float32, backwards bool, e Epilogue, in []Tensor) {
	room := f.Threads.Floats(2*o.C + slack)
	weights, zeros, from := carve(&room, o.C), carve(&room, o.C), in[0].F32()
	fill(weights, 1/float32(o.KH*o.KW))
	clear(zeros)
	slideOf(f, o.Window, backwards).each(f, out, from, e, in, func(s stretch, on *kernel.Thread) {
		s.Dot(on, s.results(out), single(zeros), s.source(from), kernel.Tapped{Data: weights})
	})
}

// Launch implements Launcher.
func (o Pool) Launch(d *Device, out, in []buffer) {
	d.Pool(out[0].Len, out[0], in[0], o.onDevice(), o.Mean)
}

func (Pool) mixedOnGPU() {}

func (Pool) exact() {}

// Grad implements Differentiable.
func (o Pool) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	if o.Mean {
		return gorgonia.Nodes{Apply(poolGrad{of: o}, in[0].Shape(), dy)}
	}
	return gorgonia.Nodes{Apply(poolGrad{of: o}, in[0].Shape(), dy, in[0], out)}
}

// poolGrad gives a largest value's gradient to the first place that has it, as PyTorch does. It finds that place again.
type poolGrad struct {
	of Pool
	Epilogue
}

func (p poolGrad) Fuse(next Elementwise) (Op, bool) {
	ok := p.take(next)
	return p, ok
}

func (p poolGrad) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	if p.of.Mean {
		p.of.average(f, out, true, p.Epilogue, in)
		return nil
	}
	room := f.Threads.Floats(2*in[0].Len + slack)
	top, argmax := carve(&room, in[0].Len), carve(&room, in[0].Len)
	ArgmaxPool{Window: p.of.Window}.pool(f, top, argmax, in[1].F32())
	argmaxPoolGrad{p.of.Window, p.Epilogue}.route(f, out, argmax, in)
	return nil
}

func (p poolGrad) Launch(d *Device, out, in []buffer) {
	d.PoolGrad(out[0].Len, out[0], in[0], optional(in, 1, !p.of.Mean), optional(in, 2, !p.of.Mean), p.of.onDevice())
	d.finish(out[0], absent, p.Epilogue, in)
}

func (poolGrad) mixedOnGPU() {}

// ArgmaxPool is a max [Pool] whose second result says which place of each window was largest, so that its gradient does
// not need the input. With ReLU it is that of the input's ReLU. It has no GPU kernel.
type ArgmaxPool struct {
	Window
	ReLU bool
}

// Results implements Typed. A place's number is a float32, as the kernels compare it.
func (ArgmaxPool) Results(size int) []Result { return []Result{{Float32, size}, {Float32, size}} }

// Run implements Op.
func (o ArgmaxPool) Run(f *Frame, results, in []Tensor) error {
	o.pool(f, results[0].F32(), results[1].F32(), in[0].F32())
	return nil
}

func (o ArgmaxPool) pool(f *Frame, out, argmax, x []float32) {
	floor := float32(math.Inf(-1))
	if o.ReLU { // a window with nothing above zero then has no argmax, and passes no gradient
		floor = 0
	}
	slideOf(f, o.Window, false).each(f, out, x, Epilogue{}, nil, func(s stretch, on *kernel.Thread) {
		s.Max(on, s.results(out), s.results(argmax), s.source(x), s.taps, floor)
	})
}

// Grad implements Differentiable.
func (o ArgmaxPool) Grad(in gorgonia.Nodes, out, dy *gorgonia.Node) gorgonia.Nodes {
	return gorgonia.Nodes{Apply(argmaxPoolGrad{of: o.Window}, in[0].Shape(), dy, OutputOf(out, 1))}
}

type argmaxPoolGrad struct {
	of Window
	Epilogue
}

func (p argmaxPoolGrad) Fuse(next Elementwise) (Op, bool) {
	ok := p.take(next)
	return p, ok
}

func (p argmaxPoolGrad) Run(f *Frame, results, in []Tensor) error {
	p.route(f, results[0].F32(), in[1].F32(), in)
	return nil
}

// route goes forwards, and an image at a time, since windows may overlap.
func (p argmaxPoolGrad) route(f *Frame, out, argmax []float32, in []Tensor) {
	dy, s, size := in[0].F32(), slideOf(f, p.of, false), p.of.H*p.of.W*p.of.C
	f.Threads.Each(s.N, func(image int, on *kernel.Thread) {
		cleared := image * size
		for row := image * s.h; row < (image+1)*s.h; row++ {
			end := s.sourceEnd(row)
			on.Prefetch(s.nextSource(out, row))
			clear(out[cleared:end])
			cleared = end
			s.row(row, func(part stretch) {
				part.Route(on, part.source(out), part.results(dy), part.results(argmax), part.taps)
			})
		}
		clear(out[cleared : (image+1)*size])
		p.finish(out, in, image*size, (image+1)*size)
	})
}
