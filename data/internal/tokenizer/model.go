package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// A model turns a word into ids.
type model interface {
	append(ids []int32, word string, w *workspace) []int32
}

type modelFile struct {
	Type    string
	Vocab   map[string]int32
	Merges  []merge
	Unknown string `json:"unk_token"`
	Prefix  string `json:"continuing_subword_prefix"`
	Suffix  string `json:"end_of_word_suffix"`

	Dropout      float64
	FuseUnknown  bool `json:"fuse_unk"`
	ByteFallback bool `json:"byte_fallback"`
	IgnoreMerges bool `json:"ignore_merges"`
	MaxWord      int  `json:"max_input_chars_per_word"`
}

// maxWordPiece bounds the characters of a word for WordPiece, which tries each part of one, and
// maxAffix the bytes of a model's prefix and suffix.
const maxWordPiece, maxAffix = 1 << 10, 64

func (t *Tokenizer) parseModel(content json.RawMessage) (err error) {
	if absent(content) {
		return errors.New("there is none")
	}
	var f modelFile
	err = decodeStrictly(content, &f)
	switch { // Early files have no type.
	case f.Type != "" || err != nil:
	case f.Merges != nil:
		f.Type = "BPE"
	case f.MaxWord > 0:
		f.Type = "WordPiece"
	default:
		f.Type = "WordLevel"
	}
	unknown, hasUnknown := f.Vocab[f.Unknown]
	switch {
	case f.Type != "" && f.Type != "BPE" && f.Type != "WordPiece" && f.Type != "WordLevel":
		return unsupported("type", f.Type)
	case err != nil:
		return err
	case f.Dropout != 0:
		return errors.New("dropout is not supported; set it to null")
	case f.MaxWord > maxWordPiece:
		return fmt.Errorf("max_input_chars_per_word is above the limit of %d", maxWordPiece)
	case max(len(f.Prefix), len(f.Suffix)) > maxAffix:
		return fmt.Errorf("the prefix or the suffix is longer than the limit of %d bytes", maxAffix)
	case f.Type == "BPE" && f.Unknown == "":
		t.model, err = newBPE(&f, none)
	case !hasUnknown:
		return fmt.Errorf("the unk_token %.40q is not in the vocabulary", f.Unknown)
	case f.Type == "BPE":
		t.model, err = newBPE(&f, unknown)
	case f.Type == "WordPiece":
		t.model = wordPiece{f.Vocab, unknown, f.Prefix, f.MaxWord}
	default:
		t.model = wordLevel{f.Vocab, unknown}
	}
	return errors.Join(err, t.index(f.Vocab))
}

func (t *Tokenizer) index(ids map[string]int32) error {
	t.ids, t.tokens = ids, make(map[int32]string, len(ids))
	for token, id := range ids {
		if id < 0 || id >= MaxVocabulary {
			return fmt.Errorf("an id is negative, or past the limit of %d tokens", MaxVocabulary)
		}
		t.tokens[id], t.size = token, max(t.size, int(id)+1)
	}
	if len(t.tokens) < max(len(ids), 1) {
		return errors.New("the vocabulary is empty, or has an id twice")
	}
	return nil
}

type wordLevel struct {
	ids     map[string]int32
	unknown int32
}

func (m wordLevel) append(ids []int32, word string, _ *workspace) []int32 {
	if id, ok := m.ids[word]; ok {
		return append(ids, id)
	}
	return append(ids, m.unknown)
}

type wordPiece struct {
	ids     map[string]int32
	unknown int32
	prefix  string
	maxWord int
}

func (m wordPiece) append(ids []int32, word string, _ *workspace) []int32 {
	before := len(ids)
	if utf8.RuneCountInString(word) > m.maxWord {
		return append(ids, m.unknown)
	}
	for prefix := ""; word != ""; prefix = m.prefix {
		piece := prefix + word
		id, ok := m.ids[piece]
		for ; !ok && len(piece) > len(prefix); id, ok = m.ids[piece] {
			piece = piece[:len(piece)-1]
		}
		if len(piece) == len(prefix) {
			return append(ids[:before], m.unknown)
		}
		ids, word = append(ids, id), word[len(piece)-len(prefix):]
	}
	return ids
}
