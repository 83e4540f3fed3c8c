package data

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/data/internal/schema"
)

func throughJSON(t *testing.T, s *Schema) *Schema {
	t.Helper()
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	again := new(Schema)
	indexed := s.stored
	indexed.Features = slices.Clone(indexed.Features)
	indexed.IndexCategories()
	for i, c := range indexed.Features {
		if v := c.Vocabulary; v != nil { // without the index that it may have built
			indexed.Features[i].Vocabulary = schema.NewVocabulary(v.Keys, v.Count, v.Buckets)
		}
	}
	if err := json.Unmarshal(text, again); err != nil || again.Check() != nil ||
		!reflect.DeepEqual(indexed, again.stored) {
		t.Fatalf("%s does not round-trip: %v, %v", text, err, again.Check())
	}
	return again
}

// Checkpoints hold this form, so later versions must go on reading it.
const storedV1 = `{"version":1,"task":"classify","normalize":"standard","label":{"name":"y","kind":"class",` +
	`"classes":["a","b"]},"features":[` +
	`{"name":"x","kind":"number","center":2,"scale":1,"fill":2},` +
	`{"name":"t","kind":"number","offset":1700000000,"center":5,"scale":5,"fill":5}]}`

const twoRows = "x,t,y\n1,1700000000,a\n3,1700000010,b\n"

func TestStoredSchema(t *testing.T) {
	if text, err := json.Marshal(asFirstRelease(throughJSON(t, fitText(t, twoRows, Spec{Label: "y"}).Schema()))); err !=
		nil || string(text) != storedV1 {
		t.Errorf("got %s, %v", text, err)
	}
	for _, c := range [][3]string{
		{`"version":1`, `"version":6`, "newer Gyre"},
		{`"version":1,`, ``, "version is 0"},
		{`"classify"`, `"rank"`, `"rank"`},
		{`"classify"`, `"regress"`, "no scale"},
		{`["a","b"]`, `["a"]`, "1 classes"},
		{`["a","b"]`, `["1","1.0"]`, "a class twice"},
		{`"number"`, `"image"`, `kind "image"`},
		{`"number"`, `"vector"`, "0 elements"},
		{`"number"`, `"category"`, "0 classes"},
		{`"scale":5`, `"scale":-5`, "scale -5"},
		{`"name":"t"`, `"name":"x"`, `two columns named "x"`},
		{`"features"`, `"other"`, "0 features"},
	} {
		var s Schema
		if err := json.Unmarshal([]byte(strings.Replace(storedV1, c[0], c[1], 1)), &s); err != nil {
			t.Fatal(err)
		}
		wantBadInput(t, s.Check(), c[2])
	}
	wantBadInput(t, (*Schema)(nil).Check())
}

func TestLoad(t *testing.T) {
	schema := fitText(t, twoRows, Spec{Label: "y"}).Schema()
	load := func(text string) (*Dataset, error) {
		return Load(t.Context(), Source{Path: write(t, "val.csv", text)}, schema)
	}
	d, err := load("Y,note,t,x\nb,hello,1700000005,\n,,1,1\n")
	if err != nil {
		t.Fatal(err)
	}
	wantSlice(t, "X and Y", append(all(t, d).X, all(t, d).Y...), []float32{0, 0, 1})
	wantNote(t, d, "1 row with no label")
	wantNote(t, d, `1 missing value with the training mean, in "x"`)
	for text, want := range map[string]string{
		"x,t,y\n1,1,a\n1,1,c\n": `val.csv: line 3, column "y": "c" is not among the training data's classes ("a", "b")`,
		"x,y\n1,a\n":            `val.csv: no column is named "t"`,
		"x,t,y\n":               "the data set is empty",
	} {
		_, err := load(text)
		wantBadInput(t, err, want)
	}
}

func TestScan(t *testing.T) {
	schema := fitText(t, twoRows, Spec{Label: "y"}).Schema()
	scan := func(text string) (x []float32, err error) {
		for b, err := range Scan(t.Context(), Source{Path: write(t, "new.csv", text)}, schema) {
			if err != nil {
				return nil, err
			}
			x = append(x, b.X[:2*b.Rows]...)
		}
		return x, nil
	}
	many := csvOf("note,t,x,y", 600, func(i int) string { return fmt.Sprint("hi,1700000010,", i, ",") })
	var manyX []float32
	for i := range 600 {
		manyX = append(manyX, float32(i-2), 1)
	}
	for text, want := range map[string][]float32{
		many: manyX, "x,t\n3,\n\n,\n1,1700000000": {1, 0, 0, 0, -1, -1}, "x,t\n": nil,
	} {
		got, err := scan(text)
		if err != nil {
			t.Fatal(err)
		}
		wantSlice(t, "X", got, want)
	}
	for text, want := range map[string]string{"x\n1\n": `"t"`, "x,t\n1,soon\n": `line 2, column "t"`, "": "empty"} {
		_, err := scan(text)
		wantBadInput(t, err, want)
	}
	for range Scan(t.Context(), Source{Path: write(t, "new.csv", many)}, schema) {
		break // a second call of the loop's body would panic
	}
}
