package tokenizer

import (
	"fmt"
	"slices"
	"strings"
)

// bertClasses are those of Transformers that cut text as BERT does. Others have a vocab.txt too.
var bertClasses = []string{"", "BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer", "MobileBertTokenizer"}

// bert converts vocab.txt.
func (f Files) bert(s *settings) (object, error) {
	if !slices.Contains(bertClasses, s.Class) {
		return nil, fmt.Errorf("vocab.txt is of a %.40s, and only BERT's is read; "+
			"save a tokenizer.json with Transformers", s.Class)
	}
	vocab, id := map[string]int32{}, int32(0)
	for line := range strings.Lines(string(f.Words)) {
		vocab[strings.TrimRight(line, "\r\n")] = id
		id++
	}
	tokens := s.addedTokens(vocab, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]")
	return object{
		"model": object{
			"type": "WordPiece", "vocab": vocab, "unk_token": s.token("unk_token", "[UNK]"),
			"continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
		},
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": orTrue(s.Chinese),
			"strip_accents": s.StripAccents, "lowercase": orTrue(s.Lowercase),
		},
		"pre_tokenizer": object{"type": "BertPreTokenizer"},
		"post_processor": framing(
			"BertProcessing",
			s.token("cls_token", "[CLS]"),
			s.token("sep_token", "[SEP]"),
			tokens,
		),
		"decoder":      object{"type": "WordPiece", "prefix": "##", "cleanup": true},
		"added_tokens": tokens,
	}, nil
}
