package imagefile

import (
	"bytes"
	"encoding/binary"
)

// An orientation says how to show stored pixels: swap the axes, and then mirror either or both.
type orientation struct{ swap, mirrorX, mirrorY bool }

// orientations has them by their numbers in Exif.
var orientations = map[uint16]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {swap: true},
	6: {swap: true, mirrorX: true},
	7: {swap: true, mirrorX: true, mirrorY: true},
	8: {swap: true, mirrorY: true},
}

// orientationOf reads a JPEG's Exif segment. Like a viewer, it takes damaged metadata for none.
func orientationOf(encoded []byte) orientation {
	const fill, exifMarker, scanMarker = 0xff, 0xe1, 0xda
	rest, isJPEG := bytes.CutPrefix(encoded, []byte(jpegMagic))
	for isJPEG && len(rest) >= 4 && rest[0] == fill && rest[1] != scanMarker {
		if rest[1] == fill {
			rest = rest[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == exifMarker {
			return orientations[orientationTag(tiff)]
		}
		rest = rest[end:]
	}
	return orientation{}
}

// orientationTag searches the first directory of TIFF data, and returns 0 if it fails.
func orientationTag(tiff []byte) uint16 {
	const tag, entryBytes = 0x0112, 12
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	at := int(order.Uint32(tiff[4:]))
	if at > len(tiff)-2 {
		return 0
	}
	entries := tiff[at+2:]
	for range min(int(order.Uint16(tiff[at:])), len(entries)/entryBytes) {
		if order.Uint16(entries) == tag {
			return order.Uint16(entries[8:])
		}
		entries = entries[entryBytes:]
	}
	return 0
}

// size turns a stored size into the one that is shown, or back.
func (o orientation) size(height, width int) (int, int) {
	if o.swap {
		return width, height
	}
	return height, width
}

func (o orientation) apply(m Image) Image {
	if o == (orientation{}) {
		return m
	}
	height, width := o.size(m.Height, m.Width)
	out := newImage(height, width, m.Channels)
	for i := range m.Height * m.Width {
		y, x := o.size(i/m.Width, i%m.Width)
		if o.mirrorX {
			x = width - 1 - x
		}
		if o.mirrorY {
			y = height - 1 - y
		}
		copy(out.Pix[(y*width+x)*m.Channels:][:m.Channels], m.Pix[i*m.Channels:])
	}
	return out
}
