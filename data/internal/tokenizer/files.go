package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Files has the contents of those in which Transformers keeps a tokenizer, if it writes no tokenizer.json. It needs
// either the first two, or Words.
type Files struct {
	Vocab, Merges              []byte // vocab.json and merges.txt
	Words                      []byte // vocab.txt
	Config, Added, SpecialsMap []byte // tokenizer_config.json, added_tokens.json and special_tokens_map.json
	Model                      []byte // config.json
}

// settings is what Files say besides the vocabulary.
type settings struct {
	Class        string                `json:"tokenizer_class"`
	Added        map[int32]*addedToken `json:"added_tokens_decoder"`
	PrefixSpace  *bool                 `json:"add_prefix_space"`
	AddBOS       bool                  `json:"add_bos_token"`
	Legacy       bool                  `json:"legacy"`
	Lowercase    *bool                 `json:"do_lower_case"`
	Chinese      *bool                 `json:"tokenize_chinese_chars"`
	StripAccents *bool                 `json:"strip_accents"`

	modelType       string
	added           map[string]int32
	named, specials map[string]any
}

func (f Files) settings() (*settings, error) {
	var s settings
	var model struct {
		Type string `json:"model_type"`
	}
	_ = json.Unmarshal(f.Model, &model) // it is only a hint, and is checked by whoever builds the model
	err := cmp.Or(
		decodeFile("added_tokens.json", f.Added, &s.added),
		decodeFile("special_tokens_map.json", f.SpecialsMap, &s.specials),
		decodeFile("tokenizer_config.json", f.Config, &s), decodeFile("tokenizer_config.json", f.Config, &s.named),
	)
	s.Class, s.modelType = strings.TrimSuffix(s.Class, "Fast"), model.Type
	return &s, err
}

// token returns the one that a setting such as "eos_token" names.
func (s *settings) token(key, otherwise string) string {
	return cmp.Or(tokenName(s.named[key]), tokenName(s.specials[key]), otherwise)
}

// SpecialTokens returns the settings such as "eos_token", which a chat template can use.
func (f Files) SpecialTokens() (map[string]string, error) {
	s, err := f.settings()
	tokens := map[string]string{}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(s.named)), maps.Keys(s.specials)) {
		if name := s.token(key, ""); name != "" && strings.HasSuffix(key, "_token") {
			tokens[key] = name
		}
	}
	return tokens, err
}

// EndOfText returns the eos_token of tokenizer_config.json, or "".
func (f Files) EndOfText() string {
	s, _ := f.settings()
	return tokenName(s.named["eos_token"])
}

// addedTokens returns them in order. usual names the special tokens that need no setting.
func (s *settings) addedTokens(vocab map[string]int32, usual ...string) []addedToken {
	tokens := map[int32]addedToken{}
	for _, name := range slices.Concat(usual, specialNames(s.named), specialNames(s.specials)) {
		if id, ok := vocab[name]; ok {
			tokens[id] = addedToken{ID: id, Content: name, Special: true}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.added)) {
		tokens[s.added[name]] = addedToken{ID: s.added[name], Content: name}
	}
	for id, token := range s.Added {
		if token != nil {
			token.ID = id
			tokens[id] = *token
		}
	}
	return slices.SortedFunc(maps.Values(tokens), func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
}

type object = map[string]any

// framing returns a post-processor that puts cls before a text, and sep after it.
func framing(kind, cls, sep string, tokens []addedToken) object {
	return object{"type": kind, "cls": []any{cls, idOf(cls, tokens)}, "sep": []any{sep, idOf(sep, tokens)}}
}

func idOf(name string, tokens []addedToken) int32 {
	if i := slices.IndexFunc(tokens, func(t addedToken) bool { return t.Content == name }); i >= 0 {
		return tokens[i].ID
	}
	return none
}

// JSON returns the tokenizer.json that gives the same ids. [Parse] checks the rest.
func (f Files) JSON() ([]byte, error) {
	s, err := f.settings()
	if err != nil {
		return nil, err
	}
	convert := f.gpt2
	if f.Words != nil {
		convert = f.bert
	}
	file, err := convert(s)
	if err != nil {
		return nil, err
	}
	file["version"] = "1.0"
	return json.Marshal(file)
}

func decodeFile(name string, content []byte, v any) error {
	if content == nil {
		return nil
	} else if err := json.Unmarshal(content, v); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

// specialNames returns the tokens that settings such as "eos_token" name.
func specialNames(settings map[string]any) (names []string) {
	for key, value := range settings {
		values, _ := value.([]any)
		if strings.HasSuffix(key, "_token") {
			values = []any{value}
		} else if !strings.HasSuffix(key, "_special_tokens") {
			continue
		}
		for _, v := range values {
			if name := tokenName(v); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// tokenName reads a token that is given as text or as an object.
func tokenName(v any) string {
	if fields, ok := v.(map[string]any); ok {
		v = fields["content"]
	}
	name, _ := v.(string)
	return name
}
