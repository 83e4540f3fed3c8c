package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// AsLoaded returns the tokenizer.json that Transformers makes of one, under the settings of tokenizer_config.json.
func (f Files) AsLoaded(content []byte) ([]byte, error) {
	s, err := f.settings()
	if err != nil {
		return nil, err
	}
	var file map[string]json.RawMessage
	if err := json.Unmarshal(content, &file); err != nil || file == nil {
		return content, nil //nolint:nilerr // Parse says what is wrong.
	}
	added, spaced := s.addMissingTokens(file), s.markSpaces(file)
	if !added && !spaced {
		return content, nil
	}
	return json.Marshal(file)
}

// addMissingTokens adds those that only the settings have, and reports whether there are any.
func (s *settings) addMissingTokens(file map[string]json.RawMessage) bool {
	var tokens []addedToken
	if !absent(file["added_tokens"]) && decodeStrictly(file["added_tokens"], &tokens) != nil {
		return false
	}
	known, before := map[string]bool{}, len(tokens)
	for _, token := range tokens {
		known[token.Content] = true
	}
	for _, id := range slices.Sorted(maps.Keys(s.Added)) {
		if token := s.Added[id]; token != nil && !known[token.Content] {
			token.ID, known[token.Content] = id, true
			tokens = append(tokens, *token)
		}
	}
	file["added_tokens"], _ = json.Marshal(append([]addedToken{}, tokens...))
	return len(tokens) > before
}

// markSpaces does what LlamaTokenizer does, which ignores how the file of a SentencePiece model marks spaces. It reports
// whether that applies. Transformers loads Mistral's tokenizer with another class.
func (s *settings) markSpaces(file map[string]json.RawMessage) bool {
	var model struct {
		ByteFallback bool `json:"byte_fallback"`
	}
	if s.Class != "LlamaTokenizer" || s.modelType == "mistral" || json.Unmarshal(file["model"], &model) != nil ||
		!model.ByteFallback {
		return false
	}
	scheme := "first"
	if !orTrue(s.PrefixSpace) {
		scheme = "never"
	} else if s.Legacy {
		scheme = "always"
	}
	const metaspace = `{"type": "Metaspace", "replacement": %q, "prepend_scheme": %q, "split": false}`
	file["normalizer"], file["pre_tokenizer"] = nil, fmt.Appendf(nil, metaspace, spaceMark, scheme)
	return true
}
