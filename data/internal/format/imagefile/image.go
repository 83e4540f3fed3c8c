// Package imagefile reads PNG, JPEG, IDX and CIFAR-10 files, and brings their images to one size. The
// pixels do not depend on the processor. Its errors leave out the file's name, which the caller adds.
package imagefile

import "fmt"

// These bound an image as its file has it.
const maxSide, maxPixels = 1 << 15, 1 << 26

// Image holds pixels row by row, each as one grey byte, or as red, green and blue. Its methods leave
// it as it is, though what they return may share its memory.
type Image struct {
	Height, Width, Channels int
	Pix                     []byte
	// Levels are those that [Decode] found in a file of 16 bits.
	Levels Levels
}

func newImage(height, width, channels int) Image {
	return Image{Height: height, Width: width, Channels: channels, Pix: make([]byte, height*width*channels)}
}

func checkSize(height, width int) error {
	if min(height, width) < 1 || max(height, width) > maxSide || height*width > maxPixels {
		return fmt.Errorf("the image is %d pixels high and %d wide; a side may have 1 to %d, and the whole up to %d",
			height, width, maxSide, maxPixels)
	}
	return nil
}

// Grey reports whether no pixel has a colour.
func (m Image) Grey() bool {
	for p := m.Pix; m.Channels == 3 && len(p) >= 3; p = p[3:] {
		if p[0] != p[1] || p[0] != p[2] {
			return false
		}
	}
	return true
}

// WithChannels returns the image with 1 or 3 channels. Colour becomes grey by the weights of BT.601.
func (m Image) WithChannels(channels int) Image {
	if channels == m.Channels {
		return m
	}
	out := newImage(m.Height, m.Width, channels)
	for i := range m.Height * m.Width {
		if channels == 3 {
			out.Pix[3*i], out.Pix[3*i+1], out.Pix[3*i+2] = m.Pix[i], m.Pix[i], m.Pix[i]
		} else {
			p := m.Pix[3*i:]
			out.Pix[i] = byte((19595*int(p[0]) + 38470*int(p[1]) + 7471*int(p[2]) + 1<<15) >> 16)
		}
	}
	return out
}
