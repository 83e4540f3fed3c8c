package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// fixtures is a folder that testdata/write.py has filled.
var fixtures = cmp.Or(os.Getenv("GYRE_TOKENIZERS"), "testdata")

func read(t testing.TB, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(fixtures, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

type example struct {
	File, Text, Decoded string
	IDs                 []int32
}

func eachFixture(t *testing.T, test func(*testing.T, *Tokenizer, []example)) {
	byFile := map[string][]example{}
	for line := range bytes.Lines(read(t, "expected.jsonl")) {
		var e example
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		byFile[e.File] = append(byFile[e.File], e)
	}
	for name, examples := range byFile {
		t.Run(name, func(t *testing.T) { test(t, parse(t, name), examples) })
	}
}

func parse(t testing.TB, name string) *Tokenizer {
	t.Helper()
	parsed, err := Parse(read(t, name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func ints(ids []int32) (wide []int) {
	for _, id := range ids {
		wide = append(wide, int(id))
	}
	return wide
}

func TestTheLibrarysIDs(t *testing.T) {
	eachFixture(t, func(t *testing.T, parsed *Tokenizer, examples []example) {
		for _, e := range examples {
			if got := parsed.Append(nil, e.Text, false); !slices.Equal(got, e.IDs) {
				t.Fatalf("%.300q:\n got %.300q\nwant %.300q", e.Text, parsed.names(got), parsed.names(e.IDs))
			}
			ids := ints(e.IDs)
			// The library replaces bytes that are not UTF-8.
			text := parsed.Decode(ids)
			if text != e.Decoded && utf8.ValidString(text) {
				t.Fatalf("decoded %.300q, want %.300q", text, e.Decoded)
			}
			for n := range min(len(ids), 100) {
				if start := parsed.Decode(ids[:n]); !strings.HasPrefix(text, start) {
					t.Fatalf("%q does not start %q", start, text)
				}
			}
		}
	})
}

func (t *Tokenizer) names(ids []int32) string {
	var names []string
	for _, id := range ids {
		names = append(names, t.tokens[id])
	}
	return strings.Join(names, "|")
}

func TestCutChangesNoID(t *testing.T) {
	eachFixture(t, func(t *testing.T, parsed *Tokenizer, examples []example) {
		random, text := rand.New(rand.NewPCG(1, 2)), ""
		for len(text) < 6000 {
			text += examples[random.IntN(len(examples))].Text
		}
		want := parsed.Append(nil, text, false)
		for end := 5000; end < 6000; end += 47 {
			at := parsed.Cut([]byte(text[:end]))
			if got := parsed.Append(parsed.Append(nil, text[:at], false), text[at:], true); at == 0 ||
				!slices.Equal(got, want) {
				t.Fatalf("the cut at %d of %d bytes is none, or changes the ids", at, end)
			}
		}
	})
}

// In quadratic time, each of these would take minutes.
func TestHugeWords(t *testing.T) {
	for name, unit := range map[string]string{"gpt2": "the", "llama3": "1", "qwen": " ", "first": "a", "bert": "a"} {
		parsed, text := parse(t, name), strings.Repeat(unit, 1<<18)
		if got := parsed.Decode(ints(parsed.Append(nil, text, false))); got != text && got != "[UNK]" {
			t.Errorf("%s gives back %.40q", name, got)
		}
	}
}

func TestBytesThatAreNotUTF8(t *testing.T) {
	const text = "caf\xe9 \xff\xfe the \xe6\xb5"
	for _, name := range []string{"gpt2", "llama3", "qwen", "llama2"} {
		parsed := parse(t, name)
		if got := parsed.Decode(ints(parsed.Append(nil, text, false))); got != text {
			t.Errorf("%s gives back %q", name, got)
		}
	}
}

const tiny = `{"normalizer":null,"pre_tokenizer":{"type":"Whitespace"},"decoder":null,"added_tokens":[{"id":3,` +
	`"content":"</s>"}],` +
	`"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}}`

func TestRefusals(t *testing.T) {
	const grow = `{"type":"Replace","pattern":{"String":"a"},"content":"aaaaa"}`
	deep := strings.Repeat(`{"type":"Sequence","normalizers":[`, 20) + strings.Repeat(`]}`, 20)
	for _, c := range [][3]string{
		{
			`"BPE","vocab":{"a":0,"b":1,"ab":2}`, `"Unigram","vocab":[["a",0.5]]`,
			`model: the type "Unigram" is not supported`,
		},
		{`"BPE"`, `"BPE","dropout":0.1`, "dropout"},
		{`"BPE"`, `"BPE","novel":1`, `"novel"`},
		{`"BPE"`, `"BPE","unk_token":"?"`, `unk_token "?"`},
		{`"b":1`, `"b":0`, "an id twice"},
		{`"b":1`, `"b":16777216`, "limit of 16777216"},
		{`"a b"`, `"b a"`, "merge 1"},
		{`"a b"`, `["a"]`, "merge 1"},
		{`"id":3`, `"id":4`, `"</s>" has the id 4`},
		{`</s>`, strings.Repeat("s", 1025), "limit of 1024"},
		{`null`, `{"type":"Precompiled","precompiled_charsmap":""}`, `normalizer: the type "Precompiled"`},
		{`null`, `{"type":"Replace","pattern":{"Regex":" +"},"content":" "}`, `pattern " +"`},
		{`null`, `{"type":"Sequence","normalizers":[` + grow + "," + grow + `]}`, "limit of 16 times"},
		{`null`, deep, "limit of 16 parts"},
		{`"Whitespace"`, `"UnicodeScripts"`, `pre_tokenizer: the type "UnicodeScripts"`},
		{`"Whitespace"`, `"Whitespace","novel":1`, `"novel"`},
		{`"Whitespace"`, `"Split","pattern":{"Regex":"x+"}`, `pattern "x+"`},
		{`"Whitespace"`, `"Split","pattern":{"String":"x"},"behavior":"Odd"`, `behavior "Odd"`},
		{`"decoder":null`, `"decoder":{"type":"CTC"}`, `decoder: the type "CTC"`},
		{`"decoder"`, `"novel"`, `"novel"`},
		{tiny, `{}`, "model: there is none"},
		{tiny, tiny + "x", "more follows"},
	} {
		if _, err := Parse([]byte(strings.Replace(tiny, c[0], c[1], 1))); err == nil ||
			!strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s: got %v, want %s", c[1], err, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(tiny), "ab a</s>b")
	for _, name := range []string{"added", "first", "splits", "bert"} {
		f.Add(read(f, name+".json"), "It's  [R] the <mask>\xff sea")
	}
	for _, processor := range []any{
		framing("RobertaProcessing", "a", "a", []addedToken{{Content: "a"}}), leadingWith("a", []addedToken{{Content: "a"}}),
	} {
		encoded, _ := json.Marshal(processor)
		f.Add([]byte(`{"post_processor":`+string(encoded)+","+tiny[1:]), "ab a</s>b")
	}
	f.Fuzz(func(t *testing.T, content []byte, text string) {
		parsed, err := Parse(content)
		if err != nil {
			return
		}
		ids := parsed.Append(nil, text, false)
		if ended, started := parsed.Locate(text, ids).At(len(text) / 2); ended > started || started > len(ids) {
			t.Errorf("the middle of %v is at %d to %d", ids, ended, started)
		}
		frame, _ := parsed.Frame(2)
		ids, _ = frame.Apply(ids, ids, 2*len(ids), 0)
		if slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || int(id) >= parsed.Size() }) {
			t.Errorf("%v are not all below %d", ids, parsed.Size())
		}
		parsed.Decode(ints(ids))
	})
}
