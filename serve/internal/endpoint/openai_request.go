package endpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/data"
)

const (
	maxChoices = 128
	// completionTokens is OpenAI's default of max_tokens for /v1/completions. A chat has none.
	completionTokens = 16
)

// A paramError is a bad request, by the fault of one parameter.
type paramError struct {
	param string
	error
}

func (e paramError) Unwrap() error { return e.error }

// params reads the members of a JSON object, and keeps the first error. A null counts as absent.
type params struct {
	prefix string
	left   map[string]json.RawMessage
	err    error
}

func readParams(prefix string, object []byte) *params {
	p := &params{prefix: prefix}
	if err := json.Unmarshal(object, &p.left); p.left == nil || err != nil {
		name := cmp.Or(strings.TrimSuffix(prefix, "."), "the body")
		p.err = statusErrorf(http.StatusBadRequest, "%s must be a JSON object", name)
	}
	maps.DeleteFunc(p.left, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return p
}

// check fails a parameter unless ok.
func (p *params) check(ok bool, name, format string, args ...any) {
	if name = fmt.Sprintf("%s%.100s", p.prefix, name); !ok && p.err == nil {
		p.err = paramError{name, statusErrorf(http.StatusBadRequest, "%s %s", name, fmt.Sprintf(format, args...))}
	}
}

// take decodes a parameter into the first of some values that it fits, and reports whether it is there.
func (p *params) take(name, kind string, into ...any) bool {
	text, given := p.left[name]
	delete(p.left, name)
	fits := func(v any) bool { return json.Unmarshal(text, v) == nil }
	p.check(!given || slices.ContainsFunc(into, fits), name, "must be %s", kind)
	return given
}

// texts takes a string or a list of them.
func (p *params) texts(name string) (list []string) {
	var one string
	if bytes.HasPrefix(p.left[name], []byte(`"`)) && p.take(name, "text", &one) {
		return []string{one}
	}
	p.take(name, "text, or a list of texts", &list)
	return list
}

// finish refuses the parameters that are left, but for the harmless ones, and those that have their neutral value.
func (p *params) finish(harmless string, neutral map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(p.left)) {
		var value any
		_ = json.Unmarshal(p.left[name], &value)
		text, _ := json.Marshal(value)
		p.check(slices.Contains(strings.Fields(harmless), name) || slices.Contains(strings.Fields(neutral[name]),
			string(text)), name, "is not supported; leave it out")
	}
	return p.err
}

// include takes in the result of an inner object's [params.finish].
func (p *params) include(err error) {
	if p.err == nil {
		p.err = err
	}
}

// harmlessParams do not change the result. The server has one model, so any name of a model will do.
const harmlessParams = `model user metadata store service_tier safety_identifier prompt_cache_key prompt_cache_retention
	parallel_tool_calls`

// neutralParams has the values at which a parameter that is not supported has no effect.
var neutralParams = map[string]string{
	"logprobs": "false", "top_logprobs": "0", "logit_bias": "{}", "best_of": "1", "suffix": `""`, "echo": "false",
	"tools": "[]", "functions": "[]", "tool_choice": `"none" "auto"`, "function_call": `"none" "auto"`,
	"response_format": `{"type":"text"}`, "modalities": `["text"]`, "min_p": "0",
}

// A completionRequest is the body of /v1/completions or /v1/chat/completions.
type completionRequest struct {
	generation
	chat, stream, usage bool
}

func parseCompletion(body []byte, chat bool) (c completionRequest, _ error) {
	p := readParams("", body)
	c.chat, c.Choices, c.Sampling = chat, 1, p.sampling(chat)
	if chat {
		c.Prompts = []gyre.Prompt{{Messages: p.messages()}}
	} else {
		c.Prompts = p.prompts()
	}
	p.take("n", "a whole number", &c.Choices)
	p.check(c.Choices >= 1 && c.Choices <= maxChoices/max(len(c.Prompts), 1), "n",
		"must be at least 1, and give at most %d choices for all prompts", maxChoices)
	p.take("stream", "true or false", &c.stream)
	var options json.RawMessage
	if p.take("stream_options", "an object", &options) {
		inner := readParams("stream_options.", options)
		inner.take("include_usage", "true or false", &c.usage)
		p.include(inner.finish("include_obfuscation", nil))
	}
	return c, p.finish(harmlessParams, neutralParams)
}

// sampling leaves most ranges for the predictor to check.
func (p *params) sampling(chat bool) gyre.Sampling {
	s := gyre.Sampling{Tokens: completionTokens, Seed: rand.Uint64(), Stop: p.texts("stop")}
	if chat {
		s.Tokens = math.MaxInt32
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		p.take(name, "a whole number", &s.Tokens)
		p.check(s.Tokens >= 1, name, "must be at least 1")
	}
	if p.take("top_k", "a whole number", &s.TopK) && (s.TopK == 0 || s.TopK == -1) {
		s.TopK = gyre.AllTokens
	}
	for name, value := range map[string]*float64{"temperature": &s.Temperature, "top_p": &s.TopP} {
		if p.take(name, "a number", value) && *value == 0 {
			s.TopK = 1
		}
	}
	p.check(s.Temperature >= 0, "temperature", "must not be negative")
	p.check(s.TopP >= 0 && s.TopP <= 1, "top_p", "must be from 0 to 1")
	if p.take("repetition_penalty", "a number", &s.RepetitionPenalty) {
		p.check(s.RepetitionPenalty > 0, "repetition_penalty", "must be more than 0")
	}
	p.take("presence_penalty", "a number", &s.PresencePenalty)
	p.take("frequency_penalty", "a number", &s.FrequencyPenalty)
	p.take("ignore_generation_config", "true or false", &s.IgnoreConfig)
	var seed int64
	if p.take("seed", "a whole number of 64 bits", &seed) {
		s.Seed = uint64(seed)
	}
	s.Stop = slices.DeleteFunc(s.Stop, func(stop string) bool { return stop == "" })
	return s
}

func (p *params) prompts() (prompts []gyre.Prompt) {
	const kind = "text, a list of tokens, or a list of either"
	var text json.RawMessage
	p.take("prompt", kind, &text)
	list := []json.RawMessage{text}
	if rest, isList := bytes.CutPrefix(
		text,
		[]byte("["),
	); isList &&
		bytes.ContainsAny(bytes.TrimSpace(rest)[:1], `"[`) {
		list = nil
		for item := range items(text) {
			if list = append(list, item); len(list) > maxChoices {
				break
			}
		}
	}
	p.check(len(list) <= maxChoices, "prompt", "has more than %d prompts", maxChoices)
	for _, item := range list {
		var one gyre.Prompt
		isText := bytes.HasPrefix(item, []byte(`"`)) && json.Unmarshal(item, &one.Text) == nil
		p.check(isText || json.Unmarshal(item, &one.Tokens) == nil && len(one.Tokens) > 0 &&
			!bytes.Contains(item, []byte("null")), "prompt", "must be %s", kind)
		prompts = append(prompts, one)
	}
	return prompts
}

func (p *params) messages() (messages []data.Message) {
	var list []json.RawMessage
	p.take("messages", "a list of messages", &list)
	p.check(len(list) > 0, "messages", "must have a message")
	for i := 0; i < len(list) && p.err == nil; i++ {
		inner := readParams(fmt.Sprintf("messages[%d].", i), list[i])
		var m data.Message
		inner.check(inner.take("role", "text", &m.Role), "role", "is missing")
		if m.Content = inner.content(); m.Role == "developer" { // few templates know OpenAI's newer name
			m.Role = "system"
		}
		p.include(inner.finish("", map[string]string{"tool_calls": "[]", "annotations": "[]"}))
		messages = append(messages, m)
	}
	return messages
}

// content joins a message's parts with nothing between them, as training does.
func (p *params) content() string {
	var text string
	var parts []struct{ Type, Text string }
	given := p.take("content", "text, or a list of parts", &text, &parts)
	p.check(given || p.left["tool_calls"] != nil, "content", "is missing")
	texts := []string{text}
	for _, part := range parts {
		p.check(part.Type == "text", "content", "has a part of the type %.40q, and only text is supported", part.Type)
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "")
}
