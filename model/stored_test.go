package model_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/compute/dims"
	"github.com/gyre/gyre/model"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fromPlan runs a plan with a model's weights.
func fromPlan(t *testing.T, plan []byte, of *model.Model) *model.Model {
	t.Helper()
	c, err := model.ParsePlan(plan)
	noError(t, err)
	weights, err := model.Load(c, func([]model.Tensor) error { return nil }, func(params []model.Tensor) error {
		all := of.Params()
		for _, p := range params {
			copy(p.Data, all[slices.IndexFunc(all, func(own model.Tensor) bool { return own.Name == p.Name })].Data)
		}
		return nil
	})
	noError(t, err)
	m, err := weights.NewModel(1, false, "")
	noError(t, err)
	t.Cleanup(m.Close)
	return m
}

func planOf(t testing.TB, c model.Config) (*model.Model, []byte, error) {
	t.Helper()
	m, err := model.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	plan, err := m.MarshalPlan()
	return m, plan, err
}

// zerosAndOnes are valid as numbers and as ids.
func zerosAndOnes(n int) []float32 {
	x, r := make([]float32, n), rand.New(rand.NewPCG(1, 2))
	for i := range x {
		x[i] = float32(r.IntN(2))
	}
	return x
}

func TestAStoredPlanPredictsAsEveryLayerDoes(t *testing.T) {
	for i, twin := range twins() {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			inputs := dims.Product(twin.shape)
			net := model.Sequential(model.Named("", model.Reshape(twin.shape...)), model.Named("", twin.net))
			m, plan, err := planOf(t, model.Config{Inputs: inputs, Net: net})
			if err != nil && i >= len(layerTwins()) && strings.HasPrefix(err.Error(), "node ") {
				return // gorgonia's own code runs it
			}
			noError(t, err)
			if i < len(layerTwins()) && strings.Contains(string(plan), `"rows":`) {
				t.Errorf("the plan of %s takes only one number of rows", twin.torch)
			}
			stored := fromPlan(t, plan, m)
			for _, rows := range []int{1, 35} {
				x, want, got := zerosAndOnes(
					rows*inputs,
				), make(
					[]float32,
					rows*m.Outputs(),
				), make(
					[]float32,
					rows*m.Outputs(),
				)
				noError(t, m.Predict(want, x, rows))
				noError(t, stored.Predict(got, x, rows))
				if fmt.Sprint(got) != fmt.Sprint(want) {
					t.Errorf("%s, %d rows: got %v, want %v", twin.torch, rows, got, want)
				}
			}
		})
	}
}

func TestAPlanHoldsAnEncoder(t *testing.T) {
	net, err := model.Spec{Arch: "distilbert:layers=1,width=4,context=3,vocab=2,embed=mean,normalize"}.Build(1)
	noError(t, err)
	c := model.Config{Inputs: 3, Net: net}
	m, plan, err := planOf(t, c)
	noError(t, err)
	if unallocated, err := c.MarshalPlan(); err != nil || string(unallocated) != string(plan) {
		t.Errorf("the Config's plan is not the model's: %v", err)
	}
	earlier, err := os.ReadFile("testdata/plan1-encoder.json")
	noError(t, err)
	x, want, got := zerosAndOnes(5*3), make([]float32, 5*4), make([]float32, 5*4)
	noError(t, m.Predict(want, x, 5))
	for _, text := range [][]byte{plan, earlier} {
		if noError(t, fromPlan(t, text, m).Predict(got, x, 5)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

// ranker has named inputs and a named output.
func ranker() model.Config {
	net := model.LayerFunc(func(b *model.Builder, _ *gorgonia.Node) (*gorgonia.Node, error) {
		user := gorgonia.Must(b.Apply("user", model.Sequential(model.Embedding(5, 3), model.Flatten()),
			gorgonia.Must(b.Value("user"))))
		item := gorgonia.Must(b.Apply("item", model.Sequential(model.Linear(3), model.LayerNorm(), model.Tanh()),
			gorgonia.Must(b.Value("item"))))
		if err := b.Output("vector", item); err != nil {
			return nil, err
		}
		return gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(user, item)), 1)
	})
	return model.Config{
		Net:         net,
		NamedInputs: []model.Input{{Name: "user", Type: "int64"}, {Name: "item", Shape: []int{2}}},
	}
}

func TestAPlanOfVersion1KeepsItsNamedInputsAndOutputs(t *testing.T) {
	m, _, err := planOf(t, ranker())
	noError(t, err)
	plan, err := os.ReadFile("testdata/plan1.json")
	noError(t, err)
	var answers []string
	for _, m := range []*model.Model{m, fromPlan(t, plan, m)} {
		x, rows, err := m.Pack(map[string]any{"user": []int64{4, 0, 2}, "item": []float32{1, 2, -3, 4, 5, 0.5}})
		noError(t, err)
		named, err := m.PredictNamed(x, rows)
		noError(t, err)
		scores := make([]float32, rows)
		noError(t, m.Predict(scores, x, rows))
		answers = append(answers, fmt.Sprint(named, scores))
	}
	if answers[0] != answers[1] || !strings.Contains(answers[0], "vector") {
		t.Errorf("the network gives %s, and its plan %s", answers[0], answers[1])
	}
}

func TestModelsOfOneLoadShareTheirWeights(t *testing.T) {
	none := func([]model.Tensor) error { return nil }
	weights, err := model.Load(ranker(), none, none)
	noError(t, err)
	var tables []*float32
	for range 2 {
		m, err := weights.NewModel(1, false, "")
		noError(t, err)
		tables = append(tables, &m.Params()[0].Data[0])
		m.Close()
	}
	if tables[0] != tables[1] || *tables[0] != 0 {
		t.Error("the weights were copied, or drawn")
	}
}

func TestAGraphThatChangesWithTheRowsIsStoredForOneNumberOfThem(t *testing.T) {
	net := model.LayerFunc(func(b *model.Builder, x *gorgonia.Node) (*gorgonia.Node, error) {
		for range b.Rows() {
			x = gorgonia.Must(gorgonia.Abs(x))
		}
		return b.Apply("head", model.Linear(1), x)
	})
	m, plan, err := planOf(t, model.Config{Inputs: 2, Net: net})
	noError(t, err)
	for _, rows := range []int{1, 37} {
		x, want, got := zerosAndOnes(2*rows), make([]float32, rows), make([]float32, rows)
		noError(t, m.Predict(want, x, rows))
		noError(t, fromPlan(t, plan, m).Predict(got, x, rows))
		if !slices.Equal(got, want) || !strings.Contains(string(plan), `"rows":16`) {
			t.Errorf("got %v, want %v, from %s", got, want, plan)
		}
	}
}

func TestABadPlanIsRefused(t *testing.T) {
	plan, err := os.ReadFile("testdata/plan1.json")
	noError(t, err)
	for _, c := range [][3]string{
		{`"version":1`, `"version":2`, "use a newer Gyre"},
		{`"op":"LayerNorm"`, `"op":"FlashNorm"`, "(FlashNorm): this Gyre has no such operation"},
		{`"Tanh"`, `"Mish"`, `no function "Mish"`},
		{`"K":2`, `"K":3`, "does not fit"},
		{`"K":2`, `"K":2,"Store":1`, `"Store" is unknown`},
		{`"in":[0]`, `"in":[99]`, "does not come before it"},
		{`"shape":[5,3]`, `"shape":[60000000000,60000000000]`, "over the limit"},
	} {
		_, err := model.ParsePlan([]byte(strings.Replace(string(plan), c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: %v", c[1], err)
		}
	}
}

// FuzzPlan changes a plan's text, and then some of its numbers. Whatever is accepted must run without a panic.
func FuzzPlan(f *testing.F) {
	_, plan, _ := planOf(f, ranker())
	f.Add(plan, []byte{})
	for _, twin := range layerTwins() {
		net := model.Sequential(model.Named("", model.Reshape(twin.shape...)), model.Named("", twin.net))
		_, plan, _ := planOf(f, model.Config{Inputs: dims.Product(twin.shape), Net: net})
		f.Add(plan, []byte{})
	}
	encoder, _ := os.ReadFile("testdata/plan1-encoder.json")
	f.Add(encoder, []byte{})
	number := regexp.MustCompile(`\d+`)
	f.Fuzz(func(_ *testing.T, plan, changes []byte) {
		i := -1
		plan = number.ReplaceAllFunc(plan, func(digits []byte) []byte {
			i++
			for j := 0; j+1 < len(changes); j += 2 {
				if int(changes[j]) == i {
					return fmt.Append(nil, changes[j+1]%20)
				}
			}
			return digits
		})
		c, err := model.ParsePlan(plan)
		if err != nil || isLarge(plan) {
			return
		}
		none := func([]model.Tensor) error { return nil }
		if weights, err := model.Load(c, none, none); err == nil {
			m, _ := weights.NewModel(1, false, "")
			defer m.Close()
			x := make([]float32, 3*c.Inputs)
			_ = m.Predict(make([]float32, 3*m.Outputs()), x, 3)
			_, _ = m.PredictNamed(x, 3)
		}
	})
}

// isLarge reports whether a valid plan would slow the fuzzer down.
func isLarge(plan []byte) bool {
	var p struct {
		Width int
		Nodes []struct{ Shape []any }
	}
	_ = json.Unmarshal(plan, &p)
	for _, n := range p.Nodes {
		size := 1.0
		for _, length := range n.Shape {
			if pair, ok := length.([]any); ok {
				length = 4*math.Abs(pair[0].(float64)) + math.Abs(pair[1].(float64))
			}
			size *= length.(float64)
		}
		if size > 1<<20 {
			return true
		}
	}
	return p.Width > 1<<20
}

func TestOnlyGyresOwnArchitecturesAreBuiltIn(t *testing.T) {
	for _, a := range model.Architectures() {
		if got := (model.Spec{Arch: a.Name}).IsBuiltIn(); got == (a.Name == "resmlp" || strings.HasPrefix(a.Name, "test_")) {
			t.Errorf("%s is built in: %v", a.Name, got)
		}
	}
}
