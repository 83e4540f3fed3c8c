package model_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model"
)

// "resmlp" is registered in example_test.go.
func TestRegisteredArchitectureTrains(t *testing.T) {
	spec := model.Spec{Arch: "resmlp:2,width=8", Activation: "tanh"}
	if needs, err := spec.Needs(); err != nil || needs.Input != "table" {
		t.Fatalf("it needs %+v, with error %v", needs, err)
	}
	trainer := newTrainer(t, newModel(t, classifier(t, 2, spec)), model.Optimizer{LearningRate: 0.05}, nil)
	xor := model.Batch{X: []float32{0, 0, 0, 1, 1, 0, 1, 1}, Y: []float32{0, 1, 1, 0}, Rows: 4}
	var last model.StepResult
	for n := range int64(100) {
		last = step(t, trainer, n, xor)
	}
	if last.Correct != 4 {
		t.Errorf("after training: %+v", last)
	}
	for arch, want := range map[string]string{
		"resmpl":            `did you mean "resmlp"?`,
		"other":             `"resmlp:blocks=2,width=64"`,
		"resmlp:block=2":    `did you mean "blocks"?`,
		"resmlp:2,blocks=3": "give each of blocks, width at most once",
		"resmlp:1,2,3":      "at most once",
		"resmlp:33":         "from 1 to 32",
	} {
		_, err := model.Spec{Arch: arch}.Build(2)
		if wantError(t, err, want); !errors.Is(err, fault.ErrInput) {
			t.Errorf("%v is not marked as bad input", err)
		}
	}
}

func TestEveryExampleNamesItsArchitecture(t *testing.T) {
	for _, a := range model.Architectures() {
		spec := model.Spec{Arch: a.Example}
		found, _ := spec.Architecture()
		if needs, err := spec.Needs(); err != nil || needs.Input != a.Input || found.Name != a.Name {
			t.Errorf("%s: found %q, which needs %+v, with error %v", a.Example, found.Name, needs, err)
		}
	}
}

func TestRegisterRefuses(t *testing.T) {
	configure := func(model.Options) (model.Network, error) { return model.Network{}, nil }
	gpt, _ := model.ForModelType("gpt2")
	before := model.Examples()
	for want, a := range map[string]model.Architecture{
		"already registered":       {Name: "mlp", Configure: configure},
		"have a colon":             {Name: "a:b", Configure: configure},
		"Configure is nil":         {Name: "a"},
		`did you mean "images"?`:   {Name: "a", Configure: configure, Input: "image"},
		`did you mean "relu"?`:     {Name: "a", Configure: configure, Activation: "rleu"},
		"EmbedsIDs needs":          {Name: "a", Configure: configure, EmbedsIDs: true, Input: "text"},
		"needs a ModelType":        {Name: "a", Configure: configure, Published: &model.Published{}},
		`already belongs to "gpt"`: {Name: "a", Configure: configure, Published: gpt.Published},
	} {
		func() {
			defer func() { wantError(t, fmt.Errorf("%v", recover()), want) }()
			model.Register(a)
		}()
	}
	if after := model.Examples(); !slices.Equal(before, after) {
		t.Errorf("the registry changed from %v to %v", before, after)
	}
}

func TestPublishedGPT2(t *testing.T) {
	gpt, _ := model.ForModelType("gpt2")
	p := gpt.Published
	spec, err := p.ParseConfig([]byte(`{"n_layer": 2, "n_embd": 128, "n_head": 4, "activation_function": "relu"}`))
	if err != nil || spec.Arch != "gpt:layers=2,width=128,heads=4,context=1024,vocab=50257" ||
		spec.Activation != "relu" {
		t.Errorf("got %+v and error %v", spec, err)
	}
	if !p.Agrees(model.Spec{Arch: "gpt:2,128,4"}, spec) || p.Agrees(model.Spec{Arch: "gpt:2,128"}, spec) {
		t.Error("Agrees does not go by the number of heads")
	}
	if !p.Ignores("h.0.attn.bias") || p.Ignores("h.0.attn.c_attn.bias") {
		t.Error("Ignores does not go by whole parts of a name")
	}
	_, err = p.ParseConfig([]byte(`{"layer_norm_epsilon": 1e-6}`))
	wantError(t, err, "layer_norm_epsilon")
	if _, found := model.ForModelType("t5"); found {
		t.Error("found an architecture for t5")
	}
}
