package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// gpt2Classes are those of Transformers that cut text as GPT-2 does. Others have the same two files.
var gpt2Classes = []string{"", "GPT2Tokenizer", "RobertaTokenizer", "BartTokenizer"}

// gpt2 converts vocab.json and merges.txt.
func (f Files) gpt2(s *settings) (object, error) {
	var vocab map[string]int32
	if err := decodeFile("vocab.json", f.Vocab, &vocab); err != nil {
		return nil, err
	}
	if !slices.Contains(gpt2Classes, s.Class) {
		return nil, fmt.Errorf("vocab.json and merges.txt are of a %.40s, and only GPT-2's are read; "+
			"save a tokenizer.json with Transformers", s.Class)
	}
	_, spaced := vocab[spellBytes(" ")]
	if _, suffixed := vocab["a</w>"]; !spaced || suffixed {
		return nil,
			errors.New("vocab.json is not of a byte-level BPE like GPT-2's; save a tokenizer.json with Transformers")
	}
	merges := []string{}
	for line := range strings.Lines(string(f.Merges)) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && !strings.HasPrefix(line, "#version") {
			merges = append(merges, line)
		}
	}
	if _, merged := vocab[spellBytes(" t")]; merged && len(merges) == 0 {
		return nil, errors.New("merges.txt is empty, and vocab.json has merged tokens")
	}

	byteLevel := object{
		"type": "ByteLevel", "add_prefix_space": s.PrefixSpace != nil && *s.PrefixSpace, "trim_offsets": true,
	}
	tokens := s.addedTokens(vocab, "<|endoftext|>")
	processor := byteLevel
	if s.Class == "RobertaTokenizer" || s.Class == "BartTokenizer" || s.Class == "" && s.modelType == "roberta" {
		tokens = s.addedTokens(vocab, "<s>", "</s>", "<unk>", "<pad>", "<mask>")
		processor = framing("RobertaProcessing", s.token("cls_token", "<s>"), s.token("sep_token", "</s>"), tokens)
		processor["trim_offsets"], processor["add_prefix_space"] = true, byteLevel["add_prefix_space"]
	} else if s.AddBOS {
		processor = leadingWith(s.token("bos_token", "<|endoftext|>"), tokens)
	}
	return object{
		"model": object{"type": "BPE", "vocab": vocab, "merges": merges}, "added_tokens": tokens,
		"pre_tokenizer": byteLevel, "post_processor": processor, "decoder": byteLevel,
	}, nil
}

// leadingWith returns a post-processor that puts a token before each text.
func leadingWith(name string, tokens []addedToken) object {
	item := func(kind, id string, typeID int) object { return object{kind: object{"id": id, "type_id": typeID}} }
	pair := []object{
		item(
			"SpecialToken",
			name,
			0,
		),
		item("Sequence", "A", 0),
		item("SpecialToken", name, 1),
		item("Sequence", "B", 1),
	}
	return object{
		"type":   "TemplateProcessing",
		"single": pair[:2],
		"pair":   pair,
		"special_tokens": object{
			name: object{"id": name, "ids": []int32{idOf(name, tokens)}, "tokens": []string{name}},
		},
	}
}
