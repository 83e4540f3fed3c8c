//go:build heavy

package export_test

import (
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestTheRealToolsReadPublishedModels(t *testing.T) {
	root := t.TempDir()
	p := startTools(t, root, "resnet")
	for _, c := range []struct{ name, task, formats string }{
		{"HuggingFaceTB/SmolLM2-135M-Instruct", "chat", "hf gguf"},
		{"distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classes", "hf onnx"},
		{"microsoft/resnet-50", "images", "hf onnx"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := &readBack{Task: c.task, Texts: texts}
			if c.task == "images" {
				r.Texts = []string{root + "/resnet/data/maybe/0.png", root + "/resnet/data/yes/9.png"}
			}
			p.compare(t, r, testenv.Published(t, c.name), c.formats, 1e-4)
		})
	}
}
