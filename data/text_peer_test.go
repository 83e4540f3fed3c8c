package data

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

// A peerCase is a row of JSON with messages, or else one or two texts.
type peerCase struct {
	Folder, Template, Row string
	Texts                 []string
	Length                int
}

// peerTokens has, as Mask, the marks of the answers or the type ids.
type peerTokens struct{ IDs, Mask, Prompt []int }

var generationTag = regexp.MustCompile(`(end)?generation %\}`)

// wantTokensOfTransformers compares the rows of each case, for training and for prediction.
func wantTokensOfTransformers(t *testing.T, cases []peerCase) {
	t.Helper()
	peer := testenv.Transformers(t, "testdata/tokenize_peer.py")
	var errs bytes.Buffer
	peer.Stdin, peer.Stderr = strings.NewReader(jsonOf(t, cases)), &errs
	out, err := peer.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &errs)
	}
	var wants []peerTokens
	must(t, json.Unmarshal(out, &wants))
	for i, c := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if c.Texts != nil {
				wantEncoderTokens(t, c, wants[i])
				return
			}
			wantChatTokens(t, c, wants[i])
			if untagged := c; c.Template != "" {
				untagged.Template = generationTag.ReplaceAllStringFunc(c.Template, func(tag string) string {
					return map[byte]string{'g': "if true %}", 'e': "endif %}"}[tag[0]]
				})
				wantChatTokens(t, untagged, wants[i])
			}
		})
	}
}

func wantEncoderTokens(t *testing.T, c peerCase, want peerTokens) {
	spec, row := TextSpec{
		Context:    c.Length,
		Tokenizer:  c.Folder,
		TokenTypes: true,
	}, map[string]string{
		"text": c.Texts[0],
	}
	if len(c.Texts) > 1 {
		spec.Pair, row["b"] = "b", c.Texts[1]
	}
	s, err := TextSchema(t.Context(), Spec{Label: "y", Task: Regress, Text: &spec}, nil)
	must(t, err)
	for i := range want.IDs {
		want.IDs[i] += want.Mask[i] * s.text.Vocabulary
	}
	wantSlice(t, fmt.Sprint(c), idsOf(encode(t, s, jsonOf(t, row))), want.IDs)
}

func wantChatTokens(t *testing.T, c peerCase, want peerTokens) {
	spec := TextSpec{Context: 2048, Tokenizer: c.Folder, Examples: true}
	if c.Template != "" {
		spec.ChatTemplate = write(t, "chat.jinja", c.Template)
	}
	d := fit(t, write(t, "chats.jsonl", c.Row), Spec{Text: &spec})
	b, targets := all(t, d), slices.Repeat([]float32{-100}, spec.Context)
	for i, id := range want.IDs[1:] {
		if want.Mask[i+1] == 1 {
			targets[i] = float32(id)
		}
	}
	if !slices.Equal(idsOf(b.X), want.IDs[:len(want.IDs)-1]) ||
		slices.Contains(want.Mask, 1) && !slices.Equal(b.Y, targets) {
		t.Errorf("got\n%s\nwant\n%s", showExamples(t, d)[0], showExample(d.Schema(), floatsOf(want.IDs), targets))
	}
	wantSlice(t, "the prompt", idsOf(encode(t, d.Schema(), c.Row)), want.Prompt)
}

func floatsOf(ids []int) (x []float32) {
	for _, id := range ids {
		x = append(x, float32(id))
	}
	return x
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func chatCases(t *testing.T, folder, template string) (cases []peerCase) {
	for row := range strings.Lines(readText(t, "testdata/chat/chats.jsonl")) {
		cases = append(cases, peerCase{Folder: folder, Template: template, Row: row})
	}
	return cases
}

// textCases has texts and pairs that fit, and pairs whose first or second text is the longer and must be cut.
func textCases(folder string) (cases []peerCase) {
	const short, long = "The Café's nets", " An old man, 海 and the sea [SEP] <s>1987 <mask> weren't   there.\n"
	for _, texts := range [][]string{{short}, {long}, {short, long}, {long, short}, {long, long}, {long + short, long}} {
		for _, length := range []int{12, 15, 256} {
			cases = append(cases, peerCase{Folder: folder, Texts: texts, Length: length})
		}
	}
	return cases
}

// olderForms returns folders with BERT's vocab.txt, and with RoBERTa's vocab.json and merges.txt.
func olderForms(t *testing.T) (bert, roberta string) {
	var pieces, merged struct {
		Model struct {
			Vocab  map[string]int
			Merges []string
		}
	}
	must(t, json.Unmarshal([]byte(readText(t, tokenizerPath("bert"))), &pieces))
	must(t, json.Unmarshal([]byte(readText(t, tokenizerPath("gpt2"))), &merged))
	words := make([]string, len(pieces.Model.Vocab))
	for word, id := range pieces.Model.Vocab {
		words[id] = word
	}
	for _, name := range []string{"<s>", "<pad>", "</s>", "<unk>", "<mask>"} {
		merged.Model.Vocab[name] = len(merged.Model.Vocab)
	}
	bert = folder(t, map[string]string{
		"vocab.txt": strings.Join(words, "\n") + "\n[CLS]\n[PAD]\n[MASK]\n", "config.json": `{"model_type": "bert"}`,
		"tokenizer_config.json": `{"do_lower_case": true, "strip_accents": false}`,
	})
	return bert, folder(t, map[string]string{
		"vocab.json": jsonOf(t, merged.Model.Vocab), "config.json": `{"model_type": "roberta"}`,
		"merges.txt": "#version: 0.2\n" + strings.Join(merged.Model.Merges, "\n") + "\n",
	})
}

func TestTokensAreThoseOfTransformers(t *testing.T) {
	if testing.Short() {
		t.Skip("it imports Transformers")
	}
	var cases []peerCase
	for _, c := range [][3]string{
		{"llama3", "llama", "headers"}, {"qwen", "llama", "thinking"}, {"gpt2", "llama", "corners"},
		{"llama2", "mistral", "brackets"}, {"llama2", "llama", "brackets"},
	} {
		class := map[bool]string{false: "PreTrainedTokenizerFast", true: "LlamaTokenizer"}[c[0] == "llama2"]
		config := map[string]any{"bos_token": "<s>", "eos_token": "<|end|>", "tokenizer_class": class}
		if c[0] == "qwen" { // a token that tokenizer.json lacks
			config["added_tokens_decoder"] = json.RawMessage(`{"364": {"content": "</think>", "normalized": false}}`)
		}
		dir := chatTokenizer(t, c[0], map[string]string{
			"config.json":           fmt.Sprintf(`{"model_type": %q}`, c[1]),
			"tokenizer_config.json": jsonOf(t, config),
		})
		cases = slices.Concat(cases, chatCases(t, dir, readText(t, "testdata/chat/"+c[2]+".jinja")), textCases(dir)[:9])
	}
	bert, roberta := olderForms(t)
	wantTokensOfTransformers(t, slices.Concat(cases, textCases(bert), textCases(roberta)))
}
