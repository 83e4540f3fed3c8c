package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
)

const pngMagic, jpegMagic = "\x89PNG", "\xff\xd8"

// IsEncoded reports whether a file starts as a PNG or a JPEG does.
func IsEncoded(start []byte) bool {
	return bytes.HasPrefix(start, []byte(pngMagic)) || bytes.HasPrefix(start, []byte(jpegMagic))
}

// Size returns the size of a PNG or a JPEG as it is shown, and refuses one past the limits. It decodes
// no pixel.
func Size(encoded []byte) (height, width int, err error) {
	if !IsEncoded(encoded) {
		return 0, 0, errors.New("the image is neither PNG nor JPEG")
	}
	read := jpeg.DecodeConfig
	if encoded[0] == pngMagic[0] {
		read = png.DecodeConfig
	}
	config, err := read(bytes.NewReader(encoded))
	if err != nil {
		return 0, 0, errDecode(err)
	}
	height, width = orientationOf(encoded).size(config.Height, config.Width)
	return height, width, checkSize(height, width)
}

// Decode returns a PNG or a JPEG upright, over white, and stretched to a size.
func Decode(encoded []byte, height, width int) (Image, error) {
	if _, _, err := Size(encoded); err != nil {
		return Image{}, err
	}
	read := jpeg.Decode
	if encoded[0] == pngMagic[0] {
		read = png.Decode
	}
	decoded, err := read(bytes.NewReader(encoded))
	if err != nil {
		return Image{}, errDecode(err)
	}
	o := orientationOf(encoded)
	// Turning comes last, when there are usually far fewer pixels.
	return o.apply(flatten(decoded).Resize(o.size(height, width))), nil
}

func errDecode(err error) error {
	return fmt.Errorf("the image is damaged, cut short or of an unsupported kind: %w", err)
}

// flatten takes what the standard decoders return, which starts at (0, 0).
func flatten(decoded image.Image) Image {
	size := decoded.Bounds().Size()
	if grey, ok := decoded.(*image.Gray); ok {
		m := newImage(size.Y, size.X, 1)
		for y := range size.Y {
			copy(m.Pix[y*size.X:][:size.X], grey.Pix[y*grey.Stride:])
		}
		return m
	}
	m := newImage(size.Y, size.X, 3)
	photo, _ := decoded.(*image.YCbCr) // the commonest, and so worth its own path
	other := decoded.(image.RGBA64Image)
	for y := range size.Y {
		for x := range size.X {
			p := m.Pix[3*(y*size.X+x):][:3]
			if photo != nil {
				at := photo.COffset(x, y)
				p[0], p[1], p[2] = color.YCbCrToRGB(photo.Y[photo.YOffset(x, y)], photo.Cb[at], photo.Cr[at])
			} else {
				c := other.RGBA64At(x, y)
				p[0], p[1], p[2] = overWhite(c.R, c.A), overWhite(c.G, c.A), overWhite(c.B, c.A)
			}
		}
	}
	return m
}

// overWhite takes a value that is multiplied by its alpha already.
func overWhite(value, alpha uint16) byte { return byte((int(value) + 0xffff - int(alpha) + 128) / 257) }
