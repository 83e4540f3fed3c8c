package gyre

import (
	"context"

	"github.com/gyre/gyre/internal/trainer/net"
	"github.com/gyre/gyre/model"
	"github.com/gyre/gyre/predict"
)

type (
	// A Predictor is a trained model with its preprocessing.
	Predictor = predict.Predictor
	// A Prediction is a model's answer for one row.
	Prediction = predict.Prediction
	// An Answer is a prediction for one of several labels, or for a list of classes or quantiles.
	Answer = predict.Answer
	// PredictOptions are those of [predict.Predictor.With].
	PredictOptions = predict.Options
	// An Item is one that a model retrieved.
	Item = predict.Item
	// Sampling says how a language model goes on from a prompt.
	Sampling = predict.Sampling
	// A Prompt is the text, the messages or the tokens that a language model goes on from.
	Prompt = predict.Prompt
	// A Completion is what a language model adds to a prompt, or a piece of that.
	Completion = predict.Completion
	// An Importance says how much trees make of one input.
	Importance = predict.Importance
	// An Evaluation says how well a model does on some rows.
	Evaluation = predict.Evaluation
	// EvaluateOptions are those of [predict.Predictor.Evaluate].
	EvaluateOptions = predict.EvaluateOptions
)

// AllTokens is the TopK of a [Sampling] that leaves out no token.
const AllTokens = predict.AllTokens

// ErrBusy means that a predictor has too many generations waiting.
var ErrBusy = predict.ErrBusy

// Open is [predict.Open]. It does not need [Main]. A program that never trains is half the size if it imports only that
// package.
func Open(ctx context.Context, path string) (*Predictor, error) { return predict.Open(ctx, path) }

// LoadWeights sets m's parameters to those at a path: a safetensors file, a Hugging Face model's folder or hf:// URL,
// a checkpoint or a run's folder. Names and shapes must agree, except under the names in reset, which are as in
// [model.Config].Frozen and keep their values. Of a model that is split it reads only this rank's part. A URL is not
// pinned for the run, so name its commit if several ranks load it.
func LoadWeights(ctx context.Context, m *model.Model, path string, reset ...string) error {
	return net.LoadWeights(ctx, m, path, reset)
}
