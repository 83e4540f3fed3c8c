package export

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/export/gguf"
)

// llama.cpp's types of token.
const (
	normalToken int32 = iota + 1
	unknownToken
	controlToken
	userToken
	unusedToken
	byteToken
)

const (
	spaceMark    = "▁"
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|`
	casedWords   = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|`
	marks  = `| ?[^\s\p{L}\p{N}]+`
	spaces = `*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// splitters has llama.cpp's name for each way to split a text before byte-level BPE, by [tokenizer.steps]. It has no
// form for any other. The names of two imply ignore_merges.
var splitters = map[string]string{
	"ByteLevel":         "gpt-2",
	"Digits, ByteLevel": "smollm",
	contractions + `\p{N}` + marks + `[\r\n]` + spaces + ", bytes":                     "qwen2",
	contractions + `\p{N}{1,3}` + marks + `[\r\n]` + spaces + ", bytes, ignore_merges": "llama-bpe",
	casedWords + `\p{N}` + marks + `[\r\n/]` + spaces + ", bytes, ignore_merges":       "tekken",
}

// spacePrefixes says, for each way to mark spaces as SentencePiece does, whether one goes before the text.
var spacePrefixes = map[string]bool{"prefix, marks": true, "marks": false}

// describe returns what a step does, in words that are equal for steps that do the same.
func (s *step) describe() (words []string) {
	isTrue := func(b *bool) bool { return b == nil || *b }
	switch {
	case s == nil, s.Type == "NFC": // text is nearly always composed already
	case s.Type == "Sequence":
		for _, inner := range slices.Concat(s.Normalizers, s.Pretokenizers) {
			words = append(words, inner.describe()...)
		}
	case s.Type == "ByteLevel" && isTrue(s.PrefixSpace):
		return []string{"ByteLevel with add_prefix_space"}
	case s.Type == "ByteLevel" && !isTrue(s.UseRegex):
		return []string{"bytes"}
	case s.Type == "Digits" && !s.Individual:
		return []string{"Digits in runs"}
	case s.Type == "Split" && s.Behavior == "Isolated" && !s.Invert:
		return []string{s.Pattern.Regex}
	case s.Type == "Prepend" && s.Prepend == spaceMark:
		return []string{"prefix"}
	case s.Type == "Replace" && s.Pattern.String == " " && s.Content == spaceMark,
		s.Type == "Metaspace" && !isTrue(s.Split) && (s.Scheme == "never" || !isTrue(s.PrefixSpace)):
		return []string{"marks"}
	case s.Type == "Metaspace" && !isTrue(s.Split):
		return []string{"prefix", "marks"}
	default:
		return []string{s.Type}
	}
	return words
}

// steps describes all that happens to a text besides the merges.
func (t *tokenizer) steps() string {
	words := slices.Concat(t.Normalizer.describe(), t.Splitter.describe())
	if t.Model.IgnoreMerges {
		words = append(words, "ignore_merges")
	}
	if t.Model.Prefix+t.Model.Suffix != "" {
		words = append(words, "marks on parts of words")
	}
	return strings.Join(words, ", ")
}

func describeTokenizer(h *gguf.Header, s *data.Schema) error {
	t, err := tokenizerOf(s)
	if err != nil {
		return err
	}
	for token, id := range t.Model.Vocab {
		if id < 0 || id >= s.Vocabulary() {
			return fault.Inputf(
				"its tokenizer gives %q the id %d, and the model has %d tokens",
				token,
				id,
				s.Vocabulary(),
			)
		}
	}
	set := func(key string, value any) { h.Set("tokenizer.ggml."+key, value) }
	tokens, types := t.list(s.Vocabulary())
	set("tokens", tokens)
	set("token_type", types)
	switch prefix, marksSpaces := spacePrefixes[t.steps()]; {
	case t.Model.Type != "" && t.Model.Type != "BPE":
		return fault.Inputf("its tokenizer is %s, and a language model in llama.cpp needs BPE", t.Model.Type)
	case marksSpaces && t.Model.ByteFallback:
		set("model", "llama")
		set("pre", "default")
		set("scores", t.scores(len(tokens)))
		set("add_space_prefix", prefix)
	case splitters[t.steps()] != "":
		var merges []string
		for _, pair := range t.merges() {
			merges = append(merges, strings.Join(pair, " "))
		}
		set("model", "gpt2")
		set("pre", splitters[t.steps()])
		set("merges", merges)
	default:
		return fault.Inputf("llama.cpp has no pre-tokenizer that splits text as its tokenizer does (%.300s); "+
			"try --format hf", t.steps())
	}
	return t.describeSpecials(h, s)
}

var byteName = regexp.MustCompile(`^<0x[0-9A-F]{2}>$`)

// list returns the text and the type of each of so many ids.
func (t *tokenizer) list(count int) (tokens []string, types []int32) {
	tokens, types = make([]string, count), slices.Repeat([]int32{unusedToken}, count)
	for id := range tokens {
		tokens[id] = fmt.Sprintf("[PAD%d]", id)
	}
	for token, id := range t.Model.Vocab {
		if tokens[id], types[id] = token, normalToken; t.Model.ByteFallback && byteName.MatchString(token) {
			types[id] = byteToken
		}
	}
	for _, token := range t.Added {
		switch id := t.Model.Vocab[token.Content]; {
		case types[id] == byteToken:
		case token.Content == t.Model.Unknown:
			types[id] = unknownToken
		case token.Special:
			types[id] = controlToken
		default:
			types[id] = userToken
		}
	}
	return tokens, types
}

func (t *tokenizer) merges() (pairs [][]string) {
	for _, merge := range t.Model.Merges {
		var pair []string
		if joined := ""; json.Unmarshal(merge, &joined) == nil {
			pair = strings.SplitN(joined, " ", 2)
		} else {
			_ = json.Unmarshal(merge, &pair) // the schema was checked
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

// scores returns those with which SentencePiece, which joins the neighbours that give the best token, follows the order
// of the merges.
func (t *tokenizer) scores(count int) []float32 {
	scores := slices.Repeat([]float32{-1e9}, count)
	for rank, pair := range t.merges() {
		if id, known := t.Model.Vocab[strings.Join(pair, "")]; known {
			scores[id] = max(scores[id], -float32(rank))
		}
	}
	return scores
}

// describeSpecials adds the tokens that begin a prompt and end an answer, and the chat templates.
func (t *tokenizer) describeSpecials(h *gguf.Header, s *data.Schema) error {
	ids := map[string]int{}
	for key, role := range map[string]string{"bos_token": "bos", "unk_token": "unknown", "pad_token": "padding"} {
		if name := t.specials[key]; name != "" {
			ids[role] = t.Model.Vocab[name]
		}
	}
	// The first is the tokenizer's EOS, and the last the template's end of a turn. llama.cpp knows others by name.
	if stops := s.StopTokens(); len(stops) > 0 {
		ids["eos"], ids["eom"], ids["eot"] = stops[0], stops[len(stops)/2], stops[len(stops)-1]
		if _, has := ids["bos"]; !has { // llama.cpp's default is an ordinary token
			ids["bos"] = stops[0]
		}
	}
	bare, _ := s.Encode("a")
	framed, err := s.EncodePrompt("a")
	begins := len(framed) > len(bare) && slices.Equal(framed[1:1+len(bare)], bare)
	if begins {
		ids["bos"], framed = framed[0], framed[1:]
	}
	ends := len(framed) > len(bare)
	if eos, has := ids["eos"]; err == nil && ends && (!has || !slices.Equal(framed, append(bare, eos))) {
		err = fault.Inputf("its tokenizer puts other tokens than BOS and EOS around a text, which llama.cpp cannot")
	}
	for _, role := range []string{"bos", "eos", "eom", "eot", "unknown", "padding"} {
		if id, has := ids[role]; has {
			h.Set("tokenizer.ggml."+role+"_token_id", id)
		}
	}
	h.Set("tokenizer.ggml.add_bos_token", begins)
	if h.Set("tokenizer.ggml.add_eos_token", ends); s.HasChat() {
		h.Set("tokenizer.chat_template", s.ChatTemplate())
	}
	if s.ToolTemplate() != "" {
		h.Set("tokenizer.chat_template.tool_use", s.ToolTemplate())
		h.Set("tokenizer.chat_templates", []string{"tool_use"})
	}
	return err
}
