package image

import (
	"math"
	"slices"
	"unsafe"

	"github.com/gyre/gyre/data/internal/format/imagefile"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/compute/rng"
)

// A histogram counts the pixels of each intensity in one channel.
type histogram [256]int64

func addToHistograms(channels []histogram, pixels []byte) {
	for c := range channels {
		for i := c; i < len(pixels); i += len(channels) {
			channels[c][pixels[i]]++
		}
	}
}

func (h *histogram) scaling(normalize string) schema.Scaling {
	switch normalize {
	case "none":
		return schema.Scaling{Scale: 1}
	case "minmax":
		return schema.Scaling{Scale: 255}
	}
	var n, sum int64
	for intensity, pixels := range h {
		n, sum = n+pixels, sum+int64(intensity)*pixels
	}
	mean, squares := float64(sum)/float64(n), 0.0
	for intensity, pixels := range h {
		// The conversion keeps the product from being fused with the sum on some processors.
		d := float64(intensity) - mean
		squares += float64(d * d * float64(pixels))
	}
	return schema.Scaling{Center: mean, Scale: math.Sqrt(squares / float64(n))}
}

// lookupTable returns what each intensity of a channel is encoded as.
func lookupTable(s schema.Scaling) (inputs [256]float32) {
	for intensity := range inputs {
		if s.Scale > 0 {
			inputs[intensity] = float32((float64(intensity) - s.Center) / s.Scale)
		}
	}
	return inputs
}

// layout describes a stored image: its bytes, four to a slot, and then the label's slots. The
// former are only ever copied, so it does no harm that some spell NaN.
type layout struct {
	height, width, channels int
	window                  imagefile.Window
	pillow                  *imagefile.Pillow
}

func newLayout(s *schema.Schema) layout {
	const nearlyBlack = 16
	l := layout{s.Images.Height, s.Images.Width, len(s.Features), s.Images.Window, nil}
	if p := s.Images.Preprocessing; p != nil {
		l.pillow = pillowOf(p)
	} else if l.window.White == 0 && s.Normalize == "standard" && s.Features[0].Center < nearlyBlack {
		l.window = imagefile.AllBits // the model knows such dark images as they are
	}
	return l
}

func (l layout) target() imagefile.Target {
	return imagefile.Target{Height: l.height, Width: l.width, Pillow: l.pillow}
}

func (l layout) inputs() int     { return l.height * l.width * l.channels }
func (l layout) pixelSlots() int { return (l.inputs() + 3) / 4 }

// pixels returns the bytes of a stored row, in the row's own memory.
func (l layout) pixels(stored []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&stored[0])), 4*len(stored))[:l.inputs()]
}

// encoder turns pixels into inputs. It never changes, so goroutines may share it.
type encoder struct {
	layout
	lookup [3][256]float32
	black  []float32 // an image that is all padding
}

func newEncoder(s *schema.Schema) *encoder {
	e := &encoder{layout: newLayout(s)}
	for i, c := range s.Features {
		e.lookup[i] = lookupTable(c.Scaling)
	}
	e.black = make([]float32, e.inputs())
	e.encode(e.black, make([]byte, e.inputs()))
	return e
}

func (e *encoder) batchEncoder(crop int, flip bool) kind.Encoder {
	inputs, slots := e.inputs(), e.pixelSlots()
	return func(x, y, stored []float32, draws rng.Key, first uint64) {
		for i := range y {
			row, image := stored[i*(slots+schema.LabelSlots):], x[i*inputs:][:inputs]
			draw := draws.Sub(first + uint64(i))
			shift := func(axis uint64) int { return int(draw.At(axis)%uint64(2*crop+1)) - crop }
			if e.encodeShifted(image, e.pixels(row), shift(0), shift(1)); flip && draw.At(2)&1 == 1 {
				e.mirror(image)
			}
			y[i] = row[slots+schema.LabelID]
		}
	}
}

// encode takes any run of whole pixels.
func (e *encoder) encode(x []float32, pixels []byte) {
	x, intensities := x[:len(pixels)], &e.lookup
	if e.channels == 1 {
		for i, intensity := range pixels {
			x[i] = intensities[0][intensity]
		}
		return
	}
	for i := 0; i < len(pixels)-2; i += 3 {
		x[i], x[i+1], x[i+2] = intensities[0][pixels[i]], intensities[1][pixels[i+1]], intensities[2][pixels[i+2]]
	}
}

// encodeShifted encodes the window whose corner is at the image's pixel (top, left), which may be
// outside it by less than a side.
func (e *encoder) encodeShifted(x []float32, pixels []byte, top, left int) {
	if top == 0 && left == 0 {
		e.encode(x, pixels)
		return
	}
	copy(x, e.black)
	from, to := max(-left, 0), min(e.width-left, e.width)
	for y := max(-top, 0); y < min(e.height-top, e.height); y++ {
		e.encode(x[(y*e.width+from)*e.channels:],
			pixels[((y+top)*e.width+from+left)*e.channels:][:(to-from)*e.channels])
	}
}

func (e *encoder) mirror(x []float32) {
	for line := range slices.Chunk(x, e.width*e.channels) {
		// Reversing a line also reverses each pixel's channels, which are then put back.
		slices.Reverse(line)
		for i := 0; e.channels == 3 && i < len(line)-2; i += 3 {
			line[i], line[i+2] = line[i+2], line[i]
		}
	}
}
