package schema

import "cmp"

// Rows says what a row of text is.
type Rows string

// The kinds of row. All but the first are examples, and need [PublishedVersion].
const (
	Stream   Rows = ""         // a run of one stream of tokens
	Answers  Rows = "answers"  // for a language model
	Labelled Rows = "labelled" // for an encoder, with a class or a number
	Pairs    Rows = "pairs"    // for sentence embeddings
)

// Text is the part of a schema for a model of text. With neither ByByte nor Tokenizer it knows only ids.
type Text struct {
	Context int `json:"context"`
	// Vocabulary is 0 while Fit has yet to find it.
	Vocabulary int    `json:"vocabulary"`
	Column     string `json:"column,omitempty"`
	ByByte     bool   `json:"by_byte,omitempty"`
	EndOfText  *int32 `json:"end_of_text,omitempty"`
	// Tokenizer is a tokenizer.json in gzip.
	Tokenizer []byte `json:"tokenizer,omitempty"`

	Rows       Rows   `json:"rows,omitempty"`
	Pair       string `json:"pair,omitempty"`
	TokenTypes bool   `json:"token_types,omitempty"`
	// Found tells the user how the training data was read.
	Found string `json:"found,omitempty"`
	// Stop has the eos_token_id of generation_config.json.
	Stop []int32 `json:"stop,omitempty"`
	Chat Chat    `json:"chat,omitzero"`
}

// Chat is a chat template, with what it needs.
type Chat struct {
	Template string `json:"template,omitempty"`
	// ToolTemplate, if there is one, is for the conversations that have tools.
	ToolTemplate string `json:"tool_template,omitempty"`
	// Tokens has the template's variables, such as bos_token.
	Tokens map[string]string `json:"tokens,omitempty"`
	// Date is the day that it takes for today, if it asks.
	Date string `json:"date,omitempty"`
}

// IsForEncoder reports whether a row has one target. t may be nil.
func (t *Text) IsForEncoder() bool { return t != nil && (t.Rows == Labelled || t.Rows == Pairs) }

// Sequences is as the method of data.Schema.
func (t *Text) Sequences() int {
	switch t.Rows {
	case Stream:
		return 0
	case Pairs:
		return 2
	}
	return 1
}

// Columns returns those that an encoder predicts from.
func (t *Text) Columns() []string {
	if t.Rows == Labelled && t.Pair != "" {
		return []string{cmp.Or(t.Column, "text"), t.Pair}
	}
	return []string{cmp.Or(t.Column, "text")}
}
