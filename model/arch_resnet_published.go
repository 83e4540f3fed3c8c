package model

import (
	"cmp"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

// bottleneckReduction is how many times narrower a plain bottleneck block is inside.
const bottleneckReduction = 4

// An imageNetResNet is the ResNet for ImageNet of He et al.: a 7×7 stem, max pooling, and stages of residual blocks.
type imageNetResNet struct {
	stem int
	// Each stage has so many blocks, which give so many channels.
	depths, widths []int
	bottleneck     bool
	// groups and widening, unless they are 0, are for the inside of a bottleneck, as in ResNeXt and Wide ResNet.
	groups, widening int
	// strideFirstStage halves the size in the first stage too. strideEarly does so in a bottleneck's first
	// convolution, as version 1 does, and not in its second.
	strideFirstStage, strideEarly bool

	names resNetNames
	// inner is the activation within a block. outer follows the stem and each block.
	inner, outer Layer
	dropout      float64
}

// resNetNames are a library's names for the layers. Those of stages and of a block's convolutions count from 0.
type resNetNames struct {
	stem, shortcut convNames
	stage          func(i int) string
	conv           func(i int) convNames
	head           string
}

// convNames are those of a convolution, and of the BatchNorm after it.
type convNames struct{ conv, norm string }

func (n convNames) layer(conv Conv2D) Layer {
	conv.Padding, conv.NoBias = conv.Kernel/2, true
	return Named("", Sequential(Named(n.conv, conv), Named(n.norm, BatchNorm())))
}

func (r imageNetResNet) build(outputs int, _ []int) Layer {
	layers := []Layer{r.names.stem.layer(Conv2D{Out: r.stem, Kernel: 7, Stride: 2}), r.outer, MaxPool2D(3, 2, 1)}
	for stage, width := range r.widths {
		stride := 2
		if stage == 0 && !r.strideFirstStage {
			stride = 1
		}
		blocks := []Layer{r.block(width, stride)}
		for range r.depths[stage] - 1 {
			blocks = append(blocks, r.block(width, 1))
		}
		layers = append(layers, Named(r.names.stage(stage), Sequential(blocks...)))
	}
	return Sequential(append(layers, GlobalAvgPool(), Dropout(r.dropout), Named(r.names.head, Linear(outputs)))...)
}

func (r imageNetResNet) block(width, stride int) Layer {
	convs := []Conv2D{{Out: width, Kernel: 3, Stride: stride}, {Out: width, Kernel: 3}}
	if r.bottleneck {
		inside := width / bottleneckReduction * cmp.Or(r.widening, 1)
		convs = []Conv2D{
			{Out: inside, Kernel: 1},
			{Out: inside, Kernel: 3, Stride: stride, Groups: r.groups},
			{Out: width, Kernel: 1},
		}
		if r.strideEarly {
			convs[0].Stride, convs[1].Stride = stride, 1
		}
	}
	var layers []Layer
	for i, conv := range convs {
		layers = append(layers, r.names.conv(i).layer(conv), r.inner)
	}
	body := Sequential(layers[:len(layers)-1]...)
	return LayerFunc(func(b *Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		y, err := body.Apply(b, x)
		if err == nil && (stride > 1 || lastWidth(x) != width) {
			x, err = r.names.shortcut.layer(Conv2D{Out: width, Kernel: 1, Stride: stride}).Apply(b, x)
		}
		if err != nil {
			return nil, err
		}
		return r.outer.Apply(b, ops.Call(ops.Add, y, x))
	})
}
