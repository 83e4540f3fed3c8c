package data

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
)

func smallPreprocessing() *ImagePreprocessing {
	return &ImagePreprocessing{
		Height: 2, Width: 2, ShorterSide: 4, Filter: "bicubic", RoundCropToEven: true,
		Mean: [3]float64{0.5, 0, 1}, Std: [3]float64{0.5, 1, 0.25},
	}
}

// framed is a grey image of 4 by 7, which is white only where smallPreprocessing crops it.
func framed(t *testing.T) string {
	pixels := make([]byte, 4*7)
	pixels[9], pixels[10], pixels[16], pixels[17] = 255, 255, 255, 255
	return picturePNG(t, 4, 7, pixels...)
}

func TestPublishedImageSchema(t *testing.T) {
	stored, err := os.ReadFile("testdata/images5.json")
	must(t, err)
	classes := []string{"tench, Tinca tinca", "crane", "crane"}
	made, err := ImageSchema(ImageSpec{Preprocessing: smallPreprocessing()}, classes)
	must(t, err)
	if text, _ := json.Marshal(made); string(text) != strings.TrimSpace(string(stored)) {
		t.Errorf("the schema is stored as %s", text)
	}
	var s Schema
	must(t, json.Unmarshal(stored, &s))
	must(t, s.Check())
	wantSlice(t, "inputs", encode(t, &s, framed(t)), slices.Repeat([]float32{1, 1, 0}, 4))
	for _, c := range [][3]string{
		{`"version":5`, `"version":4`, "version is 4"},
		{`"shorter_side":4`, `"shorter_side":1`, "padding"},
		{`"bicubic"`, `"lanczos"`, `"lanczos"`},
		{`"scale":255`, `"scale":25`, "not those of its preprocessing"},
	} {
		must(t, json.Unmarshal([]byte(strings.Replace(string(stored), c[0], c[1], 1)), &s))
		wantBadInput(t, s.Check(), c[2])
	}
	made, err = ImageSchema(ImageSpec{Preprocessing: smallPreprocessing()}, []string{"a", "a (2)", "a", "", "3.0"})
	must(t, err)
	wantSlice(t, "classes", made.Classes(), []string{"a", "a (2)", "a (2) (2)", "3", "3.0 (2)"})
	_, err = ImageSchema(ImageSpec{}, []string{"a", "b"})
	wantBadInput(t, err, "preprocessing")
}

func TestFitWithPublishedPreprocessing(t *testing.T) {
	dir := folder(t, map[string]string{"a/1.png": framed(t), "b/1.png": picturePNG(t, 1, 1, 0)})
	d := fit(t, dir, Spec{Images: &ImageSpec{Preprocessing: smallPreprocessing()}})
	wantSlice(t, "inputs", all(t, d).X,
		slices.Concat(slices.Repeat([]float32{1, 1, 0}, 4), slices.Repeat([]float32{-1, 0, -4}, 4)))
	loadsAlike(t, Source{Path: dir}, d)
	wantSame(t, fit(t, dir, Spec{Images: &ImageSpec{}, Base: d.Schema()}), d)

	larger := fit(t, dir, Spec{Images: &ImageSpec{Height: 3, Width: 5, Crop: 1, Flip: true}, Base: d.Schema()}).Schema()
	want := smallPreprocessing()
	want.Height, want.Width, want.ShorterSide = 3, 5, 10
	if got := throughJSON(t, larger).ImagePreprocessing(); *got != *want {
		t.Errorf("at another size the preprocessing is %+v, want %+v", got, want)
	}
	wantBadInput(t, Spec{Images: &ImageSpec{Preprocessing: want}, Normalize: "minmax"}.Check(), "its own mean")
}
