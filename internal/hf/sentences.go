package hf

import (
	"maps"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
)

// These are the files of Sentence Transformers.
const (
	modulesFile  = "modules.json"
	sentenceFile = "sentence_bert_config.json"
	promptsFile  = "config_sentence_transformers.json"
	poolingFile  = "1_Pooling/config.json"
)

// Sentences says how an encoder's positions become a sentence embedding.
type Sentences struct {
	// Pooling is "mean" or "cls".
	Pooling   string
	Normalize bool
	// MaxLength is the most tokens of a text, or 0.
	MaxLength int
}

// HasSentences reports whether the model was saved by Sentence Transformers.
func (f Files) HasSentences() bool { return f[modulesFile] != "" }

// Sentences returns the model's own settings or, for a plain encoder, the normalized mean.
func (f Files) Sentences() (Sentences, error) {
	s := Sentences{Pooling: "mean", Normalize: !f.HasSentences()}
	var modules []struct{ Type, Path string }
	var pooling map[string]any
	var own struct {
		MaxLength int  `json:"max_seq_length"`
		Lower     bool `json:"do_lower_case"`
	}
	var input struct { // include_prompt matters only with a prompt
		Prompts  map[string]string
		Default  string `json:"default_prompt_name"`
		Truncate int    `json:"truncate_dim"`
	}
	into := map[string]any{modulesFile: &modules, poolingFile: &pooling, sentenceFile: &own, promptsFile: &input}
	for name, v := range into {
		if err := f.decode(name, v); err != nil {
			return s, err
		}
	}
	for _, m := range modules {
		switch kind := m.Type[strings.LastIndexByte(m.Type, '.')+1:]; {
		case kind == "Normalize":
			s.Normalize = true
		case kind == "Transformer" && m.Path == "", kind == "Pooling" && pooling != nil:
		default:
			return s, fault.Inputf(
				"%s has the module %q in %q, which Gyre does not support",
				modulesFile,
				m.Type,
				m.Path,
			)
		}
	}
	var modes []string
	for _, field := range slices.Sorted(maps.Keys(pooling)) {
		if mode, named := pooling[field].(string); named && field == "pooling_mode" {
			modes = append(modes, mode)
		} else if mode, found := strings.CutPrefix(field, "pooling_mode_"); found && pooling[field] == true {
			modes = append(modes, strings.TrimSuffix(strings.TrimSuffix(mode, "_tokens"), "_token"))
		}
	}
	if pooling != nil {
		s.Pooling = strings.Join(modes, " and ")
	}
	switch s.MaxLength = own.MaxLength; {
	case s.Pooling != "mean" && s.Pooling != "cls":
		return s, fault.Inputf("%s pools by %q, and Gyre has only mean and cls", poolingFile, s.Pooling)
	case input.Prompts[input.Default] != "":
		return s, fault.Inputf("%s has default_prompt_name, which Gyre does not support", promptsFile)
	case input.Truncate > 0:
		return s, fault.Inputf("%s has truncate_dim, which Gyre does not support", promptsFile)
	case own.Lower:
		return s, fault.Inputf("%s has do_lower_case, which Gyre does not support", sentenceFile)
	}
	return s, nil
}
