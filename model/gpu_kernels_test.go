package model_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/compute/cuda"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/model"
)

func TestGPUFusedKernelsPassTheirChecks(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	device, err := cuda.Open()
	noError(t, err)
	verdicts, err := device.CheckAll()
	for _, v := range verdicts {
		if v.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", v.Name, v.Err))
		}
	}
	if noError(t, err); len(verdicts) == 0 {
		t.Error("nothing was checked")
	}
}

func TestGPUDoesWithoutWhatFailsItsCheck(t *testing.T) {
	if testenv.OnGPU(t, "GYRE_DOUBLE_WRONG=attend,attend_key_grad,norm_grad,rope,swiglu") {
		wantLikeCPU(t, transformer(t, model.Spec{Arch: smallQwen}, 20, 1),
			func(m *model.Model) model.Batch { return examples(m, 20, 20, 3) }, 1e-4)
	}
}

// Without cuDNN, every convolution goes by im2col.
func TestGPUAgreesOnEveryLayerWithoutCuDNN(t *testing.T) {
	if testenv.OnGPU(t, "GYRE_DOUBLE_WRONG=cuDNN") {
		cuda.WindowValues = 2000 // so that they go in several chunks
		checkLayersOnGPU(t, func(c twin) bool { return strings.Contains(strings.ToLower(c.torch), "conv") })
	}
}

// The doubles count what each launch really does, and the estimate goes by the sizes of its operands.
func TestGPURooflineCountsWhatAStepDoes(t *testing.T) {
	if !testenv.OnGPU(t, "GYRE_DOUBLE_WRONG=") {
		return
	}
	const length, rows = 256, 2
	gpt, _ := model.Spec{Arch: "gpt:layers=2,width=128,heads=2,context=256"}.Build(1001)
	text := model.Batch{X: make([]float32, rows*length), Y: make([]float32, rows*length), Rows: rows}
	for i := range text.X {
		text.X[i] = float32(i * 7 % 1001)
	}
	images := classifier(t, 16*16*3, model.Spec{Arch: "resnet:8", Shape: []int{16, 16, 3}})
	for name, c := range map[string]struct {
		model.Config
		model.Batch
	}{
		"gpt":    {model.Config{Inputs: length, Net: gpt, Loss: model.CrossEntropy()}, text},
		"resnet": {images, batch(1, 4, images.Inputs, 1)},
	} {
		c.GPU = true
		o, path := model.Optimizer{
			Kind:      "adamw",
			Precision: "bf16",
		}, filepath.Join(
			os.Getenv(testenv.MachineVar),
			"launches",
		)
		e, err := c.Estimate(o, c.Rows)
		noError(t, err)
		m := newModel(t, c.Config)
		trainer := newTrainer(t, m, o, nil)
		step(t, trainer, 0, c.Batch)
		noError(t, errors.Join(m.Sync(), os.WriteFile(path, nil, 0o666)))
		step(t, trainer, 1, c.Batch)
		noError(t, m.Sync())
		lines, err := os.ReadFile(path)
		noError(t, errors.Join(err, os.Remove(path)))
		var counted model.Roofline
		for line := range strings.Lines(string(lines)) {
			var bytes, operations int64
			_, err := fmt.Sscan(line, new(string), &bytes, &operations)
			noError(t, err)
			counted.Launches, counted.Bytes, counted.Operations = counted.Launches+1, counted.Bytes+bytes,
				counted.Operations+operations
		}
		// Attention's tiles reach over the diagonal, which at this length is much of its work.
		if r := e.Roofline; r.Launches != counted.Launches || !near(float64(r.Bytes), float64(counted.Bytes), 0.03) ||
			!near(float64(r.Operations), float64(counted.Operations), 0.15) {
			t.Errorf("%s: the estimate is %+v, and the doubles count %+v", name, *r, counted)
		}
	}
}

// The fused kernels' source runs in Triton's interpreter, and is compared with PyTorch.
func TestFusedKernelsAgreeWithPyTorch(t *testing.T) {
	if out, err := testenv.Triton(t, "internal/compute/cuda/testdata/fused.py").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
