package predict

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/trainer"
)

// A Prompt is what a language model goes on from. Set at most one field.
type Prompt struct {
	// Text is continued. It gets the special tokens that the tokenizer adds, such as BOS.
	Text string `json:"text,omitempty"`
	// Messages are answered, through the model's chat template.
	Messages []data.Message `json:"messages,omitempty"`
	// Tokens are taken as they are.
	Tokens []int `json:"tokens,omitempty"`
}

// A Finish says why a text ended.
type Finish string

const (
	// FinishStop is for a stop token or a stop sequence.
	FinishStop Finish = "stop"
	// FinishLength is for [Sampling].Tokens.
	FinishLength Finish = "length"
)

// A Completion is what a language model adds to a prompt, or a piece of that.
type Completion struct {
	// Text is valid UTF-8. It has neither the stop token nor the stop sequence.
	Text string `json:"text"`
	// Tokens are all that were drawn, those that stopped the text included.
	Tokens []int `json:"tokens"`
	// PromptTokens is the length of the prompt.
	PromptTokens int `json:"prompt_tokens"`
	// Finish is "" in every piece but the last.
	Finish Finish `json:"finish_reason"`
}

// ErrBusy means that a predictor has too many generations waiting. A later call may succeed.
var ErrBusy = errors.New("too many requests are waiting for the model; try again")

var errNoLanguageModel = fault.Inputf("only a language model can generate; for this one, use predict")

// Generates reports whether the model is a language model.
func (p *Predictor) Generates() bool {
	_, can := p.model.(trainer.LanguageModel)
	return can && p.schema.Vocabulary() > 0
}

// Chats reports whether the model is a language model with a chat template.
func (p *Predictor) Chats() bool { return p.Generates() && p.schema.HasChat() }

// Context returns the most tokens that a language model sees, and 0 for any other model.
func (p *Predictor) Context() int {
	if !p.Generates() {
		return 0
	}
	return p.model.(trainer.LanguageModel).Context()
}

// Encode returns a prompt's tokens. An empty prompt is the end-of-text token.
func (p *Predictor) Encode(prompt Prompt) (ids []int, err error) {
	switch hasText, hasTokens := prompt.Text != "", len(prompt.Tokens) > 0; {
	case !p.Generates():
		return nil, errNoLanguageModel
	case hasText && hasTokens || prompt.Messages != nil && (hasText || hasTokens):
		return nil, fault.Inputf("a prompt has text, messages or tokens, and not several of them")
	case prompt.Messages != nil && !p.Chats():
		return nil, fault.Inputf("the model has no chat template, so it can only continue a text; " +
			"give it a plain prompt, use its instruction-tuned version, or fine-tune it with --chat-template")
	case prompt.Messages != nil:
		ids, err = p.schema.EncodeChat(prompt.Messages)
	case hasTokens:
		ids = slices.Clone(prompt.Tokens)
	default:
		ids, err = p.schema.EncodePrompt(prompt.Text)
	}
	for _, id := range ids {
		if size := p.schema.Vocabulary(); id < 0 || id >= size {
			return nil, fault.Inputf("%d is not a token: the vocabulary has those from 0 to %d", id, size-1)
		}
	}
	if err != nil || len(ids) > 0 {
		return ids, err
	} else if end, has := p.schema.EndOfText(); has {
		return []int{end}, nil
	}
	return nil, fault.Inputf("this model needs a prompt to go on from (--prompt)")
}

// Stream yields a piece for each token that follows a prompt. A piece's Text may be empty, since the start of a
// character or of a stop sequence is held back. The model sees as much of the end as its context holds. An error ends
// the sequence.
//
// Concurrent calls are batched together, which does not change their results. The model does not wait for a slow
// reader, and stops when the reader does.
func (p *Predictor) Stream(ctx context.Context, prompt Prompt, s Sampling) iter.Seq2[Completion, error] {
	return func(yield func(Completion, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		g, err := p.newGeneration(ctx, prompt, s)
		if err == nil {
			err = p.batcher.add(g)
		}
		for err == nil {
			var piece Completion
			if piece, err = g.next(); err == nil && (!yield(piece, nil) || piece.Finish != "") {
				return
			}
		}
		yield(Completion{}, err)
	}
}

// Complete returns the pieces of [Predictor.Stream] as one.
func (p *Predictor) Complete(ctx context.Context, prompt Prompt, s Sampling) (whole Completion, _ error) {
	var text strings.Builder
	for piece, err := range p.Stream(ctx, prompt, s) {
		if err != nil {
			return Completion{}, err
		}
		text.WriteString(piece.Text)
		whole = Completion{text.String(), append(whole.Tokens, piece.Tokens...), piece.PromptTokens, piece.Finish}
	}
	return whole, nil
}

// Generate is [Predictor.Stream] from text to text.
func (p *Predictor) Generate(ctx context.Context, prompt string, s Sampling) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for piece, err := range p.Stream(ctx, Prompt{Text: prompt}, s) {
			if !yield(piece.Text, err) {
				return
			}
		}
	}
}

// predictTokens gives the likeliest token after each row, which ends at its first negative value.
func (p *Predictor) predictTokens(run data.Scanned) (predictions []Prediction, _ error) {
	for row := range slices.Chunk(run.X, p.schema.Inputs()) {
		if i := len(predictions); run.Skipped != nil && run.Skipped[i] != nil {
			predictions = append(predictions, Prediction{Skipped: run.Skipped[i]})
			continue
		}
		logits, err := p.model.(trainer.LanguageModel).Next(slices.DeleteFunc(row, func(id float32) bool {
			return id < 0
		}))
		if err != nil {
			return nil, err
		} else if !finite(logits) {
			predictions = append(predictions, Prediction{Skipped: errOutput})
			continue
		}
		token := p.schema.Decode([]int{slices.Index(logits, slices.Max(logits))})
		predictions = append(predictions, Prediction{Class: strings.ToValidUTF8(token, "\uFFFD")})
	}
	return predictions, nil
}
