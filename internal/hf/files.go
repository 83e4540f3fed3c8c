package hf

import (
	"context"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/hf/hub"
)

// In this file, weights is an hf:// URL, a local path or a bucket's URL. Only the first is downloaded, and the others
// pass through unchanged. Each call with a URL that is not pinned asks the hub for its commit, so pin it first.

// Progress is how far a download is.
type Progress = hub.Progress

// IsHub reports whether weights is an hf:// URL.
func IsHub(weights string) bool { return hub.IsURL(weights) }

// Pin returns the URL with @COMMIT in place of its revision.
func Pin(ctx context.Context, weights string) (string, error) {
	if !IsHub(weights) {
		return weights, nil
	}
	m, err := onHub(ctx, weights, (*hub.Client).Pin)
	if err != nil {
		return "", err
	}
	return m.String(), nil
}

// Settings returns a folder that has the model's configs and its tokenizer. It downloads no weights.
func Settings(ctx context.Context, weights string) (dir string, err error) {
	if !IsHub(weights) {
		return weights, nil
	}
	return onHub(ctx, weights, (*hub.Client).Settings)
}

// Weights returns the folder of [Settings], with the safetensors too. progress is called only if there is something
// to download, one call at a time. If it is nil, the function of [hub.WithProgress] is called, which the context of a
// training function has: the run then shows the download, and does not count it against the step timeout.
func Weights(ctx context.Context, weights string, progress func(Progress)) (dir string, err error) {
	if !IsHub(weights) {
		return weights, nil
	}
	return onHub(ctx, weights, func(c *hub.Client, ctx context.Context, m hub.Model) (string, error) {
		return c.Weights(ctx, m, progress)
	})
}

// WeightBytes returns the size of the model's safetensors, without downloading them. Like [Weights], it refuses a model
// that has none. It is 0 for a checkpoint of Gyre's.
func WeightBytes(ctx context.Context, weights string) (bytes int64, err error) {
	if IsHub(weights) {
		return onHub(ctx, weights, (*hub.Client).WeightBytes)
	}
	stored, err := checkpoint.InspectWeights(ctx, weights)
	if err != nil {
		return 0, err
	}
	for _, l := range stored.Locations() {
		bytes += l.Bytes
	}
	return bytes, nil
}

func onHub[T any](
	ctx context.Context, url string, call func(*hub.Client, context.Context, hub.Model) (T, error),
) (none T, _ error) {
	m, err := hub.Parse(url)
	if err != nil {
		return none, err
	}
	c, err := hub.FromEnv()
	if err != nil {
		return none, err
	}
	defer c.Close()
	return call(c, ctx, m)
}
