package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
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

// Decode returns a PNG or a JPEG upright, opaque, and brought to a target. If it has 16 bits, w says how they become 8.
func Decode(encoded []byte, to Target, w Window) (Image, error) {
	if _, _, err := Size(encoded); err != nil {
		return Image{}, err
	}
	read := decodeJPEG
	if encoded[0] == pngMagic[0] {
		read = func(file []byte) (image.Image, error) { return png.Decode(bytes.NewReader(file)) }
	}
	decoded, err := read(encoded)
	if err != nil {
		return Image{}, errDecode(err)
	}
	if to.Pillow != nil {
		dropAlpha(decoded)
	}
	flat, err := flatten(decoded, w)
	if err != nil {
		return Image{}, err
	}
	o := orientationOf(encoded)
	var m Image
	if to.Pillow != nil { // whose rounding and crop depend on which way is up
		m = o.apply(flat).Resize(to)
	} else { // turning comes last, when there are usually far fewer pixels
		to.Height, to.Width = o.size(to.Height, to.Width)
		m = o.apply(flat.Resize(to))
	}
	m.Levels = flat.Levels
	return m, nil
}

func errDecode(err error) error {
	return fmt.Errorf("the image is damaged, cut short or of an unsupported kind: %w", err)
}
