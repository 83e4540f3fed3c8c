package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gyre/gyre/internal/fault"
	"github.com/gyre/gyre/internal/runlog"
)

const (
	pageRows = 100
	// maxHistories bounds those that are kept, so that a refresh reads only what is new.
	maxHistories = 32
)

// An API serves the page's routes, for callers that have been admitted. The zero value is ready to use.
type API struct {
	mu        sync.Mutex
	histories []*history // the last used first
}

type history struct {
	sync.Mutex
	dir string
	runlog.History
}

// Serve answers a request under APIPath. Errors are plain text.
func (a *API) Serve(w http.ResponseWriter, r *http.Request, s Source) {
	var body []byte
	var err error
	switch id := r.URL.Query().Get("id"); r.Method + " " + strings.TrimPrefix(r.URL.Path, APIPath) {
	case "GET about":
		body, err = json.Marshal(s.About())
	case "GET jobs":
		body, err = encode(list(s, r))
	case "GET job":
		body, err = encode(a.describe(s, id))
	case "GET log":
		body, err = encode(tail(s, id, r.URL.Query().Get("rank")))
	case "POST stop":
		body, err = []byte("{}"), s.Stop(r.Context(), id)
	case "GET searches":
		body, err = encode(searches(s))
	case "GET search":
		body, err = encode(search(s, id))
	default:
		err = Absent("there is no such route")
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, fault.ErrInput):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

// Absent is an error that matches fs.ErrNotExist.
type Absent string

func (a Absent) Error() string { return string(a) }

// Is implements the interface of errors.Is.
func (Absent) Is(target error) bool { return target == fs.ErrNotExist }

func encode[T any](value T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func now() float64 { return float64(time.Now().UnixMilli()) / 1000 }

type jobList struct {
	Now      float64        `json:"now"`
	Statuses map[string]int `json:"statuses"` // of all jobs
	Matches  int            `json:"matches"`
	From     int            `json:"from"`
	PageRows int            `json:"page_rows"`
	Jobs     []Job          `json:"jobs"`
}

// list returns a page of the jobs that match, with the live ones first.
func list(s Source, r *http.Request) (jobList, error) {
	query := r.URL.Query()
	from, err := strconv.Atoi(cmp.Or(query.Get("from"), "0"))
	if err != nil || from < 0 {
		return jobList{}, fault.Inputf("from must be a number of jobs to skip")
	}
	all, err := s.Jobs()
	l := jobList{Now: now(), Statuses: map[string]int{}, PageRows: pageRows, Jobs: []Job{}}
	var running, pending, ended []*Job
	status, words := query.Get("status"), strings.Fields(strings.ToLower(query.Get("q")))
	for i := range all {
		j := &all[i]
		l.Statuses[j.Status]++
		switch {
		case status != "" && j.Status != status:
		case slices.ContainsFunc(words, func(word string) bool {
			return !strings.Contains(strings.ToLower(j.Name+" "+j.Title+" "+j.Tenant), word)
		}):
		case j.Status == runlog.Running:
			running = append(running, j)
		case j.Status == "PENDING":
			pending = append(pending, j)
		default:
			ended = append(ended, j)
		}
	}
	matches := slices.Concat(running, pending, ended)
	l.Matches, l.From = len(matches), min(from, max(0, len(matches)-1)/pageRows*pageRows)
	for _, j := range matches[l.From:min(l.From+pageRows, len(matches))] {
		l.Jobs = append(l.Jobs, *j)
	}
	return l, err
}

type jobPage struct {
	Job
	Now      float64                   `json:"now"`
	Rate     float64                   `json:"rows_per_s"`
	StepRate float64                   `json:"steps_per_s"`
	Ranks    []runlog.Rank             `json:"ranks"`
	Verdict  string                    `json:"verdict"`
	Curves   map[string][]runlog.Point `json:"curves"`
	Timeline []runlog.Moment           `json:"timeline"`
	Problems []string                  `json:"problems"`
}

func (a *API) describe(s Source, id string) (p jobPage, err error) {
	if p.Job, err = s.Job(id); err != nil {
		return p, err
	}
	run, err := runlog.ReadRun(p.Record)
	if p.Now = now(); err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			p.Problems = append(p.Problems, err.Error())
		}
		return p, nil
	}
	if p.Rate, p.StepRate, p.Ranks, p.Verdict = run.Rate, run.StepRate, run.Ranks, run.Verdict; len(p.Nodes) == 0 {
		p.Nodes = run.Nodes
	}
	h := a.history(p.Record)
	h.Lock()
	defer h.Unlock()
	if err := h.Update(); err != nil {
		p.Problems = append(p.Problems, err.Error())
	}
	if h.Damaged > 0 {
		p.Problems = append(p.Problems, fmt.Sprintf("Damaged lines of the record were skipped: %d.", h.Damaged))
	}
	if p.Curves, p.Timeline = h.Curves(), h.Timeline(); h.MoreCurves {
		p.Problems = append(p.Problems, fmt.Sprintf("Only the first %d metrics are shown; %s has all.", len(p.Curves), runlog.MetricsFile))
	}
	return p, nil
}

func (a *API) history(dir string) *history {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := &history{dir: dir, History: runlog.History{Dir: dir}}
	if i := slices.IndexFunc(a.histories, func(h *history) bool { return h.dir == dir }); i >= 0 {
		h = a.histories[i]
		a.histories = slices.Delete(a.histories, i, i+1)
	}
	a.histories = slices.Insert(a.histories[:min(len(a.histories), maxHistories-1)], 0, h)
	return h
}

// searches leaves out the trials, and counts them.
func searches(s Source) ([]Search, error) {
	all, err := s.Searches()
	counted := []Search{}
	for _, search := range all {
		search.States = map[string]int{}
		for _, t := range search.Trials {
			search.States[t.State]++
		}
		search.Trials = nil
		counted = append(counted, search)
	}
	return counted, err
}

func search(s Source, id string) (Search, error) {
	all, err := s.Searches()
	if i := slices.IndexFunc(all, func(s Search) bool { return s.ID == id }); i >= 0 {
		return all[i], nil
	}
	return Search{}, cmp.Or[error](err, Absent(fmt.Sprintf("there is no search %.300q", id)))
}
