package jobserver

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/gyre/gyre/coordinator"
	"github.com/gyre/gyre/internal/dashboard"
	"github.com/gyre/gyre/jobs"
)

// trialJob matches the ids that package tune gives: those of the search, the trial and its launch. A head knows no more of a search.
var trialJob = regexp.MustCompile(`^(tune-[a-z0-9]{8})-([0-9]{1,9})-[0-9]+$`)

var trialStates = map[jobs.Status]string{jobs.Pending: "pending", jobs.Running: "running", jobs.Succeeded: "finished", jobs.Stopped: "stopped", jobs.Failed: "failed"}

func (s source) Searches() (all []dashboard.Search, _ error) {
	trials := map[string]map[int]dashboard.Trial{}
	for _, j := range slices.Backward(s.view.Jobs()) {
		parts := trialJob.FindStringSubmatch(j.GetId())
		if parts == nil {
			continue
		}
		id := parts[1]
		if trials[id] == nil {
			trials[id], all = map[int]dashboard.Trial{}, append(all, dashboard.Search{ID: id, Name: id})
		}
		number, _ := strconv.Atoi(parts[2])
		t, known := trials[id][number]
		if !known {
			t = trialOf(number, j)
		}
		if len(t.Metrics) == 0 { // a later launch has yet to report
			t.Metrics, t.Reports = lastMetrics(j), cmp.Or(j.LastReport.GetNumber(), j.LastReport.GetEpoch(), j.LastReport.GetIndex())
		}
		trials[id][number] = t
	}
	for i, search := range all {
		all[i].Trials = slices.SortedFunc(maps.Values(trials[search.ID]), func(a, b dashboard.Trial) int { return a.Number - b.Number })
		dropSharedParams(all[i].Trials)
	}
	return all, nil
}

func trialOf(number int, j coordinator.Job) dashboard.Trial {
	t := dashboard.Trial{Number: number, State: trialStates[jobs.Status(j.GetState())], Job: j.GetId(), Params: map[string]json.RawMessage{}}
	if jobs.Status(j.GetState()) == jobs.Failed {
		t.Error = j.GetReason()
	}
	for key, text := range j.Spec.GetParams() {
		if t.Params[key] = json.RawMessage(text); !json.Valid(t.Params[key]) {
			t.Params[key], _ = json.Marshal(text)
		}
	}
	_ = json.Unmarshal([]byte(j.Spec.GetCommand().GetEnvVars()["GYRE_PARAMS"]), &t.Params) // only a command has it
	return t
}

// dropSharedParams leaves the settings that are searched over.
func dropSharedParams(trials []dashboard.Trial) {
	for key, value := range trials[0].Params {
		if !slices.ContainsFunc(trials, func(t dashboard.Trial) bool { return !slices.Equal(t.Params[key], value) }) {
			for _, t := range trials {
				delete(t.Params, key)
			}
		}
	}
}
