package export

import (
	"encoding/json"
	"maps"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
)

// A tokenizer is a tokenizer.json, and what the formats read of it.
type tokenizer struct {
	text []byte
	// specials has the tokens that have a role, by keys such as "bos_token".
	specials map[string]string

	Added []struct {
		ID      int
		Content string
		Special bool
	} `json:"added_tokens"`
	Normalizer *step
	Splitter   *step `json:"pre_tokenizer"`
	Model      struct {
		Type         string
		Vocab        map[string]int
		Merges       []json.RawMessage
		Unknown      string `json:"unk_token"`
		Prefix       string `json:"continuing_subword_prefix"`
		Suffix       string `json:"end_of_word_suffix"`
		ByteFallback bool   `json:"byte_fallback"`
		IgnoreMerges bool   `json:"ignore_merges"`
	}
}

// A step is a normalizer or a pre-tokenizer.
type step struct {
	Type, Behavior, Content, Prepend string
	Normalizers, Pretokenizers       []*step
	Pattern                          struct{ Regex, String string }
	Invert                           bool
	Split                            *bool
	PrefixSpace                      *bool  `json:"add_prefix_space"`
	UseRegex                         *bool  `json:"use_regex"`
	Individual                       bool   `json:"individual_digits"`
	Scheme                           string `json:"prepend_scheme"`
}

// usualSpecials has the tokens that encoders' tokenizers have without naming them.
var usualSpecials = map[string][]string{
	"pad_token": {"[PAD]", "<pad>"}, "unk_token": {"[UNK]", "<unk>"}, "cls_token": {"[CLS]", "<s>"},
	"sep_token": {"[SEP]", "</s>"}, "mask_token": {"[MASK]", "<mask>"},
}

// tokenizerOf returns the one that a model was trained with. Added tokens are in its vocabulary too.
func tokenizerOf(s *data.Schema) (*tokenizer, error) {
	t := &tokenizer{text: s.TokenizerJSON(), specials: map[string]string{}}
	if _, err := s.Encode("a"); err != nil {
		return nil, fault.Inputf("it was trained on token ids, with no tokenizer; train it with one (--tokenizer)")
	} else if t.text == nil {
		t.text = byteTokenizer()
	}
	if err := json.Unmarshal(t.text, t); err != nil || t.Model.Vocab == nil {
		return nil, fault.Inputf("its tokenizer has no vocabulary that Gyre can write")
	}
	for _, token := range t.Added {
		t.Model.Vocab[token.Content] = token.ID
	}
	for key, names := range usualSpecials {
		for _, name := range names {
			if _, has := t.Model.Vocab[name]; has && s.Vocabulary() == 0 && t.specials[key] == "" {
				t.specials[key] = name
			}
		}
	}
	maps.Copy(t.specials, s.SpecialTokens())
	maps.DeleteFunc(t.specials, func(_, name string) bool {
		_, has := t.Model.Vocab[name]
		return !has
	})
	return t, nil
}

// byteTokenizer returns a tokenizer.json whose ids are the bytes of a text.
func byteTokenizer() []byte {
	vocabulary, spare := map[string]int{}, rune(256)
	for b := range 256 {
		letter := rune(b)
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad { // GPT-2 spells the unprintable ones with spare letters
			letter, spare = spare, spare+1
		}
		vocabulary[string(letter)] = b
	}
	level := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true}
	text, _ := json.Marshal(object{
		"version": "1.0", "added_tokens": []any{}, "pre_tokenizer": level, "decoder": level,
		"model": object{"type": "BPE", "vocab": vocabulary, "merges": []any{}},
	})
	return text
}

// tokenizerFiles returns those of Transformers, or none for a model of images. They name the class that takes
// tokenizer.json as it is, since a model's own class may rebuild parts of it.
func (s source) tokenizerFiles() ([]file, error) {
	needs, _ := s.spec().Needs()
	if needs.Input != "text" {
		return nil, nil
	}
	t, err := tokenizerOf(s.Schema)
	if err != nil {
		return nil, err
	}
	config := object{
		"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false,
		"model_max_length": needs.Context, "model_input_names": []string{"input_ids", "attention_mask"},
	}
	if needs.Predicts != "" {
		config["model_max_length"] = s.textLength()
	}
	if needs.TokenTypes {
		config["model_input_names"] = []string{"input_ids", "token_type_ids", "attention_mask"}
	}
	for key, name := range t.specials {
		config[key] = name
	}
	files := []file{textFile("tokenizer.json", string(t.text)), jsonFile("tokenizer_config.json", config)}
	if template := s.Schema.ChatTemplate(); template != "" {
		files = append(files, textFile("chat_template.jinja", template))
	}
	if template := s.Schema.ToolTemplate(); template != "" {
		files = append(files, textFile("additional_chat_templates/tool_use.jinja", template))
	}
	return files, nil
}

// textLength returns the most tokens of a text that the model was trained on.
func (s source) textLength() int { return s.Schema.Inputs() / max(s.Schema.Sequences(), 1) }
