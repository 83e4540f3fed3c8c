package hf

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/storage"
	"github.com/gyre/gyre/model"
)

const adapterFile, baseField = "adapter_config.json", "base_model_name_or_path"

// LabelsFile lists the labels of an adapter's head, for which PEFT has no place. Gyre's exports have it.
const LabelsFile = "labels.json"

// An Adapter is a LoRA adapter that PEFT saved.
type Adapter struct {
	model.LoRA
	// Base is the path or the hf:// URL of the model that it is for, or "".
	Base string
	// Whole has the tensors that it holds besides, such as a head's, with no Data and under their parameters' names.
	Whole []checkpoint.Tensor
	// Labels has those of [LabelsFile], or is nil.
	Labels []string
}

type adapterConfig struct {
	Type     string          `json:"peft_type"`
	Base     string          `json:"-"`
	Revision string          `json:"-"`
	Rank     int             `json:"r"`
	Alpha    float64         `json:"lora_alpha"`
	Dropout  float64         `json:"lora_dropout"`
	Stable   bool            `json:"use_rslora"`
	Targets  json.RawMessage `json:"target_modules"`
}

// These fields of an adapter's config change its arithmetic, unless they are empty. The last two only narrow its
// targets.
var (
	unsupportedOfAdapter = strings.Fields(`use_dora use_qalora lora_bias rank_pattern alpha_pattern layer_replication
		alora_invocation_tokens trainable_token_indices target_parameters arrow_config`)
	narrowing = []string{"layers_to_transform", "exclude_modules"}
)

func isEmpty(value any) bool {
	text, _ := json.Marshal(value) // it came from JSON
	return slices.Contains([]string{"null", "false", "{}", "[]"}, string(text))
}

// readAdapterConfig returns no fields for a folder with no adapter. Only the exact keys name the base, since a struct's
// would match in any case, and get past a check of the fields.
func readAdapterConfig(ctx context.Context, dir string) (c adapterConfig, fields map[string]any, err error) {
	if err := decodeFile(ctx, dir, adapterFile, &fields); err != nil {
		return c, nil, err
	}
	c.Rank, c.Alpha = 8, 8
	c.Base, _ = fields[baseField].(string)
	c.Revision, _ = fields["revision"].(string)
	err = decodeFile(ctx, dir, adapterFile, &c)
	return c, fields, err
}

// ReadAdapter returns the adapter that weights names, or nil if it is not one. It downloads the adapter's tensors.
func ReadAdapter(ctx context.Context, weights string) (*Adapter, error) {
	dir, err := Settings(ctx, weights)
	if err != nil {
		return nil, err
	}
	dir = Folder(dir)
	c, fields, err := readAdapterConfig(ctx, dir)
	if fields == nil || err != nil {
		return nil, err
	} else if err := c.check(fields); err != nil {
		return nil, fault.Inputf("%s: %s: %w", weights, adapterFile, err)
	}
	a := &Adapter{LoRA: model.LoRA{Rank: c.Rank, Alpha: c.Alpha, Dropout: c.Dropout}, Base: c.base(ctx)}
	if c.Stable { // it divides by the root of the rank
		a.Alpha *= math.Sqrt(float64(c.Rank))
	}
	files, err := OpenWeights(ctx, weights)
	if err != nil {
		return nil, err
	}
	inEveryBlock := strings.HasPrefix(string(c.Targets), "[") &&
		!slices.ContainsFunc(narrowing, func(field string) bool { return !isEmpty(fields[field]) })
	targets := map[string]bool{}
	for _, t := range files.Weights {
		t.Name = unwrapped(t.Name)
		if layer, found := strings.CutSuffix(t.Name, ".lora_A.weight"); found && inEveryBlock {
			targets[throughBlock.ReplaceAllString(layer, "")] = true
		} else if found {
			targets[layer] = true
		} else if !strings.Contains(t.Name, ".lora_") {
			a.Whole = append(a.Whole, t)
		}
	}
	a.Targets = slices.Sorted(maps.Keys(targets))
	var labels json.RawMessage
	if err = decodeFile(ctx, dir, LabelsFile, &labels); json.Unmarshal(labels, &a.Labels) != nil {
		a.Labels = nil // another program's file may have that name
	}
	return a, err
}

// throughBlock matches a layer's name up to the number of its block.
var throughBlock = regexp.MustCompile(`^.*\.\d+\.`)

func (c *adapterConfig) check(fields map[string]any) error {
	refused := ""
	for _, field := range unsupportedOfAdapter {
		if !isEmpty(fields[field]) {
			refused = field
		}
	}
	// Other ways to start an adapter also change the base's weights.
	if start, named := fields["init_lora_weights"].(string); named && start != "gaussian" && start != "orthogonal" {
		refused = "init_lora_weights"
	}
	if bias := fields["bias"]; bias != nil && bias != "none" {
		refused = "bias"
	}
	switch {
	case c.Type != "LORA":
		refused = "peft_type"
	case c.Rank < 1:
		refused = "r"
	case c.Alpha <= 0:
		refused = "lora_alpha"
	}
	if refused == "" {
		return nil
	}
	value, _ := json.Marshal(fields[refused])
	return fault.Inputf("%s is %.80s, which Gyre does not support", refused, value)
}

// base takes the name for a folder if there is one, as Transformers does.
func (c *adapterConfig) base(ctx context.Context) string {
	if _, err := storage.Stat(ctx, c.Base); c.Base == "" || err == nil || filepath.IsAbs(c.Base) || c.Base[0] == '.' {
		return c.Base
	} else if c.Revision != "" {
		return "hf://" + c.Base + "@" + c.Revision
	}
	return "hf://" + c.Base
}
