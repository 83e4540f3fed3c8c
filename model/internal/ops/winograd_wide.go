package ops

import "github.com/gyre/gyre/internal/compute/kernel"

// isWide reports whether the filters' planes are too large to read again for each small block. The threads then work
// on one large block together: they share its stripes for the transforms, and its planes for the products.
func (o winograd) isWide() bool { return o.C*o.Out >= 256*256 }

// wideBlocks visits the blocks in turn, each with the same room for the filters' planes, which it returns.
func (o winograd) wideBlocks(f *Frame, visit func(b *block, filters []float32)) []float32 {
	const tiles = 256
	all, size := o.N*o.down(), kernel.Planes*o.C*o.Out
	blocks := ceilDiv(all, max(tiles/o.across(), 1))
	stripes := ceilDiv(all, blocks)
	room := f.Threads.Floats(size + o.room(stripes) + slack)
	filters := carve(&room, size)
	for index := range ceilDiv(all, stripes) {
		b := o.block(index, stripes, room)
		visit(&b, filters)
	}
	return filters
}

// multiplyPlanes computes C = A·B for each plane.
func multiplyPlanes(f *Frame, c, a, b kernel.Batch, e kernel.Epilogue) {
	f.Threads.Each(kernel.Planes, func(plane int, on *kernel.Thread) {
		of := func(m kernel.Batch) kernel.Matrix {
			m.Data = m.Data[plane*m.Next:]
			return m.Matrix
		}
		if f.Training {
			on.Solo.MatMulFast(of(c), of(a), of(b), e)
		} else {
			on.Solo.MatMul(of(c), of(a), of(b), e)
		}
	})
}

func (o winograd) runWide(f *Frame, y []float32, in []Tensor) {
	o.wideBlocks(f, func(b *block, filters []float32) {
		if b.lo == 0 {
			o.transformFilters(f, filters, in[1].F32())
		}
		f.Threads.Each(b.hi-b.lo, func(i int, on *kernel.Thread) { b.transformInput(in[0].F32(), b.lo+i, on) })
		multiplyPlanes(f, b.out, b.in, o.filterPlanes(filters), kernel.Epilogue{})
		f.Threads.Each(b.hi-b.lo, func(i int, on *kernel.Thread) { b.transformOutput(y, in, b.lo+i, on) })
	})
}

func (o winograd) widePlaneGrads(f *Frame, dy, x []float32) []float32 {
	return o.wideBlocks(f, func(b *block, sums []float32) {
		f.Threads.Each(b.hi-b.lo, func(i int, on *kernel.Thread) {
			b.transformInput(x, b.lo+i, on)
			b.transformGradient(dy, b.lo+i, on)
		})
		b.in.Matrix = b.in.T()
		multiplyPlanes(f, o.filterPlanes(sums), b.in, b.out, kernel.Epilogue{Accumulate: b.lo > 0})
	})
}
