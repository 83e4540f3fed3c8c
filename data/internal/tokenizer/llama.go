package tokenizer

import (
	"encoding/json"
	"fmt"
)

// AsLoaded returns the tokenizer.json that Transformers makes of one. Its LlamaTokenizer ignores how the file of a
// SentencePiece model marks spaces, and takes that from the settings.
func (f Files) AsLoaded(content []byte) ([]byte, error) {
	s, err := f.settings()
	if err != nil || s.Class != "LlamaTokenizer" || s.modelType == "mistral" {
		return content, err
	}
	var file map[string]json.RawMessage
	var model struct {
		ByteFallback bool `json:"byte_fallback"`
	}
	if err = json.Unmarshal(content, &file); err == nil {
		err = json.Unmarshal(file["model"], &model)
	}
	if err != nil {
		return nil, fmt.Errorf("this is not a tokenizer.json: %w", err)
	} else if !model.ByteFallback {
		return content, nil
	}
	scheme := "first"
	if !orTrue(s.PrefixSpace) {
		scheme = "never"
	} else if s.Legacy {
		scheme = "always"
	}
	const metaspace = `{"type": "Metaspace", "replacement": %q, "prepend_scheme": %q, "split": false}`
	file["normalizer"], file["pre_tokenizer"] = nil, fmt.Appendf(nil, metaspace, spaceMark, scheme)
	return json.Marshal(file)
}
