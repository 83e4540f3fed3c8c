package model_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

// A resNetCase with no Steps compares only the parameters' names and shapes.
type resNetCase struct {
	Type, Config string
	Steps        int
	Rate         float64
}

func (c resNetCase) spec() (model.Spec, error) {
	a, _ := model.ForModelType(c.Type)
	return a.Published.ParseConfig([]byte(c.Config))
}

func hfResNetCase(fields string) resNetCase {
	return resNetCase{"resnet", "{" + fields + "}", 4, 0.003}
}

func timmCase(name string, steps int) resNetCase {
	return resNetCase{"timm_wrapper", `{"architecture": "` + name + `"}`, steps, 0.0003}
}

var resNetCases = []resNetCase{
	hfResNetCase(`"depths": [2, 1, 2], "hidden_sizes": [32, 50, 64], "embedding_size": 8`),
	hfResNetCase(`"depths": [1, 2], "hidden_sizes": [16, 16], "embedding_size": 16, "hidden_act": "gelu",
		"downsample_in_first_stage": true, "downsample_in_bottleneck": true`),
	hfResNetCase(`"depths": [2, 2], "hidden_sizes": [8, 20], "embedding_size": 8, "layer_type": "basic"`),
	{Type: "resnet", Config: "{}"},
	timmCase("resnet18", 2), timmCase("resnext50_32x4d", 2),
	timmCase("resnet26", 0), timmCase("resnet34", 0), timmCase("resnet50", 0), timmCase("resnet101", 0),
	timmCase("resnet152", 0), timmCase("wide_resnet50_2", 0), timmCase("wide_resnet101_2", 0),
	timmCase("resnext101_32x4d", 0), timmCase("resnext101_32x8d", 0), timmCase("resnext101_32x16d", 0),
	timmCase("resnext101_32x32d", 0), timmCase("resnext101_64x4d", 0),
}

func TestPublishedResNetsMatchTheirSources(t *testing.T) {
	if testing.Short() {
		t.Skip("it imports Transformers")
	}
	dir := t.TempDir()
	text, _ := json.Marshal(resNetCases)
	if err := os.WriteFile(filepath.Join(dir, "cases.json"), text, 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := testenv.Transformers(t, "testdata/resnets.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var results []struct {
		Shapes                map[string][]int
		Before, Losses, After []float32
	}
	text, err := os.ReadFile(filepath.Join(dir, "results.json"))
	if err := errors.Join(err, json.Unmarshal(text, &results)); err != nil {
		t.Fatal(err)
	}
	for i, c := range resNetCases {
		spec, err := c.spec()
		if err != nil {
			t.Fatal(err)
		}
		t.Run(spec.Arch, func(t *testing.T) {
			const rows, inputs = 4, 67 * 40 * 3
			spec.Shape = []int{67, 40, 3}
			config, want, shapes := classifier(t, inputs, spec), results[i], map[string][]int{}
			_, err := model.Load(config, func(params []model.Tensor) error {
				for _, p := range params {
					shapes[p.Name] = p.Shape
				}
				return errors.ErrUnsupported // before the weights are allocated
			}, nil)
			if !maps.EqualFunc(shapes, want.Shapes, slices.Equal) {
				t.Fatalf("the parameters are %v, want %v (%v)", shapes, want.Shapes, err)
			} else if c.Steps == 0 {
				return
			}
			m := newModel(t, config)
			b := model.Batch{X: make([]float32, rows*inputs), Y: []float32{0, 1, 2, 0}, Rows: rows}
			params := slices.SortedFunc(slices.Values(m.Params()), func(a, b model.Tensor) int {
				return strings.Compare(a.Name, b.Name)
			})
			values, err := os.ReadFile(filepath.Join(dir, strconv.Itoa(i)))
			for _, p := range append(params, model.Tensor{Data: b.X}) {
				n, errDecode := binary.Decode(values, binary.LittleEndian, p.Data)
				if values = values[n:]; errDecode != nil {
					t.Fatal(err, errDecode)
				}
			}
			wantNear(t, "logits", predict(t, m, b.X, rows), want.Before, 1e-4)
			trainer := newTrainer(t, m, model.Optimizer{Kind: "sgd", LearningRate: c.Rate}, nil)
			var losses []float32
			for n := range int64(c.Steps) {
				losses = append(losses, float32(step(t, trainer, n, b).Mean()))
			}
			t.Log("losses", losses, "want", want.Losses)
			wantNear(t, "losses", losses, want.Losses, 5e-4)
			wantNear(t, "logits after training", predict(t, m, b.X, rows), want.After, 1e-3)
		})
	}
}

func TestPublishedResNetsRefuse(t *testing.T) {
	for want, c := range map[string]resNetCase{
		"num_channels is 1":       hfResNetCase(`"num_channels": 1`),
		`layer_type "preact"`:     hfResNetCase(`"layer_type": "preact"`),
		`hidden_act "silu"`:       hfResNetCase(`"hidden_act": "silu"`),
		"depths and hidden_sizes": hfResNetCase(`"depths": [1]`),
		"from 1 to 64":            hfResNetCase(`"depths": [1, 1, -1, 1]`),
		`"resnet50d" is not`:      timmCase("resnet50d", 0),
		`model_args has ["stem"]`: timmCase(`resnet50", "model_args": {"stem": 1}, "x": "`, 0),
		`global_pool is "catavg"`: timmCase(`resnet50", "global_pool": "catavg`, 0),
	} {
		_, err := c.spec()
		if wantError(t, err, want); !errors.Is(err, fault.ErrInput) {
			t.Errorf("%v is not marked as bad input", err)
		}
	}
	for arch, want := range map[string]string{
		"timm":                       "name one",
		"hf-resnet:depth=1":          `did you mean "depths="`,
		"hf-resnet:basic,basic":      "at most once",
		"hf-resnet:depths=1-1":       "2 depths and 4 widths",
		"hf-resnet:widths=2-8-8-8":   "at least 4",
		"hf-resnet:basic=0,stem=128": "unknown setting",
	} {
		_, err := model.Spec{Arch: arch}.Needs()
		wantError(t, err, want)
	}
	a, _ := model.ForModelType("resnet")
	published, _ := hfResNetCase("").spec()
	if !a.Published.Agrees(model.Spec{Arch: "hf-resnet"}, published) ||
		a.Published.Agrees(model.Spec{Arch: "hf-resnet:downsample_in_bottleneck"}, published) {
		t.Error("the strides must agree")
	}
}

func FuzzResNetConfig(f *testing.F) {
	for _, c := range resNetCases[:5] {
		f.Add(c.Config)
	}
	f.Fuzz(func(t *testing.T, config string) {
		for _, modelType := range []string{"resnet", "timm_wrapper"} {
			if spec, err := (resNetCase{Type: modelType, Config: config}).spec(); err != nil {
				continue
			} else if _, err := spec.Build(2); err != nil {
				t.Errorf("%q was accepted, and cannot be built: %v", spec.Arch, err)
			}
		}
	})
}

// BenchmarkResNet50 times an AdamW step of 16 images of 224×224, on one thread.
func BenchmarkResNet50(b *testing.B) {
	for _, precision := range []string{"float32", "bf16"} {
		b.Run(precision, func(b *testing.B) {
			const rows, inputs = 16, 224 * 224 * 3
			m := benchModel(b, inputs, model.Spec{Arch: "hf-resnet", Shape: []int{224, 224, 3}})
			trainer := newTrainer(b, m, model.Optimizer{Kind: "adamw", LearningRate: 1e-5, Precision: precision}, nil)
			data := batch(1, rows, inputs, 1)
			step(b, trainer, 0, data)
			for n := int64(1); b.Loop(); n++ {
				step(b, trainer, n, data)
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
