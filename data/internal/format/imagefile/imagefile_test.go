package imagefile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func pngOf(t testing.TB, m image.Image) []byte {
	var file bytes.Buffer
	must(t, png.Encode(&file, m))
	return file.Bytes()
}

func TestEveryKindOfPixel(t *testing.T) {
	two := image.Rect(0, 0, 2, 1)
	palette := color.Palette{color.NRGBA{1, 2, 3, 255}, color.NRGBA{9, 9, 9, 0}}
	for name, c := range map[string]struct {
		m    image.Image
		want []byte
	}{
		"grey": {&image.Gray{Pix: []byte{7, 200}, Stride: 2, Rect: two}, []byte{7, 200}},
		"16 bits": {
			&image.Gray16{Pix: []byte{0xff, 0xff, 0x10, 0xf0}, Stride: 4, Rect: two}, []byte{255, 255, 255, 17, 17, 17},
		},
		"alpha": {
			&image.NRGBA{Pix: []byte{0, 100, 255, 51, 1, 2, 3, 0}, Stride: 8, Rect: two},
			[]byte{204, 224, 255, 255, 255, 255},
		},
		"paletted": {
			&image.Paletted{Pix: []byte{1, 0}, Stride: 2, Rect: two, Palette: palette}, []byte{255, 255, 255, 1, 2, 3},
		},
	} {
		got, err := Decode(pngOf(t, c.m), Target{Height: 1, Width: 2}, Window{})
		if err != nil || !bytes.Equal(got.Pix, c.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got.Pix, err, c.want)
		}
	}
	cmyk, _ := flatten(&image.CMYK{Pix: []byte{255, 0, 0, 0, 0, 0, 0, 55}, Stride: 8, Rect: two}, Window{})
	if want := []byte{0, 255, 255, 200, 200, 200}; !bytes.Equal(cmyk.Pix, want) || cmyk.Grey() {
		t.Errorf("CMYK: got %v, want %v", cmyk.Pix, want)
	}
	if got := cmyk.WithChannels(1).WithChannels(3); !bytes.Equal(got.Pix, []byte{179, 179, 179, 200, 200, 200}) ||
		!got.Grey() {
		t.Errorf("through grey: got %v", got.Pix)
	}
	photo, _ := flatten(&image.YCbCr{
		Y: []byte{76, 76}, Cb: []byte{85}, Cr: []byte{255}, YStride: 2, CStride: 1,
		SubsampleRatio: image.YCbCrSubsampleRatio420, Rect: two,
	}, Window{})
	if want := []byte{254, 0, 0, 254, 0, 0}; !bytes.Equal(photo.Pix, want) {
		t.Errorf("YCbCr: got %v, want %v", photo.Pix, want)
	}
}

func TestDecodeRefuses(t *testing.T) {
	file := pngOf(t, image.NewGray(image.Rect(0, 0, 4, 4)))
	huge := slices.Clone(file)
	binary.BigEndian.PutUint64(huge[16:], 9000<<32|9000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	for part, file := range map[string][]byte{
		"neither": []byte("GIF89a"), "cut short": file[:len(file)-20], "9000 pixels high": huge,
	} {
		_, err := Decode(file, Target{Height: 2, Width: 2}, Window{})
		wantError(t, err, part)
	}
}

func TestResizeIsATriangleFilter(t *testing.T) {
	weight := func(i, from, j, to int) float64 {
		scale := float64(from) / float64(to)
		return max(1-math.Abs(float64(i)+0.5-(float64(j)+0.5)*scale)/max(scale, 1), 0)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		m := newImage(1+random.IntN(20), 1+random.IntN(20), 1+2*random.IntN(2))
		for i := range m.Pix {
			m.Pix[i] = byte(random.Uint32())
		}
		out := m.Resize(Target{Height: 1 + random.IntN(12), Width: 1 + random.IntN(12)})
		for at, got := range out.Pix {
			total, sum, pixel := 0.0, 0.0, at/m.Channels
			for i := range m.Height * m.Width {
				w := weight(i/m.Width, m.Height, pixel/out.Width, out.Height) * weight(i%m.Width, m.Width,
					pixel%out.Width, out.Width)
				total, sum = total+w*float64(m.Pix[i*m.Channels+at%m.Channels]), sum+w
			}
			if math.Abs(float64(got)-total/sum) > 0.503 {
				t.Fatalf("%dx%d to %dx%d, at %d: got %d, want %v", m.Height, m.Width, out.Height, out.Width, at, got,
					total/sum)
			}
		}
	}
}

// turnedJPEG has two rows of three flat blocks, which JPEG keeps exactly, of intensities 10 to 60.
func turnedJPEG(t testing.TB, order binary.AppendByteOrder, turn uint16) []byte {
	m := image.NewGray(image.Rect(0, 0, 24, 16))
	for i := range m.Pix {
		m.Pix[i] = byte(10 + i/24/8*30 + i%24/8*10)
	}
	var file bytes.Buffer
	must(t, jpeg.Encode(&file, m, &jpeg.Options{Quality: 100}))
	exif := []byte("Exif\x00\x00" + map[string]string{"BigEndian": "MM", "LittleEndian": "II"}[order.String()])
	exif = order.AppendUint16(order.AppendUint32(order.AppendUint16(exif, 42), 8), 2)
	for _, entry := range [][2]uint16{{0x0100, 3}, {0x0112, turn}} {
		exif = order.AppendUint32(order.AppendUint16(order.AppendUint16(exif, entry[0]), 3), 1)
		exif = order.AppendUint16(order.AppendUint16(exif, entry[1]), 0)
	}
	return slices.Concat([]byte(jpegMagic+"\xff\xfe\x00\x04hi\xff\xff\xe1\x00"), []byte{byte(len(exif) + 2)}, exif,
		file.Bytes()[2:])
}

func TestExifTurnsAJPEG(t *testing.T) {
	for turn, want := range []string{
		"123456", "123456", "321654", "654321", "456123", "142536", "415263", "635241", "362514", "123456",
	} {
		for _, order := range []binary.AppendByteOrder{binary.BigEndian, binary.LittleEndian} {
			file := turnedJPEG(t, order, uint16(turn))
			height, width, err := Size(file)
			must(t, err)
			m, err := Decode(file, Target{Height: height, Width: width}, Window{})
			must(t, err)
			var got []byte
			for i := range 6 {
				got = append(got, '0'+m.Pix[i/(width/8)*8*width+i%(width/8)*8]/10)
			}
			if string(got) != want || (height > width) != (turn >= 5 && turn <= 8) {
				t.Errorf("orientation %d, %v: got %s in %dx%d, want %s", turn, order, got, height, width, want)
			}
		}
	}
}

func FuzzExif(f *testing.F) {
	f.Add(turnedJPEG(f, binary.BigEndian, 6)[:60])
	f.Add(turnedJPEG(f, binary.LittleEndian, 3)[:60])
	f.Add(turnedPNG(f, "", -12))
	f.Fuzz(func(t *testing.T, file []byte) {
		m := orientationOf(file).apply(Image{Height: 2, Width: 3, Channels: 1, Pix: []byte("abcdef")})
		if slices.Sort(m.Pix); string(m.Pix) != "abcdef" {
			t.Errorf("the pixels became %q", m.Pix)
		}
	})
}

const (
	twoImages = idxMagic + "\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x03abcdef"
	twoLabels = idxMagic + "\x01\x00\x00\x00\x02xy"
)

func zipped(t testing.TB, content string) string {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, err := w.Write([]byte(content))
	must(t, err)
	must(t, w.Close())
	return file.String()
}

func readIDX(file string) (images []Image, err error) {
	f, err := OpenIDX(strings.NewReader(file))
	if err == nil {
		err = f.Images(func(m Image) error { images = append(images, m); return nil })
	}
	return images, err
}

func TestIDX(t *testing.T) {
	packed := zipped(t, twoImages)
	for _, file := range []string{twoImages, packed} {
		if got, err := readIDX(file); err != nil || len(got) != 2 ||
			string(got[0].Pix)+"|"+string(got[1].Pix) != "abc|def" || got[1].Width != 3 {
			t.Errorf("got %v, %v", got, err)
		}
	}
	for file, part := range map[string]string{
		twoImages[:len(twoImages)-1]: "cut short",
		twoImages + "g":              "goes on after the 2 rows",
		twoLabels:                    "holds labels",
		"\x00\x00\x0d\x01":           "unsigned bytes",
		packed[:len(packed)-8] + "crc!" + packed[len(packed)-4:]:            "checksum",
		idxMagic + "\x01\xff\xff\xff\xff":                                   "limit",
		idxMagic + "\x02\x00\x00\x00\x01\x00\x00\x00\x01a":                  "no image",
		idxMagic + "\x03\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\xff\xffab": "a side may have",
	} {
		_, err := readIDX(file)
		wantError(t, err, part)
	}
}

func FuzzIDX(f *testing.F) {
	f.Add(twoImages)
	f.Add(twoLabels)
	f.Add(zipped(f, twoImages))
	f.Fuzz(func(t *testing.T, file string) {
		images, _ := readIDX(file)
		for _, m := range images {
			if len(m.Pix) == 0 || len(m.Pix) != m.Height*m.Width*m.Channels {
				t.Fatalf("%dx%dx%d has %d bytes", m.Height, m.Width, m.Channels, len(m.Pix))
			}
		}
		if idx, err := OpenIDX(strings.NewReader(file)); err == nil {
			if labels, err := idx.Labels(); err == nil && len(labels) != idx.Rows {
				t.Fatalf("%d rows have %d labels", idx.Rows, len(labels))
			}
		}
	})
}

func FuzzCIFAR(f *testing.F) {
	f.Add([]byte("0123456"), uint16(2*cifarRecord), uint16(2*cifarRecord))
	f.Add([]byte("0123456"), uint16(cifarRecord+1), uint16(cifarRecord+1))
	f.Add([]byte("0123456"), uint16(cifarRecord), uint16(2*cifarRecord))
	f.Fuzz(func(t *testing.T, pattern []byte, length, claimed uint16) {
		file, rows := bytes.Repeat(append(pattern, 0), int(length)/(len(pattern)+1)+1)[:length], 0
		err := ReadCIFAR(bytes.NewReader(file), int64(claimed), func(label byte, m Image) error {
			record := file[rows*cifarRecord:]
			for i, v := range m.Pix {
				if label != record[0] || v != record[1+i%3*cifarPlane+i/3] {
					t.Fatalf("row %d differs at %d", rows, i)
				}
			}
			rows++
			return nil
		})
		if whole := claimed%cifarRecord == 0 && claimed <= length; whole != (err == nil) ||
			whole && rows*cifarRecord != int(claimed) {
			t.Fatalf("%d of %d bytes gave %d rows and %v", length, claimed, rows, err)
		}
	})
}
