package text

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gyre/gyre/data/internal/chat"
	"github.com/gyre/gyre/data/internal/format/table"
	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/internal/base/fault"
)

// A form is what each row of a table holds.
type form uint8

const (
	conversations form = iota
	completions
	documents
	texts // one or two, for an encoder
)

// The places of a layout's columns. A file may lack those from inputPlace on.
const (
	firstPlace = iota
	secondPlace
	labelPlace
	inputPlace // Alpaca's and Dolly's go on from the instruction
	contextPlace
	systemPlace
	toolsPlace
	places
)

// A layout says which columns of a table make an example.
type layout struct {
	form    form
	columns [places]string
	// unread has the table's other columns.
	unread []string
}

const messagesColumn, promptColumn, systemColumn, toolsColumn = "messages", "prompt", "system", "tools"

// knownLayouts are recognized by their first two columns, in this order.
var knownLayouts = []layout{
	chatLayout(conversations, messagesColumn, ""),
	chatLayout(conversations, "conversations", ""),
	chatLayout(conversations, "conversation", ""),
	chatLayout(completions, promptColumn, "completion"),
	chatLayout(completions, promptColumn, "response"),
	chatLayout(completions, "instruction", "output"),
	chatLayout(completions, "instruction", "response"),
	chatLayout(completions, "question", "answer"),
}

func chatLayout(f form, first, second string) layout {
	l := layout{form: f, columns: [places]string{first, second, systemPlace: systemColumn, toolsPlace: toolsColumn}}
	if f == completions && first != promptColumn {
		l.columns[inputPlace], l.columns[contextPlace] = "input", "context"
	}
	return l
}

// describe says how the layout is read, for Decisions.
func (l *layout) describe(t *Kind) string {
	first, second := l.columns[firstPlace], l.columns[secondPlace]
	switch {
	case l.form == conversations:
		return fmt.Sprintf("%q holds conversations, which go through the chat template; the loss is on the answers",
			first)
	case l.form == completions:
		how, rest := "go through the chat template", ""
		if t.Chat.Template == "" {
			how = "are joined with no chat template"
		}
		if len(l.unread) > 0 {
			rest = "; not read: " + table.List(l.unread)
		}
		return fmt.Sprintf("%q and %q hold prompts and answers, which %s; the loss is on the answers%s", first, second,
			how, rest)
	case l.form == documents:
		return fmt.Sprintf("%q holds documents, which get no chat template; the loss is on all tokens", first)
	case second != "":
		return fmt.Sprintf("%q and %q hold the pairs of texts", first, second)
	}
	return fmt.Sprintf("%q holds the texts", first)
}

// A survey is what the first rows of a table's first file show.
type survey struct {
	name   string
	header input.Header
	rows   int
	// These name the columns that hold lists of messages, any text, and text of several words.
	chats, texts, sentences []string
}

func (c *corpus) errNotTable() error {
	return fault.Inputf("%s: a table is needed here, and this is read as %s; if it is a table, pass --format", c.Name(),
		c.kind)
}

// survey needs a table. It reads rows only if look, given the header, asks for that. column may name one that the
// header is sought by.
func (c *corpus) survey(ctx context.Context, column string, look func(input.Header) bool) (s survey, _ error) {
	if c.kind != textTable {
		return s, c.errNotTable()
	}
	var needed []string
	if column != "" {
		needed = []string{column}
	}
	err := c.EachFile(ctx, needed, func(f input.File) error {
		if s.name, s.header = f.Name, f.Header; !look(f.Header) {
			return input.ErrStop
		}
		req := table.Request{Threads: 1}
		for place, column := range f.Header.Columns {
			if column.Holds == table.HoldsObjects || column.Type <= table.TypeText && !column.Lists {
				req.Wants = append(req.Wants, table.Want{Column: place})
			}
		}
		return cmp.Or(f.Read(ctx, req, func(chunk *table.Chunk) error {
			for i, want := range req.Wants {
				s.observe(f.Header.Columns[want.Column], &chunk.Columns[i], chunk.Rows)
			}
			if s.rows = chunk.Rows; s.rows == 0 {
				return nil
			}
			return input.ErrStop
		}), input.ErrStop)
	})
	return s, err
}

func (s *survey) observe(column table.Column, v *table.Values, rows int) {
	const mostRows = 256
	var present, chats, words, spaced int
	for row := 0; row < min(rows, mostRows) && v.IsText(); row++ {
		if v.Missing(row) {
			continue
		}
		cell := v.Cells[row]
		present, chats = present+1, chats+table.OneIf(chat.IsList(string(cell)))
		number, _ := table.Feature(cell, v.Mark)
		if _, err := table.Date(cell, ""); err != nil && math.IsNaN(number) {
			words, spaced = words+1, spaced+table.OneIf(bytes.ContainsRune(cell, ' '))
		}
	}
	switch {
	case 2*chats > present || column.Holds == table.HoldsObjects:
		s.chats = append(s.chats, column.Name)
	case 2*words > present && !input.UnnamedColumn.MatchString(column.Name):
		if s.texts = append(s.texts, column.Name); 2*spaced > words {
			s.sentences = append(s.sentences, column.Name)
		}
	}
}

func (s *survey) has(name string) bool { return input.HasName(s.header.Names, name) }

// fitLayout returns nil for a stream. Otherwise it completes the rows and the columns of the corpus's kind.
func (c *corpus) fitLayout(ctx context.Context, t *Fitter, spec kind.Spec) (l *layout, err error) {
	codec := c.codec
	switch {
	case codec.IsForEncoder():
		if l, err = c.textsLayout(ctx, codec.Column, codec.Pair, spec.Exclude); err == nil {
			codec.Column, codec.Pair = l.columns[firstPlace], l.columns[secondPlace]
		}
	case c.kind == textTable && (t.Examples || t.Documents):
		if l, err = c.answersLayout(ctx, t.Documents); l != nil {
			codec.Rows = schema.Answers
		}
	}
	return l, err
}

// loadLayout returns that of labelled rows, under a schema of examples.
func (c *corpus) loadLayout(ctx context.Context) (*layout, error) {
	if c.codec.IsForEncoder() {
		return c.textsLayout(ctx, c.codec.Column, c.codec.Pair, nil)
	}
	l, err := c.answersLayout(ctx, true)
	if l == nil && err == nil {
		err = fault.Inputf("%s: the model takes examples, so this needs a column of text or conversations, "+
			"or columns of prompts and completions", c.Name())
	}
	return l, err
}

// promptLayout returns that of rows to predict from, or nil if they are a language model's plain text or tokens.
func (c *corpus) promptLayout(ctx context.Context) (*layout, error) {
	switch t := c.codec; {
	case t.IsForEncoder():
		return c.textsLayout(ctx, t.Column, t.Pair, nil)
	case t.idsOnly():
		return nil, nil
	}
	return c.answersLayout(ctx, false)
}

// answersLayout returns nil if the table is a stream of tokens, or is nothing that it knows. A column named "text" is
// a stream unless asDocuments is set.
func (c *corpus) answersLayout(ctx context.Context, asDocuments bool) (*layout, error) {
	name := c.codec.Column
	s, err := c.survey(ctx, name, func(input.Header) bool { return name != "" })
	switch {
	case err != nil:
		return nil, err
	case input.HasName(s.chats, name):
		return new(chatLayout(conversations, name, "")), nil
	case name == "" && (s.has(tokensColumn) || s.has(textColumn) && !asDocuments):
		return nil, nil
	}
	for _, l := range knownLayouts {
		if c.Predicting {
			l.columns[secondPlace] = ""
		}
		if second := l.columns[secondPlace]; name == "" && s.has(l.columns[firstPlace]) &&
			(second == "" || s.has(second)) {
			isRead := func(name string) bool { return input.HasName(l.columns[:], name) }
			l.unread = slices.DeleteFunc(slices.Clone(s.header.Names), isRead)
			return &l, nil
		}
	}
	name = cmp.Or(name, textColumn)
	place, err := s.header.Find(name)
	switch {
	case err != nil && c.codec.Column == "" && s.name != "":
		return nil, fault.Inputf(
			`%s: no column is named "messages", "conversations", "input_ids" or "text", and there is `+
				`no "prompt" with a "completion" or "instruction" with an "output"; name one of %s with --text-column`,
			s.name,
			table.List(s.header.Names),
		)
	case err != nil || !asDocuments || input.SameName(name, tokensColumn):
		return nil, nil //nolint:nilerr // Reading the stream reports it.
	case s.header.Columns[place].Type > table.TypeText || s.header.Columns[place].Lists:
		return nil, nil
	}
	return &layout{form: documents, columns: [places]string{name}}, nil
}

// textsLayout returns an encoder's columns as the header spells them. It finds those of text that are not named.
func (c *corpus) textsLayout(ctx context.Context, first, second string, exclude []string) (*layout, error) {
	l, pairs := &layout{form: texts, columns: [places]string{first, second, c.Label}}, c.codec.Rows == schema.Pairs
	if c.Predicting {
		l.columns[labelPlace] = ""
	}
	if pairs && c.Predicting {
		l.columns[secondPlace] = ""
	}
	wanted := l.columns[:1+table.OneIf(pairs && !c.Predicting)]
	s, err := c.survey(ctx, cmp.Or(first, l.columns[labelPlace]), func(h input.Header) bool {
		if pairs && c.Predicting && !input.HasName(h.Names, first) {
			wanted[0] = "" // any text can be embedded
		}
		return slices.Contains(wanted, "")
	})
	if err != nil {
		return nil, err
	} else if s.name == "" {
		return nil, fault.Inputf("%s: %w", c.Name(), input.ErrNoHeader)
	}
	for i, name := range l.columns {
		if name != "" && err == nil {
			l.columns[i], err = s.spelling(name)
			if err != nil && i == labelPlace && name == "label" {
				err = fmt.Errorf("%w; name the label's column with --label", err)
			}
		}
	}
	if err == nil {
		err = s.chooseTexts(wanted, slices.Concat(exclude, l.columns[:], []string{c.Label}))
	}
	if err != nil {
		return nil, fault.Inputf("%s: %w", s.name, err)
	}
	c.Label = cmp.Or(l.columns[labelPlace], c.Label)
	return l, nil
}

func (s *survey) spelling(name string) (string, error) {
	place, err := s.header.Find(name)
	if err != nil {
		return "", err
	}
	return s.header.Names[place], nil
}

// chooseTexts fills the gaps in wanted with columns of text that are not taken. It prefers sentences to single words,
// which may be ids.
func (s *survey) chooseTexts(wanted, taken []string) error {
	isTaken := func(name string) bool { return input.HasName(taken, name) }
	missing := table.OneIf(wanted[0] == "") + table.OneIf(len(wanted) > 1 && wanted[1] == "")
	found := slices.DeleteFunc(s.sentences, isTaken)
	if name, err := s.spelling(textColumn); err == nil && len(wanted) == 1 && !isTaken(name) {
		found = []string{name}
	} else if len(found) < missing {
		found = slices.DeleteFunc(s.texts, isTaken)
	}
	switch {
	case len(found) < missing && s.rows == 0:
		return errors.New("the data set is empty: it has no rows")
	case len(found) < missing:
		return fmt.Errorf("the model needs %s of text, and the columns are %s; choose with --text-column and "+
			"--pair-column", table.Count(len(wanted), "column"), table.List(s.header.Names))
	case len(wanted) == 1 && missing == 1 && len(found) > 1:
		return fmt.Errorf("several columns hold text: %s; choose with --text-column, and for a pair also "+
			"--pair-column", table.List(found))
	}
	for i := range wanted {
		if wanted[i] == "" {
			wanted[i], found = found[0], found[1:]
		}
	}
	return nil
}
