package weightfiles

import (
	"slices"
	"strings"
	"testing"
)

func FuzzIndex(f *testing.F) {
	f.Add(`{"metadata": {"total_size": 8}, "weight_map": {"x": "b.safetensors", "y": "a.safetensors"}}`)
	f.Add(`{"weight_map": {"x": "d/c.safetensors"}}`)
	f.Add(`{"weight_map": {"x": "e.bin"}}`)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, index string) {
		names := []string{Index, "a.safetensors", "b.safetensors", "d/c.safetensors", "e.bin"}
		chosen, err := Choose(names, func() ([]byte, error) { return []byte(index), nil })
		got := strings.Join(chosen, " ")
		if err == nil && !slices.Contains([]string{names[1], names[2], names[1] + " " + names[2]}, got) {
			t.Errorf("got %q", got)
		}
	})
}
