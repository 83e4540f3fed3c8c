//go:build heavy

package docs_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestCommandsThatNeedTheHub runs them on a few rows.
func TestCommandsThatNeedTheHub(t *testing.T) {
	dir, inputs := t.TempDir(), map[string]string{"reviews.csv": "text,sentiment\n"}
	for i := range 8 {
		inputs["chats.jsonl"] += fmt.Sprintf(
			`{"messages": [{"role": "user", "content": "Double %d"}, {"role": "assistant", "content": "%d"}]}`+"\n",
			i,
			2*i,
		)
		inputs["reviews.csv"] += fmt.Sprintf("I give it %d stars,%t\n", i, i > 3)
		var photo bytes.Buffer
		if err := png.Encode(&photo, image.NewGray(image.Rect(0, 0, 20+i, 20))); err != nil {
			t.Fatal(err)
		}
		inputs[fmt.Sprintf("photos/%d/%d.png", i%2, i)] = photo.String()
	}
	for name, text := range inputs {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../cmd/gyre").
		CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	command := exec.CommandContext(t.Context(), "sh", "-ec", strings.Join(blocks(t, needsTheHub, "sh"), ""))
	command.Dir = dir
	out, err := command.CombinedOutput()
	if err != nil || strings.Count(string(out), "\ndone: ") != 3 {
		t.Fatalf("%v\n%s", err, out)
	}
}
