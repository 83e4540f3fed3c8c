package dashboard

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A site is the dashboard of a folder. Its page is tested in a browser, by cmd/gyre.
type site struct {
	*testing.T
	base, token string
}

func serve(t *testing.T, cfg Config, files map[string]string) site {
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o777)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	cfg.Dir = filepath.Join(root, cfg.Dir)
	server, err := Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	base, token, _ := strings.Cut(server.URL, "#token=")
	return site{t, base, token}
}

// want checks the status and the text of the reply to a route such as "GET api/jobs".
func (s site) want(route, pattern string) {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, _ := http.NewRequestWithContext(s.Context(), method, s.base+path, nil)
	if s.token != "" {
		r.Header.Set("Authorization", "Bearer "+s.token)
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		s.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	text, _ := io.ReadAll(reply.Body)
	if got := fmt.Sprint(reply.StatusCode, " ", string(text)); !regexp.MustCompile(pattern).MatchString(got) {
		s.Errorf("%s: nothing matches %s in %.2000s", route, pattern, got)
	}
}

const ended = `{"format":1,"status":"SUCCEEDED"}`

func TestOnlyThePageNeedsNoToken(t *testing.T) {
	s := serve(t, Config{Dir: "shown"}, map[string]string{"shown/a/run.json": ended, "other/run.json": ended})
	s.want("GET api/job?id=a", `^200`)
	s.want("GET api/job?id=..%2Fother", `^404`)
	s.want("GET api/log?id=..%252Fother", `^404`)
	s.want("POST api/stop?id=a", `^400 this page can stop only`)
	s.token = "wrong"
	s.want("GET api/jobs", `^403`)
	s.token = ""
	s.want("GET api/jobs", `^401`)
	s.want("GET ", `^200 <!doctype`)
	s.want("GET app.js", `^200`)
}

func TestAListIsFilteredAndPaged(t *testing.T) {
	files := map[string]string{"killed/run.json": `{"format":1,"status":"RUNNING"}`, "later/run.json": `{"format":2}`, "caf\u00e9 %/run.json": ended}
	for i := range 150 {
		files[fmt.Sprintf("many/%03d/run.json", i)] = ended
	}
	s := serve(t, Config{}, files)
	s.want("GET api/jobs", `"statuses":{"SUCCEEDED":151,"UNKNOWN":2},"matches":153,"from":0`)
	s.want("GET api/jobs?q=MANY&from=999", `"matches":150,"from":100,"page_rows":100,"jobs":\[{"id":"many%2F100"`)
	s.want("GET api/jobs?status=UNKNOWN", `nothing is writing it.*is in format 2`)
	s.want("GET api/jobs?from=-1", `^400`)
	s.want("GET api/job?id=caf%25C3%25A9%2520%2525", `"name":"café %"`)
}

func TestARunCanBeStoppedBeforeItsFolderExists(t *testing.T) {
	stopped := make(chan bool, 1)
	s := serve(t, Config{Dir: "new", Stop: func() { stopped <- true }}, nil)
	s.want("GET api/jobs", `"jobs":\[\]`)
	s.want("GET api/job?id=.", `"status":"PENDING"`)
	if s.want("POST api/stop?id=.", `^200`); len(stopped) != 1 {
		t.Error("it was not stopped")
	}
}

func TestALogsEndByRank(t *testing.T) {
	log := "[rank 1] " + strings.Repeat("x", 100_000) + "\n" + strings.Repeat("[rank 0] a\n", maxLines) + "[rank 10] b\n[rank 1] \xffunended"
	s := serve(t, Config{}, map[string]string{"run.json": ended, "output.log": log})
	s.want("GET api/log?id=.", `^200 {"lines":\[("\[rank 0\] a",){998}"\[rank 10\] b",".*unended"\],"cut":true}`)
	s.want("GET api/log?id=.&rank=1", `^200 {"lines":\["\[rank 1\] x+…","\[rank 1\] \\ufffdunended"\],"cut":false}`)
	s.want("GET api/log?id=.&rank=x", `^400`)
}

const journal = `{"format":1,"settings":{"metric":"loss","mode":"min"}}
{"trials":[{"trial":1,"state":"paused","params":{"rate":0.1}}]}
{"trial":1,"report":2,"metrics":{"loss":null}}
`

func TestSearches(t *testing.T) {
	s := serve(t, Config{}, map[string]string{
		"a/search.jsonl": journal + `{"cut sh`, "a/trial-00001/run.json": ended, "b/search.jsonl": journal + "{}\n", "c/search.jsonl": `{"format":2}` + "\n",
	})
	s.want("GET api/search?id=a", `"metric":"loss","mode":"min","problem":"".*"state":"paused","reports":2,"params":{"rate":0.1},"metrics":{"loss":null},"error":"","job":"a%2Ftrial-00001"`)
	s.want("GET api/searches", `"states":{"paused":1}.*line 4 of .* is damaged.*is in format 2`)
	s.want("GET api/search?id=d", `^404`)
}

func FuzzSearch(f *testing.F) {
	f.Add(journal, `{"complete":true}`)
	f.Add(journal+`{"trials":[{"trial":9}]}`+"\n", `["complete"]`)
	f.Fuzz(func(t *testing.T, journal, results string) {
		source := &folder{dir: t.TempDir()}
		_ = os.WriteFile(filepath.Join(source.dir, journalFile), []byte(journal), 0o666)
		_ = os.WriteFile(filepath.Join(source.dir, resultsFile), []byte(results), 0o666)
		all, err := source.Searches()
		if _, encodeErr := json.Marshal(all); err != nil || encodeErr != nil || len(all) != 1 {
			t.Errorf("got %+v, %v and %v", all, err, encodeErr)
		}
	})
}
