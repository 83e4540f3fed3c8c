package chat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func conversation(t testing.TB, list string) (c Conversation) {
	if err := c.AddJSON(list); err != nil {
		t.Fatal(err)
	}
	return c
}

const twoTurns = `[{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"},
	{"role": "user", "content": "A"}, {"role": "assistant", "content": "73 B"}]`

func TestTemplatesAreBounded(t *testing.T) {
	for source, want := range map[string]string{
		"{% for i in range(99999999999) %}{% endfor %}":                                               "more work",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                                             "macros nest",
		"{% set n = namespace(l=[]) %}{% for i in range(999) %}{% set n.l = [n.l] %}{% endfor %}":     "more work",
		"{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}": "grows past",
		"{% set n = namespace() %}{% set n.x = [n] %}{{ n }}":                                         "hold itself",
		"{{ 'x' * 99999999999 }}":                 "only for numbers",
		"{{ messages.append(messages) }}":         "append is not supported",
		"{{ messages | sort(attribute='role') }}": "sort(attribute=...) is not supported",
		"{{ 1.split() }}":                         "cannot take",
		"\n{% import 'other.jinja' as other %}":   `line 2: the tag "import"`,
		"{% set a, b = 1, 2 %}":                   "not supported",
		"\n\n{{ 1 + }}":                           "line 3",
		"{{ 'a }}":                                "never closed",
		"{{ " + strings.Repeat("(", 100) + "1 }}": "brackets",
		strings.Repeat(" ", MaxBytes+1):           "larger than",
	} {
		template, err := Compile(source, nil, time.Time{})
		if err == nil {
			_, err = template.Render(conversation(t, twoTurns), false)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", source, err, want)
		}
	}
}

func answers(template *Template, c Conversation, ending string) (found []string, _ error) {
	text, err := template.Render(c, false)
	if err != nil {
		return nil, err
	}
	for span, err := range template.Answers(c, text, ending) {
		if err != nil {
			return nil, err
		}
		found = append(found, text[span.Start:span.End])
	}
	return found, nil
}

func TestAnswers(t *testing.T) {
	const loop = "{% for m in messages %}{{ m.role }}: {{ m.content }}.{% endfor %}"
	const prompt = "{% if add_generation_prompt %}assistant: {% endif %}"
	for name, source := range map[string]string{
		"no generation prompt":           loop,
		"a prompt that starts a thought": loop + prompt + "{{ '<think>' if add_generation_prompt }}",
		"a header in the tags":           strings.NewReplacer("{{ m.role", "{% generation %}{{ m.role", ".{%", ".{% endgeneration %}{%").Replace(loop) + prompt,
		"a turn that quotes the last":    strings.Replace(loop, ": ", ": {{ loop.previtem.content if m.role == 'user' }}", 1) + prompt,
	} {
		template, err := Compile(source, nil, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		got, err := answers(template, conversation(t, twoTurns), ".")
		if want := []string{"A.", "73 B."}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	paths, _ := filepath.Glob("../../testdata/chat/*.jinja")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(source), twoTurns)
	}
	f.Fuzz(func(t *testing.T, source, list string) {
		var c Conversation
		template, err := Compile(source, map[string]string{"eos_token": "."}, time.Time{})
		if err != nil || c.AddJSON(list) != nil {
			return
		}
		if found, _ := answers(template, c, template.Closing()); len(found) > c.Len() {
			t.Errorf("%d messages have the answers %q", c.Len(), found)
		}
	})
}
