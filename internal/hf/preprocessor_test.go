package hf

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/testing/testenv"
)

// imageModelFiles are a config.json and a preprocessor_config.json. An empty one is left out.
type imageModelFiles struct{ config, processor string }

func (f imageModelFiles) write(t *testing.T, dir string) string {
	t.Helper()
	err := os.MkdirAll(dir, 0o755)
	for name, text := range map[string]string{ConfigFile: f.config, preprocessorFile: f.processor} {
		if text != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func convNextWith(fields string) imageModelFiles {
	return imageModelFiles{`{"model_type": "resnet"}`, "{" + fields + "}"}
}

func vitWith(fields string) imageModelFiles {
	return imageModelFiles{`{"model_type": "vit"}`, "{" + fields + "}"}
}

func timmWith(fields string) imageModelFiles {
	return imageModelFiles{config: `{"pretrained_cfg": {` + fields + "}}"}
}

var imageModels = map[string]imageModelFiles{
	"old": convNextWith(`"feature_extractor_type": "ConvNextFeatureExtractor", "size": 32, "crop_pct": 0.9,
		"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]`),
	"new": convNextWith(`"image_processor_type": "ConvNextImageProcessorFast", "size": {"shortest_edge": 21},
		"resample": 2, "do_center_crop": null, "crop_size": null, "do_normalize": false`),
	"large":   convNextWith(`"image_processor_type": "ConvNextImageProcessor"`),
	"untyped": vitWith(`"size": 32, "do_resize": true, "image_mean": 0.25`),
	"cropped": vitWith(`"image_processor_type": "ViTImageProcessor", "size": {"height": 30, "width": 41},
		"do_center_crop": true, "crop_size": {"height": 23, "width": 30}, "resample": 3, "rescale_factor": 0.01`),
	"shorter": vitWith(`"image_processor_type": "ViTImageProcessor", "size": {"shortest_edge": 20},
		"do_center_crop": true, "crop_size": 17, "do_rescale": false, "image_std": [50, 60, 70]`),
	"timm": timmWith(`"input_size": [3, 32, 32], "crop_pct": 0.9, "test_input_size": [3, 48, 48]`),
	"squash": timmWith(`"input_size": [3, 24, 40], "crop_mode": "squash", "interpolation": "bilinear",
		"mean": [0, 0, 0], "std": [1, 1, 1]`),
}

func TestPreprocessingMatchesTransformersAndTimm(t *testing.T) {
	if testing.Short() {
		t.Skip("it imports Transformers")
	}
	root := t.TempDir()
	for name, files := range imageModels {
		files.write(t, filepath.Join(root, "models", name))
	}
	if out, err := testenv.Transformers(t, "testdata/preprocess.py", root).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name := range imageModels {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(root, "models", name)
			p, err := ReadPreprocessing(t.Context(), dir)
			if err != nil {
				t.Fatal(err)
			}
			schema, err := data.ImageSchema(data.ImageSpec{Preprocessing: p}, []string{"a", "b"})
			want, errWant := os.ReadFile(filepath.Join(dir, "want"))
			if err := errors.Join(err, errWant); err != nil {
				t.Fatal(err)
			}
			for run, err := range data.Scan(t.Context(), data.Source{Path: filepath.Join(root, "images")}, schema) {
				if err != nil {
					t.Fatal(err)
				}
				for row, file := range run.Files {
					var worst, mean float64 // in intensities, of which there are 256
					for i, got := range run.X[row*schema.Inputs():][:schema.Inputs()] {
						theirs := math.Float32frombits(binary.LittleEndian.Uint32(want))
						off := math.Abs(float64(got-theirs)) * 255 * p.Std[i%3]
						worst, mean, want = max(worst, off), mean+off/float64(schema.Inputs()), want[4:]
					}
					// JPEG decoders round differently, and libjpeg also interpolates the colours.
					jpeg := strings.HasSuffix(file, ".jpg")
					if jpeg && mean > 1.5 || !jpeg && worst > 0.01 {
						t.Errorf("%s is off by up to %.3f, and %.3f on average", filepath.Base(file), worst, mean)
					} else if jpeg {
						t.Logf("%s is off by up to %.0f, and %.3f on average", filepath.Base(file), worst, mean)
					}
				}
			}
			if len(want) > 0 {
				t.Errorf("%d values are missing", len(want)/4)
			}
		})
	}
}

func TestPreprocessingRefusals(t *testing.T) {
	for want, files := range map[string]imageModelFiles{
		`"CLIPImageProcessor"`:   vitWith(`"image_processor_type": "CLIPImageProcessor"`),
		"no image_processor":     {processor: "{}"},
		"trust_remote_code":      vitWith(`"auto_map": {}`),
		"do_pad":                 vitWith(`"do_pad": true`),
		"resample is 1":          vitWith(`"resample": 1`),
		`"longest_edge" in size`: vitWith(`"size": {"shortest_edge": 8, "longest_edge": 9}`),
		"size must be":           vitWith(`"size": "big"`),
		"needs do_center_crop":   vitWith(`"size": {"shortest_edge": 8}`),
		"needs a crop_size":      vitWith(`"do_center_crop": true`),
		"needs padding":          vitWith(`"do_center_crop": true, "crop_size": 225`),
		"from 1 to 512":          vitWith(`"size": 518`),
		"one each for red":       vitWith(`"image_mean": [1, 2]`),
		"deviation [0 0 0]":      vitWith(`"image_std": 0`),
		"do_resize":              convNextWith(`"do_resize": false`),
		"crop_pct is 0":          convNextWith(`"size": 224, "crop_pct": 0`),
		"have a shortest_edge":   convNextWith(`"size": [8, 8]`),
		"after the crop":         convNextWith(`"size": 224, "do_center_crop": true, "crop_size": 99`),
		`crop_mode is "border"`:  timmWith(`"crop_mode": "border"`),
		"interpolation":          timmWith(`"interpolation": "lanczos"`),
		"3 channels":             timmWith(`"input_size": [1, 8, 8]`),
		"only for a square":      timmWith(`"input_size": [3, 8, 9]`),
		preprocessorFile:         {processor: "{"},
	} {
		_, err := ReadPreprocessing(t.Context(), files.write(t, t.TempDir()))
		if !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want bad input with %q", files, err, want)
		}
	}
	for _, files := range []imageModelFiles{{}, {config: `{"model_type": "gpt2"}`}} {
		if p, err := ReadPreprocessing(t.Context(), files.write(t, t.TempDir())); p != nil || err != nil {
			t.Errorf("%v: got %v and %v, want neither", files, p, err)
		}
	}
}

func FuzzPreprocessing(f *testing.F) {
	for _, files := range imageModels {
		f.Add(files.processor + strings.TrimSuffix(strings.TrimPrefix(files.config, `{"pretrained_cfg": `), "}"))
		f.Add(files.processor)
	}
	f.Fuzz(func(t *testing.T, text string) {
		usable := func(p *data.ImagePreprocessing, err error) {
			if err != nil {
				return
			}
			spec := data.ImageSpec{Preprocessing: p, Height: 3, Width: 500}
			if _, err := data.ImageSchema(spec, []string{"a", "b"}); err != nil {
				t.Errorf("%+v was accepted, and has no schema: %v", p, err)
			}
		}
		usable(parseProcessor([]byte(text), "resnet"))
		usable(parseProcessor([]byte(text), "vit"))
		usable(parseTimmPreprocessing([]byte(text)))
	})
}
