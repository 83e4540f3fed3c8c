package serve_test

import (
	"encoding/json"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/internal/testing/tinymodel"
	"github.com/gyre/gyre/serve"
)

func TestOpenAIClient(t *testing.T) {
	if testenv.Transformers(t); !testenv.Inside(t) {
		return
	}
	const key = "a key that allows predicting only"
	args := []string{"testdata/client.py"}
	for _, model := range []string{tinymodel.Llama(t, 128), tinymodel.Bert(t)} {
		listening := httptest.NewServer(open(t, serve.Deployment{ModelPath: model, PredictKey: key}))
		defer listening.Close()
		args = append(args, listening.URL+"/v1")
	}
	// The test is cut off from the network already, and the client must share its loopback.
	python := filepath.Join(testenv.Peers()+"-transformers", "bin", "python")
	if out, err := exec.CommandContext(t.Context(), python, append(args, key)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestOpenAIRoutes(t *testing.T) {
	const chat, plain = "POST /v1/chat/completions", "POST /v1/completions"
	const hi = `{"messages":[{"role":"user","content":"hi"}]`
	model := tinymodel.Llama(t, 32)
	p, err := gyre.Open(t.Context(), model)
	must(t, err)
	defer p.Close()
	want, err := p.Complete(t.Context(), gyre.Prompt{Text: "ab"}, gyre.Sampling{Tokens: 16, TopP: 0.5, Seed: 3})
	must(t, err)
	quoted, _ := json.Marshal(want.Text)
	s := open(t, serve.Deployment{ModelPath: model})
	s.call(200, plain, `{"prompt":"ab","top_p":0.5,"seed":3,"stop":null,"echo":false,"user":"u"}`,
		regexp.QuoteMeta(string(quoted)))
	s.call(200, chat, hi+`,"temperature":0}`, `"finish_reason":"length".*"total_tokens":32`)
	s.call(
		200,
		chat,
		hi+`,"max_tokens":1,"stream":true}`,
		`^data: {.*"role":"assistant".*}\n\ndata: .*"length".*\n\ndata: \[DONE\]\n\n$`,
	)
	for body, pattern := range map[string]string{
		hi + `,"tools":[{}]}`:                        `"param":"tools"`,
		hi + `,"temprature":1}`:                      `temprature is not supported`,
		hi + `,"max_tokens":0}`:                      `"param":"max_tokens"`,
		hi + `,"n":129}`:                             `"param":"n"`,
		hi + `,"stop":[1]}`:                          `"param":"stop"`,
		hi + `,"presence_penalty":3}`:                `presence_penalty`,
		`{"messages":[{"role":"cat","content":""}]}`: `message 1: .*cat`,
		`{"messages":[{"role":"user"}]}`:             `messages\[0\].content is missing`,
		`{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`: `image_url`,
		`[]`: `the body must be a JSON object`,
	} {
		s.call(400, chat, body, pattern)
	}
	s.call(400, plain, `{"prompt":[999]}`, "999 is not a token")
	s.call(400, plain, `{}`, `"param":"prompt"`)
	s.call(400, "POST /v1/embeddings", `{"input":"a"}`, "not a model of sentence embeddings")
	s.call(404, "GET /v1/files", "", `^{"error":{.*"message":"there is no route`)
	s.call(200, "GET /metrics", "", `requests_total{code="200",deployment="model"} 3`)

	_, err = s.Handler.(*serve.Handler).Swap(t.Context(), serve.Deployment{ModelPath: "../testdata/stored/1-text/end"})
	must(t, err)
	s.call(400, chat, hi+`}`, "no chat template")
	s.call(200, plain, `{"prompt":"a","max_tokens":1}`, `"completion_tokens":1`)
	open(t, serve.Deployment{ModelPath: net}).call(400, plain, `{"prompt":"a"}`, "not a language model")
}
