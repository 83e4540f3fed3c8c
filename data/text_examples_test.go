package data

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

const plainTemplate = "{% for m in messages %}<|open|>{{ m.role }}:{{ m.content }}<|end|>;{% endfor %}" +
	"{% if add_generation_prompt %}<|open|>assistant:{% endif %}"

func jsonOf(t *testing.T, v any) string {
	t.Helper()
	encoded, err := json.Marshal(v)
	must(t, err)
	return string(encoded)
}

// chatTokenizer returns a folder with some files, and a fixture that has more special tokens and starts texts with <s>.
func chatTokenizer(t *testing.T, name string, files map[string]string) string {
	var file map[string]any
	must(t, json.Unmarshal([]byte(readText(t, tokenizerPath(name))), &file))
	added, ids := file["added_tokens"].([]any), map[string]any{}
	maps.Copy(ids, file["model"].(map[string]any)["vocab"].(map[string]any))
	for _, token := range added {
		ids[token.(map[string]any)["content"].(string)] = token.(map[string]any)["id"]
	}
	for _, token := range []string{"<s>", "<|open|>", "<|end|>"} {
		if ids[token] == nil {
			ids[token] = len(ids)
			added = append(added, map[string]any{
				"id": ids[token], "content": token, "special": true, "normalized": false, "single_word": false,
				"lstrip": false, "rstrip": false,
			})
		}
	}
	const start = `{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}`
	file["added_tokens"], file["post_processor"] = added, json.RawMessage(
		fmt.Sprintf(`{"type": "Sequence", "processors": [
		{"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": false},
		{"type": "TemplateProcessing", "single": [%s], "pair": [%[1]s, {"Sequence": {"id": "B", "type_id": 1}}],
		"special_tokens": {"<s>": {"id": "<s>", "ids": [%v], "tokens": ["<s>"]}}}]}`, start, ids["<s>"]),
	)
	files["tokenizer.json"] = jsonOf(t, file)
	return folder(t, files)
}

func chatSpec(t *testing.T, context int) TextSpec {
	dir := chatTokenizer(t, "gpt2", map[string]string{"chat_template.jinja": plainTemplate})
	return TextSpec{Context: context, Tokenizer: dir, Examples: true}
}

// idsOf returns the tokens before the padding.
func idsOf(x []float32) (ids []int) {
	for _, id := range x[:slices.Index(append(slices.Clip(x), -1), -1)] {
		ids = append(ids, int(id))
	}
	return ids
}

// showExample returns a row's text, with each run of targets in guillemets.
func showExample(s *Schema, x, y []float32) string {
	ids := idsOf(x)
	text := s.Decode(ids[:1])
	for i := range ids {
		if y[i] >= 0 {
			text += "«" + s.Decode([]int{int(y[i])}) + "»"
		} else if i+1 < len(ids) {
			text += s.Decode(ids[i+1 : i+2])
		}
	}
	return strings.ReplaceAll(text, "»«", "")
}

func showExamples(t *testing.T, d *Dataset) (rows []string) {
	t.Helper()
	b, n := all(t, d), d.Schema().Inputs()
	for i := range b.Rows {
		x, y := b.X[i*n:][:n], b.Y[i*n:][:n]
		for j := range n {
			if y[j] != -100 && (x[j] < 0 || j+1 < n && x[j+1] >= 0 && x[j+1] != y[j]) {
				t.Fatalf("target %d of row %d is not the next token: %v, %v", j, i, x, y)
			}
		}
		rows = append(rows, showExample(d.Schema(), x, y))
	}
	return rows
}

func TestFormsOfExamples(t *testing.T) {
	const asked, answered = "<|open|>user:Q<|end|>;", "<|open|>assistant:«A<|end|>»"
	const user, assistant = `{"role": "user", "content": "Q"}`, `{"role": "assistant", "content": "A"}`
	const unlearned = "<|open|>assistant:A<|end|>;"
	spec := chatSpec(t, 80)
	for _, c := range []struct{ name, content, column, template, want string }{
		{"a.jsonl", `{"messages": [` + user + `,` + assistant + `]}`, "", "", asked + answered},
		{"a.json", "[\n" + `{"id": 1, "talk": [` + user + `,` + assistant + "]}]", "talk", "", asked + answered},
		{"a.csv", "talk\n" + `"` + strings.ReplaceAll("["+user+","+assistant+"]", `"`, `""`) + `"`, "talk", "", asked + answered},
		{
			"a.jsonl", `{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}], "system": "S"}`,
			"", "", "<|open|>system:S<|end|>;" + asked + answered,
		},
		{
			"a.jsonl", `{"messages": [{"role": "user", "content": [{"type": "text", "text": "Q"}], "name": null},` +
				`{"role": "assistant", "content": "A", "weight": 0},` + user + `,` + assistant + `]}`,
			"", "", asked + unlearned + asked + answered,
		},
		{
			"a.jsonl", `{"prompt": [` + user + `,` + assistant + `,` + user + `], "completion": [` + assistant + `]}`,
			"", "", asked + unlearned + asked + answered,
		},
		{"a.csv", "Question,Answer\nQ,A\n", "", "", asked + answered},
		{"a.jsonl", `{"prompt": "Q", "response": 42}`, "", "", asked + "<|open|>assistant:«42<|end|>»"},
		{"a.csv", "instruction,context,output\nQ,I,A\n", "", "", "<|open|>user:Q\n\nI<|end|>;" + answered},
		{"a.csv", "instruction,input,output\nQ,I,A\n", "", "", "<|open|>user:Q\n\nI<|end|>;" + answered},
		{"a.jsonl", `{"prompt": "Q:", "completion": " the sea"}`, "", "none", "<s>Q:« the sea<|endoftext|>»"},
		{"a.jsonl", `{"prompt": "Q: ", "completion": "the"}`, "", "none", "<s>Q:« the<|endoftext|>»"},
	} {
		spec := spec
		spec.Column, spec.ChatTemplate = c.column, c.template
		src := Source{Path: write(t, c.name, c.content)}
		d := fitSource(t, src, Spec{Text: &spec})
		wantSlice(t, c.content, showExamples(t, d), []string{c.want})
		loadsAlike(t, src, d)
		if line := d.Schema().Decisions()[0]; strings.Contains(line, "no chat template") != (c.template == "none") {
			t.Errorf("%s: the decision is %q", c.content, line)
		}
		if n := float64(len(idsOf(all(t, d).X))); d.MeanTokens() != n || d.Schema().Sequences() != 1 {
			t.Errorf("%s: the mean is %v tokens, want %v", c.content, d.MeanTokens(), n)
		}
	}
}

func TestOptionalKeyThatComesLate(t *testing.T) {
	rows := strings.Repeat(`{"instruction": "Q", "output": "A", "more": "`+strings.Repeat("x", 1<<16)+`"}`+"\n", 40)
	d := fitTokens(t, write(t, "a.jsonl", rows+`{"instruction": "Q", "input": "I", "output": "A"}`),
		TextSpec{Context: 8, Examples: true})
	wantSlice(t, "the last rows", showExamples(t, d)[39:], []string{"Q«A»", "Q\n\nI«A»"})
}

func TestConversationsInParquet(t *testing.T) {
	spec := chatSpec(t, 1024)
	spec.ChatTemplate = "testdata/chat/headers.jinja"
	var sorted []any // as Arrow's fields are
	for line := range strings.Lines(readText(t, "testdata/chat/chats.jsonl")) {
		d := json.NewDecoder(strings.NewReader(line))
		d.UseNumber()
		sorted = append(sorted, nil)
		must(t, d.Decode(&sorted[len(sorted)-1]))
	}
	wantSame(
		t,
		fitTokens(t, "testdata/chat/chats.parquet", spec),
		fitTokens(t, write(t, "a.json", jsonOf(t, sorted)), spec),
	)

	type message struct {
		Role    string   `parquet:"role,dict"            json:"role"`
		Content string   `parquet:"content"              json:"content"`
		Tags    []string `parquet:"tags,list"            json:"tags"`
		Weight  *int32   `parquet:"weight,optional"      json:"weight"`
	}
	type row struct {
		Messages []message `parquet:"messages,list" json:"messages"`
	}
	rows := make([]row, 900)
	for i := range rows {
		for turn := range 1 + i%3 {
			rows[i].Messages = append(rows[i].Messages, message{"user", fmt.Sprint(i), []string{"a", "b"}[:i%3], nil},
				message{"assistant", fmt.Sprint(turn), nil, []*int32{nil, new(int32(0)), nil}[turn]})
		}
	}
	spec.ChatTemplate = write(t, "a.jinja", strings.Replace(plainTemplate, ":{{", "{{ m.tags }}:{{", 1))
	want := fitTokens(t, write(t, "a.json", jsonOf(t, rows)), spec)
	for version := range 2 {
		file := parquetOf(t, rows, parquet.PageBufferSize(512), parquet.MaxRowsPerRowGroup(700),
			parquet.DataPageVersion(version+1))
		wantSame(t, fitTokens(t, write(t, "a.parquet", file), spec), want)
	}
}

func TestLongExamplesAreCut(t *testing.T) {
	path := write(t, "a.csv", "prompt,completion\nab,cd\nabc,defgh\nabcdef,g\n")
	d := fitTokens(t, path, TextSpec{Context: 4, Examples: true})
	wantSlice(t, "the rows", showExamples(t, d), []string{"ab«cd»", "abc«de»"})
	wantNote(t, d, "cut 2 of 3 examples to 4 tokens, and dropped 1 of those")
	_, _, err := Fit(t.Context(), Source{Path: path}, Spec{Text: &TextSpec{Context: 1, Examples: true}})
	wantBadInput(t, err, "nothing to learn from", "--max-length")
	if wide := fitTokens(t, path, TextSpec{Context: 4096, Examples: true}); wide.stored.Table.Width > 8 {
		t.Errorf("a stored row has %d values", wide.stored.Table.Width)
	}
}

func TestDocuments(t *testing.T) {
	path, spec := write(t, "a.jsonl", `{"text": "QRSTUVW"}`+"\n"+`{"text": ""}`+"\n"+`{"text": "X"}`), chatSpec(t, 3)
	stream := fitTokens(t, path, spec)
	old := fitTokens(t, path, TextSpec{Context: 3, Tokenizer: spec.Tokenizer})
	if s := stream.Schema(); stream.Fingerprint() != old.Fingerprint() || s.Sequences() != 0 || !s.HasChat() {
		t.Errorf("without Documents, text is not the stream, or lacks the template")
	}
	spec.Documents = true
	d := fitTokens(t, path, spec)
	wantSlice(
		t,
		"the rows",
		showExamples(t, d),
		[]string{"<s>«QRS»", "S«TUV»", "V«W<|endoftext|>»", "<s>«X<|endoftext|>»"},
	)
	wantNote(t, d, "split 1 of 2 examples")
}

func TestExamplesAreHeldOutWhole(t *testing.T) {
	src := Source{
		Path: write(
			t,
			"a.csv",
			csvOf("text", 20, func(i int) string { return strings.Repeat(string(rune('a'+i)), 9) }),
		),
	}
	train, held, err := Fit(t.Context(), src, Spec{Holdout: 0.25, Text: &TextSpec{Context: 5, Documents: true}})
	must(t, err)
	defer func() { must(t, train.Close()); must(t, held.Close()) }()
	trained := all(t, train).X
	shared := slices.ContainsFunc(
		all(t, held).X,
		func(id float32) bool { return id >= 0 && slices.Contains(trained, id) },
	)
	if shared || held.Rows() != 10 || held.MeanTokens() != 4 {
		t.Errorf("held out %q", showExamples(t, held))
	}
}

func TestBadExamples(t *testing.T) {
	const good = `{"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]}` + "\n"
	spec := chatSpec(t, 200)
	spec.ChatTemplate = "testdata/chat/brackets.jinja"
	for row, want := range map[string]string{
		`[{"role": "narrator", "content": "A"}]`:                 `line 2, column "messages": message 1: the role "narrator" is unknown`,
		`[{"role": "user", "content": "Q"}]`:                     "has no answer",
		`[{"role": "assistant", "content": "A"}]`:                `line 2: the chat template says: "Roles must alternate"`,
		`[{"role": "user", "content": [{"type": "image_url"}]}]`: `"image_url"`,
		`[{"role": "user"}]`:                                     `no "content"`,
		`[{"content": "Q"}]`:                                     `no "role"`,
		`"hello"`:                                                "not a list of messages",
		`null`:                                                   "has no answer",
	} {
		src := Source{Path: write(t, "a.jsonl", good+`{"messages": `+row+"}\n")}
		_, _, err := Fit(t.Context(), src, Spec{Text: &spec})
		wantBadInput(t, err, "a.jsonl: line 2", want)
		src.SkipBadRows = 1
		wantNote(t, fitSource(t, src, Spec{Text: &spec}), "skipped 1 bad row")
	}
	for _, c := range [][3]string{
		{good, "none", "--chat-template"},
		{good, "absent.jinja", "the chat template absent.jinja"},
		{good, write(t, "a.jinja", "{{ messages }}\n{% include 'a.txt' %}"), `line 2: the tag "include" is not supported`},
		{`{"a": "Q", "b": "A"}`, "", `name one of "a", "b" with --text-column`},
		{`{"prompt": "Q", "completion": ""}`, "", `column "completion": the answer is empty`},
	} {
		spec.ChatTemplate = c[1]
		_, _, err := Fit(t.Context(), Source{Path: write(t, "a.jsonl", c[0])}, Spec{Text: &spec})
		wantBadInput(t, err, c[2])
	}
}

func TestPromptsUnderAChatSchema(t *testing.T) {
	dir := chatTokenizer(t, "gpt2", map[string]string{
		"generation_config.json": `{"eos_token_id": [7, 360]}`,
		"tokenizer_config.json": jsonOf(t, map[string]any{"chat_template": []map[string]string{
			{"name": "tool_use", "template": "{{ tools[0].name }}" + plainTemplate},
			{"name": "default", "template": plainTemplate},
		}}),
	})
	s, err := TextSchema(t.Context(), Spec{Text: &TextSpec{Context: 64, Tokenizer: dir}}, nil)
	must(t, err)
	s = throughJSON(t, s)
	const asked = "<|open|>user:Q<|end|>;<|open|>assistant:"
	chat, err := s.EncodeChat([]Message{{Role: "user", Content: "Q"}})
	must(t, err)
	prompt, err := s.EncodePrompt("Q")
	must(t, err)
	wantSlice(t, "the prompts", []string{s.Decode(chat), s.Decode(prompt)}, []string{asked, "<s>Q"})
	wantSlice(t, "the stop tokens", s.StopTokens(), []int{360, 7, 363})
	if s.ChatTemplate() != plainTemplate || !json.Valid(s.TokenizerJSON()) {
		t.Errorf("the template is %q, and the tokenizer %.40s", s.ChatTemplate(), s.TokenizerJSON())
	}
	_, err = s.EncodeChat([]Message{{Role: "narrator"}})
	wantBadInput(t, err, "narrator")
	for row, want := range map[string]string{
		`{"text": "Q"}`: "<s>Q", `{"prompt": "Q"}`: asked, `{"messages": [{"role": "user", "content": "Q"}]}`: asked,
		`{"prompt": "Q", "tools": [{"name": "T"}]}`: "T" + asked,
	} {
		wantSlice(t, row, []string{s.Decode(idsOf(predicted(t, s, row)))}, []string{want})
	}
}

// predicted returns the inputs of a row of JSON, which a request and a file must agree on.
func predicted(t *testing.T, s *Schema, row string) []float32 {
	t.Helper()
	instances, err := NewInstances(s)
	must(t, err)
	batch, err := instances.Encode([][]byte{[]byte(row)})
	if must(t, err); batch.Skipped != nil {
		t.Fatal(batch.Skipped)
	}
	wantSlice(t, "the scan of "+row, encode(t, s, row), batch.X)
	return batch.X
}

func TestTheDateOfATemplateStays(t *testing.T) {
	spec := chatSpec(t, 64)
	spec.ChatTemplate = write(t, "a.jinja", `{{ strftime_now("%d %b %Y") }}`+plainTemplate)
	path := write(t, "a.csv", "prompt,completion\nQ,A\n")
	base := fitTokens(t, path, spec).Schema()
	if _, err := time.Parse(time.DateOnly, base.text.Chat.Date); err != nil {
		t.Error(err)
	}
	base.stored.Text.Chat.Date = "2001-02-03"
	again := fit(t, path, Spec{Base: base, Text: &TextSpec{Context: 64, Examples: true}})
	wantSlice(
		t,
		"the rows",
		showExamples(t, again),
		[]string{"03 Feb 2001<|open|>user:Q<|end|>;<|open|>assistant:«A<|end|>»"},
	)
}

func TestStoredSchemasOfExamples(t *testing.T) {
	var stored map[string]*Schema
	must(t, json.Unmarshal([]byte(readText(t, "testdata/text5.json")), &stored))
	for name, want := range map[string]Batch{
		"answers":  {X: []float32{'(', 'Q', ')', '(', 'A', -1}, Y: []float32{-100, -100, -100, 'A', ')', -100}},
		"labelled": {X: []float32{'Q', 256 + 'A', -1}, Y: []float32{1}},
		"pairs":    {X: []float32{'Q', -1, 'A', -1}, Y: []float32{21168}},
	} {
		d, err := Load(t.Context(), Bytes([]byte(`{"question": "Q", "answer": "A", "y": "a"}`)), stored[name])
		must(t, err)
		wantSlice(t, name, slices.Concat(all(t, d).X, all(t, d).Y), slices.Concat(want.X, want.Y))
		must(t, d.Close())
	}
}
