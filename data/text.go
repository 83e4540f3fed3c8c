package data

import (
	"cmp"
	"context"
	"maps"

	"github.com/gyre/gyre/data/internal/text"
	"github.com/gyre/gyre/internal/base/fault"
)

// TextSpec says that a source is text or tokens. What a row has depends on the model.
//
// For a model that predicts the next token, they make one stream by default. That is cut into rows of Context inputs
// and as many targets: the same tokens, one place on. The last row is filled up with inputs of 0 and targets of -100.
// With Examples or Documents, a row may be one example instead. Its inputs are filled up with -1, and each target that
// is not a token of an answer is -100.
//
// With [Spec].Label, the rows are for an encoder. The inputs are the tokens of a text or of a pair, with the
// tokenizer's special tokens, and then -1s. The target is as for a table.
//
// With the task [Embed], the inputs are two such runs of Context values, one for each text of a pair. The target is a
// number below 2^24 that is equal for rows with the same second text. [Scan] and [Instances] fill only the first run.
type TextSpec struct {
	// Context is the most tokens in a row, or in each of its runs.
	Context int
	// Tokenizer is the path of a Hugging Face tokenizer.json, or of a folder with that, with BERT's vocab.txt or with
	// GPT-2's vocab.json and merges.txt. By default it is that of [Spec].Base. Without one, each byte is a token.
	Tokenizer string
	// Vocabulary is the number of ids. It may be more than the tokenizer has. With 0 it is the
	// tokenizer's or, for tokens that have none, the largest id plus one.
	Vocabulary int
	// Column names a table's column of text, of conversations or of lists of tokens. Pair names an encoder's second
	// column of text. By default Column is found by its name or, for an encoder, by what it holds.
	Column, Pair string
	// Examples reads a table of conversations, or of prompts and completions, as examples. Documents does that too, and
	// also makes an example of each text of a table. One that is longer than Context goes on in further rows.
	Examples, Documents bool
	// ChatTemplate is the path of a Jinja file, or "none". By default it is the one in the tokenizer's folder. A
	// template that prints the date gets today's, or that of [Spec].Base.
	ChatTemplate string
	// TokenTypes adds Vocabulary to each token of a labelled row whose type id is 1.
	TokenTypes bool
}

// TextSchema returns a schema that is fitted to no data, to run a published model as it is. spec needs Text. With a
// Label, the model predicts the classes, in that order, or for the task [Regress] a number that is not scaled. The rows
// are examples.
func TextSchema(ctx context.Context, spec Spec, classes []string) (*Schema, error) {
	if spec.Text == nil {
		return nil, fault.Inputf("a schema for text needs Text")
	} else if err := spec.Check(); err != nil {
		return nil, err
	}
	stored, err := (*text.Fitter)(spec.Text).Schema(ctx, spec.internal(), classes)
	if err != nil {
		return nil, err
	}
	return newSchema(stored), nil
}

// WithColumns returns a schema of text that reads other columns. A name that is "" stays as it is.
func (s *Schema) WithColumns(column, pair, label string) (*Schema, error) {
	if column+pair == "" && (label == "" || label == s.Label()) {
		return s, nil
	}
	switch {
	case s.text == nil:
		return nil, fault.Inputf("only a model of text can read other columns than it was trained on; rename them")
	case pair != "" && !s.text.IsForEncoder():
		return nil, fault.Inputf("a language model takes no second text (--pair-column)")
	case pair != "" && s.text.Pair == "" && !s.text.IsUnfitted():
		return nil, fault.Inputf("the model was trained on single texts, and takes no second one (--pair-column)")
	case label != "" && s.Label() == "":
		return nil, fault.Inputf("the model predicts no label (--label)")
	}
	stored, settings := s.stored, *s.stored.Text
	settings.Column, settings.Pair = cmp.Or(column, settings.Column), cmp.Or(pair, settings.Pair)
	stored.Text, stored.Label.Name = &settings, cmp.Or(label, stored.Label.Name)
	return newSchema(stored), nil
}

// Vocabulary returns the number of tokens that are predicted. It is 0 unless the schema is for a language model.
func (s *Schema) Vocabulary() int {
	if s.text == nil || s.text.IsForEncoder() {
		return 0
	}
	return s.text.Vocabulary
}

// Sequences returns 0 unless the rows are examples of text. It is then the number of runs in a row that are each
// filled up with -1: 2 for the task [Embed], and otherwise 1.
func (s *Schema) Sequences() int {
	if s.text == nil {
		return 0
	}
	return s.text.Sequences()
}

// MeanTokens returns the mean number of a row's inputs that are tokens, or 0 unless the rows are examples of text.
func (d *Dataset) MeanTokens() float64 {
	if len(d.stored.Tokens) == 0 {
		return 0
	}
	return d.stored.Tokens[0]
}

var errNotText = fault.Inputf("the model was not trained on text")

// EndOfText returns the token that goes between texts, if there is one.
func (s *Schema) EndOfText() (id int, ok bool) {
	if s.text == nil || s.text.EndOfText == nil {
		return 0, false
	}
	return int(*s.text.EndOfText), true
}

// Encode returns a text's tokens. If the schema was fitted to tokens with no tokenizer, the text is their ids, with
// spaces or commas between.
func (s *Schema) Encode(text string) ([]int, error) {
	if s.text == nil {
		return nil, errNotText
	}
	return s.text.Encode(text)
}

// Decode undoes [Schema.Encode]. It returns raw bytes, which may end inside a character, so more ids only ever add to
// the text. An id that only pads the vocabulary gives no text.
func (s *Schema) Decode(ids []int) string {
	if s.text == nil {
		return ""
	}
	return s.text.Decode(ids)
}

// EncodePrompt is [Schema.Encode] with the special tokens that the tokenizer puts around a text, such as BOS. A model
// that was trained on a stream saw none, and gets none.
func (s *Schema) EncodePrompt(text string) ([]int, error) {
	if s.text == nil {
		return nil, errNotText
	}
	return s.text.EncodePrompt(text)
}

// A Message is one turn of a conversation: its Role, such as "system", "user" or "assistant", and its Content.
type Message = text.Message

// HasChat reports whether the schema has a chat template.
func (s *Schema) HasChat() bool { return s.ChatTemplate() != "" }

// ChatTemplate returns its source, or "".
func (s *Schema) ChatTemplate() string {
	if s.text == nil {
		return ""
	}
	return s.text.Chat.Template
}

// ToolTemplate returns the source of the template for conversations that have tools, or "" if they share the other.
func (s *Schema) ToolTemplate() string {
	if s.text == nil {
		return ""
	}
	return s.text.Chat.ToolTemplate
}

// SpecialTokens returns the text of those that a language model's tokenizer names, by keys such as "bos_token".
func (s *Schema) SpecialTokens() map[string]string {
	if s.text == nil {
		return nil
	}
	return maps.Clone(s.text.Chat.Tokens)
}

// EncodeChat returns the tokens of a conversation under the chat template, up to where the next answer begins.
func (s *Schema) EncodeChat(messages []Message) ([]int, error) {
	if s.text == nil {
		return nil, errNotText
	}
	return s.text.EncodeChat(messages)
}

// StopTokens returns those that end an answer: the tokenizer's EOS, each eos_token_id of a generation_config.json
// beside it, and the chat template's end of a turn.
func (s *Schema) StopTokens() []int {
	if s.text == nil {
		return nil
	}
	return s.text.StopTokens()
}

// TokenizerJSON returns the tokenizer as a tokenizer.json, or nil if there is none.
func (s *Schema) TokenizerJSON() []byte {
	if s.text == nil {
		return nil
	}
	return s.text.TokenizerJSON()
}
