package gyre_test

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

// From PyTorch's weights and with a layer frozen, Gyre follows its losses, and it loads the result.
func TestNetworksFollowPyTorch(t *testing.T) {
	if testing.Short() {
		t.Skip("runs PyTorch")
	}
	command := exec.Command(testenv.Python(t), "testdata/exchange.py")
	command.Stderr = os.Stderr
	stdin, _ := command.StdinPipe()
	stdout, _ := command.StdoutPipe()
	must(t, command.Start())
	defer func() { _, _ = stdin.Close(), command.Wait() }()
	ask, answers := json.NewEncoder(stdin), json.NewDecoder(stdout)

	images, bytes := pictures(t, 21)
	var pixels []int
	for _, picture := range bytes {
		for _, v := range picture {
			pixels = append(pixels, int(v))
		}
	}
	for _, c := range []struct {
		Model, Path, Frozen, Optimizer, Weights string
		Pixels                                  []int
	}{
		{Model: "cnn", Path: images, Pixels: pixels, Frozen: "3", Optimizer: "sgd"},
		{Model: "resnet:8", Path: images, Pixels: pixels, Frozen: "layer2.0.conv1", Optimizer: "sgd"},
		{Model: "gpt:2,32,2,64", Path: "predict/generate.go", Frozen: "transformer.wpe", Optimizer: "adamw"},
	} {
		var torch struct {
			Losses  []float64
			Gap     float64
			Outputs [][]float64
		}
		c.Weights = filepath.Join(t.TempDir(), "first.safetensors")
		must(t, ask.Encode(c))
		must(t, answers.Decode(&torch))
		job := gyre.Job{
			TrainPath: c.Path, Model: c.Model, Weights: c.Weights, Freeze: []string{c.Frozen}, Optimizer: c.Optimizer,
			LearningRate: 0.003, Schedule: "constant", Shuffle: new(false), BatchSize: 8, Epochs: 3, NumWorkers: 2,
			StoragePath: t.TempDir(),
		}.WithGiven("clip_norm", "warmup_steps")
		if c.Pixels != nil {
			job.Normalize = "minmax"
		}
		result, seen := train(t, job)
		for i, e := range seen.of(gyre.EventReport) {
			if math.Abs(e.Metrics["loss"]-torch.Losses[i]) > 1e-4 {
				t.Errorf("%s: epoch %d has the loss %v, and PyTorch's %v", c.Model, e.Epoch, e.Metrics["loss"],
					torch.Losses[i])
			}
		}
		must(t, ask.Encode(result.Checkpoint))
		must(t, answers.Decode(&torch))
		if torch.Gap > 1e-3 {
			t.Errorf("%s: a weight is %g from PyTorch's", c.Model, torch.Gap)
		} else if c.Pixels == nil {
			continue
		}
		for row, p := range predictAll(t, result.Checkpoint, data.Source{Path: images}) {
			if math.Abs(p.Probabilities[0]-torch.Outputs[row][0]) > 1e-5 {
				t.Errorf("%s, row %d: predicted %v, and PyTorch %v", c.Model, row, p.Probabilities, torch.Outputs[row])
			}
		}
	}
}

// wantGPT2Logits holds some weights to the logits that testdata/gpt2.py wrote in a folder.
func wantGPT2Logits(t *testing.T, weights, folder string) {
	var want struct{ Tokens, Logits []float32 }
	text, err := os.ReadFile(filepath.Join(folder, "logits.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &want))
	net, err := model.Spec{Arch: "gpt:layers=2,width=12,heads=3,context=8"}.Build(13)
	must(t, err)
	m, err := model.New(model.Config{Inputs: 8, Net: net})
	must(t, err)
	defer m.Close()
	must(t, gyre.LoadWeights(t.Context(), m, weights))
	got := make([]float32, m.Outputs())
	must(t, m.Predict(got, want.Tokens, 1))
	for i, logit := range got {
		if math.Abs(float64(logit-want.Logits[i])) > 1e-5 {
			t.Fatalf("got the logits %v, want %v", got, want.Logits)
		}
	}
}

// tuneGPT2 takes the model from the folder's config.json.
func tuneGPT2(t *testing.T, folder string) gyre.Result {
	result, _ := train(t, gyre.Job{
		TrainRows: data.Bytes([]byte(strings.Repeat(`{"input_ids":[1,2,3,4,5,6,7]}`+"\n", 9))), Format: "json",
		Weights: folder, Freeze: []string{"transformer.h.0"}, Epochs: 2, NumWorkers: 2, StoragePath: t.TempDir(),
	})
	return result
}

func TestGPT2FromTransformers(t *testing.T) {
	wantGPT2Logits(t, "testdata/gpt2", "testdata/gpt2")
	if result := tuneGPT2(t, "testdata/gpt2"); result.Rows != 16 {
		t.Errorf("got %+v", result)
	}
	job := gyre.Job{
		TrainRows: data.Bytes([]byte(`{"input_ids":[1,2,3]}`)), Format: "json", Weights: "testdata/gpt2", Model: "gpt",
		StoragePath: t.TempDir(), Resume: true,
	}
	for job.Epochs = 1; job.Epochs <= 2; job.Epochs++ {
		train(t, job)
	}
	_, err := gyre.Train(
		t.Context(),
		gyre.Job{
			TrainPath:   "predict/generate.go",
			Weights:     "testdata/gpt2",
			Model:       "gpt:2,12,2,8",
			StoragePath: t.TempDir(),
		},
	)
	wantError(t, err, "heads=3")
}
