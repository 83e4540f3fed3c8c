package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A Frame is what a post-processor makes of one text or of a pair: the texts, with special tokens around them.
type Frame []piece

// A piece is the first text, the second, or some special tokens.
type piece struct {
	text   int // 1 or 2, or 0 for ids
	ids    []int32
	second bool // its type id is 1
}

// Bare returns the frame with no special tokens, for one text or two.
func Bare(texts int) Frame { return Frame{{text: 1}, {text: 2, second: true}}[:texts] }

// Frame returns the frame for one text or two. It fails if the post-processor is not supported.
func (t *Tokenizer) Frame(texts int) (Frame, error) { return t.frames[texts-1], t.frameErr }

// Specials returns the tokens before the first text, and the number of all special tokens.
func (f Frame) Specials() (leading []int32, all int) {
	for i, p := range f {
		if all += len(p.ids); !slices.ContainsFunc(f[:i+1], func(p piece) bool { return p.text > 0 }) {
			leading = append(leading, p.ids...)
		}
	}
	return leading, all
}

// Apply frames the tokens of the texts, and adds offset to those whose type id is 1. If the result would be longer than
// most, it shortens the texts at their ends, as the truncation strategy longest_first does.
func (f Frame) Apply(first, second []int32, most int, offset int32) (ids []int32, cut bool) {
	_, specials := f.Specials()
	room := max(most-specials, 0)
	if cut = len(first)+len(second) > room; cut && len(first) > len(second) {
		second = second[:min(len(second), room/2)]
		first = first[:room-len(second)]
	} else if cut {
		first = first[:min(len(first), room/2)]
		second = second[:room-len(first)]
	}
	for _, p := range f {
		from := len(ids)
		ids = append(ids, [...][]int32{p.ids, first, second}[p.text]...)
		for i := from; i < len(ids) && p.second; i++ {
			ids[i] += offset
		}
	}
	return ids, cut
}

// A processor is a post-processor as the file has it.
type processor struct {
	Type         string
	Processors   []processor
	Cls, Sep     [2]any // a token and its id
	Single, Pair []struct{ SpecialToken, Sequence *templateItem }
	Specials     map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

type templateItem struct {
	ID   string
	Type int `json:"type_id"`
}

// maxSpecials bounds the special tokens of a frame.
const maxSpecials = 64

func (t *Tokenizer) parseProcessor(content json.RawMessage) error {
	if t.frames = [2]Frame{Bare(1), Bare(2)}; absent(content) {
		return nil
	}
	var whole processor
	if err := json.Unmarshal(content, &whole); err != nil {
		return err
	}
	if whole.Type != "Sequence" {
		whole.Processors = []processor{whole}
	}
	framing := slices.DeleteFunc(whole.Processors, func(p processor) bool { return p.Type == "ByteLevel" })
	if len(framing) == 0 {
		return nil
	} else if len(framing) > 1 {
		return errors.New("more than one part adds special tokens")
	}
	frames, err := framing[0].frames()
	for _, f := range frames {
		if _, all := f.Specials(); all > maxSpecials || slices.ContainsFunc(f, t.lacks) {
			return fmt.Errorf("its special tokens are not in the vocabulary, or are more than %d", maxSpecials)
		}
	}
	if err == nil {
		t.frames = frames
	}
	return err
}

func (t *Tokenizer) lacks(p piece) bool {
	return slices.ContainsFunc(p.ids, func(id int32) bool { return id < 0 || int(id) >= t.size })
}

func (p *processor) frames() (frames [2]Frame, _ error) {
	special := func(token [2]any, second bool) piece {
		id, ok := token[1].(float64)
		if !ok {
			id = none
		}
		return piece{ids: []int32{int32(id)}, second: second}
	}
	single := Frame{special(p.Cls, false), {text: 1}, special(p.Sep, false)}
	switch p.Type {
	case "BertProcessing":
		return [2]Frame{single, append(single, piece{text: 2, second: true}, special(p.Sep, true))}, nil
	case "RobertaProcessing":
		return [2]Frame{single, append(single, single[2], piece{text: 2}, single[2])}, nil
	case "TemplateProcessing":
	default:
		return frames, unsupported("type", p.Type)
	}
	for i, items := range [][]struct{ SpecialToken, Sequence *templateItem }{p.Single, p.Pair} {
		texts := ""
		for _, item := range items {
			switch special, text := item.SpecialToken, item.Sequence; {
			case len(items) > maxSpecials:
			case special != nil && special.Type>>1 == 0 && len(p.Specials[special.ID].IDs) > 0:
				frames[i] = append(frames[i], piece{ids: p.Specials[special.ID].IDs, second: special.Type == 1})
				continue
			case text != nil && text.Type>>1 == 0 && len(text.ID) == 1:
				texts += text.ID
				frames[i] = append(frames[i], piece{text: len(texts), second: text.Type == 1})
				continue
			}
			return frames, errors.New("its template is too long, or has an unknown token or a type id above 1")
		}
		if texts != "AB"[:i+1] {
			return frames, errors.New("its template does not have each text once, in order")
		}
	}
	return frames, nil
}
