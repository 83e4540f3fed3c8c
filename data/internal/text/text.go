// Package text reads text or tokens for a language model or an encoder. It tokenizes the corpus once, and packs the
// tokens into rows, with 8, 16 or 32 bits for each.
//
// Rows are cut from one stream (read.go, pack.go), or each is an example (examples.go). Examples come from a table whose
// columns are recognized as one of several layouts (layout.go).
package text

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/tokenizer"
	"github.com/gyre/gyre/internal/base/fault"
)

// A Kind implements [kind.Kind] for one schema, whose tokenizer it parses only once.
type Kind struct {
	schema.Text

	once     sync.Once
	parsed   *tokenizer.Tokenizer
	parseErr error
	// templates compiles them when they are first needed.
	chatOnce  sync.Once
	templates templates
}

const byteTokens = 256

func (t *Kind) stored(vocabulary int) schema.Schema {
	settings := t.Text
	settings.Vocabulary = vocabulary
	s := schema.Schema{Version: schema.PublishedVersion, Task: schema.Classify, Text: &settings}
	switch t.Rows {
	case schema.Stream:
		s.Version = schema.NonTableVersion
	case schema.Pairs:
		s.Task = schema.Embed
	}
	return s
}

// Check implements [kind.Kind].
func (t *Kind) Check(s *schema.Schema) error {
	want := t.stored(t.Vocabulary)
	if t.Rows == schema.Labelled && s.Task == schema.Regress {
		want.Task = s.Task
	}
	switch _, err := t.tokenizer(); {
	case !slices.Contains([]schema.Rows{schema.Stream, schema.Answers, schema.Labelled, schema.Pairs}, t.Rows):
		return fmt.Errorf("its rows are %q", t.Rows)
	case s.Version != want.Version || s.Task != want.Task:
		return fmt.Errorf("it is for text, but its version is %d and its task %q", s.Version, s.Task)
	case s.Graph != nil || len(s.Features)+len(s.Transforms) > 0 || !s.IsPlain() ||
		t.Rows != schema.Labelled && len(s.Label.Classes) > 0 || t.ByByte && len(t.Tokenizer) > 0:
		return errors.New("it has two ways to read a row")
	case err != nil:
		return fmt.Errorf("its tokenizer is damaged: %w", err)
	case t.Context < 1 || t.Context > schema.MaxInputs:
		return fmt.Errorf("its context is %d tokens", t.Context)
	case t.Vocabulary < max(t.minVocabulary(), 1) || t.Vocabulary > tokenizer.MaxVocabulary:
		return fmt.Errorf("its vocabulary is %d tokens", t.Vocabulary)
	case t.EndOfText != nil && (*t.EndOfText < 0 || int(*t.EndOfText) >= t.minVocabulary()):
		return fmt.Errorf("its end-of-text token is %d", *t.EndOfText)
	case t.Rows == schema.Labelled && (s.Task == schema.Classify) != (s.Label.Kind == schema.Class):
		return fmt.Errorf("its label does not fit the task %q", s.Task)
	case t.Rows == schema.Labelled:
		return cmp.Or(s.Label.CheckLabel(), t.checkExamples())
	case t.Rows != schema.Stream:
		return t.checkExamples()
	}
	return nil
}

// checkExamples checks that the tokenizer can make examples, and that they have room for text.
func (t *Kind) checkExamples() error {
	texts := max(len(t.Columns()), 1)
	frame, err := t.frame(texts)
	switch _, specials := frame.Specials(); {
	case t.idsOnly():
		return errors.New("examples of text need a tokenizer")
	case err != nil:
		return fmt.Errorf("the tokenizer's %w", err)
	case t.IsForEncoder() && t.Context < specials+texts:
		return fmt.Errorf("a length of %s leaves no room for text beside %s; raise --max-length",
			table.Count(t.Context, "token"), table.Count(specials, "special token"))
	case t.TokenTypes && 2*t.Vocabulary > tokenizer.MaxVocabulary:
		return fmt.Errorf("a vocabulary with token types has at most %d tokens", tokenizer.MaxVocabulary/2)
	}
	return nil
}

// minVocabulary returns the number of ids that text can come to.
func (t *Kind) minVocabulary() int {
	if parsed, _ := t.tokenizer(); parsed != nil {
		return parsed.Size()
	}
	return byteTokens * table.OneIf(t.ByByte)
}

func (t *Kind) idsOnly() bool { return !t.ByByte && len(t.Tokenizer) == 0 }

func (t *Kind) describeReading() string {
	switch {
	case t.ByByte:
		return "by byte"
	case t.idsOnly():
		return "as ids"
	}
	return "with the tokenizer"
}

// Shape implements [kind.Kind].
func (t *Kind) Shape(*schema.Schema) []int { return []int{t.inputs()} }

func (t *Kind) inputs() int { return t.Context * max(t.Sequences(), 1) }

// Summary implements [kind.Kind].
func (t *Kind) Summary(s *schema.Schema) string {
	texts := fmt.Sprintf("%s of up to %s", []string{"a text", "a pair of texts"}[table.OneIf(t.Pair != "")],
		table.Count(t.Context, "token"))
	switch {
	case t.Rows == schema.Pairs:
		return "embed texts of up to " + table.Count(t.Context, "token")
	case t.Rows == schema.Labelled && s.Why != "":
		return fmt.Sprintf("%s from %s, %s", s.Label.Summary(), texts, s.Why)
	case t.Rows == schema.Labelled:
		return fmt.Sprintf("%s from %s", s.Label.Summary(), texts)
	}
	return fmt.Sprintf("predict the next token (%d in the vocabulary) from up to %s", t.Vocabulary,
		table.Count(t.Context, "token"))
}

// Decisions implements [kind.Kind].
func (t *Kind) Decisions(*schema.Schema) []string {
	line := "text is read " + t.describeReading()
	if t.EndOfText != nil && t.Rows == schema.Stream {
		line += fmt.Sprintf(", and %q goes between texts", t.Decode([]int{int(*t.EndOfText)}))
	}
	if !t.idsOnly() && t.Vocabulary > t.minVocabulary() {
		line += fmt.Sprintf("; the vocabulary is padded from %d to %d", t.minVocabulary(), t.Vocabulary)
	}
	if t.Found != "" {
		return []string{t.Found, line}
	}
	return []string{line}
}

// Encode is as the method of data.Schema.
func (t *Kind) Encode(text string) ([]int, error) {
	return asInts(t.encode(nil, text, false))
}

// EncodePrompt is as the method of data.Schema.
func (t *Kind) EncodePrompt(text string) ([]int, error) { return asInts(t.encodePrompt(text)) }

func (t *Kind) encodePrompt(text string) ([]int32, error) {
	tokens, err := t.encode(nil, text, false)
	if err != nil || t.Rows == schema.Stream {
		return tokens, err
	}
	frame, err := t.frame(1)
	tokens, _ = frame.Apply(tokens, nil, math.MaxInt, 0)
	return tokens, err
}

func asInts(tokens []int32, err error) ([]int, error) {
	if err != nil {
		return nil, fault.Input(err)
	}
	ids := make([]int, len(tokens))
	for i, token := range tokens {
		ids[i] = int(token)
	}
	return ids, nil
}

// encode appends a text's tokens. continued is as in [tokenizer.Tokenizer.Append].
func (t *Kind) encode(ids []int32, text string, continued bool) ([]int32, error) {
	switch parsed, err := t.tokenizer(); {
	case err != nil:
		return nil, err
	case parsed != nil:
		return parsed.Append(ids, text, continued), nil
	case t.ByByte:
		for _, b := range []byte(text) {
			ids = append(ids, int32(b))
		}
		return ids, nil
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		id, err := strconv.Atoi(word)
		if err != nil {
			return nil,
				fmt.Errorf(
					"%s is not a token's id; the model has no tokenizer, so give ids with spaces or commas between",
					table.Quote([]byte(word)))
		}
		if err := t.checkID(float64(id)); err != nil {
			return nil, err
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

// Decode is as the method of data.Schema.
func (t *Kind) Decode(ids []int) string {
	if parsed, _ := t.tokenizer(); parsed != nil {
		return parsed.Decode(ids)
	}
	var text []byte
	for i, id := range ids {
		switch {
		case !t.ByByte && i > 0:
			text = strconv.AppendInt(append(text, ' '), int64(id), 10)
		case !t.ByByte:
			text = strconv.AppendInt(text, int64(id), 10)
		case 0 <= id && id < byteTokens:
			text = append(text, byte(id))
		}
	}
	return string(text)
}

// checkID validates a number that a file or a user gives as a token.
func (t *Kind) checkID(x float64) error {
	limit, what := t.Vocabulary, "vocabulary"
	if limit == 0 {
		limit, what = tokenizer.MaxVocabulary, "largest vocabulary"
	}
	if x >= 0 && x < float64(limit) && x == float64(int32(x)) {
		return nil
	}
	return fmt.Errorf("%s is not a token: the %s has the whole numbers from 0 to %d", table.FormatNumber(x), what,
		limit-1)
}
