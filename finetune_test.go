package gyre_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/compute/tensors"
	"github.com/gyre/gyre/internal/hf"
	"github.com/gyre/gyre/internal/testing/hubtest"
	"github.com/gyre/gyre/internal/testing/tinymodel"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/tune"
)

const (
	tinySizes = `"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64`
	tinyLlama = `{"model_type": "llama", "vocab_size": 384, "tie_word_embeddings": true, ` + tinySizes + `}`
	tinyBERT  = `{"model_type": "bert", "vocab_size": 200, "max_position_embeddings": 32, ` + tinySizes +
		`, "architectures": ["BertForSequenceClassification"], "id2label": {"0": "WET", "1": "DRY"}}`
	tinyViT = `{"model_type": "vit", "image_size": 8, "patch_size": 4, ` + tinySizes + `}`
)

// publishedFiles returns those of a model with random weights.
func publishedFiles(t *testing.T, config string, seed uint64) hubtest.Files {
	c, err := hf.Files{hf.ConfigFile: config}.Config()
	must(t, err)
	files, inputs, outputs, tokenizer := hubtest.Files{hf.ConfigFile: config}, 4, 2, "bert.json"
	switch c.Architecture.Name {
	case "llama":
		outputs, tokenizer = 384, "qwen.json"
		files["chat_template.jinja"] = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}" +
			"{% if add_generation_prompt %}assistant: {% endif %}"
	case "vit":
		c.Spec.Shape, inputs = []int{8, 8, 3}, 8*8*3
		files["preprocessor_config.json"] = `{"image_processor_type": "ViTImageProcessor", "size": 8}`
	}
	if c.Spec.Shape == nil {
		text, err := os.ReadFile("data/internal/tokenizer/testdata/" + tokenizer)
		must(t, err)
		files["tokenizer.json"] = string(text)
	}
	net, err := c.Spec.Build(outputs)
	must(t, err)
	m, err := model.New(model.Config{Inputs: inputs, Net: net, Seed: seed})
	must(t, err)
	defer m.Close()
	dir := t.TempDir()
	staged, err := checkpoint.Stage(t.Context(), dir, &checkpoint.Checkpoint{Weights: tensors.Weights(m)})
	must(t, err)
	weights, err := os.ReadFile(filepath.Join(dir, staged, "model.safetensors"))
	must(t, err)
	files["model.safetensors"] = string(weights)
	return files
}

func folderOf(t *testing.T, files hubtest.Files) string {
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	return dir
}

func chats(t *testing.T) string {
	var text strings.Builder
	for i := range 40 {
		fmt.Fprintf(
			&text,
			`{"messages": [{"role": "user", "content": "%s"}, {"role": "assistant", "content": "no"}]}`+"\n",
			strings.Repeat("then ", i%7)+fmt.Sprint(i),
		)
	}
	return filepath.Join(folderOf(t, hubtest.Files{"chats.jsonl": text.String()}), "chats.jsonl")
}

// weather has two classes that the first word gives away.
func weather(t *testing.T, wet, dry string) string {
	text := "text,label\n"
	for i := range 60 {
		text += []string{"then", "these"}[i%2] + strings.Repeat(" the", i%5) + fmt.Sprintf(" %d,", i) +
			[]string{wet, dry}[i%2] + "\n"
	}
	return filepath.Join(folderOf(t, hubtest.Files{"weather.csv": text}), "weather.csv")
}

func TestLoRAFromTheHubSurvivesAKill(t *testing.T) {
	h := hubtest.Start(t)
	h.Publish("main", publishedFiles(t, tinyLlama, 1))
	job := gyre.Job{
		TrainPath: chats(t), Weights: hubtest.URL, LoRA: 4, LoRADropout: 0.1, Quantize: "8", LearningRate: 0.02,
		NumWorkers: 2, Epochs: 4, StoragePath: t.TempDir(),
	}
	want, seen := train(t, job)
	if first := seen.of(gyre.EventReport)[0].Metrics["loss"]; !(want.Metrics["loss"] < first-0.3) {
		t.Errorf("the loss went from %v to %v", first, want.Metrics["loss"])
	}
	for _, w := range readWeights(t, want.Checkpoint) {
		if !strings.Contains(w.Name, ".lora_") {
			t.Fatalf("the checkpoint has %s", w.Name)
		}
	}

	job.StoragePath = t.TempDir()
	if _, err := gyre.Train(t.Context(), job, gyre.StopAfter(1)); !errors.Is(err, gyre.ErrStopped) {
		t.Fatal(err)
	}
	h.Publish("main", publishedFiles(t, tinyLlama, 2))
	resumed := gyre.Job{TrainPath: job.TrainPath, NumWorkers: 2, StoragePath: job.StoragePath, Resume: true}
	got, err := gyre.Train(t.Context(), resumed, gyre.OnEvent(func(e gyre.Event) {
		if e.Kind == gyre.EventGroup && e.Generation == 1 {
			_ = syscall.Kill(e.PIDs[0], syscall.SIGKILL) // it may have finished
		}
	}))
	if must(t, err); got.WeightsSHA256 != want.WeightsSHA256 {
		t.Errorf("after a stop and a kill the run gave %+v, want %+v", got, want)
	}

	// A further run takes the adapter, with its base.
	further, _ := train(
		t,
		gyre.Job{TrainPath: job.TrainPath, Weights: want.Checkpoint, Epochs: 1, StoragePath: t.TempDir()},
	)
	if !(further.Metrics["loss"] < want.Metrics["loss"]+0.05) {
		t.Errorf("a run that goes on from a loss of %v has %v", want.Metrics["loss"], further.Metrics["loss"])
	}
}

func TestFineTuningInEveryLayout(t *testing.T) {
	if testing.Short() {
		t.Skip("package model races the layouts")
	}
	weights := folderOf(t, publishedFiles(t, tinyLlama, 1))
	for _, rank := range []int{0, 4} {
		job := gyre.Job{TrainPath: chats(t), Weights: weights, LoRA: rank, Epochs: 1, StoragePath: t.TempDir()}
		want, _ := train(t, job)
		for _, layout := range []gyre.Job{{Zero: 3}, {TensorParallel: 2}, {PipelineParallel: 2}} {
			job.Zero, job.TensorParallel, job.PipelineParallel = layout.Zero, layout.TensorParallel, layout.PipelineParallel
			job.NumWorkers, job.StoragePath = 2, t.TempDir()
			if got, _ := train(t, job); math.Abs(got.Metrics["loss"]-want.Metrics["loss"]) > 1e-4 {
				t.Errorf("%+v: got %v, and one worker %v", job, got.Metrics, want.Metrics)
			}
		}
	}
}

func TestAHeadIsKeptOnlyForItsLabels(t *testing.T) {
	weights := folderOf(t, publishedFiles(t, tinyBERT, 1))
	row := data.Bytes([]byte("text\nthen the\n"))
	row.Format = "csv"
	published := predictAll(t, weights, row)[0].Probabilities
	for _, c := range []struct {
		wet, dry, note string
		want           []float64
	}{
		{"wet", "dry", "is kept", []float64{published[1], published[0]}},
		{"0", "1", "is kept", published},
		{"rain", "sun", "classifier starts afresh", nil},
	} {
		result, seen := train(t, gyre.Job{
			TrainPath: weather(t, c.wet, c.dry), Label: "label", Weights: weights, LearningRate: 1e-12, Epochs: 1,
			StoragePath: t.TempDir(),
		})
		wantNotes(t, seen, c.note)
		got := predictAll(t, result.Checkpoint, row)[0].Probabilities
		near := func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }
		if c.want != nil && !slices.EqualFunc(got, c.want, near) || c.want == nil && near(got[0], published[0]) {
			t.Errorf("with %s and %s, got %v from a model that gave %v", c.wet, c.dry, got, published)
		}
	}
}

func TestAKeptHeadGivesTheSameNumbers(t *testing.T) {
	weights := tinymodel.Bert(t, "score")
	row := data.Bytes([]byte("text\nthen the\n"))
	row.Format = "csv"
	want := predictAll(t, weights, row)[0].Value
	for _, rank := range []int{0, 2} {
		result, _ := train(t, gyre.Job{
			TrainPath: weather(t, "2.5", "40.5"), Label: "label", Task: "regress", Weights: weights, LoRA: rank,
			LearningRate: 1e-12, Epochs: 1, StoragePath: t.TempDir(),
		})
		if got := predictAll(t, result.Checkpoint, row)[0].Value; math.Abs(got-want) > 1e-4 {
			t.Errorf("with a rank of %d, got %v from a model that gave %v", rank, got, want)
		}
	}
}

func TestARunGoesOnFromABaseThatMoved(t *testing.T) {
	weights, moved := folderOf(t, publishedFiles(t, tinyLlama, 1)), filepath.Join(t.TempDir(), "moved")
	job := gyre.Job{TrainPath: chats(t), Weights: weights, LoRA: 2, Epochs: 2, StoragePath: t.TempDir()}
	want, _ := train(t, job)
	job.StoragePath = t.TempDir()
	if _, err := gyre.Train(t.Context(), job, gyre.StopAfter(1)); !errors.Is(err, gyre.ErrStopped) {
		t.Fatal(err)
	}
	must(t, os.Rename(weights, moved))
	got, _ := train(t, gyre.Job{TrainPath: job.TrainPath, Base: moved, StoragePath: job.StoragePath, Resume: true})
	if got.WeightsSHA256 != want.WeightsSHA256 {
		t.Errorf("got %+v, want %+v", got, want)
	}

	// A config beside its checkpoints does not hide the run.
	must(t, os.WriteFile(filepath.Join(job.StoragePath, "config.json"), []byte("{}"), 0o666))
	p, err := gyre.Open(t.Context(), job.StoragePath)
	must(t, err)
	p.Close()
}

func TestEncodersLearn(t *testing.T) {
	bert := folderOf(t, publishedFiles(t, tinyBERT, 1))
	photos, _ := pictures(t, 60)
	for name, job := range map[string]gyre.Job{
		"text":   {TrainPath: weather(t, "rain", "sun"), Label: "label", Weights: bert, LoRA: 4, LearningRate: 0.01},
		"images": {TrainPath: photos, Weights: folderOf(t, publishedFiles(t, tinyViT, 1)), LearningRate: 0.003},
		"pairs": {
			TrainPath: weather(t, "the cat", "a dog"), TextColumn: "text", PairColumn: "label", Weights: bert,
			LearningRate: 0.003,
		},
	} {
		job.NumWorkers, job.StoragePath = 2, t.TempDir()
		result, _ := train(t, job)
		if result.Metrics["val_accuracy"] < 1 {
			t.Errorf("%s: got %+v", name, result)
		}
		first := predictAll(t, job.StoragePath, data.Source{Path: job.TrainPath})[0]
		if first.Class != map[string]string{"text": "rain", "images": "0"}[name] ||
			name == "pairs" && len(first.Values) != 32 {
			t.Errorf("%s: the first row gets %+v", name, first)
		}
	}
}

func TestAnAdapterNeedsItsOwnBase(t *testing.T) {
	weights := folderOf(t, publishedFiles(t, tinyLlama, 1))
	result, _ := train(t, gyre.Job{TrainPath: chats(t), Weights: weights, LoRA: 2, Epochs: 1, StoragePath: t.TempDir()})
	other := folderOf(t, publishedFiles(t, tinyLlama, 2))
	must(t, os.Rename(filepath.Join(other, "model.safetensors"), filepath.Join(weights, "model.safetensors")))
	_, err := gyre.Open(t.Context(), result.Checkpoint)
	wantError(t, err, weights, "does not have the weights that the adapter was trained on")
}

func TestASearchOverAdapters(t *testing.T) {
	if testing.Short() {
		t.Skip("package tune races searches")
	}
	job := gyre.Job{
		TrainPath: chats(t), Weights: folderOf(t, publishedFiles(t, tinyLlama, 1)), LoRA: 2, Epochs: 2,
		ValidationFraction: 0.2, StoragePath: t.TempDir(),
	}
	rates := map[string]tune.Space{"learning_rate": tune.Grid(1e-6, 0.02)}
	result, err := tune.Run(t.Context(), tune.Job(job), tune.Config{Params: rates})
	if must(t, err); fmt.Sprint(result.Best.Params["learning_rate"]) != "0.02" {
		t.Errorf("the best trial is %+v", result.Best)
	}
}

// withFields returns a config.json with some more.
func withFields(t *testing.T, config, fields string) string {
	var all map[string]any
	must(t, errors.Join(json.Unmarshal([]byte(config), &all), json.Unmarshal([]byte("{"+fields+"}"), &all)))
	text, err := json.Marshal(all)
	must(t, err)
	return string(text)
}

func TestWhatCannotBeFineTunedIsRefusedByName(t *testing.T) {
	files, rows := publishedFiles(t, tinyLlama, 1), chats(t)
	refuses := func(job gyre.Job, want ...string) {
		t.Helper()
		job.TrainPath, job.StoragePath = rows, t.TempDir()
		_, err := gyre.DryRun(t.Context(), job)
		wantError(t, err, want...)
	}
	for fields, want := range map[string]string{
		`"model_type": "mamba"`:                                              `"mamba"`,
		`"auto_map": {"AutoModel": "own.Model"}`:                             "trust_remote_code",
		`"quantization_config": {"quant_method": "gptq"}`:                    "gptq",
		`"hidden_act": "relu2"`:                                              `hidden_act is "relu2"`,
		`"partial_rotary_factor": 0.5`:                                       "partial_rotary_factor",
		`"rope_scaling": {"type": "longrope"}`:                               "longrope",
		`"rope_parameters": {"rope_type": "yarn", "factor": 2, "mscale": 1}`: "mscale",
		`"layer_types": ["sliding_attention"]`:                               "layer_types",
		`"attention_dropout": 0.1`:                                           "attention_dropout",
		`"num_key_value_heads": 3`:                                           "kv_heads",
		`"hidden_size": 0`:                                                   "a size of the model",
	} {
		files[hf.ConfigFile] = withFields(t, tinyLlama, fields)
		refuses(gyre.Job{Weights: folderOf(t, files)}, want)
	}
	files[hf.ConfigFile] = tinyLlama
	llama := folderOf(t, files)
	for fields, want := range map[string]string{
		`"use_dora": true`: "use_dora", `"peft_type": "IA3"`: "IA3", `"init_lora_weights": "pissa"`: "pissa",
		`"rank_pattern": {"q_proj": 2}`: "rank_pattern", `"bias": "all"`: "bias",
	} {
		config := withFields(t, `{"peft_type": "LORA", "r": 4}`, fields)
		refuses(gyre.Job{Weights: folderOf(t, hubtest.Files{"adapter_config.json": config}), Base: llama}, want)
	}
	refuses(gyre.Job{Weights: llama, LoRA: 4, LoRATargets: []string{"query"}}, `"query"`, "q_proj")
	refuses(gyre.Job{Weights: llama, Quantize: "4"}, "--lora")
	refuses(gyre.Job{Weights: llama, MaxLength: 4096}, "context is 2048")
	refuses(gyre.Job{Weights: llama, Label: "messages"}, "start from an encoder")
	refuses(gyre.Job{Weights: folderOf(t, publishedFiles(t, tinyBERT, 1))}, "--label", "--pair-column")
	refuses(gyre.Job{Weights: "owner/name", LoRA: 4}, "write hf://owner/name")
	refuses(gyre.Job{Model: "hf://owner/name"}, "as weights")
	refuses(gyre.Job{Model: "llama", LoRA: 4}, "--weights")
}

func TestAModelThatCannotFitIsNotDownloaded(t *testing.T) {
	h, files := hubtest.Start(t), publishedFiles(t, tinyLlama, 1)
	files[hf.ConfigFile] = withFields(
		t,
		tinyLlama,
		`"hidden_size": 8192, "intermediate_size": 32768, "dtype": "bfloat16"`,
	)
	h.Publish("main", files)
	h.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, ".safetensors") {
			t.Errorf("%s was asked for", r.URL)
		}
		return false
	})
	for memory, want := range map[float64]string{6 << 30: "with --lora 16 it needs", 2 << 30: "--quantize 4"} {
		_, err := gyre.Train(t.Context(), gyre.Job{
			TrainPath: chats(t), Weights: hubtest.URL, MaxLength: 64, StoragePath: t.TempDir(),
			ResourcesPerWorker: map[string]float64{"memory": memory},
		})
		wantError(t, err, "on each worker", want)
	}
}
