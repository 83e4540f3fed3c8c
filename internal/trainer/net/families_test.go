package net

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/jobspec"
	"github.com/gyre/gyre/internal/testing/testenv"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/model"
)

func TestMain(m *testing.M) { testenv.MainWithCache(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A reference is what testdata/families.py found with Transformers.
type reference struct {
	Task, Weights, Data string
	Batch               int
	Rate, Spread        float64
	Prompt, Tokens      []int
	Logits, Losses      []float64

	gpu bool
}

func TestFamiliesMatchTransformers(t *testing.T) {
	if testing.Short() {
		t.Skip("runs Transformers")
	}
	const rootVar = "GYRE_TEST_FAMILIES" // gives the process that has a GPU the same references
	root := os.Getenv(rootVar)
	if root == "" {
		root = compareWithTransformers(t)
	}
	if testenv.OnGPU(t, rootVar+"="+root) {
		compareWithReferences(t, root, 1, true)
	}
}

// compareWithTransformers takes the script's arguments, and returns the folder of its references.
func compareWithTransformers(t *testing.T, cases ...string) (root string) {
	root = t.TempDir()
	script := testenv.Transformers(t, append([]string{"testdata/families.py", root}, cases...)...)
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	compareWithReferences(t, root, max(len(cases), 1), false)
	return root
}

func compareWithReferences(t *testing.T, root string, least int, gpu bool) {
	folders, err := os.ReadDir(root)
	if must(t, err); len(folders) < least {
		t.Fatalf("the script wrote %d cases", len(folders))
	}
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			dir := filepath.Join(root, folder.Name())
			text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
			must(t, err)
			r := reference{gpu: gpu}
			must(t, json.Unmarshal(text, &r))
			r.Weights, r.Data = filepath.Join(dir, r.Weights), filepath.Join(dir, r.Data)
			if gpu { // whose double is slow
				r.Losses = r.Losses[:3]
			}
			r.compareTraining(t)
			if r.Task == "chat" {
				r.compareGeneration(t)
			}
		})
	}
}

func wantWithin[T float32 | float64](t *testing.T, what string, got []T, want []float64, tolerance float64) {
	t.Helper()
	worst := 0.0
	for i, v := range want {
		worst = max(worst, math.Abs(float64(got[i])-v))
	}
	if t.Logf("%s: within %.2g", what, worst); !(worst <= tolerance) {
		t.Errorf("%s: got %.5g, want %.5g", what, got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func (r *reference) compareTraining(t *testing.T) {
	ctx, k := t.Context(), Kind{}
	j := jobspec.Job{
		Weights: r.Weights, BatchSize: r.Batch, LearningRate: r.Rate, Schedule: "constant", Shuffle: new(false),
	}.WithGiven("dropout", "warmup_steps")
	switch r.Task {
	case "embed":
		j.TextColumn, j.PairColumn = "text", "other"
	case "pairs":
		j.PairColumn = "other"
		fallthrough
	case "classes", "number":
		j.TextColumn, j.Label = "text", "label"
	}
	if r.Task == "number" {
		j.Task = "regress"
	}
	j, origin, err := k.FromPretrained(ctx, j, nil)
	must(t, err)
	j = jobspec.WithDefaults(k.Defaults(j), k.Name())
	must(t, k.Check(j))
	spec := k.Data(j).Spec
	if spec.Images != nil {
		spec.Images.Preprocessing = origin.Preprocessing
	}
	rows, _, err := data.Fit(ctx, data.Source{Path: r.Data}, spec)
	must(t, err)
	defer func() { _ = rows.Close() }()
	d := &trainer.Description{Job: j, Schema: rows.Schema(), Origin: origin}
	must(t, k.Identify(ctx, d))
	m, err := build(ctx, trainer.Setup{Description: d, Threads: 2, GPU: r.gpu}, model.Place{}, true)
	must(t, err)
	defer m.Close()
	shard, err := rows.Shard(order(j), 0, 1)
	must(t, err)
	learner, err := model.NewTrainer(m, optimizer(j, 0, 0, model.Place{}), nil)
	must(t, err)
	var losses []float64
	for step := range r.Losses {
		batch, err := shard.Batch(ctx, step/shard.Steps(), step%shard.Steps())
		if must(t, err); step == 0 && r.Task != "chat" {
			r.compareOutputs(t, m, d, batch.X[:d.Schema.Inputs()])
		}
		result, err := learner.Step(int64(step), model.Batch(batch), false)
		must(t, err)
		losses = append(losses, result.Mean())
	}
	t.Logf("PyTorch is within %.2g of itself", r.Spread)
	wantWithin(t, "losses", losses, r.Losses, max(1e-3, 2*r.Spread))
}

// compareOutputs runs the model that is about to be trained, whose classes are in the data's order, and the one that is
// opened as it was published.
func (r *reference) compareOutputs(t *testing.T, m *model.Model, d *trainer.Description, x []float32) {
	got, want := make([]float32, m.Outputs()), slices.Clone(r.Logits)
	must(t, m.Predict(got, x, 1))
	for i, class := range d.Schema.Classes() {
		want[i] = r.Logits[slices.Index(d.Origin.Labels, class)]
	}
	if wantWithin(t, "outputs", got, want, 1e-4); r.Task == "embed" && !d.Origin.Files.HasSentences() {
		return
	}
	opened := r.open(t)
	defer opened.Close()
	got, _, err := opened.Predict(x, 1)
	must(t, err)
	wantWithin(t, "outputs as published", got, r.Logits, 1e-4)
}

func (r *reference) open(t *testing.T) trainer.Model {
	_, opened, err := Kind{}.Import(t.Context(), r.Weights)
	if must(t, err); r.gpu {
		_, err = opened.UseGPU()
		must(t, err)
	}
	return opened
}

func (r *reference) compareGeneration(t *testing.T) {
	opened := r.open(t)
	defer opened.Close()
	m, err := opened.(trainer.LanguageModel).NewDecoder()
	must(t, err)
	defer m.Close()
	s := new(model.Sequence)
	logits, err := m.Extend(s, r.Prompt)
	must(t, err)
	wantWithin(t, "logits", logits, r.Logits, 1e-4)
	var tokens []int
	for range r.Tokens {
		tokens = append(tokens, slices.Index(logits, slices.Max(logits)))
		logits, err = m.Advance([]*model.Sequence{s}, tokens[len(tokens)-1:])
		must(t, err)
	}
	if !slices.Equal(tokens, r.Tokens) {
		t.Errorf("the greedy tokens are %v, want %v", tokens, r.Tokens)
	}
}
