//go:build heavy

package data

import (
	"path/filepath"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

func TestPublishedTokenizers(t *testing.T) {
	smol := testenv.Published(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	cases := append(chatCases(t, smol, ""), textCases(smol)...)
	for _, name := range []string{
		"distilbert/distilgpt2", "distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased",
		"distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sentence-transformers/all-MiniLM-L6-v2",
		"cross-encoder/ms-marco-MiniLM-L6-v2", "FacebookAI/roberta-base",
	} {
		cases = append(cases, textCases(testenv.Published(t, name))...)
	}
	older := map[string]string{}
	for _, name := range []string{"vocab.json", "merges.txt", "config.json"} {
		older[name] = readText(t, filepath.Join(testenv.Published(t, "FacebookAI/roberta-base"), name))
	}
	wantTokensOfTransformers(t, append(cases, textCases(folder(t, older))...))

	d := fit(t, "testdata/chat/chats.jsonl", Spec{Text: &TextSpec{Context: 128, Tokenizer: smol, Examples: true}})
	wantSlice(t, "the first example", showExamples(t, d)[:1], []string{
		"<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n" +
			"<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n«Hi there.<|im_end|>»",
	})
	wantSlice(t, "the stop tokens", d.Schema().StopTokens(), []int{2})
}
