package model

import (
	"cmp"
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/op"
)

// Images have the axes [rows, height, width, channels].
const imageAxes = 4

// maxWindow bounds a window's size, stride and padding.
const maxWindow = 1 << 10

// Conv2D is a convolution of images, whose axes are [rows, height, width, channels]. Its parameters are
// PyTorch's: "weight", of shape [Out, channels/Groups, Kernel, Kernel], and "bias".
type Conv2D struct {
	Out, Kernel int
	// Stride and Groups are 1 if they are 0.
	Stride, Padding, Groups int
	NoBias                  bool
}

// Apply implements [Layer].
func (c Conv2D) Apply(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
	w, err := window("Conv2D", x, c.Kernel, cmp.Or(c.Stride, 1), c.Padding)
	groups := cmp.Or(c.Groups, 1)
	if err != nil {
		return nil, err
	} else if c.Out < 1 || groups < 1 || c.Out%groups != 0 || w.C%groups != 0 {
		return nil, fmt.Errorf("Conv2D cannot share %d channels and %d outputs among %d groups", w.C, c.Out, groups)
	}
	channels, outputs, taps := w.C/groups, c.Out/groups, c.Kernel*c.Kernel
	init := Uniform(1 / math.Sqrt(float64(channels*taps)))
	weight := b.param("weight", init, c.Out, channels, c.Kernel, c.Kernel)
	order := op.NewView(0, op.Axis{N: groups, Stride: outputs * channels * taps}, op.Axis{N: taps, Stride: 1},
		op.Axis{N: channels, Stride: taps}, op.Axis{N: outputs, Stride: channels * taps})
	in := gorgonia.Nodes{x, op.Apply(op.Gather(order), []int{op.Size(weight)}, weight)}
	if !c.NoBias {
		in = append(in, b.param("bias", init, c.Out))
	}
	return output(op.Conv{Window: w, Out: c.Out, Groups: groups, Bias: !c.NoBias}, []int{w.N, w.OutH(), w.OutW(), c.Out}, in...)
}

func window(layer string, x *gorgonia.Node, size, stride, padding int) (w op.Window, err error) {
	s := x.Shape()
	switch {
	case len(s) != imageAxes:
		return w, fmt.Errorf("%s needs [rows, height, width, channels]", layer)
	case min(size, stride, padding+1) < 1 || max(size, stride, padding) > maxWindow:
		return w, fmt.Errorf("%s has kernel %d, stride %d and padding %d; the first two must be from 1, and all up to %d", layer, size, stride, padding, maxWindow)
	case size > min(s[1], s[2])+2*padding:
		return w, fmt.Errorf("%s needs at least [rows, %d, %[2]d, channels]", layer, size-2*padding)
	}
	return op.Window{N: s[0], H: s[1], W: s[2], C: s[3], KH: size, KW: size, Stride: stride, Padding: padding}, nil
}

// MaxPool2D takes each channel's largest value in windows of an image. A stride of 0 is the kernel's size.
func MaxPool2D(kernel, stride, padding int) Layer {
	return pool("MaxPool2D", false, kernel, stride, padding)
}

// AvgPool2D is like [MaxPool2D] for the mean, in which padding counts as zeros.
func AvgPool2D(kernel, stride, padding int) Layer {
	return pool("AvgPool2D", true, kernel, stride, padding)
}

func pool(name string, mean bool, size, stride, padding int) Layer {
	return LayerFunc(func(_ *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		w, err := window(name, x, size, cmp.Or(stride, size), padding)
		if err != nil {
			return nil, err
		} else if 2*padding > size {
			return nil, fmt.Errorf("the padding of %s is %d, over half of its kernel of %d", name, padding, size)
		}
		return output(op.Pool{Window: w, Mean: mean}, []int{w.N, w.OutH(), w.OutW(), w.C}, x)
	})
}

// GlobalAvgPool turns images into [rows, channels], with each channel's mean.
func GlobalAvgPool() Layer {
	return LayerFunc(func(_ *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		w, err := window("GlobalAvgPool", x, 1, 1, 0)
		if err != nil {
			return nil, err
		}
		w.KH, w.KW = w.H, w.W
		return op.Apply(op.Pool{Window: w, Mean: true}, []int{w.N, w.C}, x), nil
	})
}
