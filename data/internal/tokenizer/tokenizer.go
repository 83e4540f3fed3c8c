// Package tokenizer turns text into the ids that Hugging Face's tokenizers library gives for a
// tokenizer.json, and ids back into text. A [Frame] adds the special tokens. The package refuses by name any part
// of the file that it does not implement.
package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"sync"
)

const (
	// MaxBytes bounds a tokenizer.json.
	MaxBytes = 64 << 20
	// MaxVocabulary keeps each id exact as a float32.
	MaxVocabulary = 1 << 24
)

// A Tokenizer may be shared by goroutines.
type Tokenizer struct {
	// Text is split at the raw added tokens, normalized, split at the other added tokens, and cut into
	// words, which the model turns into ids.
	raw, normalized addedSet
	normalizer      normalizer
	pretokenizer    []stage
	model           model
	decoder         []decodeStep
	// frames are for one text and for two. A stream of tokens needs neither, so their error waits until one is used.
	frames   [2]Frame
	frameErr error

	ids, added map[string]int32
	tokens     map[int32]string
	size       int
	workspaces sync.Pool
}

// Parse reads the content of a tokenizer.json.
func Parse(content []byte) (*Tokenizer, error) {
	if len(content) > MaxBytes {
		return nil, fmt.Errorf("the tokenizer is larger than the limit of %d MiB", MaxBytes>>20)
	}
	var file struct {
		Version       string
		AddedTokens   []addedToken `json:"added_tokens"`
		Normalizer    json.RawMessage
		PreTokenizer  json.RawMessage `json:"pre_tokenizer"`
		Model         json.RawMessage
		Decoder       json.RawMessage
		PostProcessor json.RawMessage `json:"post_processor"`
		// These are the caller's part.
		Truncation, Padding json.RawMessage
	}
	if err := decodeStrictly(content, &file); err != nil {
		return nil, fmt.Errorf("this is not a tokenizer.json: %w", err)
	}
	if file.Version != "" && file.Version != "1.0" {
		return nil, unsupported("version", file.Version)
	}
	t := &Tokenizer{workspaces: sync.Pool{New: func() any { return &workspace{cache: map[string][]int32{}} }}}
	if err := t.parseModel(file.Model); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if err := eachPart(file.Normalizer, normalizerTypes, t.normalizer.add); err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	if err := t.parsePretokenizer(file.PreTokenizer); err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	if err := t.parseDecoder(file.Decoder); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	if err := t.addTokens(file.AddedTokens); err != nil {
		return nil, fmt.Errorf("added_tokens: %w", err)
	}
	if err := t.parseProcessor(file.PostProcessor); err != nil {
		t.frameErr = fmt.Errorf("post_processor: %w", err)
	}
	return t, nil
}

func decodeStrictly(content []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(content))
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil {
		return err
	}
	if len(bytes.TrimSpace(content[d.InputOffset():])) > 0 {
		return fmt.Errorf("more follows the object, at byte %d", d.InputOffset())
	}
	return nil
}

func unsupported(what, name string) error {
	return fmt.Errorf("the %s %.200q is not supported", what, name)
}

// Size returns the largest id plus one.
func (t *Tokenizer) Size() int { return t.size }

// EndOfText returns the id of the token with the given name or, failing that, of an added token with
// one of the usual names.
func (t *Tokenizer) EndOfText(name string) (id int32, ok bool) {
	if id, ok := t.ids[name]; ok && name != "" {
		return id, true
	}
	for _, name := range []string{name, "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]"} {
		if id, ok := t.added[name]; ok {
			return id, true
		}
	}
	return 0, false
}

// Added returns the text of an added token.
func (t *Tokenizer) Added(id int32) (text string, ok bool) {
	known, ok := t.added[t.tokens[id]]
	return t.tokens[id], ok && known == id
}

// A place says where a piece of text starts, which decides whether it gets a space in front.
type place uint8

const (
	opening place = iota // at the start of the whole text
	inner
	resumed // at a cut, which is the start of nothing
)

// after returns the place of what starts so many bytes into a piece.
func (p place) after(offset int) place {
	if offset > 0 {
		return inner
	}
	return p
}

// A sink takes pieces of text, none of them empty.
type sink func(text string, at place)

// Append appends the ids of a text. If continued is set, the text is what follows a [Tokenizer.Cut].
func (t *Tokenizer) Append(ids []int32, text string, continued bool) []int32 {
	ids, _ = t.append(ids, text, continued, math.MaxInt)
	return ids
}

// Start returns the ids of a text up to the first word that brings them to a length, and reports whether more follows.
// The library reads only that far when it truncates, which can decide which text of a pair is the longer.
func (t *Tokenizer) Start(text string, length int) (ids []int32, more bool) {
	return t.append(nil, text, false, length)
}

func (t *Tokenizer) append(ids []int32, text string, continued bool, length int) (_ []int32, more bool) {
	w := t.workspaces.Get().(*workspace)
	defer t.workspaces.Put(w)
	full := false
	words := sink(func(word string, _ place) {
		if more = full; !full {
			ids = t.model.append(ids, word, w)
			full = len(ids) >= length
		}
	})
	for i := range t.pretokenizer {
		words = t.pretokenizer[len(t.pretokenizer)-1-i](words)
	}
	found := func(id int32) {
		if more = full; !full {
			ids = append(ids, id)
		}
	}
	at := opening
	if continued {
		at = resumed
	}
	t.raw.split(text, at, found, func(text string, at place) {
		t.normalized.split(t.normalizer.apply(text, at), at, found, words)
	})
	return ids, more
}
