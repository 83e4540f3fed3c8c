package imagefile

import (
	"bytes"
	"image"
	"image/jpeg"
	"os"
	"testing"
)

func sampleJPEG(t testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name + ".jpg")
	must(t, err)
	return file
}

// Each has the coefficients of the plain JPEG, and so its very pixels.
func TestProgressiveJPEGWithRestarts(t *testing.T) {
	for _, name := range []string{"420_blocks", "420_rows", "422_blocks", "422_rows"} {
		want, err := Decode(sampleJPEG(t, name[:3]), Target{Height: 21, Width: 37}, Window{})
		must(t, err)
		file := sampleJPEG(t, name)
		got, err := Decode(file, Target{Height: 21, Width: 37}, Window{})
		if err != nil || !bytes.Equal(got.Pix, want.Pix) {
			t.Errorf("%s differs from the plain JPEG: %v", name, err)
		}
		for length := range file {
			if _, err := Decode(file[:length], Target{Height: 21, Width: 37}, Window{}); err == nil {
				t.Fatalf("%s is read when it is cut to %d bytes", name, length)
			}
		}
	}
}

func FuzzJPEG(f *testing.F) {
	f.Add(sampleJPEG(f, "420_blocks"))
	f.Add(sampleJPEG(f, "422_rows"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if height, width, _ := Size(file); height*width > 1<<16 {
			return
		}
		if m, err := Decode(file, Target{Height: 2, Width: 3}, Window{}); err == nil && len(m.Pix) != 6*m.Channels {
			t.Errorf("the image has %d bytes", len(m.Pix))
		}
	})
}

// BenchmarkPhoto times what a published ResNet does with a JPEG of ImageNet's usual size, and with a phone's.
func BenchmarkPhoto(b *testing.B) {
	for _, size := range []image.Point{{500, 375}, {4032, 3024}} {
		photo := image.NewRGBA(image.Rectangle{Max: size})
		for i := range photo.Pix {
			photo.Pix[i] = byte(i/4%size.X/3 + i/4/size.X*(i%4) + i*i%13)
		}
		var file bytes.Buffer
		if err := jpeg.Encode(&file, photo, nil); err != nil {
			b.Fatal(err)
		}
		b.Run(size.String(), func(b *testing.B) {
			for b.Loop() {
				to := Target{224, 224, &Pillow{ShorterSide: 256, Cubic: true}}
				if _, err := Decode(file.Bytes(), to, Window{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
