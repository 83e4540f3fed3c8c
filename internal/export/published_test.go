package export_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/export"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/net"
	"github.com/gyre/gyre/model"
)

// A readBack is a model, its exports by their formats, and the inputs that the real tools get. Texts has the paths of
// images too.
type readBack struct {
	Name, Task             string
	Exports                map[string]string
	Texts, Others, Classes []string
	HasChat                bool
	NewTokens              int
	Stops                  []int
}

// An answer has the log-probabilities after a prompt and its greedy tokens, or else the predictions for all inputs.
type answer struct {
	Prompt, Tokens []int
	Outputs        []float64
	Error          string
}

// tools is a running testdata/read_back.py.
type tools struct {
	in  *json.Encoder
	out *json.Decoder
}

// startTools returns once root has a folder for each of the small models.
func startTools(t *testing.T, root string, models ...string) tools {
	script := testenv.Transformers(t, append([]string{"testdata/read_back.py", root}, models...)...)
	in, err := script.StdinPipe()
	must(t, err)
	out, err := script.StdoutPipe()
	log := new(bytes.Buffer)
	script.Stderr = log
	must(t, errors.Join(err, script.Start()))
	t.Cleanup(func() {
		if _ = errors.Join(in.Close(), script.Wait()); t.Failed() {
			t.Log(log)
		}
	})
	p := tools{json.NewEncoder(in), json.NewDecoder(out)}
	must(t, p.out.Decode(new(any)))
	return p
}

// compare exports the model at path, and holds each tool to Gyre. It returns Gyre's answer.
func (p tools) compare(t *testing.T, c *readBack, path, formats string, tolerance float64) answer {
	c.Exports, c.NewTokens = map[string]string{}, 12
	for format := range strings.FieldsSeq(formats) {
		format, dtype, _ := strings.Cut(format, ":")
		c.Exports[format] = filepath.Join(t.TempDir(), "exported")
		_, err := gyre.Export(
			t.Context(),
			path,
			gyre.ExportOptions{Format: format, Out: c.Exports[format], DType: dtype},
		)
		must(t, err)
	}
	want := c.ask(t, path)
	var all map[string]answer
	must(t, errors.Join(p.in.Encode(c), p.out.Decode(&all)))
	for format := range c.Exports {
		if format == "gguf" { // llama.cpp has its own approximations, such as a GELU in 16 bits
			all[format].wantNear(t, format, want, max(tolerance, 5e-3))
		} else {
			all[format].wantNear(t, format, want, tolerance)
		}
	}
	return want
}

func (got answer) wantNear(t *testing.T, who string, want answer, tolerance float64) {
	t.Helper()
	if got.Error != "" || len(got.Outputs) != len(want.Outputs) {
		t.Errorf("%s: %d outputs, want %d: %s", who, len(got.Outputs), len(want.Outputs), got.Error)
		return
	}
	worst := 0.0
	for i, v := range want.Outputs {
		worst = max(worst, math.Abs(got.Outputs[i]-v)/max(1, math.Abs(v)))
	}
	t.Logf("%s: within %.2g", who, worst)
	if !(worst <= tolerance) || !slices.Equal(got.Prompt, want.Prompt) || !slices.Equal(got.Tokens, want.Tokens) {
		t.Errorf("%s: the outputs differ by %g; the prompt is %v, want %v; the tokens are %v, want %v", who, worst,
			got.Prompt, want.Prompt, got.Tokens, want.Tokens)
	}
}

// ask returns Gyre's answer, and completes the case from the model.
func (c *readBack) ask(t *testing.T, path string) (a answer) {
	if c.Task == "chat" {
		return c.generate(t, path)
	}
	p, err := gyre.Open(t.Context(), path)
	must(t, err)
	defer p.Close()
	c.Classes = p.Classes()
	sources := c.Texts
	if c.Task != "images" {
		var rows bytes.Buffer
		for i, text := range c.Texts {
			row := map[string]string{"text": text}
			if c.Others != nil {
				row["other"] = c.Others[i]
			}
			must(t, json.NewEncoder(&rows).Encode(row))
		}
		sources = []string{filepath.Join(t.TempDir(), "rows.jsonl")}
		must(t, os.WriteFile(sources[0], rows.Bytes(), 0o600))
	}
	for _, source := range sources {
		for prediction, err := range p.Predict(t.Context(), data.Source{Path: source}) {
			must(t, err)
			for _, v := range prediction.Values {
				a.Outputs = append(a.Outputs, float64(v))
			}
			if a.Outputs = append(a.Outputs, prediction.Probabilities...); c.Task == "number" {
				a.Outputs = append(a.Outputs, prediction.Value)
			}
		}
	}
	return a
}

func (c *readBack) generate(t *testing.T, path string) (a answer) {
	ctx := t.Context()
	d, opened, err := net.Kind{}.Import(ctx, path)
	if must(t, err); opened == nil {
		must(t, checkpoint.UsePreferred(ctx, path, func(s *checkpoint.Stored) (err error) {
			if d, err = trainer.Describe(&s.Checkpoint); err == nil {
				opened, err = net.Kind{}.Load(ctx, d, s)
			}
			return err
		}))
	}
	defer opened.Close()
	a.Prompt, err = d.Schema.EncodePrompt(c.Texts[0])
	if c.HasChat = d.Schema.HasChat(); c.HasChat {
		a.Prompt, err = d.Schema.EncodeChat([]data.Message{{Role: "user", Content: c.Texts[0]}})
	}
	must(t, err)
	m, err := opened.(trainer.LanguageModel).NewDecoder()
	must(t, err)
	defer m.Close()
	s := new(model.Sequence)
	logits, err := m.Extend(s, a.Prompt)
	sum := 0.0
	for _, v := range logits {
		sum += math.Exp(float64(v))
	}
	for _, v := range logits {
		a.Outputs = append(a.Outputs, float64(v)-math.Log(sum))
	}
	for c.Stops = d.Schema.StopTokens(); err == nil && len(a.Tokens) < c.NewTokens; {
		token := slices.Index(logits, slices.Max(logits))
		if a.Tokens = append(a.Tokens, token); slices.Contains(c.Stops, token) {
			break
		}
		logits, err = m.Advance([]*model.Sequence{s}, []int{token})
	}
	must(t, err)
	return a
}

var texts = []string{"the cat sat on 1234 red  mats, didn't it? Déjà vu", "why", "a blue dog ran quickly"}

func fineTune(t *testing.T, job gyre.Job) string {
	job.StoragePath, job.NumWorkers, job.Epochs, job.BatchSize = t.TempDir(), 1, 1, 5
	job.LearningRate, job.Schedule = cmp.Or(job.LearningRate, 0.01), "constant"
	_, err := gyre.Train(t.Context(), job)
	must(t, err)
	return job.StoragePath
}

func TestTheRealToolsReadExports(t *testing.T) {
	if testing.Short() {
		t.Skip("runs Transformers, PEFT, timm, llama.cpp and ONNX Runtime")
	}
	// A case with no job is exported as it was published.
	cases := []struct {
		name, task, formats string
		job                 *gyre.Job
	}{
		{"llama", "chat", "hf gguf", &gyre.Job{}},
		{
			"llama-lora",
			"chat",
			"hf peft gguf",
			&gyre.Job{LoRA: 4, LoRATargets: []string{"layers.1.self_attn.q_proj", "up_proj"}},
		},
		{"mistral", "chat", "hf gguf", &gyre.Job{MaxLength: 100}},
		{"qwen2", "chat", "gguf", nil},
		{"qwen3", "chat", "gguf", nil},
		{"gpt2-lora", "chat", "hf peft gguf", &gyre.Job{LoRA: 4, LoRAAlpha: 6}},
		{"gpt2-lora", "chat", "hf gguf", &gyre.Job{Model: "gpt:1,32,2,64"}},
		{"gpt2-lora", "chat", "hf", &gyre.Job{Model: "llama:1,32,2,rope=linear,rope_factor=2,tied"}},
		{"bert", "pairs", "hf onnx", &gyre.Job{}},
		{"bert-lora", "classes", "hf peft onnx", &gyre.Job{LoRA: 4}},
		{"bert-embed", "embed", "hf peft onnx", &gyre.Job{LoRA: 4}},
		{"roberta", "pairs", "hf peft onnx", &gyre.Job{LoRA: 4, LoRATargets: []string{"query", "dense"}}},
		{"distilbert", "number", "hf peft onnx", &gyre.Job{LoRA: 4}},
		{"vit", "images", "hf peft onnx", &gyre.Job{LoRA: 4}},
		{"resnet", "images", "hf onnx", &gyre.Job{ImageSize: "24x32"}},
		{"resnet", "images", "onnx", &gyre.Job{Model: "cnn:4,8,8"}},
		{"resnet", "images", "onnx", &gyre.Job{Model: "resnet:8"}},
		{"timm", "images", "hf onnx", &gyre.Job{ImageSize: "32", LearningRate: 1e-4}},
	}
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	root := t.TempDir()
	p := startTools(t, root, slices.Compact(names)...)
	export.LimitShards(t, 60_000)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r, path := &readBack{Name: c.name, Task: c.task, Texts: texts}, filepath.Join(root, c.name, "model")
			if c.job != nil {
				r.complete(t, c.job, filepath.Join(root, c.name))
				path = fineTune(t, *c.job)
			}
			want := p.compare(t, r, path, c.formats, 1e-4)
			for _, format := range []string{"hf", "peft"} {
				// A model that is opened as it was published reads one text, and not a pair.
				if folder := r.Exports[format]; folder != "" && c.task != "pairs" &&
					(c.task != "embed" || format == "hf") &&
					c.job.Model == "" {
					classes := r.Classes
					if r.ask(t, folder).wantNear(t, "Gyre on "+format, want, 1e-4); !slices.Equal(r.Classes, classes) {
						t.Errorf("%s: the classes are %q, want %q", format, r.Classes, classes)
					}
				}
			}
			if c.name == "bert-lora" {
				c.job.Weights, c.job.LoRA, c.job.LearningRate = r.Exports["peft"], 0, 1e-12
				r.ask(t, fineTune(t, *c.job)).wantNear(t, "a run from the adapter", want, 1e-4)
				p.compare(t, r, r.Exports["peft"], "hf:bf16 onnx", 0.05)
			}
		})
	}
	t.Run("refusals", func(t *testing.T) { testRefusals(t, root) })
}

// complete gives a job the model and the data of a folder, and the case inputs of that kind.
func (c *readBack) complete(t *testing.T, job *gyre.Job, folder string) {
	if job.TrainPath = filepath.Join(folder, "data.jsonl"); job.Model == "" {
		job.Weights = filepath.Join(folder, "model")
	}
	switch c.Task {
	case "images":
		job.TrainPath = filepath.Join(folder, "data")
		c.Texts, _ = filepath.Glob(filepath.Join(job.TrainPath, "*", "[19].png"))
		if job.Weights == "" {
			job.ImageSize = "50x70" // as they are, since the graph does not resize
		}
	case "embed":
		job.TextColumn, job.PairColumn = "text", "other"
	case "pairs":
		job.TextColumn, job.PairColumn, job.Label, c.Others = "text", "other", "label", []string{
			"it is",
			texts[0],
			"bad",
		}
	case "classes":
		job.TextColumn, job.Label = "text", "label"
	case "number": // far from the standard scale
		rows := "text,label\n"
		for i := range 10 {
			rows += fmt.Sprintf("%q,%d.5\n", texts[i%3], 1000+40*i)
		}
		job.TrainPath, job.TextColumn, job.Label, job.Task = filepath.Join(
			folder,
			"data.csv",
		), "text", "label", "regress"
		must(t, os.WriteFile(job.TrainPath, []byte(rows), 0o600))
	}
}

// testRefusals edits the small models.
func testRefusals(t *testing.T, root string) {
	for _, c := range []struct{ name, format, file, from, to, want string }{
		{"llama", "peft", "", "", "", "it has no adapters"},
		{"llama", "onnx", "", "", "", "it is a language model"},
		{"bert", "gguf", "", "", "", "is for the language models"},
		{"mistral", "gguf", "", "", "", "a sliding_window of 200"},
		{"qwen2", "gguf", "config.json", `"factor"`, `"beta_fast": 16, "factor"`, "beta_fast"},
		{"gpt2-lora", "gguf", "config.json", "gelu_new", "relu", "the activation relu"},
		{"llama-lora", "gguf", "tokenizer.json", `"ignore_merges": false`, `"ignore_merges": true`, "has no pre-tokenizer"},
	} {
		folder, out := filepath.Join(root, c.name, "model"), t.TempDir()
		if c.file != "" {
			text, err := os.ReadFile(filepath.Join(folder, c.file))
			must(t, err)
			text = bytes.Replace(text, []byte(c.from), []byte(c.to), 1)
			must(t, os.WriteFile(filepath.Join(folder, c.file), text, 0o600))
		}
		_, err := gyre.Export(t.Context(), folder, gyre.ExportOptions{Format: c.format, Out: filepath.Join(out, "out")})
		if !errors.Is(err, gyre.ErrBadInput) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s as %s: got %v, want %s", c.name, c.format, err, c.want)
		} else if left, _ := os.ReadDir(out); len(left) > 0 {
			t.Errorf("%s as %s left %v", c.name, c.format, left)
		}
	}
}

func TestAFolderAppearsWholeAndReplacesNothing(t *testing.T) {
	text := filepath.Join(t.TempDir(), "text.txt")
	must(t, os.WriteFile(text, []byte(strings.Repeat(texts[0], 20)), 0o600))
	run := fineTune(t, gyre.Job{TrainPath: text, Model: "gpt:1,8,1,16"})
	parent := t.TempDir()
	o := gyre.ExportOptions{Format: "hf", Out: filepath.Join(parent, "model")}
	must(t, os.Mkdir(o.Out, 0o700))
	exported, err := gyre.Export(t.Context(), run, o)
	must(t, err)
	for _, o.Out = range []string{o.Out, exported.Files[0]} {
		if _, err = gyre.Export(t.Context(), run, o); !errors.Is(err, gyre.ErrBadInput) {
			t.Errorf("over %s: got %v", o.Out, err)
		}
	}
	// Damage to the weights shows only once other files have been written.
	weights, _ := filepath.Glob(filepath.Join(run, "step-*", "model.safetensors"))
	for _, path := range weights {
		content, err := os.ReadFile(path)
		must(t, err)
		content[len(content)-1]++
		must(t, os.WriteFile(path, content, 0o600))
	}
	o.Out = filepath.Join(parent, "damaged")
	_, err = gyre.Export(t.Context(), run, o)
	if left, _ := os.ReadDir(parent); err == nil || len(left) != 1 {
		t.Errorf("of damaged weights: got %v, and the folders %v", err, left)
	}
}
