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

const exifPrefix = "Exif\x00\x00"

// orientationOf reads a JPEG's Exif segment or a PNG's eXIf chunk. Like a viewer, it takes damaged
// metadata for none.
//
// A stored model must see the same pixels, so this is not left to a library. bep/imagemeta misses the tag after a
// JPEG's fill bytes and behind a PNG's Exif prefix, and the imaging packages register image formats in the host
// program.
func orientationOf(encoded []byte) orientation {
	if bytes.HasPrefix(encoded, []byte(pngMagic)) {
		// Some writers keep the prefix that only a JPEG should have.
		return orientations[orientationTag(bytes.TrimPrefix(pngChunk(encoded, "eXIf"), []byte(exifPrefix)))]
	}
	for s := range segments(encoded, false) {
		if tiff, ok := bytes.CutPrefix(s.body, []byte(exifPrefix)); ok && s.marker == markerExif {
			return orientations[orientationTag(tiff)]
		}
	}
	return orientation{}
}

// pngChunk returns the data of the first chunk of a type, before or after the pixels, or nil.
func pngChunk(encoded []byte, kind string) []byte {
	const signature, framing = 8, 12 // a chunk has its length, its type, its data and a checksum
	for rest := encoded[min(signature, len(encoded)):]; len(rest) >= framing; {
		length := int64(binary.BigEndian.Uint32(rest))
		if length > int64(len(rest)-framing) || string(rest[4:8]) == "IEND" {
			break
		} else if string(rest[4:8]) == kind {
			return rest[8:][:length]
		}
		rest = rest[framing+length:]
	}
	return nil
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
	// These are distances in m.Pix: to the pixel that is shown first, and to those shown below and right of one.
	start := 0
	down, right := o.size(m.Width*m.Channels, m.Channels)
	if o.mirrorX {
		start, right = start+(width-1)*right, -right
	}
	if o.mirrorY {
		start, down = start+(height-1)*down, -down
	}
	for y := range height {
		line := out.Pix[y*width*m.Channels:][:width*m.Channels]
		for c := range m.Channels {
			for i, at := c, start+y*down+c; i < len(line); i, at = i+m.Channels, at+right {
				line[i] = m.Pix[at]
			}
		}
	}
	return out
}
