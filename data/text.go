package data

import "github.com/gyre/gyre/internal/base/fault"

// TextSpec says that a source is text or tokens, for a model that predicts the next token. They make
// one stream, which is cut into rows of Context inputs and as many targets: the same tokens, one place
// on. The last row is filled up with inputs of 0 and targets of -100.
type TextSpec struct {
	// Context is the number of tokens in a row.
	Context int
	// Tokenizer is the path of a Hugging Face tokenizer.json, or of a folder with that or with GPT-2's
	// vocab.json and merges.txt. Without one, each byte of text is a token.
	Tokenizer string
	// Vocabulary is the number of ids. It may be more than the tokenizer has. With 0 it is the
	// tokenizer's or, for tokens that have none, the largest id plus one.
	Vocabulary int
	// Column names a table's column of text or of lists of tokens. By default it is "input_ids" or "text".
	Column string
}

// Vocabulary returns the number of token ids, or 0 if the schema is not for text.
func (s *Schema) Vocabulary() int {
	if s.text == nil {
		return 0
	}
	return s.text.Vocabulary
}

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
		return nil, fault.Inputf("the model was not trained on text")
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
