package gyre_test

import (
	"math"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/compute/gpus"
	"github.com/gyre/gyre/internal/testing/testenv"
)

func wantLikeCPU(t *testing.T, got, want gyre.Result) {
	t.Helper()
	if gap := farthest(t, got.Checkpoint, want.Checkpoint); gap > rounding ||
		math.Abs(got.Metrics["val_loss"]-want.Metrics["val_loss"]) > rounding {
		t.Errorf("a weight is %g from the CPU's, and the metrics are %v against %v", gap, got.Metrics, want.Metrics)
	}
}

// Three ranks share a card, so they go by the ring. If there are two cards, two ranks then go by NCCL.
func TestGPUJobsAgreeWithTheCPU(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	found, err := gpus.Find()
	must(t, err)
	jobs := networks(t)
	buckets := digits(t)
	buckets.Model, buckets.Optimizer, buckets.ValidationPath, buckets.TrainPath = "mlp:16,520,520,16", "sgd", "",
		table(t, 9, func(row int, _, _ float64) string { return "abc"[row%3:][:1] })
	buckets.Label, buckets.BatchSize, buckets.NumWorkers, buckets.CheckpointEvery, buckets.Keep = "y", 4, 3, 2, 100
	jobs["several buckets"] = buckets
	tabular := buckets
	tabular.Model, tabular.TrainPath, tabular.Categorical, tabular.BatchSize, tabular.Epochs = "tabular:8",
		shoppers(t, 48, 1, nil), []string{"name"}, 16, 1
	tabular.StoragePath = t.TempDir()
	jobs["tabular"] = tabular
	gpt := jobs["gpt"]
	gpt.TrainPath, gpt.ValidationPath, gpt.BatchSize = ".golangci.yml", "", 4
	jobs["gpt"] = gpt
	delete(jobs, "resnet") // the list has BatchNorm too
	for name, job := range jobs {
		t.Run(name, func(t *testing.T) {
			want, _ := train(t, job)
			job.GPUsPerWorker, job.StoragePath = 0.3, t.TempDir()
			shared, seen := train(t, job)
			if wantLikeCPU(t, shared, want); !strings.Contains(seen.text(gyre.EventNote), "share a card") {
				t.Errorf("the notes are %q", seen.text(gyre.EventNote))
			}
			resume := gyre.Job{
				TrainPath: job.TrainPath, NumWorkers: 3, GPUsPerWorker: 0.3,
				StoragePath: cutBack(t, job.StoragePath, 2), Resume: true,
			}
			if got, _ := train(t, resume); got.WeightsSHA256 != shared.WeightsSHA256 {
				t.Errorf("resumed: %+v, want %+v", got, shared)
			}
			resume.NumWorkers, resume.GPUsPerWorker, resume.StoragePath = min(found.Len(), 2), 1,
				cutBack(t, job.StoragePath, 2)
			own, seen := train(t, resume)
			if wantLikeCPU(t, own, want); found.Len() > 1 &&
				!strings.Contains(seen.text(gyre.EventNote), "go by NCCL") {
				t.Errorf("the notes are %q", seen.text(gyre.EventNote))
			}
		})
	}
}

// These are the built-in models that the test above leaves out, but for the transformers that package model tests.
// timm's ResNets are hf-resnet's layers under other names.
func TestGPUTrainsTheOtherModels(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	images, _ := pictures(t, 12)
	rows := shoppers(t, 48, 1, nil)
	for _, job := range []gyre.Job{
		{Model: "linear", TrainPath: rows, Label: "y"},
		{Model: "dcn:rank=4,hidden=8", TrainPath: rows, Label: "y", Activation: "tanh"},
		{Model: "two_tower:width=8,hidden=8", TrainPath: viewings(t, 48, 1, 0), Label: "film_id"},
		{Model: "resnet:8", TrainPath: images, Activation: "gelu"},
		{Model: "hf-resnet:depths=1-1,widths=8-16,stem=4", TrainPath: images},
	} {
		t.Run(job.Model, func(t *testing.T) {
			job.Optimizer, job.LearningRate, job.BatchSize, job.Epochs, job.NumWorkers = "sgd", 0.002, 12, 2, 1
			job.StoragePath = t.TempDir()
			want, _ := train(t, job)
			job.UseGPU, job.StoragePath = true, t.TempDir()
			got, _ := train(t, job)
			if wantLikeCPU(t, got, want); math.Abs(got.Metrics["loss"]-want.Metrics["loss"]) > rounding {
				t.Errorf("the metrics are %v against %v", got.Metrics, want.Metrics)
			}
		})
	}
}

func TestGPUDigitsInEachPrecision(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	hashes := map[string]bool{}
	job := gyre.Job{
		TrainPath: "examples/digits/train.csv", ValidationPath: "examples/digits/test.csv", Label: "digit",
		Model: "mlp:32", BatchSize: 128, LearningRate: 0.02, Epochs: 4, UseGPU: true,
	}
	for _, job.Precision = range []string{"float32", "tf32", "bf16", "fp16"} {
		job.StoragePath = t.TempDir()
		result, _ := train(t, job)
		if result.Metrics["val_accuracy"] < 0.94 || hashes[result.WeightsSHA256] {
			t.Errorf("%s: %+v", job.Precision, result)
		}
		hashes[result.WeightsSHA256] = true
	}
	// The CPU goes on from there, without the loss's scale.
	job.Precision, job.UseGPU, job.Resume, job.Epochs = "float32", false, true, 5
	train(t, job)
}

func TestGPUJobHealsAKilledWorker(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	found, err := gpus.Find()
	must(t, err)
	// The two workers share a card. If there are two cards, they then have one each.
	for _, share := range []float64{0.5, 1}[:min(found.Len(), 2)] {
		job := networks(t)["list"]
		job.NumWorkers, job.GPUsPerWorker, job.Epochs = 2, share, 1_000_000
		stopped, seen := trainThroughAKill(t, job, 1)
		if notes := seen.text(gyre.EventNote); strings.Contains(notes, "share a card") != (share < 1) {
			t.Errorf("with %v of a card each, the notes are %q", share, notes)
		}
		job.Epochs, job.Resume = stopped.Epochs+1, true
		healed, _ := train(t, job)
		job.StoragePath = t.TempDir()
		if unbroken, _ := train(t, job); healed.WeightsSHA256 != unbroken.WeightsSHA256 {
			t.Errorf("with %v of a card each, healed: %+v, want %+v", share, healed, unbroken)
		}
	}
}

func TestGPUsTakeTheRingIfNCCLCannotStart(t *testing.T) {
	if !testenv.OnGPU(t, "GYRE_DOUBLE_NO_NCCL=1") {
		return
	}
	job := digits(t)
	job.UseGPU, job.Epochs, job.GradientCompression = true, 1, "bf16"
	if _, seen := train(t, job); !strings.Contains(seen.text(gyre.EventNote),
		"by the ring, since NCCL's group is broken") {
		t.Errorf("the notes are %q", seen.text(gyre.EventNote))
	}
}

func TestGPUJobsUnderEachStrategy(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	}
	for name, change := range map[string]func(*gyre.Job){
		"offload": func(j *gyre.Job) { j.Zero = 3 },
		"local":   func(j *gyre.Job) { j.SyncEvery = "2" },
		"server":  func(j *gyre.Job) { j.Strategy, j.Staleness = "parameter-server", -1 },
	} {
		t.Run(name, func(t *testing.T) {
			job := digits(t)
			job.Model, job.Epochs, job.BatchSize, job.Optimizer = "mlp:8", 1, 300, "sgd"
			change(&job)
			want, _ := train(t, job)
			job.GPUsPerWorker, job.Offload, job.StoragePath = 0.5, job.Zero > 0, t.TempDir()
			got, _ := train(t, job)
			if wantLikeCPU(t, got, want); !job.Offload {
				return
			}
			job.Precision, job.StoragePath = "fp16", t.TempDir()
			if got, _ = train(t, job); farthest(t, got.Checkpoint, want.Checkpoint) > 1e-2 ||
				got.WeightsSHA256 == want.WeightsSHA256 {
				t.Errorf("in fp16: %+v, for %+v", got, want)
			}
		})
	}
}

// Each rank has a card of its own, so all that a split model sends goes by NCCL.
func TestGPUSplitsAModelOverNCCL(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	} else if !testenv.RealGPU() {
		testenv.HaveCards(t, testenv.Cards(1, 2, 3, 4)...)
	}
	found, err := gpus.Find()
	must(t, err)
	base := gyre.Job{
		TrainPath: ".golangci.yml", ValidationFraction: 0.2, Model: "gpt:layers=2,width=12,heads=2,context=32",
		BatchSize: 8, Epochs: 1, Optimizer: "sgd", LearningRate: 0.1, NumWorkers: 1, StoragePath: t.TempDir(),
	}
	want, _ := train(t, base)
	for what, change := range map[string]func(*gyre.Job){
		"gradients":               func(j *gyre.Job) { j.NumWorkers, j.Zero = 2, 1 },
		"weights":                 func(j *gyre.Job) { j.NumWorkers, j.Zero = 2, 3 },
		"the layers' activations": func(j *gyre.Job) { j.NumWorkers, j.TensorParallel = 2, 2 },
		"the stages' activations": func(j *gyre.Job) { j.NumWorkers, j.PipelineParallel = 2, 2 },
		"tied gradients": func(j *gyre.Job) {
			j.NumWorkers, j.PipelineParallel, j.TensorParallel, j.SequenceParallel = 4, 2, 2, true
		},
	} {
		t.Run(what, func(t *testing.T) {
			job := base
			if change(&job); job.NumWorkers > found.Len() {
				t.Skipf("needs %d GPUs", job.NumWorkers)
			}
			job.UseGPU, job.StoragePath = true, t.TempDir()
			got, seen := train(t, job)
			if wantLikeCPU(t, got, want); !strings.Contains(seen.text(gyre.EventNote), what+" go by NCCL") {
				t.Errorf("the notes are %q", seen.text(gyre.EventNote))
			}
		})
	}
}

func TestGPUHealsASplitModelOverNCCL(t *testing.T) {
	if !testenv.OnGPU(t) {
		return
	} else if found, _ := gpus.Find(); found.Len() < 2 {
		t.Skip("needs 2 GPUs")
	}
	for _, change := range []func(*gyre.Job){
		func(j *gyre.Job) { j.Zero = 2 }, func(j *gyre.Job) { j.PipelineParallel = 2 },
	} {
		job := digits(t)
		job.Model, job.BatchSize, job.NumWorkers, job.UseGPU, job.Epochs = "mlp:8,8", 500, 2, true, 1_000_000
		change(&job)
		stopped, _ := trainThroughAKill(t, job, 1)
		job.Epochs, job.Resume = stopped.Epochs+1, true
		healed, _ := train(t, job)
		job.StoragePath = t.TempDir()
		if unbroken, _ := train(t, job); healed.WeightsSHA256 != unbroken.WeightsSHA256 {
			t.Errorf("healed: %+v, want %+v", healed, unbroken)
		}
	}
}
