package serve_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/modelzip"
	"github.com/gyre/gyre/internal/testing/tinymodel"
	"github.com/gyre/gyre/serve"
)

func TestALoRARunIsServedAndNamesItsBase(t *testing.T) {
	base, dir := tinymodel.Llama(t, 64), t.TempDir()
	chats := filepath.Join(dir, "chats.jsonl")
	must(t, os.WriteFile(chats, []byte(`{"prompt":"hi","completion":"yo"}`), 0o600))
	result, err := gyre.Train(t.Context(),
		gyre.Job{TrainPath: chats, Weights: base, LoRA: 2, Epochs: 1, StoragePath: filepath.Join(dir, "run")})
	must(t, err)
	open(t, serve.Deployment{ModelPath: result.Checkpoint}).call(200, "POST /v1/chat/completions",
		`{"messages":[{"role":"user","content":"hi"}]}`, `"prompt_tokens":20`)

	packed, err := os.Create(filepath.Join(dir, "model.zip"))
	must(t, err)
	must(t, errors.Join(modelzip.Pack(t.Context(), packed, result.Checkpoint, modelzip.AnyBase), packed.Close()))
	refusal, asked := errors.New("refused"), ""
	err = modelzip.Try(t.Context(), packed.Name(), dir, "the model", func(base string) error {
		asked = base
		return refusal
	}, func(*gyre.Predictor) error { return nil })
	if !errors.Is(err, refusal) || asked != base {
		t.Errorf("the rule was asked about %q, and the result is %v", asked, err)
	}
}
