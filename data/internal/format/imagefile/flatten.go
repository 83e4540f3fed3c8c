package imagefile

import (
	"fmt"
	"image"
	"image/color"
	"iter"
)

// flatten takes what the standard decoders return, which starts at (0, 0).
func flatten(decoded image.Image, w Window) (Image, error) {
	size := decoded.Bounds().Size()
	switch from := decoded.(type) {
	case *image.Gray:
		m := newImage(size.Y, size.X, 1)
		for y := range size.Y {
			copy(m.Pix[y*size.X:][:size.X], from.Pix[y*from.Stride:])
		}
		return m, nil
	case *image.YCbCr: // the commonest, and so worth its own path
		m := newImage(size.Y, size.X, 3)
		columns := make([]int, size.X)
		for x := range columns {
			columns[x] = from.COffset(x, 0)
		}
		for y := range size.Y {
			line, luma := m.Pix[3*y*size.X:], from.Y[y*from.YStride:][:len(columns)]
			blue, red := from.Cb[from.COffset(0, y):], from.Cr[from.COffset(0, y):]
			for x, at := range columns {
				p := line[3*x : 3*x+3 : 3*x+3]
				p[0], p[1], p[2] = color.YCbCrToRGB(luma[x], blue[at], red[at])
			}
		}
		return m, nil
	case *image.RGBA: // which the decoders return only for a file with no alpha
		return withoutAlpha(from.Pix, from.Stride, size), nil
	case *image.NRGBA:
		if from.Opaque() {
			return withoutAlpha(from.Pix, from.Stride, size), nil
		}
	case *image.Gray16, *image.RGBA64, *image.NRGBA64:
		return flattenDeep(decoded.(image.RGBA64Image), w)
	}
	return opaque(decoded.(image.RGBA64Image)), nil
}

func withoutAlpha(pix []byte, stride int, size image.Point) Image {
	m := newImage(size.Y, size.X, 3)
	for y := range size.Y {
		from, to := pix[y*stride:][:4*size.X], m.Pix[3*y*size.X:]
		for ; len(from) >= 4 && len(to) >= 3; from, to = from[4:], to[3:] {
			to[0], to[1], to[2] = from[0], from[1], from[2]
		}
	}
	return m
}

// dropAlpha makes every pixel opaque, in the colour that the file has for it.
func dropAlpha(decoded image.Image) {
	switch m := decoded.(type) {
	case *image.NRGBA:
		for i := 3; i < len(m.Pix); i += 4 {
			m.Pix[i] = 0xff
		}
	case *image.NRGBA64:
		for i := 7; i < len(m.Pix); i += 8 {
			m.Pix[i-1], m.Pix[i] = 0xff, 0xff
		}
	case *image.Paletted:
		for i, entry := range m.Palette {
			if c, ok := entry.(color.NRGBA); ok {
				c.A = 0xff
				m.Palette[i] = c
			}
		}
	}
}

// points yields the x and y of each pixel, row by row.
func points(m image.Image) iter.Seq2[int, int] {
	size := m.Bounds().Size()
	return func(yield func(x, y int) bool) {
		for y := range size.Y {
			for x := range size.X {
				if !yield(x, y) {
					return
				}
			}
		}
	}
}

// flattenDeep is for an image of 16 bits, which it may overwrite.
func flattenDeep(decoded image.RGBA64Image, w Window) (Image, error) {
	at := func(x, y int) color.NRGBA64 { return color.NRGBA64(decoded.RGBA64At(x, y)) } // which is opaque
	stretched, hasAlpha := decoded.(*image.NRGBA64)
	if hasAlpha {
		at = stretched.NRGBA64At
	} else {
		stretched = image.NewNRGBA64(decoded.Bounds())
	}
	var levels Levels
	alpha, widened := 0, true // from 8 bits, by repeating each byte
	for x, y := range points(decoded) {
		if c := at(x, y); c.A > 0 {
			levels, alpha = levels.With(Levels{true, int(min(c.R, c.G, c.B)), int(max(c.R, c.G, c.B))}),
				max(alpha, int(c.A))
			widened = widened && c.R%257 == 0 && c.G%257 == 0 && c.B%257 == 0
		}
	}
	if w.White == 0 && levels.high < faint && !widened {
		w.White = whiteOf(levels.high)
	}
	var cover Window
	if alpha < faint {
		cover.White = whiteOf(alpha)
	}
	shown, outside := 0, 0
	for x, y := range points(decoded) {
		c := at(x, y)
		for _, v := range [...]*uint16{&c.R, &c.G, &c.B} {
			level, far := w.stretch(*v)
			if *v = uint16(level); c.A == 0 {
				continue
			} else if shown++; far {
				outside++
			}
		}
		level, _ := cover.stretch(c.A)
		c.A = uint16(level)
		stretched.SetNRGBA64(x, y, c)
	}
	if 2*outside > shown {
		return Image{}, fmt.Errorf(
			"the image's 16-bit values are from %d to %d, and the model is for %d to %d; "+
				"scale it as the training images were",
			levels.low, levels.high, w.Black, w.White)
	}
	m := opaque(stretched)
	m.Levels = levels
	return m, nil
}

// opaque lays an image over white or, if it would vanish there, over black.
func opaque(decoded image.RGBA64Image) Image {
	size, background := decoded.Bounds().Size(), 1 // white
	if o, ok := decoded.(interface{ Opaque() bool }); ok && !o.Opaque() && isWhite(decoded) {
		background = 0
	}
	m := newImage(size.Y, size.X, 3)
	for x, y := range points(decoded) {
		c, p := decoded.RGBA64At(x, y), m.Pix[3*(y*size.X+x):][:3] // c is multiplied by its alpha already
		behind := background*(fullScale-int(c.A)) + 128
		p[0], p[1], p[2] = byte((int(c.R)+behind)/257), byte((int(c.G)+behind)/257), byte((int(c.B)+behind)/257)
	}
	return m
}

// isWhite reports whether over nine tenths of what shows of an image is within an eighth of white.
func isWhite(m image.RGBA64Image) bool {
	var shown, white int64
	for x, y := range points(m) {
		c := m.RGBA64At(x, y)
		if shown += int64(c.A); min(c.R, c.G, c.B) >= c.A-c.A/8 {
			white += int64(c.A)
		}
	}
	return 10*white > 9*shown
}
