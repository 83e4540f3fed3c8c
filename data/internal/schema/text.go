package schema

// Text is the part of a schema for a language model. With neither ByByte nor Tokenizer it knows only ids.
type Text struct {
	Context int `json:"context"`
	// Vocabulary is 0 while Fit has yet to find it.
	Vocabulary int    `json:"vocabulary"`
	Column     string `json:"column,omitempty"`
	ByByte     bool   `json:"by_byte,omitempty"`
	EndOfText  *int32 `json:"end_of_text,omitempty"`
	// Tokenizer is a tokenizer.json in gzip.
	Tokenizer []byte `json:"tokenizer,omitempty"`
}
