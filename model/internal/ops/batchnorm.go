package ops

import (
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/compute/kernel"
)

// Epsilon is added to a variance, as PyTorch does.
const Epsilon = 1e-5

// Channels describes the values of a graph for Rows rows, of which the last axis has C. With Shared, a
// batch is that of all ranks, as in SyncBatchNorm.
type Channels struct {
	Rows, C int
	Shared  bool
}

// share is how much each of the graph's rows counts: less than 1 if they are copies of fewer.
func (c Channels) share(f *Frame) float64 { return float64(f.Rows) / float64(c.Rows) }

// period is the length of a line: so many pixels that even few channels fill the vector registers.
func (c Channels) period() int { return c.C * ceilDiv(256, c.C) }

// channelRoom is the memory that these operations reuse from step to step.
type channelRoom struct {
	lines [3][]float32
	sums  []float64
}

// zeros returns n of them, which are the caller's until its Run returns.
func (r *channelRoom) zeros(n int) []float64 {
	r.sums = append(r.sums[:0], make([]float64, n)...)
	return r.sums
}

// spread fills one of the frame's lines with a value for each channel.
func (c Channels) spread(f *Frame, slot int, value func(channel int) float64) kernel.Strided {
	room := &taskOf[channelRoom](f).lines[slot]
	if len(*room) < c.period() {
		*room = kernel.Floats(c.period())
	}
	line := (*room)[:c.period()]
	for i := range c.C {
		line[i] = float32(value(i))
	}
	for n := c.C; n < len(line); n *= 2 {
		copy(line[n:], line[:n])
	}
	return single(line)
}

func (c Channels) runs(size int) int { return ceilDiv(size, c.run()) }

// run is long enough for the processor's prefetcher to follow each of the tensors in turn.
func (c Channels) run() int { return c.period() * ceilDiv(8*runValues, c.period()) }

// lines are some lines of a run, from a place on.
type lines struct {
	kernel.Grid
	from int
}

func (l lines) of(run []float32) kernel.Strided { return strided(run[l.from:], l.Cols) }

// lines visits a run of size values, as whole lines and then a short one.
func (c Channels) lines(size int, visit func(lines)) {
	period := c.period()
	visit(lines{kernel.Grid{Rows: size / period, Cols: period}, 0})
	if rest := size % period; rest > 0 {
		visit(lines{kernel.Grid{Rows: 1, Cols: rest}, size - rest})
	}
}

// start returns where one of the runs of size values starts, and buffers of its length for tensors in bf16.
func (c Channels) start(run, size int, on *kernel.Thread) (lo int, buffers [2][]float32) {
	lo, room := run*c.run(), on.Floats(len(buffers)*c.run()+slack)
	for i := range buffers {
		buffers[i] = carve(&room, min(c.run(), size-lo))
	}
	return lo, buffers
}

// twoSums returns two sums for each channel, the first ones first, and a place more. add is given the same run of each
// tensor, of which there are up to two.
func (c Channels) twoSums(
	f *Frame, of []Tensor, add func(l lines, first, second kernel.Strided, runs [2][]float32),
) []float64 {
	period, size := c.period(), of[0].Len
	lanes := f.total(2*period, c.runs(size), size, func(sum []float32, run int, on *kernel.Thread) {
		lo, runs := c.start(run, size, on)
		for i, t := range of {
			runs[i] = t.Read(lo, runs[i])
		}
		c.lines(len(runs[0]), func(l lines) { add(l, single(sum), single(sum[period:]), runs) })
	})
	sums := taskOf[channelRoom](f).zeros(2*c.C + 1)
	for at := 0; at < len(lanes); at += c.C {
		to := sums[at/period*c.C:][:c.C]
		for i, v := range lanes[at:][:c.C] {
			to[i] += float64(v)
		}
	}
	return sums
}

func (c Channels) sumOverRanks(f *Frame, sums []float64) error {
	if !c.Shared || f.Sum == nil {
		return nil
	}
	return f.Sum(sums)
}

// BatchMoments gives each channel's mean, then each one's variance, then each one's unbiased
// variance, and last the number of values in each. One value has no unbiased variance, so the second
// input, the running one, then stands in.
type BatchMoments struct{ Channels }

// Shape implements Shaped.
func (o BatchMoments) Shape(_ [][]int) []int { return []int{3*o.C + 1} }

func (BatchMoments) exact() {}

// ReadsBF16 implements Mixed.
func (BatchMoments) ReadsBF16(input int) bool { return input == 0 }

// WritesBF16 implements Mixed.
func (BatchMoments) WritesBF16(int) bool { return false }

// Run implements Op.
func (o BatchMoments) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	// Squares of distances from the first pixel lose fewer digits than squares of the values.
	c := o.C
	pixel := in[0].Read(0, f.Threads.Floats(c))
	center := o.spread(f, 0, func(i int) float64 { return float64(pixel[i]) })
	sums := o.twoSums(f, in[:1], func(l lines, first, second kernel.Strided, runs [2][]float32) {
		l.Moments(first, second, l.of(runs[0]), center)
	})
	n, share := float64(in[0].Len/c), o.share(f)
	for i, k := range center.Data[:c] {
		k := float64(k)
		sums[i], sums[c+i] = share*(sums[i]+n*k), share*(sums[c+i]+k*(2*sums[i]+n*k))
	}
	sums[2*c] = share * n
	if err := o.sumOverRanks(f, sums); err != nil {
		return err
	}
	n = max(sums[2*c], 1)
	for i := range c {
		mean := sums[i] / n
		variance := max(sums[c+i]/n-mean*mean, 0)
		out[i], out[c+i], out[2*c+i] = float32(mean), float32(variance), in[1].F32()[i]
		if n > 1 {
			out[2*c+i] = float32(variance * n / (n - 1))
		}
	}
	out[3*c] = float32(n)
	return nil
}

// Launch implements Launcher.
func (o BatchMoments) Launch(d *Device, out, in []buffer) {
	x, centre := in[0], in[0].Slice(0, o.C)
	sums := d.twoSums(cuda.Columns{A: x, CentreA: centre, B: x, CentreB: centre}, o.C)
	if d.Uncentre(o.C, sums, centre, x.Len/o.C, o.Rows, d.Pass); o.Shared {
		d.Sum(sums)
	}
	d.BatchMoments(o.C, out[0], sums, in[1])
}

// BatchNorm standardizes each channel, and scales and shifts it. Its inputs are the values, the scale,
// the shift, the mean and the variance. If those two are the batch's own, their count follows.
type BatchNorm struct {
	Channels
	Epilogue
}

func inverseDeviation(variance float32) float64 { return 1 / math.Sqrt(float64(variance)+Epsilon) }

// Shape implements Shaped.
func (BatchNorm) Shape(in [][]int) []int { return in[0] }

// Run implements Op.
func (o BatchNorm) Run(f *Frame, results, in []Tensor) error {
	gamma, beta, mean, variance := in[1].F32(), in[2].F32(), in[3].F32(), in[4].F32()
	scale := o.spread(f, 0, func(i int) float64 { return float64(gamma[i]) * inverseDeviation(variance[i]) })
	shift := o.spread(f, 1, func(i int) float64 { return float64(beta[i]) - float64(mean[i])*float64(scale.Data[i]) })
	f.Threads.Each(o.runs(in[0].Len), func(run int, on *kernel.Thread) {
		lo, buffers := o.start(run, in[0].Len, on)
		x, out := in[0].Read(lo, buffers[0]), results[0].Target(lo, buffers[1])
		o.lines(len(x), func(l lines) { l.MulAdd(l.of(out), l.of(x), scale, shift) })
		o.finishRun(out, in, lo, buffers[0])
		results[0].Write(lo, out)
	})
	return nil
}

// ReadsBF16 implements Mixed. After the variance come the count, which is never rounded, and the epilogue's.
func (BatchNorm) ReadsBF16(input int) bool { return input == 0 || input > 4 }

// WritesBF16 implements Mixed.
func (BatchNorm) WritesBF16(int) bool { return true }

// Launch implements Launcher.
func (o BatchNorm) Launch(d *Device, out, in []buffer) {
	addend, mask := o.onGPU(in)
	d.BatchNorm(out[0].Len, out[0], in[0], in[1], in[2], in[3], in[4], o.C, addend, o.ReLU, mask)
}

// Fuse implements Fusable.
func (o BatchNorm) Fuse(next Elementwise) (Op, bool) {
	ok := o.take(next)
	return o, ok
}

// Reaches implements Partial.
func (BatchNorm) Reaches(input int) bool { return input < 3 }

// Grad implements Differentiable.
func (o BatchNorm) Grad(in gorgonia.Nodes, _, dy *gorgonia.Node) gorgonia.Nodes {
	sums := Apply(batchNormSums{o.Channels}, tensor.Shape{2 * o.C}, dy, in[0], in[3], in[4])
	grads := make(gorgonia.Nodes, len(in))
	grads[0] = Apply(batchNormGrad{o.Channels}, in[0].Shape(),
		append(gorgonia.Nodes{dy, sums, in[0], in[1]}, in[3:]...)...)
	grads[1], grads[2] = Part(sums, o.C, o.C), Part(sums, 0, o.C)
	return grads
}

// batchNormSums gives this rank's gradient of the shift, and then of the scale.
type batchNormSums struct{ of Channels }

func (s batchNormSums) Run(f *Frame, results, in []Tensor) error {
	out := results[0].F32()
	o, mean, variance := s.of, in[2].F32(), in[3].F32()
	center := o.spread(f, 0, func(i int) float64 { return float64(mean[i]) })
	sums := o.twoSums(f, in[:2], func(l lines, first, second kernel.Strided, runs [2][]float32) {
		l.CrossMoments(first, second, l.of(runs[0]), l.of(runs[1]), center)
	})
	for i := range o.C {
		out[i], out[o.C+i] = float32(sums[i]), float32(sums[o.C+i]*inverseDeviation(variance[i]))
	}
	return nil
}

func (batchNormSums) ReadsBF16(input int) bool { return input < 2 }

func (batchNormSums) WritesBF16(int) bool { return false }

func (s batchNormSums) Launch(d *Device, out, in []buffer) {
	d.BatchNormSums(s.of.C, out[0], d.twoSums(cuda.Columns{A: in[0], B: in[1], CentreB: in[2]}, s.of.C), in[3])
}

type batchNormGrad struct{ Channels }

func (o batchNormGrad) Run(f *Frame, results, in []Tensor) error {
	gamma, mean, variance := in[3].F32(), in[4].F32(), in[5].F32()
	// means stay zero if the statistics did not come from the batch.
	means := taskOf[channelRoom](f).zeros(2 * o.C)
	if len(in) > 6 {
		for i, v := range in[1].F32() {
			means[i] = float64(v)
		}
		if err := o.sumOverRanks(f, means); err != nil {
			return err
		}
		for i := range means {
			means[i] *= o.share(f) / float64(in[6].F32()[0])
		}
	}
	ofDy := o.spread(f, 0, func(i int) float64 { return float64(gamma[i]) * inverseDeviation(variance[i]) })
	ofX := o.spread(f, 1, func(i int) float64 {
		return -float64(ofDy.Data[i]) * means[o.C+i] * inverseDeviation(variance[i])
	})
	constant := o.spread(f, 2, func(i int) float64 {
		return -float64(ofDy.Data[i])*means[i] - float64(ofX.Data[i])*float64(mean[i])
	})
	f.Threads.Each(o.runs(in[0].Len), func(run int, on *kernel.Thread) {
		lo, buffers := o.start(run, in[0].Len, on)
		dy, x, out := in[0].Read(lo, buffers[0]), in[2].Read(lo, buffers[1]), results[0].Target(lo, buffers[1])
		o.lines(len(x), func(l lines) {
			l.MulAdd(l.of(out), l.of(x), ofX, constant)
			l.MulAdd(l.of(out), l.of(dy), ofDy, l.of(out))
		})
		results[0].Write(lo, out)
	})
	return nil
}

func (batchNormGrad) ReadsBF16(input int) bool { return input == 0 || input == 2 }

func (batchNormGrad) WritesBF16(int) bool { return true }

func (o batchNormGrad) Launch(d *Device, out, in []buffer) {
	var sums cuda.Span[float64]
	if len(in) > 6 {
		sums = cuda.Borrow[float64](d.Stream, 2*o.C)
		if d.Widen(sums.Len, sums, in[1]); o.Shared {
			d.Sum(sums)
		}
	}
	slopes := d.borrow(3 * o.C)
	d.BatchNormSlopes(o.C, slopes, in[3], in[5], sums, optional(in, 6, len(in) > 6), o.Rows, d.Pass)
	d.BatchNormGrad(out[0].Len, out[0], in[0], in[2], in[4], slopes, o.C)
}
