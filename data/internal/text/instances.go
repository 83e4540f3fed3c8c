package text

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/gyre/gyre/data/internal/chat"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
)

// Instances implements [kind.Kind].
func (t *Kind) Instances(*schema.Schema) ([]kind.Field, kind.InstanceEncoder, error) {
	fields, read := []kind.Field{{Name: textColumn}}, t.promptInstance
	if t.IsForEncoder() {
		fields, read = nil, t.textsInstance
		for _, name := range t.Columns() {
			fields = append(fields, kind.Field{Name: name})
		}
	} else if t.idsOnly() {
		fields[0] = kind.Field{Name: tokensColumn, Number: true, Length: -1}
	}
	s := promptScanner{corpus: &corpus{codec: t}}
	return fields, kind.EachInstance(t.inputs(), func(x []float32, row []byte) (string, error) {
		p, key, err := read(row)
		if err != nil {
			return key, err
		}
		tokens, err := s.prompt(p)
		for i := 0; i < len(x) && err == nil; i++ {
			if x[i] = noToken; i < len(tokens) {
				x[i] = float32(tokens[i])
			}
		}
		return key, err
	}), nil
}

// pairKey has the second text for a published model, as in the pipelines of Transformers.
const pairKey = "text_pair"

// textsInstance reads an encoder's row. A single text may be under the key "text", or may be the whole row.
func (t *Kind) textsInstance(row []byte) (p segment, key string, err error) {
	columns := t.Columns()
	if t.Rows == schema.Labelled && t.IsUnfitted() && len(columns) == 1 { // it may be for pairs, and does not say
		if _, value := kind.JSONMember(row, pairKey); value != nil && len(value) < len(row) {
			columns = append(columns, pairKey)
		}
	}
	texts := make([]string, len(columns))
	for i, name := range columns {
		keys := []string{name, textColumn}
		if len(columns) > 1 {
			keys = keys[:1]
		}
		var value json.RawMessage
		switch key, value = kind.JSONMember(row, keys...); {
		case value == nil, i > 0 && len(value) == len(row):
			return p, key, kind.ErrNoValue
		case json.Unmarshal(value, &texts[i]) != nil:
			return p, key, errors.New("it must be text")
		}
	}
	p.tokens, _, err = t.encodeTexts(texts...)
	return p, key, err
}

// chatInstance reads a row whose key has messages or a prompt.
func (t *Kind) chatInstance(row []byte, key string, value json.RawMessage) ([]int32, error) {
	r := record{layout: &layout{form: completions, columns: [places]string{key, toolsPlace: toolsColumn}}}
	_, tools := kind.JSONMember(row, toolsColumn)
	for place, value := range map[int]json.RawMessage{firstPlace: value, toolsPlace: tools} {
		if json.Unmarshal(value, &r.cells[place]) != nil {
			r.cells[place], r.nested[place] = string(value), true
		}
	}
	if key == messagesColumn {
		r.form = conversations
	}
	err := t.promptOf(&r)
	return r.tokens, err
}

func (t *Kind) promptInstance(row []byte) (p segment, key string, err error) {
	keys := []string{textColumn, tokensColumn, messagesColumn, promptColumn, cmp.Or(t.Column, textColumn)}
	if t.idsOnly() {
		keys[0], keys[1] = keys[1], keys[0]
	}
	key, value := kind.JSONMember(row, keys...)
	var ids []*float64
	switch {
	case value == nil:
		return p, key, kind.ErrNoValue
	case key == messagesColumn,
		key == promptColumn && t.Column != key,
		t.Rows == schema.Answers && chat.IsList(string(value)):
		p.tokens, err = t.chatInstance(row, key, value)
		return p, key, err
	case json.Unmarshal(value, &p.text) == nil:
	case json.Unmarshal(value, &ids) != nil || slices.Contains(ids, nil):
		return p, key, errors.New("it must be text, or a list of tokens' ids")
	}
	for _, id := range ids {
		if err := t.checkID(*id); err != nil {
			return p, key, err
		}
		p.tokens = append(p.tokens, int32(*id))
	}
	return p, key, nil
}
