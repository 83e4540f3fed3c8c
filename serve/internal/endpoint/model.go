package endpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/head"
)

// maxTokens bounds what a language model generates for one row.
const maxTokens = 4096

// A BatchFunc answers a batch in this process. It is safe for concurrent use.
type BatchFunc func(rows [][]byte) []Answer

// Run implements Runner.
func (a BatchFunc) Run(rows [][]byte) ([]Answer, error) { return a(rows), nil }

// Lost implements Runner.
func (BatchFunc) Lost() bool { return false }

// Close implements Runner.
func (BatchFunc) Close() {}

// Failure is the answer for a row that gave an error.
func Failure(err error) Answer {
	if errors.Is(err, fault.ErrInput) {
		return Answer{[]byte(err.Error()), http.StatusBadRequest}
	} else if errors.Is(err, gyre.ErrBusy) {
		return Answer{[]byte(err.Error()), http.StatusServiceUnavailable}
	}
	return Answer{[]byte(err.Error()), http.StatusInternalServerError}
}

// Model returns a predictor's BatchFunc and signature. Canceling ctx stops text generation.
func Model(ctx context.Context, p *gyre.Predictor) (BatchFunc, Signature, error) {
	p, err := withOutputs(p)
	if err != nil {
		return nil, Signature{}, err
	}
	fields, err := p.Fields()
	s := Signature{Fields: fields, Output: "number", Classes: p.Classes(), Context: p.Context()}
	if p.Embeds() {
		s.Embedding = p.Values()
	}
	heads := p.Heads()
	switch {
	case len(heads) > 1 || len(heads) == 1 && heads[0].Loss != head.Poisson:
		s.Output, s.Classes = "heads", nil
	case p.Generates():
		s.Output = "text"
	case s.Classes != nil:
		s.Output = "class"
	case p.Values() > 0 || p.Retrieves():
		s.Output = ""
	}
	writer, ofHeads := NewWriter(s.Classes), newHeadsWriter(heads)
	var answer BatchFunc
	answer = func(rows [][]byte) []Answer {
		predictions, err := predictSafely(p, rows)
		answers := make([]Answer, len(rows))
		for i := range answers {
			switch {
			case err != nil && len(rows) > 1: // retry row by row, so that only the bad row fails
				answers[i] = answer(rows[i : i+1])[0]
			case err != nil:
				answers[i] = Failure(err)
			case predictions[i].Skipped != nil:
				answers[i] = Failure(predictions[i].Skipped)
			case p.Retrieves():
				answers[i] = retrieve(p, rows[i], predictions[i])
				continue
			case s.Output == "text":
				answers[i] = generate(ctx, p, rows[i], predictions[i].Class)
			case heads != nil:
				answers[i].Text = ofHeads.write(predictions[i].Answers)
			case predictions[i].Values != nil:
				answers[i].Text, _ = json.Marshal(
					vector{predictions[i].Values, predictions[i].Tokens},
				) // they are finite
			default:
				answers[i].Text = writer.Append(make([]byte, 0, 48+32*len(s.Classes)), predictions[i].Class,
					predictions[i].Value, predictions[i].Probabilities)
			}
			if err == nil {
				answers[i] = withExtras(answers[i], predictions[i])
			}
		}
		return answers
	}
	return answer, s, err
}

// A vector is the answer of a model that gives several values.
type vector struct {
	Values []float32 `json:"prediction"`
	Tokens int       `json:"tokens,omitempty"`
}

// predictSafely recovers from a panic in a user's transform.
func predictSafely(p *gyre.Predictor, rows [][]byte) (_ []gyre.Prediction, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return p.PredictJSON(rows...)
}

// generate gives the next token, and the text that follows if the row asks for that.
func generate(ctx context.Context, p *gyre.Predictor, row []byte, next string) Answer {
	var asked struct {
		Text   *string
		Tokens int `json:"max_tokens"`
		gyre.Sampling
	}
	answer := fmt.Appendf(nil, `{"prediction":%s`, quote(next))
	if !bytes.HasPrefix(row, []byte("{")) || !bytes.Contains(row, []byte(`"max_tokens"`)) {
		return Answer{Text: append(answer, '}')}
	} else if err := json.Unmarshal(row, &asked); err != nil || asked.Tokens < 0 || asked.Tokens > maxTokens ||
		asked.Tokens > 0 && asked.Text == nil {
		return Failure(fault.Inputf(
			`field "max_tokens": it takes a whole number up to %d, beside text, numbers as temperature, top_k, top_p `+
				`and seed, and a list as stop`, maxTokens))
	} else if asked.Sampling.Tokens = asked.Tokens; asked.Tokens > 0 {
		whole, err := p.Complete(ctx, gyre.Prompt{Text: *asked.Text}, asked.Sampling)
		if err != nil {
			return Failure(err)
		}
		answer = fmt.Appendf(answer, `,"text":%s`, quote(whole.Text))
	}
	return Answer{Text: append(answer, '}')}
}
