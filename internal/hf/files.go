package hf

import (
	"context"

	"github.com/gyre/gyre/internal/hf/hub"
)

// In this file, weights is an hf:// URL, a local path or a bucket's URL. Only the first is downloaded, and the others
// pass through unchanged. Each call with a URL that is not pinned asks the hub for its commit, so pin it first.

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

// Weights returns the folder of [Settings], with the safetensors too. A download calls the function of
// [hub.WithProgress], which the context of a training function has: the run then shows the download, and does not count
// it against the step timeout.
func Weights(ctx context.Context, weights string) (dir string, err error) {
	if !IsHub(weights) {
		return weights, nil
	}
	return onHub(ctx, weights, func(c *hub.Client, ctx context.Context, m hub.Model) (string, error) {
		return c.Weights(ctx, m, nil)
	})
}

// CheckHub refuses a model on the hub that has no safetensors, and downloads none.
func CheckHub(ctx context.Context, url string) error {
	_, err := onHub(ctx, url, func(c *hub.Client, ctx context.Context, m hub.Model) (string, error) {
		return "", c.CheckWeights(ctx, m)
	})
	return err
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
