package endpoint

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// This file has OpenAI's API for a language model, and for sentence embeddings.

const openAIPrefix = "/v1/"

type object = map[string]any

func (e *Endpoint) findOpenAI(path string) (route, error) {
	model := object{"id": e.name, "object": "model", "created": e.began.Unix(), "owned_by": "gyre"}
	get := func(value any) (route, error) {
		return route{http.MethodGet, "", func(request) ([]byte, error) { return json.Marshal(value) }}, nil
	}
	switch name := strings.TrimSuffix(strings.TrimPrefix(path, openAIPrefix), "/"); name {
	case "chat/completions", "completions":
		return route{
			http.MethodPost,
			"",
			func(r request) ([]byte, error) { return complete(r, name != "completions") },
		}, nil
	case "embeddings":
		return route{http.MethodPost, "", embed}, nil
	case "models":
		return get(object{"object": "list", "data": []object{model}})
	case "models/" + e.name:
		return get(model)
	}
	return route{}, statusErrorf(http.StatusNotFound, "there is no route %.200q; OpenAI's routes here are "+
		"/v1/chat/completions, /v1/completions, /v1/embeddings, /v1/models and /v1/models/%s", path, e.name)
}

// openAIError returns the body for an error.
func openAIError(err error) []byte {
	fields := object{"message": err.Error(), "type": "invalid_request_error", "param": nil, "code": nil}
	switch status := statusOf(err); {
	case status >= http.StatusInternalServerError:
		fields["type"] = "server_error"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		fields["code"] = "invalid_api_key"
	case strings.HasPrefix(err.Error(), tooLong):
		fields["code"] = "context_length_exceeded"
	}
	if bad, ok := errors.AsType[paramError](err); ok {
		fields["param"] = bad.param
	}
	body, _ := json.Marshal(object{"error": fields})
	return body
}

// A completion gathers the choices of a request.
type completion struct {
	completionRequest
	header  object
	choices []choice
}

type choice struct {
	text                 []byte
	tokens, promptTokens int
	finish               any // nil until it has ended
}

func complete(r request, chat bool) ([]byte, error) {
	stage := &r.Stages[0]
	if len(r.Stages) > 1 || stage.Signature.Context == 0 {
		return nil, statusErrorf(http.StatusBadRequest, "%s is not a language model; POST to /predict", r.name)
	}
	asked, err := parseCompletion(r.body, chat)
	if err != nil {
		return nil, err
	}
	c := &completion{asked, object{"created": time.Now().Unix(), "model": r.name}, nil}
	if c.header["id"], c.header["object"] = "cmpl-"+rand.Text(), "text_completion"; chat {
		c.header["id"], c.header["object"] = "chatcmpl-"+rand.Text(), "chat.completion"
	}
	c.choices = make([]choice, len(c.Prompts)*c.Choices)
	if r.events.clearDeadlines(); c.stream {
		return nil, c.streamTo(r, stage)
	}
	err = stage.generate(r.Context(), c.generation, c.add, func() bool {
		clear(c.choices)
		return true
	})
	if err != nil {
		return nil, err
	}
	var all []object
	for i, one := range c.choices {
		all = append(all, c.describe(i, "message", string(one.text), true))
	}
	return c.body(all, c.usageSoFar()), nil
}

func (c *completion) add(p piece) error {
	one := &c.choices[p.Choice]
	one.text, one.tokens, one.promptTokens = append(one.text, p.Text...), one.tokens+len(p.Tokens), p.PromptTokens
	if p.Finish != "" {
		one.finish = p.Finish
	}
	return nil
}

// streamTo sends nothing before the first token, so that a bad request still gets its status.
func (c *completion) streamTo(r request, stage *Stage) error {
	if c.chat {
		c.header["object"] = "chat.completion.chunk"
	}
	send := func(i int, text string, withRole bool) error {
		return r.events.send(c.body([]object{c.describe(i, "delta", text, withRole)}, nil))
	}
	err := stage.generate(r.Context(), c.generation, func(p piece) error {
		if !r.events.began { // OpenAI's client needs the choices to begin in their order
			for i := range c.choices {
				if err := send(i, "", true); err != nil {
					return err
				}
			}
		}
		if _ = c.add(p); p.Text == "" && p.Finish == "" {
			return nil
		}
		return send(p.Choice, p.Text, false)
	}, func() bool { return !r.events.began })
	if err != nil {
		return err
	} else if c.usage {
		_ = r.events.send(c.body([]object{}, c.usageSoFar()))
	}
	_ = r.events.send([]byte("[DONE]")) // a client that has gone has had all of the text
	return nil
}

// describe returns a choice with some text, which for a chat goes under a key.
func (c *completion) describe(i int, key, text string, withRole bool) object {
	o := object{"index": i, "logprobs": nil, "finish_reason": c.choices[i].finish}
	switch {
	case !c.chat:
		o["text"] = text
	case withRole:
		o[key] = object{"role": "assistant", "content": text}
	default:
		o[key] = object{"content": text}
	}
	return o
}

func (c *completion) usageSoFar() object {
	var prompts, added int
	for i, one := range c.choices {
		if added += one.tokens; i%c.Choices == 0 {
			prompts += one.promptTokens
		}
	}
	return object{"prompt_tokens": prompts, "completion_tokens": added, "total_tokens": prompts + added}
}

func (c *completion) body(choices []object, usage object) []byte {
	if c.header["choices"] = choices; usage != nil || c.usage {
		c.header["usage"] = usage
	}
	body, _ := json.Marshal(c.header)
	return body
}

// An eventWriter sends server-sent events.
type eventWriter struct {
	w     http.ResponseWriter
	began bool
}

// clearDeadlines lifts the server's, which a generation may outlast.
func (e *eventWriter) clearDeadlines() {
	control := http.NewResponseController(e.w)
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{})
}

// send fails if the client has not taken the event within a minute.
func (e *eventWriter) send(data []byte) error {
	if header := e.w.Header(); !e.began {
		header.Set("Content-Type", "text/event-stream; charset=utf-8")
		header.Set("Cache-Control", "no-cache")
		header["X-Content-Type-Options"], e.began = noSniff, true
	}
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(time.Minute))
	if _, err := fmt.Fprintf(e.w, "data: %s\n\n", data); err != nil {
		return err
	} else if err := control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}

func embed(r request) ([]byte, error) {
	width := r.Stages[0].Signature.Embedding
	if len(r.Stages) > 1 || width == 0 {
		return nil, statusErrorf(http.StatusBadRequest, "%s is not a model of sentence embeddings", r.name)
	}
	p, format := readParams("", r.body), "float"
	texts := p.texts("input")
	p.check(len(texts) > 0 && len(texts) <= maxRows, "input", "must have from 1 to %d texts", maxRows)
	p.take("encoding_format", "text", &format)
	p.check(format == "float" || format == "base64", "encoding_format", "must be float or base64")
	if err := p.finish(harmlessParams, map[string]string{"dimensions": fmt.Sprint(width)}); err != nil {
		return nil, err
	}
	var rows [][]byte
	for _, text := range texts {
		rows = append(rows, quote(text))
	}
	rows, err := r.run(r.Context(), rows)
	if err != nil {
		return nil, err
	}
	all, tokens := make([]object, len(rows)), 0
	for i, row := range rows {
		var v vector
		if err := json.Unmarshal(row, &v); err != nil {
			return nil, err
		}
		all[i], tokens = object{"object": "embedding", "index": i, "embedding": v.Values}, tokens+v.Tokens
		if format == "base64" {
			raw, _ := binary.Append(nil, binary.LittleEndian, v.Values)
			all[i]["embedding"] = base64.StdEncoding.EncodeToString(raw)
		}
	}
	usage := object{"prompt_tokens": tokens, "total_tokens": tokens}
	return json.Marshal(object{"object": "list", "model": r.name, "data": all, "usage": usage})
}
