package cuda

import "github.com/gyre/gyre/internal/compute/dtype"

// A Convolution is of some images, and gives Out channels. Its filters are float32, as
// [Groups, KernelHeight, KernelWidth, Channels/Groups, Out/Groups].
type Convolution struct {
	Window
	Images, Out, Groups int
}

// inputs and pixels are an image's values, and the windows on it.
func (c Convolution) inputs() int { return int(c.Height) * int(c.Width) * int(c.Channels) }
func (c Convolution) pixels() int { return int(c.OutHeight) * int(c.OutWidth) }

// depth is the number of values in a group's window, and cols that of its results.
func (c Convolution) depth() int { return int(c.KernelHeight*c.KernelWidth*c.Channels) / c.Groups }
func (c Convolution) cols() int  { return c.Out / c.Groups }

// Convolve sets y to the convolution of x.
func (q *Stream) Convolve(c Convolution, y, x, filters Tensor) {
	defer q.Return(q.Borrowed())
	if q.convolveByLibrary(c, forward, y, x, filters) {
		return
	}
	right := Dense(q.Converted(filters, q.Precision.Operands()), c.depth(), c.cols(), false)
	q.eachChunk(c, q.Precision.Storage(), x, y, func(k chunk) {
		q.Unfold(k.windows.Data.Len, k.windows.Data, k.images, c.Window, c.Groups)
		q.Multiply(Product{Batch: c.Groups, M: k.pixels, N: c.cols(), K: c.depth()}, k.results, k.windows, right)
	})
}

// ConvolveInputGrad gives the gradient of a convolution's images.
func (q *Stream) ConvolveInputGrad(c Convolution, dx, dy, filters Tensor) {
	defer q.Return(q.Borrowed())
	if q.convolveByLibrary(c, backwardData, dx, filters, dy) {
		return
	}
	right := Dense(q.Converted(filters, q.Precision.Operands()), c.depth(), c.cols(), false).T()
	q.eachChunk(c, dtype.Float32, dx, dy, func(k chunk) {
		q.Multiply(Product{Batch: c.Groups, M: k.pixels, N: c.depth(), K: c.cols()}, k.windows, k.results, right)
		q.Fold(k.images.Len, k.images, k.windows.Data, c.Window, c.Groups, k.windows.Next)
	})
}

// ConvolveFilterGrad gives the gradient of a convolution's filters.
func (q *Stream) ConvolveFilterGrad(c Convolution, dFilters, dy, x Tensor) {
	defer q.Return(q.Borrowed())
	if q.convolveByLibrary(c, backwardFilter, dFilters, x, dy) {
		return
	}
	q.eachChunk(c, q.Precision.Storage(), x, dy, func(k chunk) {
		q.Unfold(k.windows.Data.Len, k.windows.Data, k.images, c.Window, c.Groups)
		q.Multiply(Product{Batch: c.Groups, M: c.depth(), N: c.cols(), K: k.pixels, Accumulate: !k.first},
			Dense(dFilters, c.depth(), c.cols(), false), k.windows.T(), k.results)
	})
}

// WindowValues bounds im2col's copy of a convolution's windows, unless one image has more. Tests lower it.
var WindowValues = 1 << 26

// A chunk is some images of a convolution, as matrices with one for each group.
type chunk struct {
	images           Tensor
	windows, results Matrix
	pixels           int
	first            bool
}

// eachChunk visits a convolution's images and results, or their gradients, with room for their windows in a type.
func (q *Stream) eachChunk(c Convolution, t dtype.Type, images, results Tensor, visit func(chunk)) {
	each := c.pixels() * c.depth() * c.Groups
	most := min(max(WindowValues/each, 1), c.Images)
	room := q.Borrow(t, most*each)
	for lo := 0; lo < c.Images; lo += most {
		n := min(most, c.Images-lo)
		visit(chunk{
			images.Slice(
				lo*c.inputs(),
				(lo+n)*c.inputs(),
			),
			Dense(room.Slice(0, n*each), n*c.pixels(), c.depth(), false),
			Matrix{Data: results.From(lo * c.pixels() * c.Out), Stride: c.Out, Next: c.cols()},
			n * c.pixels(),
			lo == 0,
		})
	}
}

// convolveByLibrary has cuDNN compute out from a and b, unless it cannot. Of the three, the filters or their gradient
// are transposed on the way, since cuDNN has them as [Out, KernelHeight, KernelWidth, Channels/Groups].
func (q *Stream) convolveByLibrary(c Convolution, d direction, out, a, b Tensor) bool {
	plan := q.dnnPlan(dnnKey{c, d, q.Precision})
	if plan == nil {
		return false
	}
	t := q.Precision.Storage()
	transpose := func(to, from Tensor, rows, cols int) Tensor {
		q.Gather(to.Len, to, from, 0, View{
			3, [8]int32{int32(c.Groups), int32(cols), int32(rows)}, [8]int32{int32(rows * cols), 1, int32(cols)},
		})
		return to
	}
	if filters := [...]*Tensor{forward: &b, backwardData: &a, backwardFilter: nil}[d]; filters != nil {
		*filters = transpose(q.Borrow(t, filters.Len), *filters, c.depth(), c.cols())
	}
	operand := func(x Tensor) Tensor {
		if !areAligned(t, x) {
			aligned := q.Borrow(t, x.Len)
			q.Write(aligned, x)
			return aligned
		}
		return x
	}
	target := out
	if d == backwardFilter || !areAligned(t, out) {
		target = q.Borrow(t, out.Len)
	}
	if q.runDNN(plan, target, operand(a), operand(b)); d == backwardFilter {
		transpose(out, target, c.cols(), c.depth())
	} else {
		q.Write(out, target)
	}
	return true
}
