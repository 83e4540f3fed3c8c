package text

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gyre/gyre/data/internal/chat"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/sys/storage"
)

// noTemplate is the ChatTemplate that turns the tokenizer's off.
const noTemplate = "none"

var errNoTemplate = errors.New(
	"conversations need a chat template, and the model has none; name a Jinja file with --chat-template")

// readChatSettings takes in what a tokenizer's folder says about chat and about the end of an answer.
func (t *Kind) readChatSettings(ctx context.Context, dir string, config []byte, specials map[string]string) error {
	var settings struct {
		Template json.RawMessage `json:"chat_template"`
	}
	var named []struct{ Name, Template string }
	_ = json.Unmarshal(config, &settings) // it was checked, and may be absent
	if json.Unmarshal(settings.Template, &t.Chat.Template) != nil && settings.Template != nil {
		if err := json.Unmarshal(settings.Template, &named); err != nil {
			return errors.New(
				"the chat_template of tokenizer_config.json is neither text nor a list of named templates",
			)
		}
	}
	templates := map[string]*string{"default": &t.Chat.Template, "tool_use": &t.Chat.ToolTemplate}
	for _, one := range named {
		if source := templates[one.Name]; source != nil {
			*source = one.Template
		}
	}
	var files [3][]byte
	var errs [3]error
	files[0], errs[0] = readIfThere(ctx, dir, "chat_template.jinja")
	files[1], errs[1] = readIfThere(ctx, storage.Join(dir, "additional_chat_templates"), "tool_use.jinja")
	files[2], errs[2] = readIfThere(ctx, dir, "generation_config.json")
	if t.Chat.Tokens = specials; files[0] != nil {
		t.Chat.Template, t.Chat.ToolTemplate = string(files[0]), string(files[1])
	}
	if err := errors.Join(errs[:]...); err != nil || files[2] == nil {
		return err
	}
	var generation struct {
		Stop json.RawMessage `json:"eos_token_id"`
	}
	err := json.Unmarshal(files[2], &generation)
	if ids := strings.Trim(string(generation.Stop), "[]"); err == nil && ids != "null" {
		err = json.Unmarshal([]byte("["+ids+"]"), &t.Stop)
	}
	if err != nil {
		return fmt.Errorf("generation_config.json is damaged: %w", err)
	}
	return nil
}

// chooseTemplate applies the user's choice, and fixes the template's date.
func (t *Kind) chooseTemplate(ctx context.Context, path string, base *schema.Schema) error {
	switch {
	case path == noTemplate || t.IsForEncoder():
		t.Chat.Template, t.Chat.ToolTemplate, path = "", "", ""
	case path != "":
		source, err := readTokenizerFile(ctx, path)
		if err == nil && !strings.Contains(string(source), "messages") {
			err = errors.New("it never uses the variable messages")
		}
		if err != nil {
			return storage.Blame(fmt.Errorf("the chat template %s: %w", path, err))
		}
		t.Chat.Template, t.Chat.ToolTemplate = string(source), ""
	}
	if t.Chat.Date = ""; strings.Contains(t.Chat.Template+t.Chat.ToolTemplate, "strftime_now") {
		if t.Chat.Date = time.Now().Format(time.DateOnly); base != nil && base.Text.Chat.Date != "" {
			t.Chat.Date = base.Text.Chat.Date
		}
	}
	if path == "" { // the tokenizer's own may never be needed
		return nil
	}
	_, err := t.template(false)
	return fault.Input(err)
}

// A template is a compiled one, or its error.
type template struct {
	*chat.Template
	// ending is the text that an answer ends with, and stop its last token, if that is a special one.
	ending string
	stop   []int32
	err    error
}

// templates has the one for conversations without tools, and the one for those with.
type templates [2]template

func (t *Kind) template(tools bool) (*template, error) {
	t.chatOnce.Do(func() { t.templates = templates{t.compile(t.Chat.Template), t.compile(t.Chat.ToolTemplate)} })
	chosen := &t.templates[0]
	if tools && t.Chat.ToolTemplate != "" {
		chosen = &t.templates[1]
	}
	return chosen, chosen.err
}

func (t *Kind) compile(source string) template {
	if source == "" {
		return template{err: errNoTemplate}
	}
	date, _ := time.Parse(time.DateOnly, t.Chat.Date)
	compiled, err := chat.Compile(source, t.Chat.Tokens, date)
	if err != nil {
		return template{err: fmt.Errorf("the chat template cannot be used: %w; name another with --chat-template", err)}
	}
	closing := compiled.Closing()
	result := template{Template: compiled, ending: closing}
	if trimmed := strings.TrimRight(closing, " \n"); trimmed != "" {
		result.ending = trimmed
	}
	parsed, _ := t.tokenizer()
	if parsed == nil {
		return result
	}
	// The turn ends at its first special token, or at one that is known to end answers and follows that at once.
	stops, at := t.knownStops(), 0
	for _, id := range parsed.Append(nil, closing, false) {
		name, added := parsed.Added(id)
		from := strings.Index(closing[at:], name)
		if !added || from < 0 {
			if result.stop != nil {
				break
			}
			continue
		}
		if at += from + len(name); result.stop == nil || slices.Contains(stops, id) {
			result.ending, result.stop = closing[:at], []int32{id}
		}
		if slices.Contains(stops, id) {
			break
		}
	}
	return result
}

func (t *Kind) knownStops() []int32 {
	if t.EndOfText == nil {
		return t.Stop
	}
	return append([]int32{*t.EndOfText}, t.Stop...)
}

// StopTokens is as the method of data.Schema.
func (t *Kind) StopTokens() (ids []int) {
	template, _ := t.template(false)
	for _, id := range slices.Concat(t.knownStops(), template.stop) {
		if id >= 0 && int(id) < t.Vocabulary && !slices.Contains(ids, int(id)) {
			ids = append(ids, int(id))
		}
	}
	return ids
}

// Message is data.Message.
type Message struct{ Role, Content string }

// EncodeChat is as the method of data.Schema.
func (t *Kind) EncodeChat(messages []Message) ([]int, error) {
	var c chat.Conversation
	for i, m := range messages {
		if err := c.Add(m.Role, m.Content); err != nil {
			return nil, fault.Inputf("message %d: %w", i+1, err)
		}
	}
	return asInts(t.encodeChat(c))
}

// encodeChat returns a conversation's tokens, with the generation prompt.
func (t *Kind) encodeChat(c chat.Conversation) ([]int32, error) {
	template, err := t.template(c.HasTools())
	if err != nil {
		return nil, err
	} else if c.Len() == 0 {
		return nil, errors.New("the conversation has no message to answer")
	}
	text, err := template.Render(c, true)
	if err != nil {
		return nil, err
	}
	return t.encode(nil, text, false)
}
