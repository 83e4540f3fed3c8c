package imagefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"slices"
	"testing"
)

// turnedPNG has the intensities "abc" over "def", and an eXIf chunk so many bytes into the file or, if that is
// negative, from its end.
func turnedPNG(t testing.TB, prefix string, at int) []byte {
	file := pngOf(t, &image.Gray{Pix: []byte("abcdef"), Stride: 3, Rect: image.Rect(0, 0, 3, 2)})
	chunk := []byte("eXIf" + prefix +
		"MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00")
	length, sum := binary.BigEndian.AppendUint32(nil, uint32(len(chunk)-4)),
		binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(chunk))
	return slices.Insert(file, (at+len(file))%len(file), slices.Concat(length, chunk, sum)...)
}

func TestExifTurnsAPNG(t *testing.T) {
	const afterHeader, beforeEnd = 33, -12
	for _, file := range [][]byte{
		turnedPNG(t, "", afterHeader), turnedPNG(t, "", beforeEnd), turnedPNG(t, exifPrefix, afterHeader),
	} {
		height, width, err := Size(file)
		must(t, err)
		m, err := Decode(file, Target{Height: height, Width: width}, Window{})
		if err != nil || height != 3 || string(m.Pix) != "daebfc" {
			t.Errorf("got %q, %d high, and %v", m.Pix, height, err)
		}
	}
}

// intensities decodes a PNG of one line, and returns it in grey.
func shades(t *testing.T, m draw.Image, w Window, line ...color.Color) ([]byte, error) {
	for x, c := range line {
		m.Set(x, 0, c)
	}
	got, err := Decode(pngOf(t, m), Target{Height: 1, Width: len(line)}, w)
	return got.WithChannels(1).Pix, err
}

var three = image.Rect(0, 0, 3, 1)

func TestDrawingsShowAndHiddenColoursDoNot(t *testing.T) {
	for ink, want := range map[uint8][]byte{
		0: {0, 204, 255}, 128: {128, 230, 255}, 240: {240, 48, 0}, 255: {255, 51, 0},
	} {
		line := []color.Color{
			color.NRGBA{ink, ink, ink, 255}, color.NRGBA{ink, ink, ink, 51}, color.NRGBA{200, 9, 90, 0},
		}
		deep := func(opaque uint16) []color.Color {
			v := uint16(ink) * 257
			return []color.Color{
				color.NRGBA64{v, v, v, opaque}, color.NRGBA64{v, v, v, opaque / 5}, color.NRGBA64{999, 9, 90, 0},
			}
		}
		check := func(got []byte, err error) {
			t.Helper()
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("ink %d: got %v, %v; want %v", ink, got, err, want)
			}
		}
		check(shades(t, image.NewNRGBA(three), Window{}, line...))
		check(shades(t, image.NewPaletted(three, line), Window{}, line...))
		check(shades(t, image.NewNRGBA64(three), Window{}, deep(0xffff)...))
		check(shades(t, image.NewNRGBA64(three), Window{}, deep(0xfff)...))
	}
}

func TestWindows(t *testing.T) {
	for _, c := range []struct {
		levels Levels
		mixed  bool
		want   Window
	}{
		{Levels{}, true, Window{}},
		{Levels{true, 0, 40000}, false, AllBits},
		{Levels{true, 60, 1000}, false, Window{White: 1023}},
		{Levels{true, 0, 3}, false, Window{White: 255}},
		{Levels{true, 2100, 2100}, false, Window{White: 4095}},
		{Levels{true, 33000, 33400}, false, Window{Black: 32800, White: 33600}},
		{Levels{true, 33000, 33400}, true, AllBits},
	} {
		if got := c.levels.Window(c.mixed); got != c.want || !got.Valid() {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	for _, c := range []struct {
		w    Window
		line [3]uint16
		want []byte
	}{
		{Window{White: 1023}, [3]uint16{0, 512, 1100}, []byte{0, 128, 255}},
		{Window{Black: 1000, White: 1255}, [3]uint16{0, 1007, 1255}, []byte{0, 7, 255}},
		{Window{}, [3]uint16{0, 2048, 4095}, []byte{0, 128, 255}},
		{AllBits, [3]uint16{0, 2048, 4095}, []byte{0, 8, 16}},
		{Window{}, [3]uint16{0, 257, 9 * 257}, []byte{0, 1, 9}},
		{Window{White: 1023}, [3]uint16{0, 30000, 60000}, nil},
	} {
		got, err := shades(t, image.NewGray16(three), c.w, color.Gray16{c.line[0]}, color.Gray16{c.line[1]},
			color.Gray16{c.line[2]})
		if c.want == nil {
			wantError(t, err, "from 0 to 60000, and the model is for 0 to 1023")
		} else if err != nil || !bytes.Equal(got, c.want) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
