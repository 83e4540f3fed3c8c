//go:build heavy

package testenv

import (
	"testing"

	"github.com/gyre/gyre/internal/hf/hub"
)

// Published returns the folder of a real model, named as OWNER/NAME, with its settings and its weights. It downloads
// what the user's cache lacks.
func Published(t testing.TB, name string) (dir string) {
	t.Helper()
	m, err := hub.Parse("hf://" + name)
	if err != nil {
		t.Fatal(err)
	}
	c, err := hub.FromEnv()
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if dir, err = c.Weights(t.Context(), m, nil); err != nil {
		Missing(t, err.Error())
	}
	return dir
}
