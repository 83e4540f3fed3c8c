package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// MaxMessages bounds a conversation.
const MaxMessages = 2048

// The usual roles.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// roles has the role for each of its names, such as ShareGPT's.
var roles = map[string]string{
	System: System, User: User, Assistant: Assistant, "developer": "developer", "tool": "tool", "ipython": "ipython",
	"human": User, "gpt": Assistant, "chatgpt": Assistant, "model": Assistant, "observation": "tool",
}

// A Conversation is messages, with the tools that they may call. The zero value is an empty one.
type Conversation struct {
	messages, tools []value
	// prompt is the number of messages at the start that are no answers, whatever their role.
	prompt int
}

// HasTools reports whether it has any.
func (c *Conversation) HasTools() bool { return len(c.tools) > 0 }

// Len returns the number of messages.
func (c *Conversation) Len() int { return len(c.messages) }

// EndPrompt says that none of the messages so far is an answer.
func (c *Conversation) EndPrompt() { c.prompt = len(c.messages) }

// HasAnswer reports whether there is one to learn from.
func (c *Conversation) HasAnswer() bool { return slices.ContainsFunc(c.messages[c.prompt:], isAnswer) }

// isAnswer reports whether a message is the assistant's, without a "weight" of 0.
func isAnswer(message value) bool {
	weight := member(message, "weight")
	return roleOf(message) == Assistant && (!isSet(weight) || weight.IsTruthy())
}

// DropAnswer removes the assistant's messages at the end.
func (c *Conversation) DropAnswer() {
	for len(c.messages) > 0 && roleOf(c.messages[len(c.messages)-1]) == Assistant {
		c.messages = c.messages[:len(c.messages)-1]
	}
}

// Add appends a message.
func (c *Conversation) Add(role, content string) error { return c.add(newMessage(role, content)) }

// SetSystem starts the conversation with a system message, unless it has one.
func (c *Conversation) SetSystem(content string) {
	if content != "" && len(c.messages) > 0 && roleOf(c.messages[0]) != System {
		c.messages, c.prompt = slices.Insert(c.messages, 0, newMessage(System, content)), c.prompt+1
	}
}

// AddJSON appends a list of messages, each with a role and content or with ShareGPT's from and value.
func (c *Conversation) AddJSON(list string) error {
	messages, err := parseObjects(list)
	if err != nil {
		return fmt.Errorf("it is not a list of messages in JSON: %w", err)
	}
	for i, m := range messages {
		if err := c.add(m); err != nil {
			return fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return nil
}

// SetTools takes a list of their descriptions in JSON, or "".
func (c *Conversation) SetTools(list string) (err error) {
	if list == "" {
		return nil
	} else if c.tools, err = parseObjects(list); err != nil {
		return fmt.Errorf("it is not a list of tools in JSON: %w", err)
	}
	return nil
}

var (
	listStart = regexp.MustCompile(`^\s*\[\s*\{\s*['"]`)
	// These allow Python's quotes, so that such a list is refused instead of being read as text.
	roleKey    = regexp.MustCompile(`['"](role|from)['"]\s*:`)
	contentKey = regexp.MustCompile(`['"](content|value)['"]\s*:`)
)

// IsList reports whether a text looks like a list of messages.
func IsList(text string) bool {
	return listStart.MatchString(text) && roleKey.MatchString(text) && contentKey.MatchString(text)
}

func newMessage(role, content string) value {
	m := jinja.NewDict()
	m.AsDict().Set("role", jinja.NewString(role))
	m.AsDict().Set("content", jinja.NewString(content))
	return m
}

// member returns a dictionary's, or else an undefined value.
func member(v value, key string) value {
	if !v.IsDict() {
		return jinja.Undefined()
	}
	return v.AsDict().Data[key]
}

func roleOf(message value) string { return member(message, "role").AsString() }

func isSet(v value) bool { return !v.IsUndefined() && !v.IsNone() }

// add gives a message a role and a content that are strings. It drops members that are null or an empty list, as those
// are that only other rows of a table have.
func (c *Conversation) add(given value) error {
	name, content := member(given, "role"), member(given, "content")
	if !isSet(name) {
		name, content = member(given, "from"), member(given, "value")
	}
	role := roles[strings.ToLower(strings.TrimSpace(str(name)))]
	text, err := contentText(content)
	switch {
	case len(c.messages) == MaxMessages:
		return fmt.Errorf("the conversation has more than the limit of %d messages", MaxMessages)
	case !isSet(name):
		return errors.New(`it has no "role"`)
	case role == "":
		return fmt.Errorf("the role %.40q is unknown; it must be system, developer, user, assistant or tool", str(name))
	case err != nil:
		return err
	case !isSet(content) && !member(given, "tool_calls").IsTruthy():
		return errors.New(`it has no "content"`)
	}
	m := newMessage(role, text)
	for _, key := range given.AsDict().Keys {
		v := member(given, key)
		if !m.AsDict().Has(key) && isSet(v) && (!v.IsList() || v.IsTruthy()) && key != "from" && key != "value" {
			m.AsDict().Set(key, v)
		}
	}
	c.messages = append(c.messages, m)
	return nil
}

// contentText joins the parts of a content that is a list.
func contentText(content value) (string, error) {
	switch {
	case !isSet(content):
		return "", nil
	case content.IsString():
		return content.AsString(), nil
	case !content.IsList():
		return "", errors.New("its content is neither text nor a list of parts")
	}
	var text strings.Builder
	for _, part := range content.AsList().Items {
		if kind := member(part, "type"); isSet(kind) && !strings.HasSuffix(str(kind), "text") {
			return "", fmt.Errorf("its content has a part of the type %.40q, and only text is supported", str(kind))
		}
		if part.IsDict() {
			part = member(part, "text")
		}
		if !part.IsString() {
			return "", errors.New("a part of its content has no text")
		}
		text.WriteString(part.AsString())
	}
	return text.String(), nil
}

// parseObjects reads a list of objects. Each may be inside a string, as where a table's rows differ in their keys.
func parseObjects(text string) ([]value, error) {
	list, err := parseJSON(text)
	if err != nil {
		return nil, err
	} else if !list.IsList() {
		return nil, errors.New("it does not start with [")
	}
	items := list.AsList().Items
	for i := range items {
		if items[i].IsString() {
			items[i], _ = parseJSON(items[i].AsString())
		}
		if !items[i].IsDict() {
			return nil, fmt.Errorf("item %d is not an object", i+1)
		}
	}
	return items, nil
}

// parseJSON keeps the order of keys, and keeps integers apart from floats.
func parseJSON(text string) (value, error) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	v, err := parseValue(d, 0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	} else if err == nil && strings.TrimSpace(text[d.InputOffset():]) != "" {
		err = errors.New("more follows its end")
	}
	if err != nil {
		return value{}, err
	}
	return v, nil
}

func parseValue(d *json.Decoder, depth int) (value, error) {
	token, err := d.Token()
	opening, nested := token.(json.Delim)
	if err != nil || !nested {
		return jinja.FromGoValue(token), err
	} else if depth == maxDepth {
		return value{}, fmt.Errorf("it nests deeper than the limit of %d", maxDepth)
	}
	var items []value
	for d.More() {
		item, err := parseValue(d, depth+1)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := d.Token(); err != nil || opening == '[' {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for pair := range slices.Chunk(items, 2) {
		object.AsDict().Set(pair[0].AsString(), pair[1])
	}
	return object, nil
}
