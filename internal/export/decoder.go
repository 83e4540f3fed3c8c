package export

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/trainer/net"
)

// A decoder has the settings of a language model.
type decoder struct {
	Layers, Width, Heads, Hidden, Context, Window int
	KeyHeads                                      int `json:"kv_heads"`
	HeadSize                                      int `json:"head_size"`
	Epsilon, Theta                                float64
	Rope                                          string
	Factor                                        float64 `json:"rope_factor"`
	Original                                      int     `json:"rope_context"`
	Low                                           float64 `json:"rope_low"`
	High                                          float64 `json:"rope_high"`
	Magnitude                                     float64 `json:"rope_magnitude"`
	Tied                                          bool
	AttentionBias                                 bool `json:"attention_bias"`
	MLPBias                                       bool `json:"mlp_bias"`

	modelType, activation string
	vocabulary            int
}

func (s source) decoder(network *net.Merged) (d decoder) {
	text, _ := json.Marshal(s.spec().Settings())
	_ = json.Unmarshal(text, &d) // the fields have the settings' names and types
	if d.modelType, d.vocabulary = s.architecture().Published.ModelType, s.Schema.Vocabulary(); d.modelType != "gpt2" {
		return d
	}
	needs, _ := s.spec().Needs()
	d.Width, d.Heads, d.Context = network.Params[0].Shape[1], needs.Heads, needs.Context
	d.Hidden, d.Epsilon, d.activation = 4*d.Width, 1e-5, cmp.Or(s.Job.Activation, "gelu_tanh")
	for _, t := range network.Params {
		if strings.HasSuffix(t.Name, ".ln_1.weight") {
			d.Layers++
		}
	}
	return d
}

// float writes a number that Python reads as a float, which Transformers insists on.
func float(v float64) json.Number { return json.Number(strconv.FormatFloat(v, 'e', -1, 64)) }

// config returns the config.json of a model that was not published.
func (d decoder) config() object {
	c := object{"model_type": d.modelType, "vocab_size": d.vocabulary, "bos_token_id": nil, "eos_token_id": nil}
	if d.modelType == "gpt2" {
		maps.Copy(c, object{
			"n_layer": d.Layers, "n_embd": d.Width, "n_head": d.Heads, "n_positions": d.Context,
			"activation_function": strings.Replace(d.activation, "gelu_tanh", "gelu_new", 1),
		})
		return c
	}
	maps.Copy(c, object{
		"num_hidden_layers": d.Layers, "hidden_size": d.Width, "intermediate_size": d.Hidden,
		"num_attention_heads": d.Heads, "num_key_value_heads": d.KeyHeads, "head_dim": d.HeadSize,
		"max_position_embeddings": d.Context, "rms_norm_eps": float(d.Epsilon), "rope_theta": float(d.Theta),
		"tie_word_embeddings": d.Tied, "attention_bias": d.AttentionBias, "mlp_bias": d.MLPBias, "sliding_window": nil,
	})
	if d.Window > 0 {
		c["sliding_window"] = d.Window
	}
	rope := object{"rope_type": d.Rope, "factor": float(d.Factor)}
	switch d.Rope {
	case "":
		return c
	case "llama3":
		rope["low_freq_factor"], rope["high_freq_factor"] = float(d.Low), float(d.High)
	case "yarn":
		rope["beta_slow"], rope["beta_fast"] = float(d.Low), float(d.High)
		rope["attention_factor"] = float(cmp.Or(d.Magnitude, 1))
	}
	if c["rope_scaling"] = rope; d.Rope != "linear" {
		rope["original_max_position_embeddings"] = d.Original
	}
	return c
}

// foreign returns a setting that Gyre's architecture takes and Transformers' class of that name does not, or "".
func (d decoder) foreign() string {
	switch {
	case d.Window > 0 && d.modelType != "mistral":
		return "window"
	case d.MLPBias && d.modelType != "llama":
		return "mlp_bias"
	case d.AttentionBias && d.modelType != "llama" && d.modelType != "qwen3":
		return "attention_bias"
	case d.Magnitude != 0 && d.Rope != "yarn":
		return "rope_magnitude"
	}
	return ""
}
