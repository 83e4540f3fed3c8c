package tokenizer

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// gpt2Files returns the fixture of that name in the older form.
func gpt2Files(t testing.TB) Files {
	var file struct {
		Model struct {
			Vocab  json.RawMessage
			Merges []string
		}
	}
	if err := json.Unmarshal(read(t, "gpt2.json"), &file); err != nil {
		t.Fatal(err)
	}
	return Files{
		Vocab: file.Model.Vocab, Merges: []byte("#version: 0.2\r\n" + strings.Join(file.Model.Merges, "\r\n")),
		Added: []byte(`{"<|endoftext|>": 360}`),
	}
}

func (f Files) parse() (*Tokenizer, error) {
	content, err := f.JSON()
	if err != nil {
		return nil, err
	}
	return Parse(content)
}

func TestGPT2Files(t *testing.T) {
	const text = "the boy's  nets,<|endoftext|>\n海 1987"
	whole := parse(t, "gpt2")
	for want, change := range map[string]func(*Files){
		text: func(*Files) {},
		" " + text: func(f *Files) {
			f.Config = []byte(`{"add_prefix_space": true, "tokenizer_class": "GPT2TokenizerFast"}`)
		},
		text + " ": func(f *Files) {
			f.Added, f.Vocab = nil, bytes.Replace(f.Vocab, []byte("{"), []byte(`{"<|endoftext|>":360,`), 1)
		},
		text + ".": func(f *Files) {
			f.Added, f.Config = nil,
				[]byte(`{"added_tokens_decoder": {"360": {"content": "<|endoftext|>", "special": true}}}`)
		},
	} {
		f := gpt2Files(t)
		change(&f)
		parsed, err := f.parse()
		if err != nil {
			t.Fatal(err)
		}
		given := strings.TrimPrefix(want, " ")
		if given != want { // a space goes after an added token too
			want = strings.Replace(want, ">", "> ", 1)
		}
		if got := parsed.Append(nil, given, false); !slices.Equal(got, whole.Append(nil, want, false)) ||
			parsed.Size() != whole.Size() {
			t.Errorf("%q: got %q", want, parsed.names(got))
		}
	}
	for want, change := range map[string]func(*Files){
		"Qwen2Tokenizer":        func(f *Files) { f.Config = []byte(`{"tokenizer_class": "Qwen2Tokenizer"}`) },
		"not of a byte-level":   func(f *Files) { f.Vocab = []byte(`{"a": 0}`) },
		"vocab.json is damaged": func(f *Files) { f.Vocab = f.Vocab[:50] },
		"not in the vocabulary": func(f *Files) { f.Merges = []byte("zz zz") },
		"merges.txt is empty":   func(f *Files) { f.Merges = nil },
	} {
		f := gpt2Files(t)
		change(&f)
		if _, err := f.parse(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzGPT2Files(f *testing.F) {
	f.Add([]byte(`{"Ġ":0,"a":1,"Ġa":2}`), []byte("Ġ a\n"),
		[]byte(`{"eos_token":"a","added_tokens_decoder":{"3":{"content":"b"}}}`))
	f.Fuzz(func(_ *testing.T, vocab, merges, config []byte) {
		if parsed, err := (Files{Vocab: vocab, Merges: merges, Config: config}).parse(); err == nil {
			parsed.Decode(ints(parsed.Append(nil, "a b a", false)))
		}
		if parsed, err := (Files{Words: merges, Config: config}).parse(); err == nil {
			parsed.Decode(ints(parsed.Append(nil, "a b a", false)))
		}
	})
}
