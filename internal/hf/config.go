// Package hf reads Hugging Face models: their configs, their adapters and their weights. What is particular to an
// architecture comes from its entry in the registry of package model.
package hf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/hf/weightfiles"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/model"
)

// ConfigFile is the one that describes a model's network.
const ConfigFile = "config.json"

const maxConfigBytes = 8 << 20

// Files has the text of a model's configs, by their paths within its folder.
type Files map[string]string

var configFiles = []string{
	ConfigFile, "generation_config.json", "tokenizer_config.json", "special_tokens_map.json", preprocessorFile,
	modulesFile, sentenceFile, promptsFile, poolingFile,
}

// Folder returns that of a path to weights, which is a folder or a file.
func Folder(weights string) string {
	if strings.HasSuffix(storage.Bare(weights), ".safetensors") {
		return storage.Dir(weights)
	}
	return weights
}

// IsModel reports whether a path is an hf:// URL, or a folder with the config of a model or of an adapter, and no run.
func IsModel(ctx context.Context, path string) bool {
	has := func(dir, name string) bool {
		_, err := storage.Stat(ctx, storage.Join(dir, name))
		return err == nil
	}
	if IsHub(path) || !has(path, ConfigFile) && !has(path, adapterFile) {
		return IsHub(path)
	}
	latest, err := checkpoint.Latest(ctx, path)
	return err != nil || !has(latest, "manifest.json")
}

// ReadFiles returns the configs that a folder has.
func ReadFiles(ctx context.Context, dir string) (Files, error) {
	files := Files{}
	for _, name := range configFiles {
		var text json.RawMessage
		if err := decodeFile(ctx, dir, name, &text); err != nil {
			return nil, err
		} else if text != nil {
			files[name] = string(text)
		} else if name == ConfigFile {
			break
		}
	}
	return files, nil
}

// decodeFile reads a folder's JSON file into v, which it leaves alone if there is no such file.
func decodeFile(ctx context.Context, dir, name string, v any) error {
	found, err := storage.Stat(ctx, storage.Join(dir, strings.Split(name, "/")...))
	if errors.Is(err, fault.ErrInput) {
		return nil
	} else if err != nil {
		return err
	}
	file, err := storage.Open(ctx, found.Object)
	if err == nil {
		err = json.NewDecoder(io.NewSectionReader(file, 0, min(file.Size(), maxConfigBytes))).Decode(v)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return storage.Blame(fault.Inputf("%s: %w", found.Path, err))
	}
	return nil
}

// decode reads one of the files into v, which it leaves alone if there is no such file.
func (f Files) decode(name string, v any) error {
	if f[name] == "" {
		return nil
	} else if err := json.Unmarshal([]byte(f[name]), v); err != nil {
		return fault.Inputf("%s: %w", name, err)
	}
	return nil
}

// A Config is what a config.json describes.
type Config struct {
	Architecture model.Architecture
	Spec         model.Spec
	// Labels has the name of each output, if the model classifies whole texts or images. One output is a regression.
	Labels []string
	// MultiLabel says that each of those is a class of its own, and that they do not exclude one another.
	MultiLabel bool
	// Type is that of the weights, as in [model.BaseTensor].
	Type string
}

// header is the fields of a config.json that do not depend on the architecture.
type header struct {
	ModelType    string            `json:"model_type"`
	Classes      []string          `json:"architectures"`
	Code         map[string]any    `json:"auto_map"`
	Quantization map[string]any    `json:"quantization_config"`
	Pruned       map[string]any    `json:"pruned_heads"`
	Labels       map[int]string    `json:"id2label"`
	LabelCount   int               `json:"num_labels"`
	Problem      string            `json:"problem_type"`
	Type         string            `json:"dtype"`
	OldType      string            `json:"torch_dtype"`
	Timm         map[string]any    `json:"pretrained_cfg"`
	TimmCount    int               `json:"num_classes"`
	TimmLabels   []json.RawMessage `json:"label_names"`
}

// Config parses config.json. It returns nil if there is none.
func (f Files) Config() (*Config, error) {
	var h header
	if err := f.decode(ConfigFile, &h); err != nil || f[ConfigFile] == "" {
		return nil, err
	}
	c, err := h.config([]byte(f[ConfigFile]))
	if err != nil {
		return nil, fault.Inputf("%s: %w", ConfigFile, err)
	}
	return c, nil
}

func (h *header) config(text []byte) (_ *Config, err error) {
	if h.Timm != nil {
		h.ModelType = cmp.Or(h.ModelType, "timm_wrapper")
	}
	c := &Config{Type: map[string]string{"bfloat16": "bf16", "float16": "fp16"}[cmp.Or(h.Type, h.OldType)]}
	c.Type, c.MultiLabel = cmp.Or(c.Type, "float32"), h.Problem == "multi_label_classification"
	var known bool
	switch c.Architecture, known = model.ForModelType(h.ModelType); {
	case len(h.Code) > 0:
		return nil, errors.New("auto_map names the model's own Python code (trust_remote_code), which Gyre never runs")
	case !known:
		var types []string
		for _, p := range published() {
			types = append(types, p.ModelType)
		}
		return nil, fmt.Errorf("the model's type is %q, and Gyre has only %s", h.ModelType, strings.Join(types, ", "))
	case len(h.Quantization) > 0:
		return nil, fmt.Errorf("quantization_config says that the weights are quantized (%v), and Gyre reads only "+
			"floats; start from the original model, with quantize (--quantize) if it must be small",
			h.Quantization["quant_method"])
	case len(h.Pruned) > 0:
		return nil, errors.New("pruned_heads is set, which Gyre does not support")
	}
	if c.Labels, err = h.labels(); err == nil {
		c.Spec, err = c.Architecture.Published.ParseConfig(text)
	}
	return c, err
}

func (h *header) labels() ([]string, error) {
	const mostLabels = 1 << 20
	classifies := func(class string) bool {
		return strings.HasSuffix(class, "ForSequenceClassification") ||
			strings.HasSuffix(class, "ForImageClassification")
	}
	count := cmp.Or(len(h.Labels), h.LabelCount, 2)
	if h.Timm != nil {
		count = cmp.Or(h.TimmCount, count)
	} else if !slices.ContainsFunc(h.Classes, classifies) {
		return nil, nil
	}
	if count < 1 || count > mostLabels {
		return nil, fmt.Errorf("the model has %d labels; it must have from 1 to %d", count, mostLabels)
	}
	labels := NumberedLabels(count)
	for i := 0; i < count && len(h.TimmLabels) == count; i++ {
		_ = json.Unmarshal(h.TimmLabels[i], &labels[i]) // a number keeps its index
	}
	for _, id := range slices.Sorted(maps.Keys(h.Labels)) {
		if id < 0 || id >= count {
			return nil, fmt.Errorf("id2label has the id %d among %d labels", id, count)
		}
		labels[id] = h.Labels[id]
	}
	return labels, nil
}

// NumberedLabels returns those of a head whose classes have no names.
func NumberedLabels(count int) []string {
	labels := make([]string, count)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	return labels
}

// Agrees reports whether a network that the user named can take the folder's weights, as far as their shapes do not
// show.
func (c *Config) Agrees(given model.Spec) bool {
	a, _ := given.Architecture()
	agrees := c.Architecture.Published.Agrees
	return a.Name == c.Architecture.Name && (agrees == nil || agrees(given, c.Spec))
}

// Tokenizer returns the path of a folder's tokenizer, or "". Reading it will say if it is not whole.
func Tokenizer(ctx context.Context, dir string) string {
	for _, name := range append([]string{"tokenizer.json"}, weightfiles.Vocabularies...) {
		if found, err := storage.Stat(ctx, storage.Join(dir, name)); err == nil {
			return found.Path
		}
	}
	return ""
}
