package model_test

import (
	"fmt"
	"log"
	"math"
	"slices"
	"sync"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gyre/gyre/model"
)

// twoTowers scores users against the items of the whole batch.
func twoTowers() model.Config {
	inputs := []model.Input{{Name: "user", Shape: []int{3}}, {Name: "item", Type: "int64"}}
	net := model.LayerFunc(func(b *model.Builder, _ *gorgonia.Node) (*gorgonia.Node, error) {
		user, item := gorgonia.Must(b.Value("user")), gorgonia.Must(b.Value("item"))
		key := gorgonia.Must(b.Apply("items", model.Sequential(model.Embedding(50, 4), model.Flatten()), item))
		if err := b.Output("key", key); err != nil {
			return nil, err
		}
		query := gorgonia.Must(b.Apply("users", model.Linear(4), user))
		return query, b.Output("query", query)
	})
	inBatchSoftmax := model.LossFunc(0, func(b *model.Builder, query, _ *gorgonia.Node) (*gorgonia.Node, error) {
		key := gorgonia.Must(b.Value("key"))
		allKeys := gorgonia.Must(b.AllGather(key))
		scores := gorgonia.Must(gorgonia.Mul(query, gorgonia.Must(gorgonia.Transpose(allKeys))))
		own := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.HadamardProd(query, key)), 1))
		top := gorgonia.Must(gorgonia.Max(scores, 1)) // so that Exp cannot overflow
		lowered := gorgonia.Must(gorgonia.BroadcastSub(scores, top, nil, []byte{1}))
		total := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Exp(lowered)), 1))
		return gorgonia.Add(gorgonia.Must(gorgonia.Log(total)), gorgonia.Must(gorgonia.Sub(top, own)))
	})
	return model.Config{NamedInputs: inputs, Net: net, Loss: inBatchSoftmax}
}

func ExampleModel_PredictNamed() {
	m, err := model.New(twoTowers())
	if err != nil {
		log.Fatal(err)
	}
	x, rows, err := m.Pack(map[string]any{"user": []float32{1, 0, 0, 0, 1, 0}, "item": []int64{7, 49}})
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := m.PredictNamed(x, rows, "key")
	fmt.Println(rows, len(outputs["key"]), err)
	m.Close()
	// Output: 2 8 <nil>
}

func clicks(t *testing.T, m *model.Model, rows int) model.Batch {
	t.Helper()
	items := make([]int64, rows)
	for i := range items {
		items[i] = int64(i * 7 % 50)
	}
	x, got, err := m.Pack(map[string]any{"user": batch(1, rows, 3, 0).X, "item": items})
	if err != nil || got != rows {
		t.Fatal(got, err)
	}
	return model.Batch{X: x, Rows: rows}
}

func TestNamedOutputs(t *testing.T) {
	m := newModel(t, twoTowers())
	table := m.Params()[slices.IndexFunc(m.Params(), func(p model.Tensor) bool { return p.Name == "items.0.weight" })]
	for _, rows := range []int{0, 1, 5, 300} {
		b := clicks(t, m, rows)
		got, err := m.PredictNamed(b.X, rows)
		if err != nil {
			t.Fatal(err)
		}
		var keys []float32
		for i := range rows {
			keys = append(keys, table.Data[i*7%50*4:][:4]...)
		}
		wantSameBits(t, "keys", got["key"], keys)
		wantSameBits(t, "queries", got["query"], predict(t, m, b.X, rows))
	}
	_, err := m.PredictNamed(nil, 0, "keys")
	wantError(t, err, `did you mean "key"?`)
}

func TestInBatchSoftmax(t *testing.T) {
	m := newModel(t, twoTowers())
	b := clicks(t, m, 6)
	out, _ := m.PredictNamed(b.X, b.Rows)
	var want float64
	for i := range b.Rows {
		var total float64
		for j := range b.Rows {
			var score float64
			for k := range 4 {
				score += float64(out["query"][4*i+k] * out["key"][4*j+k])
			}
			if total += math.Exp(score); i == j {
				want -= score
			}
		}
		want += math.Log(total)
	}
	if got := evaluate(t, m, b).Loss; !near(got, want, 1e-5) || len(m.Notes()) > 0 {
		t.Errorf("the loss is %v, want %v; the notes are %q", got, want, m.Notes())
	}
	checkSlopes(t, m, b)
}

func TestAllGatherTakesOneWorkersSteps(t *testing.T) { checkAllGather(t, false) }

func checkAllGather(t *testing.T, gpu bool) {
	// Of three ranks, some have no row, and some a single one.
	totals := []int{9, 4, 2, 1, 7}
	alone := newModel(t, twoTowers())
	all, o := clicks(t, alone, 9), model.Optimizer{Kind: "sgd", LearningRate: 0.5}
	train := func(m *model.Model, r model.Reducer, rank, ranks int) (figures []float32, err error) {
		trainer, err := model.NewTrainer(m, o, r)
		for n := 0; n < len(totals) && err == nil; n++ {
			b := part(all, totals[n]*rank/ranks, totals[n]*(rank+1)/ranks)
			b.Total = totals[n]
			var result model.StepResult
			result, err = trainer.Step(int64(n), b, false)
			figures = append(figures, float32(result.Mean()), float32(result.GradNorm))
		}
		return figures, err
	}
	want, err := train(alone, nil, 0, 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range []model.Layout{{}, {Zero: 3}} {
		var figures sync.Map
		onRanks(t, l, 3, func(p model.Place) (err error) {
			c := twoTowers()
			var r model.Reducer
			if c.GPU = gpu; l.Splits() {
				c.Place = p
			} else if r, err = p.Join("all", []int{0, 1, 2}); err != nil {
				return err
			}
			m, err := model.New(c)
			if err != nil {
				return err
			}
			defer m.Close()
			got, err := train(m, r, p.Rank, 3)
			figures.Store(p.Rank, got)
			return err
		})
		for rank, got := range figures.Range {
			wantNear(t, fmt.Sprintf("%+v, rank %d", l, rank), got.([]float32), want, 1e-5)
		}
	}
	_, err = model.NewTrainer(alone, model.Optimizer{MicroBatches: 2}, nil)
	wantError(t, err, "whole batch in one pass")
}

// A rank with no rows runs on zeros, of which a unit vector is NaN.
func TestARankWithNoRowsAddsNothing(t *testing.T) { checkIdleRank(t, false) }

func checkIdleRank(t *testing.T, gpu bool) {
	net := expr(func(b *model.Builder, x node) node {
		h := must(gorgonia.Mul(x, param(b, "w", 3, 4)))
		norm := must(gorgonia.Sqrt(must(gorgonia.Sum(must(gorgonia.Square(h)), 1))))
		return must(gorgonia.BroadcastHadamardDiv(h, norm, nil, []byte{1}))
	})
	loss := model.LossFunc(0, func(b *model.Builder, q, _ node) (node, error) {
		scores := must(gorgonia.Mul(q, must(gorgonia.Transpose(must(b.AllGather(q))))))
		return gorgonia.Log(must(gorgonia.Sum(must(gorgonia.Exp(scores)), 1)))
	})
	x, c := []float32{1, 2, 3, -1, 0.5, 2}, model.Config{Inputs: 3, Net: net, Loss: loss}
	want := step(t, newTrainer(t, newModel(t, c), model.Optimizer{}, nil), 0, model.Batch{X: x, Rows: 2})
	for _, l := range []model.Layout{{}, {Zero: 2}} {
		onRanks(t, l, 3, func(p model.Place) (err error) {
			c, r := c, model.Reducer(nil)
			if c.GPU = gpu; l.Splits() {
				c.Place = p
			} else if r, err = p.Join("all", []int{0, 1, 2}); err != nil {
				return err
			}
			lo, hi := 2*p.Rank/3, 2*(p.Rank+1)/3
			b := model.Batch{X: x[3*lo : 3*hi], Rows: hi - lo, Offset: lo, Total: 2}
			got, err := newTrainer(t, newModel(t, c), model.Optimizer{}, r).Step(0, b, false)
			if !near(got.Loss, want.Loss, 1e-5) || !near(got.GradNorm, want.GradNorm, 1e-5) {
				t.Errorf("%+v, rank %d: the step is %+v, want %+v", l, p.Rank, got, want)
			}
			return err
		})
	}
}

func TestALossAcrossRowsIsAcceptedAndNoted(t *testing.T) {
	loss := model.LossFunc(0, func(_ *model.Builder, out, _ node) (node, error) {
		scores := must(gorgonia.Mul(out, must(gorgonia.Transpose(out))))
		total := must(gorgonia.Log(must(gorgonia.Sum(must(gorgonia.Exp(scores)), 1))))
		return gorgonia.Sub(total, must(gorgonia.Sum(must(gorgonia.Square(out)), 1)))
	})
	m := newModel(t, model.Config{Inputs: 2, Net: model.Linear(3), Loss: loss})
	wantError(t, fmt.Errorf("%q", m.Notes()), "Builder.AllGather")
}

func TestANetworkThatMixesRowsIsRefused(t *testing.T) {
	for name, mix := range map[string]func(h node) (node, error){
		"mean":    func(h node) (node, error) { return gorgonia.BroadcastSub(h, must(gorgonia.Mean(h, 0)), nil, []byte{0}) },
		"softmax": func(h node) (node, error) { return gorgonia.SoftMax(h, 0) },
		"product": func(h node) (node, error) { return gorgonia.Mul(h, must(gorgonia.Mul(must(gorgonia.Transpose(h)), h))) },
	} {
		t.Run(name, func(t *testing.T) {
			net := model.Sequential(model.Linear(4), expr(func(_ *model.Builder, h node) node { return must(mix(h)) }))
			_, err := model.New(model.Config{Inputs: 3, Net: net})
			wantError(t, err, "depends on the other rows")
		})
	}
}

func TestAPlainSecondInput(t *testing.T) {
	net := expr(func(b *model.Builder, _ node) node {
		input := func(name string) node {
			return gorgonia.NewMatrix(b.Graph(), tensor.Float32, gorgonia.WithName(name),
				gorgonia.WithShape(b.Rows(), 2))
		}
		return must(gorgonia.HadamardProd(input("values"), input("mask")))
	})
	inputs := []model.Input{{Name: "values", Shape: []int{2}}, {Name: "mask", Shape: []int{2}}}
	m := newModel(t, model.Config{NamedInputs: inputs, Net: net})
	wantSameBits(t, "products", predict(t, m, []float32{1, 2, 1, 0, 3, 4, 0, 1}, 2), []float32{1, 0, 0, 4})

	inputs[1].Shape = []int{3}
	_, err := model.New(model.Config{NamedInputs: inputs, Net: net})
	wantError(t, err, `input "mask" is [rows, 2] in the graph, and [rows, 3] in NamedInputs`)
}

func TestIntegersArriveWhole(t *testing.T) {
	lookUp := expr(func(b *model.Builder, _ node) node {
		return must(b.Apply("table", model.Embedding(5, 2), must(b.Value("id"))))
	})
	for want, ids := range map[string]any{"16777217": []int32{1<<24 + 1}, "-4294967295": []int64{1 - 1<<32}} {
		inputs := []model.Input{{Name: "id", Type: fmt.Sprintf("%T", ids)[2:]}}
		m := newModel(t, model.Config{NamedInputs: inputs, Net: lookUp})
		x, rows, err := m.Pack(map[string]any{"id": ids})
		if err != nil {
			t.Fatal(err)
		}
		wantError(t, m.Predict(make([]float32, 2), x, rows), want)
	}
}

func TestBadNamedInputsAndOutputs(t *testing.T) {
	value := func(name string) model.Layer {
		return model.LayerFunc(func(b *model.Builder, _ node) (node, error) { return b.Value(name) })
	}
	id, a := []model.Input{{Name: "a"}, {Name: "id", Type: "int32"}}, []model.Input{{Name: "a"}}
	for want, c := range map[string]model.Config{
		"its own name":             {NamedInputs: slices.Repeat(a, 2)},
		`did you mean "int64"?`:    {NamedInputs: []model.Input{{Name: "a", Type: "int46"}}},
		"shorter than 1":           {NamedInputs: []model.Input{{Name: "a", Shape: []int{0}}}},
		"the named inputs take 2":  {NamedInputs: id, Inputs: 3},
		`did you mean "id"?`:       {NamedInputs: id, Net: value("ids")},
		`"id" has integers, which`: {NamedInputs: id, Net: model.Sequential(value("id"), model.Linear(2))},
		`"id" has integers`:        {NamedInputs: id, Net: value("id")},
		"cannot read a whole row":  {NamedInputs: id, Net: model.Linear(2)},
		"only a loss may call":     {Inputs: 1, Net: model.LayerFunc((*model.Builder).AllGather)},
		`already named "a"`: {NamedInputs: a, Net: model.LayerFunc(func(b *model.Builder, x node) (node, error) {
			return x, b.Output("a", x)
		})},
	} {
		_, err := model.New(c)
		wantError(t, err, want)
	}
	m := newModel(t, twoTowers())
	for want, inputs := range map[string]map[string]any{
		`did you mean "user"?`:                     {"users": nil},
		`"item" is missing`:                        {"user": []float32{1, 2, 3}},
		`"item" needs a []int64, not []int32`:      {"user": []float32{1, 2, 3}, "item": []int32{1}},
		`"item" has 2 values, which is not 1 rows`: {"user": []float32{1, 2, 3}, "item": []int64{1, 2}},
	} {
		_, _, err := m.Pack(inputs)
		wantError(t, err, want)
	}
}
