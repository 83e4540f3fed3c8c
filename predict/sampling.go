package predict

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/gyre/gyre/internal/base/fault"
)

// Sampling says how a language model goes on from a prompt. A field that is 0 takes its value from a published model's
// generation_config.json, if that has one.
type Sampling struct {
	// Tokens is the most to add. 0 means 200.
	Tokens int `json:"tokens,omitempty"`
	// Temperature divides the logits. The default is 1.
	Temperature float64 `json:"temperature,omitempty"`
	// TopK draws only from so many of the likeliest tokens. With 1 there is no chance in it. The default is [AllTokens].
	TopK int `json:"top_k,omitempty"`
	// TopP draws only from the fewest of those whose probabilities add up to it. The default is 1.
	TopP float64 `json:"top_p,omitempty"`
	// RepetitionPenalty divides the positive logits of the tokens so far, the prompt's included, and multiplies the
	// negative ones. The default is 1.
	RepetitionPenalty float64 `json:"repetition_penalty,omitempty"`
	// PresencePenalty is taken from the logit of a token that has been drawn, and FrequencyPenalty once for each time.
	// Both are from -2 to 2.
	PresencePenalty  float64 `json:"presence_penalty,omitempty"`
	FrequencyPenalty float64 `json:"frequency_penalty,omitempty"`
	// Stop has up to 64 texts of up to 1,024 bytes. The text ends before the first that appears.
	Stop []string `json:"stop,omitempty"`
	Seed uint64   `json:"seed,omitempty"`
	// IgnoreConfig takes no defaults from generation_config.json, and refuses nothing in it.
	IgnoreConfig bool `json:"ignore_generation_config,omitempty"`
}

// AllTokens is the TopK that leaves out no token, whatever the model's default.
const AllTokens = math.MaxInt32

const (
	defaultTokens          = 200
	maxStops, maxStopBytes = 64, 1024
	generationConfigFile   = "generation_config.json"
)

// resolve fills in the defaults, given the text of generation_config.json or "", and checks the result.
func (s Sampling) resolve(config string) (_ Sampling, err error) {
	if config != "" && !s.IgnoreConfig {
		if s, err = s.withConfig([]byte(config)); err != nil {
			return s, fault.Inputf("the model's %s: %w; to generate without that file, "+
				"set ignore_generation_config (--ignore-generation-config)", generationConfigFile, err)
		}
	}
	s.Tokens, s.TopK, s.TopP = cmp.Or(s.Tokens, defaultTokens), cmp.Or(s.TopK, AllTokens), cmp.Or(s.TopP, 1)
	s.Temperature, s.RepetitionPenalty = cmp.Or(s.Temperature, 1), cmp.Or(s.RepetitionPenalty, 1)
	badStop := func(stop string) bool { return stop == "" || len(stop) > maxStopBytes || !utf8.ValidString(stop) }
	switch {
	case s.Tokens < 0 || s.TopK < 0 || !(s.Temperature > 0) || math.IsInf(s.Temperature, 0):
		err = fault.Inputf("the tokens, the temperature and top-k must be finite, and not negative")
	case !(s.TopP > 0 && s.TopP <= 1):
		err = fault.Inputf("top_p is %v; it must be from 0 to 1", s.TopP)
	case !(s.RepetitionPenalty >= 0.01 && s.RepetitionPenalty <= 100):
		err = fault.Inputf("repetition_penalty is %v; it must be from 0.01 to 100", s.RepetitionPenalty)
	case !(max(math.Abs(s.PresencePenalty), math.Abs(s.FrequencyPenalty)) <= 2):
		err = fault.Inputf("presence_penalty and frequency_penalty must be from -2 to 2")
	case len(s.Stop) > maxStops || slices.ContainsFunc(s.Stop, badStop):
		err = fault.Inputf("stop takes up to %d texts, each of 1 to %d bytes of UTF-8", maxStops, maxStopBytes)
	}
	return s, err
}

// unsupportedOfConfig has the fields of generation_config.json that would change the text, each with the value at which
// it does not. unsupportedOfDraws has those that do nothing in a greedy search.
var (
	unsupportedOfConfig = map[string]any{
		"num_beams": 1.0, "num_beam_groups": 1.0, "penalty_alpha": 0.0, "no_repeat_ngram_size": 0.0, "min_length": 0.0,
		"min_new_tokens": 0.0, "guidance_scale": 1.0, "encoder_repetition_penalty": 1.0, "token_healing": false,
		"encoder_no_repeat_ngram_size": 0.0, "bad_words_ids": nil, "force_words_ids": nil, "constraints": nil,
		"suppress_tokens": nil, "begin_suppress_tokens": nil, "sequence_bias": nil, "forced_bos_token_id": nil,
		"forced_eos_token_id": nil, "exponential_decay_length_penalty": nil, "dola_layers": nil,
		"watermarking_config": nil,
	}
	unsupportedOfDraws = map[string]any{
		"min_p": 0.0, "typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "top_h": nil,
	}
)

func (s Sampling) withConfig(text []byte) (Sampling, error) {
	var fields map[string]any
	var c struct {
		Sample      bool     `json:"do_sample"`
		Temperature *float64 `json:"temperature"`
		TopK        int      `json:"top_k"`
		TopP        float64  `json:"top_p"`
		Repetition  float64  `json:"repetition_penalty"`
	}
	if err := cmp.Or(json.Unmarshal(text, &fields), json.Unmarshal(text, &c)); err != nil {
		return s, err
	}
	greedy := !c.Sample || c.Temperature != nil && *c.Temperature == 0
	if greedy && s.Temperature == 0 && s.TopK == 0 && s.TopP == 0 {
		s.TopK = 1
	} else if c.Temperature != nil {
		s.Temperature = cmp.Or(s.Temperature, *c.Temperature)
	}
	s.TopK, s.TopP = cmp.Or(s.TopK, max(c.TopK, 0)), cmp.Or(s.TopP, c.TopP)
	s.RepetitionPenalty = cmp.Or(s.RepetitionPenalty, c.Repetition)
	stops, isList := fields["stop_strings"].([]any)
	if !isList {
		stops = []any{fields["stop_strings"]}
	}
	for _, stop := range stops {
		if text, _ := stop.(string); text != "" {
			s.Stop = append(slices.Clip(s.Stop), text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		neutral, unsupported := unsupportedOfConfig[name]
		if !unsupported && s.TopK != 1 {
			neutral, unsupported = unsupportedOfDraws[name]
		}
		value := fields[name]
		if list, isList := value.([]any); unsupported && value != nil && value != neutral &&
			(!isList || len(list) > 0) {
			return s, fault.Inputf("it sets %s, which Gyre does not support", name)
		}
	}
	return s, nil
}
