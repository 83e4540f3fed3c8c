package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/gyre/gyre/model/internal/ops"
)

// decoderConfig is what Gyre reads of the config.json of a [decoderFamily].
type decoderConfig struct {
	Layers        int      `json:"num_hidden_layers"`
	Width         int      `json:"hidden_size"`
	Heads         int      `json:"num_attention_heads"`
	KeyHeads      int      `json:"num_key_value_heads"`
	HeadSize      int      `json:"head_dim"`
	Hidden        int      `json:"intermediate_size"`
	Context       int      `json:"max_position_embeddings"`
	Vocabulary    int      `json:"vocab_size"`
	Window        *int     `json:"sliding_window"`
	LayerTypes    []string `json:"layer_types"`
	Epsilon       float64  `json:"rms_norm_eps"`
	Tied          bool     `json:"tie_word_embeddings"`
	AttentionBias bool     `json:"attention_bias"`
	MLPBias       bool     `json:"mlp_bias"`
	// Transformers 5 writes the first two of these into the third.
	Theta   float64         `json:"rope_theta"`
	Scaling json.RawMessage `json:"rope_scaling"`
	Rope    json.RawMessage `json:"rope_parameters"`
}

func (f decoderFamily) parseConfig(config []byte) (Spec, error) {
	c := f.defaults
	if c.Epsilon, c.Theta = 1e-6, 10000; c.Window != nil {
		c.Window = new(*c.Window)
	}
	only := map[string]any{
		"hidden_act": "silu", "attention_dropout": 0.0, "partial_rotary_factor": 1.0, "rope_interleaved": false,
		"use_sliding_window": false,
	}
	if f.name != "llama" { // Transformers would ignore them
		only["mlp_bias"] = false
	}
	if f.name != "llama" && !f.qkNorm {
		only["attention_bias"] = false
	}
	if err := decodeConfig(config, &c, only); err != nil {
		return Spec{}, err
	} else if slices.ContainsFunc(c.LayerTypes, func(kind string) bool { return kind != "full_attention" }) {
		return Spec{}, unsupported("layer_types", c.LayerTypes)
	} else if min(c.Layers, c.Width, c.Heads, c.Hidden, c.Vocabulary) < 1 {
		return Spec{}, errNoSizes
	}
	d := decoder{
		layers: c.Layers, width: c.Width, heads: c.Heads, keyHeads: c.KeyHeads, hidden: c.Hidden, context: c.Context,
		vocabulary: c.Vocabulary, epsilon: c.Epsilon, tied: c.Tied, attentionBias: c.AttentionBias, mlpBias: c.MLPBias,
	}
	if c.HeadSize != c.Width/c.Heads {
		d.headSize = c.HeadSize
	}
	if f.windows && c.Window != nil {
		d.window = *c.Window
	}
	var err error
	if d.rotary, err = c.rotary(); err != nil {
		return Spec{}, err
	}
	return checked(Spec{Arch: formatArch(f.name, d.settings())})
}

func (c *decoderConfig) rotary() (ops.Rotary, error) {
	p := struct {
		Type      string  `json:"rope_type"`
		OldType   string  `json:"type"`
		Theta     float64 `json:"rope_theta"`
		Factor    float64 `json:"factor"`
		Original  int     `json:"original_max_position_embeddings"`
		Low       float64 `json:"low_freq_factor"`
		High      float64 `json:"high_freq_factor"`
		Slow      float64 `json:"beta_slow"`
		Fast      float64 `json:"beta_fast"`
		Magnitude float64 `json:"attention_factor"`
	}{Theta: c.Theta, Original: c.Context}
	field, text := "rope_scaling", c.Scaling
	if len(text) == 0 || string(text) == "null" {
		field, text = "rope_parameters", c.Rope
	}
	only := map[string]any{"partial_rotary_factor": 1.0, "truncate": true, "mscale": nil, "mscale_all_dim": nil}
	if len(text) > 0 {
		if err := decodeConfig(text, &p, only); err != nil {
			return ops.Rotary{}, fmt.Errorf("%s: %w", field, err)
		}
	}
	r := ops.Rotary{Theta: p.Theta, Scaling: cmp.Or(p.Type, p.OldType), Factor: p.Factor}
	switch r.Scaling {
	case "", "default", "dynamic": // which scales only past the context
		r.Scaling, r.Factor = "", 0
	case "linear":
	case "llama3":
		r.Original, r.Low, r.High = p.Original, p.Low, p.High
	case "yarn":
		r.Original, r.Low, r.High = p.Original, cmp.Or(p.Slow, 1), cmp.Or(p.Fast, 32)
		r.Factor = cmp.Or(r.Factor, float64(c.Context)/float64(p.Original))
		r.Magnitude = cmp.Or(p.Magnitude, 1+0.1*math.Log(max(r.Factor, 1)))
	default:
		return r, unsupported("the type of "+field, r.Scaling)
	}
	return r, nil
}
