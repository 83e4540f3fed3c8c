package chat

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// mark stands in for an answer. No filter changes it.
const mark = "7391046285730194628"

// A turn is what a template puts around an answer.
type turn struct {
	// header is the length of the generation prompt. lead follows that, so a model writes it: an empty thought, say.
	header        int
	lead, closing string
}

// probeTurn renders a conversation of one answer. It returns the zero turn if the template refuses that.
func (t *Template) probeTurn() turn {
	question := newMessage(User, "?")
	for _, messages := range [][]value{{question}, {newMessage(System, "!"), question}} {
		asked := Conversation{messages: messages}
		plain, _ := t.run(asked, false)
		prompt, _ := t.run(asked, true)
		whole, _ := t.run(Conversation{messages: append(messages, newMessage(Assistant, mark))}, false)
		if before, closing, found := strings.Cut(whole, mark); found {
			found := turn{len(prompt) - sharedStart(plain, prompt), before[sharedStart(prompt, before):], closing}
			if found.header == 0 && strings.TrimSpace(found.lead) != "" {
				found.lead = "" // it is the header, of a template that has no generation prompt
			}
			return found
		}
	}
	return turn{}
}

// Closing returns what follows the last answer of a conversation.
func (t *Template) Closing() string { return t.turn.closing }

// A Span is a run of bytes.
type Span struct{ Start, End int }

// Answers yields where the assistant's turns are in text, which is the conversation's rendering. A turn starts after
// its header, and ends with as much of ending as follows its content.
//
// It renders the conversation with a mark in place of each answer, and compares. So it needs no generation tags, and
// allows a template to rewrite earlier turns.
func (t *Template) Answers(c Conversation, text, ending string) iter.Seq2[Span, error] {
	return func(yield func(Span, error) bool) {
		var last Span
		for i := c.prompt; i < len(c.messages); i++ {
			if !isAnswer(c.messages[i]) {
				continue
			}
			span, found := t.byMark(c, i, text, ending)
			if !found {
				span, found = t.asLast(c, i, text, last.End)
			}
			if !found {
				yield(span, fmt.Errorf("message %d cannot be found in the text of the chat template", i+1))
				return
			}
			if last = span; !yield(span, nil) {
				return
			}
		}
	}
}

// byMark fails if the mark changes more than its own turn.
func (t *Template) byMark(c Conversation, i int, text, ending string) (Span, bool) {
	c.messages = slices.Clone(c.messages)
	c.messages[i] = newMessage(Assistant, mark)
	marked, _ := t.run(c, false)
	same := sharedStart(text, marked)
	from := max(same-len(mark), 0)
	at := strings.Index(marked[from:], mark)
	if at < 0 {
		return Span{}, false
	}
	before, after := strings.TrimSuffix(marked[:from+at], t.turn.lead), marked[from+at+len(mark):]
	start := min(len(before), same)
	tail := sharedEnd(text[start:], after)
	end := len(text) - tail
	return Span{start, end + sharedStart(text[end:], ending)},
		len(before)-start <= t.turn.header && len(after)-tail <= len(t.turn.closing)
}

// asLast renders the conversation as if it ended with the answer, and seeks that turn in the text after an offset.
func (t *Template) asLast(c Conversation, i int, text string, after int) (Span, bool) {
	asked, answered := c, c
	asked.messages, answered.messages = c.messages[:i], c.messages[:i+1]
	prompt, _ := t.run(asked, true)
	upTo, _ := t.run(answered, false)
	start := sharedStart(prompt, upTo)
	answer := strings.TrimRightFunc(upTo[start:], isSpace)
	if strings.HasPrefix(text, upTo) {
		after = start
	}
	at := strings.Index(text[after:], answer)
	return Span{after + at, after + at + len(answer)}, start > 0 && answer != "" && at >= 0
}

func sharedStart(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func sharedEnd(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
