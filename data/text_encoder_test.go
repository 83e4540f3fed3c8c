package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func labelled(context int) Spec { return Spec{Label: "y", Text: &TextSpec{Context: context}} }

func TestLabelsOfTextAreThoseOfATable(t *testing.T) {
	for _, labels := range []string{
		"pos neg Pos pos neg", "1 0 -1 1 0", "0.5 2.25 -3 NA 7", "none mild none severe mild", "1 0 none 1 0",
		"true false true true false", "10 20 10 20 30 30", "1000000000.5 1000000001 1000000002.25",
	} {
		ys := strings.Fields(labels)
		src := Source{Path: write(t, "a.csv", csvOf("x,review,y", len(ys), func(i int) string {
			return fmt.Sprintf("%d.5,a b%d,%s", i*i%3, i, ys[i])
		}))}
		got, want := fitSource(t, src, labelled(4)), fitSource(t, src, Spec{Label: "y", Exclude: []string{"review"}})
		s := got.Schema()
		wantSlice(t, labels, s.Classes(), want.Schema().Classes())
		for i, y := range all(t, want).Y {
			if own := all(t, got).Y[i]; own-y > 1e-6 || y-own > 1e-6 || s.Task() != want.Schema().Task() {
				t.Errorf("%s: row %d has %v to %s, want %v", labels, i, own, s.Task(), y)
			}
		}
		wantSlice(t, "the features", s.Features(), []string{"review"})
		if s.Vocabulary() != 0 || s.Sequences() != 1 || !s.IsPlain() || s.Heads()[0].Label != "y" ||
			got.Rows() != want.Rows() {
			t.Errorf("%s: the schema is %s", labels, jsonOf(t, s))
		}
		loadsAlike(t, src, got)
	}
}

func TestLabelledPairs(t *testing.T) {
	bert, _ := olderForms(t)
	spec := Spec{
		Label: "y",
		Text:  &TextSpec{Context: 6, Tokenizer: bert, Pair: "b", TokenTypes: true, Vocabulary: 1000},
	}
	d := fit(
		t,
		write(t, "a.jsonl", `{"a": "a a a a", "b": "a", "y": " u "}`+"\n"+`{"a": "a", "b": "", "y": "v"}`),
		spec,
	)
	ids, err := d.Schema().EncodePrompt("a")
	must(t, err)
	cls, a, sep := float32(ids[0]), float32(ids[1]), float32(ids[2])
	want := []float32{cls, a, a, sep, 1000 + a, 1000 + sep, cls, a, sep, 1000 + sep, -1, -1}
	wantSlice(t, "X", all(t, d).X, want)
	wantSlice(t, "the classes", d.Schema().Classes(), []string{"u", "v"})
	wantSlice(t, "a request", predicted(t, d.Schema(), `{"b": "", "a": "a"}`), want[6:])
	wantNote(t, d, "cut 1 of 2 examples to 6 tokens")
	if got := d.Schema().Summary(); got != `classify "y" (2 classes) from a pair of texts of up to 6 tokens` {
		t.Errorf("the summary is %q", got)
	}
}

func TestLabelledTextKeepsTheClassesOfItsBase(t *testing.T) {
	spec := labelled(4)
	base, err := TextSchema(t.Context(), spec, []string{"POSITIVE", "NEUTRAL", "NEGATIVE"})
	must(t, err)
	spec.Base = base
	d := fitText(t, "text,y\na,negative\nb,positive\n", spec)
	wantSlice(t, "the classes", d.Schema().Classes(), base.Classes())
	wantSlice(t, "Y", all(t, d).Y, []float32{2, 0})
	wantSlice(t, "new classes", fitText(t, "text,y\na,good\nb,bad\n", spec).Schema().Classes(), []string{"bad", "good"})
	_, err = Load(t.Context(), Source{Path: write(t, "a.csv", "text,y\na,other\n")}, base)
	wantBadInput(t, err, "line 2", `"other" is not among`)
}

func TestScanOfLabelledText(t *testing.T) {
	const rows = 300
	path := write(
		t,
		"a.csv",
		csvOf("id,text,y", rows, func(i int) string { return fmt.Sprintf("%03d,%03d,%d", i, i, i%2) }),
	)
	s := fit(t, path, labelled(3)).Schema()
	var ids []string
	for rank := range 2 {
		src := Source{Path: path, Copy: []string{"id"}, Share: &Share{Rank: rank, Size: 2, PartBytes: 500}}
		for batch, err := range Scan(t.Context(), src, s) {
			must(t, err)
			for i, cell := range batch.Copied {
				if ids = append(ids, cell.Text); s.Decode(idsOf(batch.X[3*i:][:3])) != cell.Text {
					t.Fatalf("row %s has %v", cell.Text, batch.X[3*i:][:3])
				}
			}
		}
	}
	if slices.Sort(ids); len(ids) != rows || len(slices.Compact(ids)) != rows {
		t.Errorf("the shares have the rows %v", ids)
	}
	wantSlice(t, "a table", encode(t, s, "id,text\n1,a\n"), []float32{'a', -1, -1})
	wantSlice(t, "lines", encode(t, s, "a\nbcde\n"), []float32{'a', -1, -1, 'b', 'c', 'd'})
}

func TestPairsForEmbeddings(t *testing.T) {
	spec := Spec{Task: Embed, Text: &TextSpec{Context: 3}}
	d := fitText(t, "id,score,anchor,positive,negative\nk1,1,a b,x y,n n\nk2,2,c d e,z,n n\nk3,3,f,x y,n n\n", spec)
	b, s := all(t, d), throughJSON(t, d.Schema())
	wantSlice(
		t,
		"X",
		b.X,
		[]float32{'a', ' ', 'b', 'x', ' ', 'y', 'c', ' ', 'd', 'z', -1, -1, 'f', -1, -1, 'x', ' ', 'y'},
	)
	if b.Y[0] != b.Y[2] || b.Y[0] == b.Y[1] || slices.Max(b.Y) >= 1<<24 || s.Inputs() != 6 || s.Sequences() != 2 {
		t.Errorf("the targets are %v, for %d inputs", b.Y, s.Inputs())
	}
	for _, row := range []string{`{"anchor": "q", "positive": "p"}`, `{"text": "q"}`} {
		wantSlice(t, row, predicted(t, s, row), []float32{'q', -1, -1, -1, -1, -1})
	}
}

func TestBadTextForAnEncoder(t *testing.T) {
	bert, _ := olderForms(t)
	for _, c := range []struct {
		content string
		spec    Spec
		want    string
	}{
		{"a,b,y\nx y,z w,1\n", labelled(4), `several columns hold text: "a", "b"`},
		{"a,y\n1,1\n2,0\n", labelled(4), "needs 1 column of text"},
		{"text,z\na,1\n", labelled(4), `no column is named "y"`},
		{"text,y\n", labelled(4), "the data set is empty"},
		{"text,y\na,1\nb,1\n", labelled(4), "at least two classes"},
		{"text,y\na,1.5\nb,2.5\nc,high\n", labelled(4), `line 4, column "y": "high" is not a number`},
		{"text,y\na,1\nb,0\n", Spec{Label: "y", Text: &TextSpec{Context: 2, Tokenizer: bert}}, "no room for text"},
		{"a,b\nx,w\nz,\n", Spec{Task: Embed, Text: &TextSpec{Context: 4}}, `line 3, column "b": the text is empty`},
		{"a,b\nx,y\n", Spec{Text: &TextSpec{Context: 4, Pair: "b"}}, "--pair-column is for an encoder"},
	} {
		_, _, err := Fit(t.Context(), Source{Path: write(t, "a.csv", c.content)}, c.spec)
		wantBadInput(t, err, c.want)
	}
}
