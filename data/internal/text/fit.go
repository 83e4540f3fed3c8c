package text

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/data/internal/input"
	"github.com/gyre/gyre/data/internal/kind"
	"github.com/gyre/gyre/data/internal/schema"
	"github.com/gyre/gyre/data/internal/store"
	"github.com/gyre/gyre/data/internal/tokenizer"
	"github.com/gyre/gyre/internal/base/fault"
)

// Fitter is data.TextSpec. It implements [kind.Fitter].
type Fitter struct {
	Context             int
	Tokenizer           string
	Vocabulary          int
	Column, Pair        string
	Examples, Documents bool
	ChatTemplate        string
	TokenTypes          bool
}

// Check implements [kind.Fitter].
func (t *Fitter) Check(s kind.Spec) error {
	encoder := s.Label != "" || s.Task == schema.Embed
	switch {
	case t.Context < 1 || t.Context > schema.MaxInputs:
		return fault.Inputf("the context is %d tokens; it must be from 1 to %d", t.Context, schema.MaxInputs)
	case t.Vocabulary < 0 || t.Vocabulary > tokenizer.MaxVocabulary:
		return fault.Inputf("the vocabulary is %d tokens; it must be from 1 to %d", t.Vocabulary,
			tokenizer.MaxVocabulary)
	case s.Label != "" && s.Task == schema.Embed:
		return fault.Inputf("embeddings are learned from pairs of texts, with no label; " +
			"to choose the columns, pass --text-column and --pair-column")
	case !encoder && s.Task == schema.Regress:
		return fault.Inputf("a regression on text needs --label")
	case !encoder && t.Pair != "":
		return fault.Inputf("--pair-column is for an encoder, with a label or for embeddings")
	case encoder && t.ChatTemplate != "" && t.ChatTemplate != noTemplate:
		return fault.Inputf("--chat-template is for a language model, and not for an encoder")
	case len(s.Transforms) > 0, !encoder && len(s.Exclude) > 0,
		slices.ContainsFunc(s.Categorical, func(name string) bool { return !input.SameName(name, s.Label) }):
		return fault.Inputf("text has no columns to exclude, to make categories or to transform")
	}
	return nil
}

// newKind returns one that lacks its tokenizer. Its rows are a stream, unless they are for an encoder.
func (t *Fitter) newKind(spec kind.Spec) *Kind {
	codec := &Kind{Text: schema.Text{Context: t.Context, Column: t.Column, Pair: t.Pair}}
	if spec.Label != "" {
		codec.Rows, codec.TokenTypes = schema.Labelled, t.TokenTypes
	} else if spec.Task == schema.Embed {
		codec.Rows = schema.Pairs
	}
	return codec
}

// complete gives a kind its tokenizer, its template and its vocabulary. ids says that the data is tokens.
func (t *Fitter) complete(ctx context.Context, codec *Kind, base *schema.Schema, ids bool) error {
	if t.Tokenizer != "" {
		if err := codec.readTokenizer(ctx, t.Tokenizer); err != nil {
			return err
		}
	} else if base != nil {
		old := base.Text
		codec.Tokenizer, codec.EndOfText, codec.Stop, codec.Chat = old.Tokenizer, old.EndOfText, old.Stop, old.Chat
	}
	codec.ByByte = len(codec.Tokenizer) == 0 && !ids
	if t.Vocabulary > 0 && t.Vocabulary < codec.minVocabulary() {
		return fault.Inputf("the vocabulary is %d tokens, but text that is read %s needs %d", t.Vocabulary,
			codec.describeReading(), codec.minVocabulary())
	}
	codec.Vocabulary = cmp.Or(t.Vocabulary, codec.minVocabulary())
	if err := codec.chooseTemplate(ctx, t.ChatTemplate, base); err != nil || codec.Rows == schema.Stream {
		return err
	}
	return fault.Input(codec.checkExamples())
}

// Schema is data.TextSchema.
func (t *Fitter) Schema(ctx context.Context, spec kind.Spec, classes []string) (s schema.Schema, _ error) {
	codec := t.newKind(spec)
	if codec.Rows == schema.Stream {
		codec.Rows = schema.Answers
	}
	if err := t.complete(ctx, codec, spec.Base, false); err != nil {
		return s, err
	}
	if s = codec.stored(codec.Vocabulary); spec.Label == "" {
		return s, nil
	}
	s.Reading.Rules = schema.ReadingRules
	s.Label = schema.Column{Name: spec.Label, Kind: schema.Class, Classes: slices.Clone(classes)}
	if spec.Task == schema.Regress {
		s.Task, s.Label = spec.Task, schema.Column{
			Name:    spec.Label,
			Kind:    schema.Number,
			Scaling: schema.Scaling{Scale: 1},
		}
	}
	return s, fault.Input(s.Label.CheckLabel())
}

// Fit implements [kind.Fitter].
func (t *Fitter) Fit(ctx context.Context, src input.Source, spec kind.Spec) ([]*kind.Dataset, error) {
	codec := t.newKind(spec)
	c, err := newCorpus(ctx, src, codec, false)
	if err != nil {
		return nil, err
	}
	if t.Column != "" && c.kind != textTable {
		return nil, fault.Inputf("%s: the column %q is asked for, but this is not a table; if it is, pass --format",
			c.Name(), t.Column)
	}
	defer c.Close()
	if err := c.Spool(ctx); err != nil {
		return nil, err
	}
	if c.Label = spec.Label; c.Label != "" {
		c.Reading = schema.Reading{Rules: schema.ReadingRules, Missing: src.Missing}
	}
	l, err := c.fitLayout(ctx, t, spec)
	ids := false
	if err == nil && l == nil && t.Tokenizer == "" {
		ids, err = c.holdsTokens(ctx)
	}
	if err == nil {
		err = t.complete(ctx, codec, spec.Base, ids)
	}
	switch {
	case err != nil:
		return nil, err
	case l == nil:
		return c.datasets(ctx, spec.Holdout, spec.Seed)
	}
	codec.Found = l.describe(codec)
	return c.examples(ctx, l, spec, nil)
}

// Load implements [kind.Kind].
func (t *Kind) Load(ctx context.Context, src input.Source, s *schema.Schema) (*kind.Dataset, error) {
	c, err := t.corpusUnder(ctx, src, s, false)
	if err != nil {
		return nil, err
	}
	var sets []*kind.Dataset
	if t.Rows == schema.Stream || t.Rows == schema.Answers && t.IsUnfitted() && c.kind != textTable {
		sets, err = c.datasets(ctx, 0, 0)
	} else {
		sets, err = c.loadExamples(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	return sets[0], nil
}

func (c *corpus) loadExamples(ctx context.Context, s *schema.Schema) ([]*kind.Dataset, error) {
	defer c.Close()
	if err := c.Spool(ctx); err != nil {
		return nil, err
	}
	l, err := c.loadLayout(ctx)
	if err != nil {
		return nil, err
	}
	return c.examples(ctx, l, kind.Spec{}, s)
}

// datasets returns a stream's rows to train on and then, if holdout is set, those held out.
func (c *corpus) datasets(ctx context.Context, holdout float64, seed uint64) ([]*kind.Dataset, error) {
	settings, err := json.Marshal([]any{c.codec, c.kind, holdout, seed})
	if err != nil {
		return nil, err
	}
	sets, err := kind.Build(ctx, c.Input, string(settings), func(b *store.Builder) (*kind.Fitted, error) {
		// A vocabulary that is yet to be found may outgrow the packing, at most twice.
		for vocabulary := c.codec.Vocabulary; ; {
			p := newTokenPacker(b, newTokenLayout(c.codec.Context, vocabulary), holdout, seed)
			err := c.pack(ctx, p)
			if vocabulary = cmp.Or(c.codec.Vocabulary, p.largest+1); errors.Is(err, input.ErrRestart) {
				if err = b.Reset(); err == nil {
					continue
				}
			}
			if err != nil {
				return nil, err
			}
			if err := p.checkNotEmpty(holdout); err != nil {
				return nil, fault.Input(c.withNotes(fmt.Errorf("%s: %w", c.Name(), err)))
			}
			return &kind.Fitted{Schema: c.codec.stored(vocabulary), Notes: c.allNotes()}, nil
		}
	})
	for _, d := range sets {
		l := newTokenLayout(c.codec.Context, d.Schema.Text.Vocabulary)
		d.Targets, d.Encode, d.Features = l.context, l.unpack, l.width
	}
	return sets, err
}
