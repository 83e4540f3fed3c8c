// Package chat renders conversations with a model's chat template, as Transformers' apply_chat_template does, and finds
// the answers in the result.
//
// A Jinja library runs the template. The source is rewritten first (rewrite.go), so that it calls this package
// (functions.go) to be metered, and wherever the library differs from Python's Jinja.
package chat

import (
	"errors"
	"fmt"
	"time"

	"github.com/ardanlabs/jinja"
)

// The limits of a template, and of one rendering.
const (
	MaxBytes  = 64 << 10
	maxOutput = 32 << 20
	// maxHandled bounds the sum of the sizes of all values that are assigned, joined or passed to a macro.
	maxHandled = 1 << 30
	maxSteps   = 1 << 21 // turns of loops, and calls of macros
	maxDepth   = 64      // of macros, brackets and values
	maxTime    = 30 * time.Second
)

// A Template may be shared by goroutines.
type Template struct {
	program *jinja.Template
	texts   []string // what the source has between its tags
	calls   []string // the functions that it uses
	tokens  map[string]string
	date    time.Time
	turn    turn
}

// Compile parses a template. tokens has its variables, such as bos_token, and date is what strftime_now formats.
func Compile(source string, tokens map[string]string, date time.Time) (_ *Template, err error) {
	defer contain(&err)
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", MaxBytes>>10)
	}
	var w rewriter
	rewritten, err := w.rewrite(source)
	if err != nil {
		return nil, err
	}
	t := &Template{texts: w.texts, calls: w.calls, tokens: tokens, date: date}
	if t.program, err = jinja.Compile(rewritten); err != nil {
		return nil, errors.Unwrap(err)
	}
	t.turn = t.probeTurn()
	return t, nil
}

// contain turns the panic of an operation on the wrong kind of value into an error.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("an operation cannot take its values (%v)", cause)
	}
}

// Render returns a conversation's text. With prompt set, that ends in the header of the next answer.
func (t *Template) Render(c Conversation, prompt bool) (string, error) {
	text, err := t.run(c, prompt)
	if err != nil {
		return "", fmt.Errorf("the chat template says: %.500q", err.Error())
	}
	return text, nil
}

func (t *Template) run(c Conversation, prompt bool) (_ string, err error) {
	defer contain(&err)
	r := &rendering{Template: t, deadline: time.Now().Add(maxTime)}
	variables := make(map[string]jinja.Value, len(t.tokens)+len(t.calls)+4)
	for name, token := range t.tokens {
		variables[name] = jinja.NewString(token)
	}
	for _, name := range t.calls {
		f := functions[name]
		variables[ownPrefix+name] = jinja.NewCallable(name, func(args []value, named map[string]value) (value, error) {
			return f(r, arguments{args, named})
		})
	}
	variables["messages"], variables["add_generation_prompt"] = jinja.NewList(c.messages), jinja.NewBool(prompt)
	if variables["tools"], variables["documents"] = jinja.None(), jinja.None(); c.HasTools() {
		variables["tools"] = jinja.NewList(c.tools)
	}
	return t.program.RenderValues(variables)
}
