package ops

import "github.com/gyre/gyre/internal/compute/kernel"

// winograd is a 3×3 [Conv] by Winograd's minimal filtering F(4×4, 3×3). It goes a block of stripes at a time, each a
// row of tiles in one image. A block's planes stay in the cache from the input's transform, through the products, to
// the output's transform.
//
// The transforms magnify rounding, so this is always in float32.
type winograd struct{ Conv }

// usesWinograd reports whether there is enough work in each tile for the transforms to pay. That must not depend on the
// number of images, since an image's result must not.
func (o Conv) usesWinograd() bool {
	return o.KH == 3 && o.KW == 3 && o.Stride == 1 && o.Groups == 1 && o.Padding < 3 &&
		min(o.OutH(), o.OutW()) >= 3 && min(o.C, o.Out) >= 8
}

// down is the number of stripes in an image, and across the number of tiles in a stripe.
func (o winograd) down() int   { return ceilDiv(o.OutH(), kernel.TileSide) }
func (o winograd) across() int { return ceilDiv(o.OutW(), kernel.TileSide) }

// The tiles in a block: enough to pay for reading the filters, or for reading and writing their gradient.
const outputTiles, gradientTiles = 24, 48

func (o winograd) blockStripes(tiles int) int {
	if o.Out > 64 { // the product copies such filters for each block
		tiles = 96
	}
	return max(tiles/o.across(), 1)
}

// A block is some stripes, counted over all images, with their planes of the input and of the output or its gradient.
type block struct {
	winograd
	lo, hi  int
	in, out kernel.Batch
}

// plane returns the room for one plane of so many stripes. An odd number of cache lines spreads the planes over the
// cache's sets.
func (o winograd) plane(stripes, channels int) int {
	return (ceilDiv(stripes*o.across()*channels, 16) | 1) * 16
}

// room returns the number of values in a block of so many stripes.
func (o winograd) room(stripes int) int {
	return kernel.Planes * (o.plane(stripes, o.C) + o.plane(stripes, o.Out))
}

// block returns one whose planes are in room.
func (o winograd) block(index, stripes int, room []float32) block {
	b := block{winograd: o, lo: index * stripes, hi: min((index+1)*stripes, o.N*o.down())}
	batch := func(channels int) kernel.Batch {
		next := o.plane(b.hi-b.lo, channels)
		data := carve(&room, kernel.Planes*next)
		return kernel.Batch{Matrix: kernel.Dense(data, (b.hi-b.lo)*o.across(), channels), Next: next}
	}
	b.in, b.out = batch(o.C), batch(o.Out)
	return b
}

func (b *block) transformInput(x []float32, i int, on *kernel.Thread) {
	on.WinogradInput(b.planes(&b.in, i), b.stripe(x, i, b.H, b.W, b.C, b.Padding))
}

func (b *block) transformGradient(dy []float32, i int, on *kernel.Thread) {
	on.WinogradGradient(b.planes(&b.out, i), b.stripe(dy, i, b.OutH(), b.OutW(), b.Out, 0))
}

// transformOutput also adds the bias, and applies the epilogue.
func (b *block) transformOutput(y []float32, in []Tensor, i int, on *kernel.Thread) {
	on.WinogradOutput(b.stripe(y, i, b.OutH(), b.OutW(), b.Out, 0), b.planes(&b.out, i))
	from, to := b.outputs(i, i+1)
	if rows := strided(y[from:], b.Out); b.Bias {
		kernel.Grid{Rows: (to - from) / b.Out, Cols: b.Out}.Add(rows, rows, single(in[2].F32()))
	}
	b.finish(y, in, from, to)
}

func (b *block) planes(of *kernel.Batch, stripe int) kernel.Transformed {
	return kernel.Transformed{Data: of.Data[(stripe-b.lo)*b.across()*of.Stride:], Plane: of.Next, Tile: of.Stride}
}

func (o *winograd) stripe(images []float32, i, h, w, c, padding int) kernel.Stripe {
	down := o.down()
	return kernel.Stripe{
		Image: images[i/down*h*w*c:], H: h, W: w, C: c, Top: i%down*kernel.TileSide - padding, Left: -padding,
		Tiles: o.across(),
	}
}

// start returns where a stripe begins in images of h rows, each of so many values. After the last, that is the end.
func (o *winograd) start(stripe, h, width int) int {
	down := o.down()
	stripe = min(stripe, o.N*down)
	return (stripe/down*h + min(stripe%down*kernel.TileSide, h)) * width
}

// nextInput returns about the part of x that the next block is the first to read.
func (b *block) nextInput(x []float32) []float32 {
	width := b.W * b.C
	return x[b.start(b.hi, b.H, width):min(b.start(2*b.hi-b.lo, b.H, width)+width, len(x))]
}

// outputs returns the part of an output, or of a tensor with its shape, that some stripes cover.
func (o *winograd) outputs(lo, hi int) (from, to int) {
	h, width := o.OutH(), o.OutW()*o.Out
	return o.start(lo, h, width), o.start(hi, h, width)
}

func (o winograd) filterPlanes(data []float32) kernel.Batch {
	return kernel.Batch{Matrix: kernel.Dense(data, o.C, o.Out), Next: o.C * o.Out}
}

func (o winograd) Run(f *Frame, out, in []Tensor) error {
	if o.isWide() {
		o.runWide(f, out[0].F32(), in)
		return nil
	}
	x, y, stripes := in[0].F32(), out[0].F32(), o.blockStripes(outputTiles)
	filters := o.transformFilters(f, f.Threads.Floats(kernel.Planes*o.C*o.Out), in[1].F32())
	f.Threads.Each(ceilDiv(o.N*o.down(), stripes), func(index int, on *kernel.Thread) {
		b := o.block(index, stripes, on.Floats(o.room(stripes)))
		for i := b.lo; i < b.hi; i++ {
			b.transformInput(x, i, on)
		}
		from, to := o.outputs(b.lo, b.hi)
		addend, mask := o.operands(in, from, to)
		on.MatMuls(kernel.Planes, b.out, b.in, filters, false, b.nextInput(x), y[from:to], addend, mask)
		for i := b.lo; i < b.hi; i++ {
			b.transformOutput(y, in, i, on)
		}
	})
	return nil
}

func (o winograd) transformFilters(f *Frame, planes, w []float32) kernel.Batch {
	f.Threads.MatMul(kernel.Dense(planes, kernel.Planes, o.C*o.Out), kernel.WinogradFilters,
		kernel.Dense(w, o.KH*o.KW, o.C*o.Out), kernel.Epilogue{})
	return o.filterPlanes(planes)
}

// filterGrad takes the same steps backwards.
func (o winograd) filterGrad(f *Frame, out, dy, x []float32) {
	sum := o.planeGrads
	if o.isWide() {
		sum = o.widePlaneGrads
	}
	f.Threads.MatMul(kernel.Dense(out, o.KH*o.KW, o.C*o.Out), kernel.WinogradFilters.T(),
		kernel.Dense(sum(f, dy, x), kernel.Planes, o.C*o.Out), kernel.Epilogue{})
}

// planeGrads returns the gradient of the filters' planes, in the threads' scratch memory.
func (o winograd) planeGrads(f *Frame, dy, x []float32) []float32 {
	stripes := o.blockStripes(gradientTiles)
	blocks, cost := ceilDiv(o.N*o.down(), stripes), len(dy)/64*o.depth()
	return f.total(kernel.Planes*o.C*o.Out, blocks, cost, func(sum []float32, index int, on *kernel.Thread) {
		b := o.block(index, stripes, on.Floats(o.room(stripes)))
		for i := b.lo; i < b.hi; i++ {
			b.transformInput(x, i, on)
			b.transformGradient(dy, i, on)
		}
		from, to := o.outputs(b.hi, b.hi+stripes)
		b.in.Matrix = b.in.T()
		on.MatMuls(kernel.Planes, o.filterPlanes(sum), b.in, b.out, true, b.nextInput(x), dy[from:to])
	})
}
