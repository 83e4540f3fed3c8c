package text

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gyre/gyre/data/internal/chat"
	"github.com/gyre/gyre/data/internal/schema"
)

// marked is the low bit of an example's token, whose id is in the other bits. It is set for a token of an answer, and
// for one of the second text of an embedding's pair.
const marked = 1

// markFrom turns ids into an example's tokens, of which those from a place on are marked.
func markFrom(ids []int32, first int) []int32 {
	for i := range ids {
		if ids[i] <<= 1; i >= first {
			ids[i] |= marked
		}
	}
	return ids
}

// exampleOf gives a record the tokens to train on.
func (t *Kind) exampleOf(r *record) (err error) {
	switch {
	case r.form == documents && r.cells[firstPlace] == "":
		return nil
	case r.form == documents:
		r.tokens, _, err = t.joined("", r.cells[firstPlace])
		markFrom(r.tokens, 0)
		return err
	case t.Rows == schema.Labelled:
		err = t.promptOf(r)
		markFrom(r.tokens, len(r.tokens))
		return err
	case t.Rows == schema.Pairs:
		return t.pairOf(r)
	case r.form == completions && isBlank(r.cells[secondPlace]):
		return at(secondPlace, errors.New("the answer is empty"))
	case t.isPlain(r):
		var answer int
		r.tokens, answer, err = t.joined(r.plainPrompt(), r.cells[secondPlace])
		markFrom(r.tokens, answer)
	default:
		err = t.answersOf(r)
	}
	if r.cut = len(r.tokens) > t.Context+1; r.cut {
		r.tokens = r.tokens[:t.Context+1]
	}
	return err
}

// promptOf gives a record the ids to predict from. Of a conversation it leaves out the last answer.
func (t *Kind) promptOf(r *record) (err error) {
	switch {
	case r.form == texts:
		r.tokens, r.cut, err = t.encodeTexts(r.cells[:len(t.Columns())]...)
	case t.isPlain(r):
		r.tokens, err = t.encodePrompt(r.plainPrompt())
	default:
		var c chat.Conversation
		if c, err = r.conversation(); err == nil {
			c.DropAnswer()
			r.tokens, err = t.encodeChat(c)
		}
	}
	return err
}

// encodeTexts returns an encoder's ids for one text or a pair, and reports whether it cut them.
func (t *Kind) encodeTexts(texts ...string) (ids []int32, cut bool, _ error) {
	frame, err := t.frame(len(texts))
	var tokens [2][]int32
	var more [2]bool
	for i := 0; i < len(texts) && err == nil; i++ {
		if parsed, _ := t.tokenizer(); parsed != nil {
			tokens[i], more[i] = parsed.Start(texts[i], t.Context)
		} else {
			tokens[i], err = t.encode(nil, texts[i], false)
		}
	}
	offset := 0
	if t.TokenTypes {
		offset = t.Vocabulary
	}
	if ids, cut = frame.Apply(tokens[0], tokens[1], t.Context, int32(offset)); len(ids) == 0 && err == nil {
		err = errors.New("the text has no tokens")
	}
	return ids, cut || more[0] || more[1], err
}

func (t *Kind) pairOf(r *record) error {
	for place, text := range r.cells[:secondPlace+1] {
		ids, cut, err := t.encodeTexts(text)
		if isBlank(text) {
			err = errors.New("the text is empty")
		}
		if err != nil {
			return at(place, err)
		}
		r.tokens, r.cut = append(r.tokens, markFrom(ids, len(ids)*(secondPlace-place))...), r.cut || cut
	}
	return nil
}

// isList reports whether the prompt or the completion is a list of messages. A completion that only looks like one, as
// the answer to a plain prompt, is text.
func (r *record) isList(place int) bool {
	return r.nested[place] || r.form == conversations ||
		chat.IsList(r.cells[place]) && (place == firstPlace || r.isList(firstPlace))
}

// isPlain reports whether a record is a prompt and a completion to join with no template.
func (t *Kind) isPlain(r *record) bool {
	return t.Chat.Template == "" && !r.isList(firstPlace) && !r.isList(secondPlace)
}

// paragraphs joins the texts that are not blank.
func paragraphs(first, second string) string {
	if isBlank(second) {
		return first
	} else if isBlank(first) {
		return second
	}
	return first + "\n\n" + second
}

func (r *record) question() string {
	return paragraphs(paragraphs(r.cells[firstPlace], r.cells[inputPlace]), r.cells[contextPlace])
}

func (r *record) plainPrompt() string {
	if isBlank(r.cells[systemPlace]) {
		return r.question()
	}
	return paragraphs(r.cells[systemPlace], r.question())
}

// conversation returns the messages of the first cell, and those of the second if it is read.
func (r *record) conversation() (c chat.Conversation, _ error) {
	add := func(place int, role, text string) error {
		if r.isList(place) {
			return at(place, c.AddJSON(cmp.Or(r.cells[place], "[]")))
		}
		return at(place, c.Add(role, text))
	}
	err := add(firstPlace, chat.User, r.question())
	if err == nil && r.columns[secondPlace] != "" {
		c.EndPrompt()
		err = add(secondPlace, chat.Assistant, r.cells[secondPlace])
	}
	c.SetSystem(r.cells[systemPlace])
	err = cmp.Or(err, at(toolsPlace, c.SetTools(r.cells[toolsPlace])))
	return c, err
}

// joined returns the ids of a prompt and an answer, between the tokenizer's BOS and its EOS, and where the answer starts.
func (t *Kind) joined(prompt, answer string) (ids []int32, start int, _ error) {
	frame, _ := t.frame(1) // it was checked
	leading, _ := frame.Specials()
	ids, err := t.encode(nil, prompt+answer, false)
	if err != nil {
		return nil, 0, err
	}
	start, _ = t.locate(prompt+answer, ids)(len(prompt))
	if len(leading) > 0 && len(ids) > 0 && ids[0] == leading[0] { // the text spells it out
		leading = nil
	}
	ids = slices.Concat(leading, ids)
	if t.EndOfText != nil && (len(ids) == 0 || ids[len(ids)-1] != *t.EndOfText) {
		ids = append(ids, *t.EndOfText)
	}
	return ids, len(leading) + start, nil
}

// locate returns the method At of a [tokenizer.Locator], or its like for bytes.
func (t *Kind) locate(text string, ids []int32) func(offset int) (ended, started int) {
	if parsed, _ := t.tokenizer(); parsed != nil {
		return parsed.Locate(text, ids).At
	}
	return func(offset int) (int, int) { return offset, offset }
}

// answersOf gives a record the tokens of its conversation. Any token that has a part of an answer is marked.
func (t *Kind) answersOf(r *record) error {
	c, err := r.conversation()
	if err != nil {
		return err
	} else if !c.HasAnswer() {
		return at(firstPlace, errors.New("the conversation has no answer of the assistant to learn from"))
	}
	template, err := t.template(c.HasTools())
	if err != nil {
		return err
	}
	text, err := template.Render(c, false)
	if err != nil {
		return err
	}
	ids, err := t.encode(nil, text, false)
	if err != nil {
		return err
	}
	r.tokens = markFrom(slices.Clone(ids), len(ids))
	find := t.locate(text, ids)
	for span, err := range template.Answers(c, text, template.ending) {
		if err != nil {
			return err
		}
		first, _ := find(span.Start)
		_, end := find(span.End)
		for i := first; i < end; i++ {
			r.tokens[i] |= marked
		}
		if end > t.Context {
			break
		}
	}
	return nil
}
