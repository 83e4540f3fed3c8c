package gyre_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/testing/hubtest"
	"github.com/gyre/gyre/tune"
)

// publishGPT2 starts a hub with a tiny GPT-2, and returns a job that starts from it.
func publishGPT2(t *testing.T) (h *hubtest.Hub, files hubtest.Files, commit string, job gyre.Job) {
	h, files = hubtest.Start(t), hubtest.Read(t, "testdata/gpt2")
	files["vocab.json"], files["merges.txt"] = `{"a":0, "b":1, "Ġ":2, "ab":3, "Ġab":4}`, "#version: 0.2\na b\nĠ ab\n"
	return h, files, h.Publish("main", files), gyre.Job{
		TrainRows: data.Bytes([]byte(strings.Repeat("ab ba ", 40))), Weights: hubtest.URL, Epochs: 1, NumWorkers: 2,
		StoragePath: t.TempDir(),
	}
}

func wantCommit(t *testing.T, path, commit string) {
	t.Helper()
	stored, err := checkpoint.Skim(t.Context(), path)
	must(t, err)
	if want := `"weights":"` + hubtest.URL + "@" + commit; !strings.Contains(
		strings.Join(strings.Fields(string(stored.Description)), ""), want) {
		t.Errorf("%s lacks %s", stored.Description, want)
	}
}

func TestARunKeepsTheCommitOfItsWeights(t *testing.T) {
	const token = "not-for-the-run"
	h, files, commit, job := publishGPT2(t)
	t.Setenv("HF_TOKEN", token)
	// The weights come only once the run has shown that it waits for them.
	shown := make(chan struct{})
	show := sync.OnceFunc(func() { close(shown) })
	defer show()
	h.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, "/lfs/") {
			<-shown
		} else if r.Header.Get("Authorization") != "Bearer "+token {
			hubtest.Refuse(w, http.StatusUnauthorized, "RepoNotFound")
			return true
		}
		return false
	})
	seen := new(events)
	first, err := gyre.Train(t.Context(), job, seen.option(), gyre.OnEvent(func(e gyre.Event) {
		if e.Kind == gyre.EventDownload && e.Download.Total == int64(len(files["model.safetensors"])) {
			show()
		}
	}))
	must(t, err)
	wantCommit(t, first.Checkpoint, commit)
	if notes := seen.text(gyre.EventNote); !strings.Contains(notes, "downloaded "+hubtest.URL) {
		t.Errorf("the notes are %s", notes)
	}
	record := fmt.Sprint(*seen)
	must(t, filepath.WalkDir(job.StoragePath, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		record += string(content)
		return err
	}))
	if strings.Contains(record, token) || strings.Contains(record, h.Cache) {
		t.Error("the run has the token, or a path of this machine's cache")
	}

	local := job
	local.Weights, local.StoragePath = filepath.Join(h.Cache, "models--org--tiny/snapshots", commit), t.TempDir()
	if want, _ := train(t, local); want.WeightsSHA256 != first.WeightsSHA256 {
		t.Error("the model's folder trains to other weights than its URL")
	}

	h.Publish("v2", files)
	h.Publish("main", hubtest.Files{"pytorch_model.bin": "x"})
	h.NewCache(t)
	job.Resume, job.Epochs = true, 2
	resumed, _ := train(t, job)
	wantCommit(t, resumed.Checkpoint, commit)
	for url, want := range map[string]string{"@v2": "cannot resume with weights", "@v3": "no such branch"} {
		job.Weights = hubtest.URL + url
		_, err = gyre.Train(t.Context(), job)
		wantError(t, err, want)
	}
	job.Resume, job.Weights, job.StoragePath = false, hubtest.URL, t.TempDir()
	_, err = gyre.DryRun(t.Context(), job)
	if wantError(t, err, "pickled"); !errors.Is(err, gyre.ErrBadInput) {
		t.Errorf("%v is not marked as bad input", err)
	}
}

func TestAClusterDownloadsOnItsNodes(t *testing.T) {
	h, _, commit, job := publishGPT2(t)
	c := startCluster(t)
	c.join("a", 1)
	c.join("b", 1)
	job.Address, job.Tokenizer, job.Zero = c.Address, hubtest.URL+"@"+commit, 3
	h.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		pins := strings.Contains(r.URL.Path, "/revision/")
		if pins {
			hubtest.Refuse(w, http.StatusUnauthorized, "RepoNotFound")
		}
		return pins
	})
	_, err := gyre.Train(t.Context(), job, gyre.WithToken(c.Token))
	wantError(t, err, "set HF_TOKEN", "name its commit")
	job.Weights = job.Tokenizer
	result, err := gyre.Train(t.Context(), job, gyre.WithToken(c.Token))
	must(t, err)
	wantCommit(t, result.Checkpoint, commit)
	if n := len(slices.DeleteFunc(h.Requests(), func(r hubtest.Request) bool { return !r.Storage })); n != 1 {
		t.Errorf("two ranks with one cache downloaded the weights %d times", n)
	}
}

func TestASearchKeepsTheCommitOfItsWeights(t *testing.T) {
	h, _, commit, job := publishGPT2(t)
	job.NumWorkers = 1
	cfg := tune.Config{Params: map[string]tune.Space{"learning_rate": tune.LogUniform(1e-4, 1e-2)}, Resume: true}
	for cfg.Samples = 1; cfg.Samples <= 2; cfg.Samples++ {
		result, err := tune.Run(t.Context(), tune.Job(job), cfg)
		if must(t, err); len(result.Trials) != cfg.Samples {
			t.Fatalf("got %+v", result)
		}
		for _, trial := range result.Trials {
			wantCommit(t, trial.Checkpoint, commit)
		}
		h.Publish("main", hubtest.Files{})
	}
}
