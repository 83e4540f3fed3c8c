package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// maxParts bounds the normalizers, the pre-tokenizers and the decoders, each with its sequences, and
// so their nesting too.
const maxParts = 16

// A part is a normalizer, a pre-tokenizer or a decoder, as the file has it.
type part struct {
	Type                                 string
	Normalizers, Pretokenizers, Decoders []json.RawMessage

	Pattern                    struct{ String, Regex string }
	Content, Prepend, Behavior string
	Invert                     bool
	IndividualDigits           bool `json:"individual_digits"`

	AddPrefixSpace *bool `json:"add_prefix_space"`
	UseRegex       *bool `json:"use_regex"`
	TrimOffsets    bool  `json:"trim_offsets"`

	Replacement   string
	StrRep        string `json:"str_rep"`
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool

	CleanText    bool  `json:"clean_text"`
	Chinese      bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool

	Prefix, Suffix string
	Cleanup        bool
	Start, Stop    int
}

func orTrue(setting *bool) bool { return setting == nil || *setting }

func absent(content json.RawMessage) bool { return content == nil || string(content) == "null" }

// eachPart calls use for a part, which must be of one of the types, or for each of a sequence.
func eachPart(content json.RawMessage, types []string, use func(*part) error) error {
	if absent(content) {
		return nil
	}
	for queue, parts := []json.RawMessage{content}, 1; len(queue) > 0; {
		var p part
		// The type is decoded even if another field is not, and says more.
		err := decodeStrictly(queue[0], &p)
		inside := slices.Concat(p.Normalizers, p.Pretokenizers, p.Decoders)
		switch parts += len(inside); {
		case p.Type != "Sequence" && !slices.Contains(types, p.Type):
			return unsupported("type", p.Type)
		case parts > maxParts:
			return fmt.Errorf("it has more than the limit of %d parts", maxParts)
		case err != nil:
		case p.Type != "Sequence" && len(inside) > 0:
			err = errors.New("only a Sequence has parts")
		case p.Type != "Sequence":
			err = use(&p)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.Type, err)
		}
		queue = append(inside, queue[1:]...)
	}
	return nil
}

// literal returns a pattern that is plain text.
func (p *part) literal() (string, error) {
	if p.Pattern.Regex != "" || p.Pattern.String == "" {
		return "", unsupported("pattern", p.Pattern.Regex)
	}
	return p.Pattern.String, nil
}

// scheme returns which pieces a Metaspace puts its mark in front of.
func (p *part) scheme() (string, error) {
	switch {
	case len([]rune(p.Replacement)) != 1:
		return "", unsupported("replacement", p.Replacement)
	case !orTrue(p.AddPrefixSpace):
		return "never", nil
	case p.PrependScheme == "":
		return "always", nil
	case !slices.Contains([]string{"always", "first", "never"}, p.PrependScheme):
		return "", unsupported("prepend_scheme", p.PrependScheme)
	}
	return p.PrependScheme, nil
}

// maxGrowth bounds the bytes that replacements may make of one, and those of a prefix.
const maxGrowth = 16

// replaced returns what a Replace looks for. growth counts what it and those before it may make of a byte.
func (p *part) replaced(growth *int) (string, error) {
	old, err := p.literal()
	if err != nil {
		return "", err
	}
	if *growth = max(*growth, 1) * max((len(p.Content)+len(old)-1)/len(old), 1); *growth > maxGrowth {
		return "", fmt.Errorf("the text may grow more than the limit of %d times", maxGrowth)
	}
	return old, nil
}
