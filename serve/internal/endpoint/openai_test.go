package endpoint

import (
	"encoding/json"
	"net/http"
	"testing"
)

func FuzzParseCompletion(f *testing.F) {
	f.Add(`{"prompt":[[1],"a"],"n":2,"stop":"x","stream_options":{"include_usage":true}}`, false)
	f.Add(`{"prompt":[ ],"seed":-1,"top_k":-1}`, false)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]},null]}`, true)
	f.Fuzz(func(t *testing.T, body string, chat bool) {
		c, err := parseCompletion([]byte(body), chat)
		if err != nil && statusOf(err) != http.StatusBadRequest {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		if _, err := json.Marshal(c.generation); err != nil || len(c.Prompts) == 0 || c.Choices < 1 ||
			len(c.Prompts)*c.Choices > maxChoices || c.Sampling.Tokens < 1 {
			t.Errorf("got %+v: %v", c, err)
		}
	})
}
