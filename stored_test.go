package gyre_test

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gyre/gyre"
	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
)

// Each folder under testdata/stored has what Gyre wrote in one checkpoint format and for one kind of data, and never
// changes: a job and its rows, checkpoints from the middle of an epoch and from the end, and the predictions of the
// last.
func TestStoredFormatsOpen(t *testing.T) {
	if testing.Short() {
		t.Skip("other tests race the same loading")
	}
	folders, _ := filepath.Glob("testdata/stored/*")
	if len(folders) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Chdir(folder)
			text, err := os.ReadFile("job.yaml")
			must(t, err)
			job, err := gyre.ParseJob(text)
			must(t, err)
			job.StoragePath, job.Resume = t.TempDir(), true
			must(t, os.CopyFS(job.StoragePath, os.DirFS("middle")))
			result, seen := train(t, job)
			if began := seen.of(gyre.EventGroup)[0].Step; began == 0 ||
				farthest(t, result.Checkpoint, "end") > rounding {
				t.Errorf("resumed at step %d, and ended %g from the stored end", began,
					farthest(t, result.Checkpoint, "end"))
			}

			text, err = os.ReadFile("predictions.csv")
			must(t, err)
			want := strings.Fields(string(text))[1:]
			predictor, err := gyre.Open(t.Context(), "end")
			must(t, err)
			defer predictor.Close()
			for p, err := range predictor.Predict(t.Context(), data.Source{Path: job.TrainPath, Edges: job.Edges}) {
				must(t, err)
				fields := strings.Split(want[0], ",")
				for i, probability := range p.Probabilities {
					if stored, _ := strconv.ParseFloat(fields[1+i], 64); math.Abs(probability-stored) > 1e-5 {
						t.Errorf("predicted %+v, want %s", p, want[0])
					}
				}
				for i, item := range p.Items {
					stored, _ := strconv.ParseFloat(fields[2*i+1], 32)
					if item.ID != fields[2*i] || math.Abs(float64(item.Score)-stored) > 1e-5 {
						t.Errorf("retrieved %+v, want %s", p.Items, want[0])
					}
				}
				if p.Class != fields[0] || max(1+len(p.Probabilities), 2*len(p.Items)) != len(fields) {
					t.Errorf("predicted %+v, want %s", p, want[0])
				}
				want = want[1:]
			}
			if len(want) > 0 {
				t.Errorf("%d predictions are missing", len(want))
			}
		})
	}
}

// Runs from weights once had the defaults of any network, and stored no setting that was zero.
func TestAStoredRunFromWeightsGainsNoDefaults(t *testing.T) {
	t.Chdir("testdata/stored/1-text")
	job := gyre.Job{TrainPath: "lines.txt", StoragePath: t.TempDir(), Resume: true}
	c, err := checkpoint.Load(t.Context(), "middle")
	must(t, err)
	c.Description = []byte(
		strings.Replace(string(c.Description), `"train_path"`, `"weights":"earlier","train_path"`, 1),
	)
	staged, err := checkpoint.Stage(t.Context(), job.StoragePath, c)
	must(t, err)
	must(t, os.Rename(filepath.Join(job.StoragePath, staged), filepath.Join(job.StoragePath, "step-00000004")))
	if result, _ := train(t, job); farthest(t, result.Checkpoint, "end") > rounding {
		t.Errorf("it ended %g from the stored end", farthest(t, result.Checkpoint, "end"))
	}
}
