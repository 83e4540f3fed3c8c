package endpoint

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/serve/internal/api"
)

func post(e *Endpoint, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	e.Route(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), path)
	return w
}

// echo answers with the rows that its stage gets, for the fields a, v of two numbers, and s.
func echo() *Endpoint {
	e, p := New("m", nil), NewPool(1, nil)
	p.Add("", BatchFunc(func(rows [][]byte) (answers []Answer) {
		for _, row := range rows {
			answers = append(answers, Answer{Text: row})
		}
		return answers
	}))
	fields := []data.Field{{Name: "a", Number: true}, {Name: "v", Number: true, Length: 2}, {Name: "s"}}
	e.Serve(&Graph{
		Version: 3, Stages: []Stage{{Inputs: []string{api.Request}, Pool: p, Signature: Signature{Fields: fields}}},
	})
	return e
}

const inferPath = "/v2/models/m/infer"

var requests = []struct {
	path, body string
	status     int
	says       string
}{
	{"/predict", `{"instances":[ {"a":"],\"["} ,[[1],2], 3 ]}`, 200, `{"predictions":[{"a":"],\"["},[[1],2],3]}`},
	{"/predict", "\uFEFF" + `{"instances":[{"NaN":NaN}]}`, 200, `[{"NaN":null}]`},
	{"/predict", `{"instances":[]}`, 200, `{"predictions":[]}`},
	{"/predict", "\x89PNG", 200, `{"image":"iVBORw=="}`},
	{"/predict", ``, 400, "not JSON"},
	{"/predict", `[{"a":1}]`, 400, "but has array"},
	{"/predict", `{"rows":[]}`, 400, "has no instances"},
	{"/predict", `{"instances":{"a":1}}`, 400, "must be a list"},
	{"/predict", `{"instances":[` + strings.Repeat("[", 20_000), 400, "max depth"},
	{"/predict", `{"instances":[0` + strings.Repeat(",0", maxRows) + `]}`, 413, "limit of 10000"},
	{"/v2/models/m", ``, 405, "takes GET"},
	{"/other", ``, 404, "POST to /predict"},
	{"/v2/models/other/infer", ``, 404, `only \"m\"`},
	{"/v2/models/m/versions/2/infer", ``, 404, "only version 3"},
	{
		"/v2/models/m/versions/3/infer",
		`{"id":"7","inputs":[{"name":"a","datatype":"FP32","shape":[2,1],"data":[1,2]},{"name":"v",` +
			`"datatype":"INT8","shape":[2,2],"data":[[3,4],[5,6]]}]}`,
		200,
		`{"model_name":"m","model_version":"3","id":"7","outputs":[{"name":"prediction","datatype":"BYTES",` +
			`"shape":[2],"data":["{\"a\":1,\"v\":[3,4]}","{\"a\":2,\"v\":[5,6]}"]}]}`,
	},
	{
		inferPath, `{"inputs":[{"name":"x","datatype":"FP32","shape":[1,4],"data":[1,2,3,4]}]}`, 200,
		`{\"a\":1,\"v\":[2,3],\"s\":4}`,
	},
	{inferPath, `{"inputs":[{"name":"x","datatype":"FP32","shape":[1,3],"data":[1,2,3]}]}`, 400, "the model takes 4"},
	{inferPath, `{"inputs":[{"name":"a","datatype":"FP32","shape":[3],"data":[1]}]}`, 400, "do not fill its shape [3]"},
	{
		inferPath, `{"inputs":[{"name":"a","datatype":"FP32","shape":[1,4294967296,4294967296],"data":[]}]}`, 400,
		"do not fill",
	},
	{inferPath, `{"inputs":[{"name":"a","datatype":"float","shape":[1],"data":[1]}]}`, 400, "none of"},
	{inferPath, `{"inputs":[{"name":"a","datatype":"FP32","shape":[-1],"data":[1]}]}`, 400, "needs a shape"},
	{
		inferPath,
		`{"inputs":[{"name":"a","datatype":"FP32","shape":[1],"data":[1]},{"name":"s","datatype":"BYTES",` +
			`"shape":[0],"data":[]}]}`, 400, "has 0 rows",
	},
	{
		inferPath, `{"inputs":[{"name":"a","datatype":"FP32","shape":[1],"data":[1]}],"outputs":[{"name":"logits"}]}`,
		400, `no output \"logits\"`,
	},
	{inferPath, `{}`, 400, "no inputs"},
}

func TestRequests(t *testing.T) {
	e := echo()
	for _, r := range requests {
		if w := post(e, r.path, r.body); w.Code != r.status || !strings.Contains(w.Body.String(), r.says) {
			t.Errorf("%s %.200s got %d: %s", r.path, r.body, w.Code, w.Body)
		}
	}
	if w := post(e, "/predict", strings.Repeat(" ", maxBodyBytes+1)); w.Code != http.StatusRequestEntityTooLarge ||
		e.held.Load() != 0 {
		t.Errorf("got %d, and %d bytes are still held", w.Code, e.held.Load())
	}
}

func FuzzRequest(f *testing.F) {
	for _, r := range requests {
		if len(r.body) < 1000 {
			f.Add(r.body)
		}
	}
	e := echo()
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/predict", inferPath} {
			if w := post(e, path, body); !json.Valid(w.Body.Bytes()) || w.Code >= 500 {
				t.Errorf("%s got %d: %s", path, w.Code, w.Body)
			}
		}
		var want []json.RawMessage
		if json.Unmarshal([]byte(body), &want) == nil && body[0] == '[' {
			if got := slices.Collect(items([]byte(body))); !slices.EqualFunc(got, want,
				func(a []byte, b json.RawMessage) bool { return slices.Equal(a, b) }) {
				t.Errorf("its items are %q, not %q", got, want)
			}
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x02{}\x90\x03\x02no"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		answers, _ := parseFrame(frame)
		size := 0
		for _, a := range answers {
			if size += 2 + len(a.Text); size > len(frame) || a.Status != 0 && a.Status != continued &&
				a.Status/100 != 4 && a.Status/100 != 5 {
				t.Errorf("got %+v", answers)
			}
		}
	})
}

func TestAverages(t *testing.T) {
	for _, c := range [][3]string{
		{`{"prediction":1}`, `{"prediction":2.5}`, `{"prediction":1.75}`},
		{
			`{"prediction":"a","probabilities":{"a":0.75,"b":0.25}}`,
			`{"prediction":"b","probabilities":{"b":1,"a":0}}`,
			`{"prediction":"b","probabilities":{"a":0.375,"b":0.625}}`,
		},
		{
			`{"prediction":"a","probabilities":{"a":1}}`, `{"prediction":"b","probabilities":{"b":1}}`,
			"only regressions",
		},
		{`{"prediction":"a","probabilities":{"a":1}}`, `{"prediction":1}`, "only regressions"},
		{`{"prediction":1}`, `7`, "only regressions"},
	} {
		if got := average([][][]byte{{[]byte(c[0])}, {[]byte(c[1])}})[0].Text; !strings.HasPrefix(string(got), c[2]) {
			t.Errorf("%s and %s gave %s", c[0], c[1], got)
		}
	}
}
