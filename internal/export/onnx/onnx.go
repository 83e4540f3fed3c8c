// Package onnx turns a model into one ONNX graph of standard operators. For a table that is its preprocessing, its network
// or its trees, and the step from their outputs to an answer. For texts and images it is the network.
package onnx

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/trainer/trees/gbdt"
)

// A Model is what [Convert] takes.
type Model struct {
	// A model has one of these three. The Plan of Texts is for texts of one token.
	Recipe *data.Recipe
	Texts  *Texts
	Images *Images

	Heads []data.LabelHead
	// Offsets, if there are any, are what class weights added to the logits of a model's only head.
	Offsets []float64
	// A model has either a Forest, or a Plan from model.Model.MarshalPlan and its Weights.
	Forest  *gbdt.Forest
	Plan    []byte
	Weights []checkpoint.Tensor
	// Catalogue is set for retrieval. The Recipe is then that of a query, and there are no Heads.
	Catalogue *Catalogue
}

// Convert returns a model's graph, which shares the memory of its weights.
func Convert(m Model) (*Graph, error) {
	g := &Graph{taken: map[string]bool{}, read: map[value]bool{}}
	if m.Recipe == nil {
		return g, g.bareNetwork(m)
	}
	x, err := g.encodeRows(m.Recipe)
	if err != nil {
		return nil, err
	} else if m.Catalogue != nil {
		x = g.widen(x, m.Catalogue)
	}
	var y matrix
	var named map[string]matrix
	if m.Forest != nil {
		y = g.forest(m.Forest, x)
	} else if y, named, err = g.network(m.Plan, m.Weights, x); err != nil {
		return nil, err
	}
	if m.Catalogue != nil {
		g.retrieve(y, m.Catalogue)
		delete(named, "item") // which a query does not have
	} else if err := g.answer(y, m.Heads, m.Offsets); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		g.output(name, named[name].value, typeFloat, named[name].width)
	}
	return g, nil
}

// bareNetwork adds a model of texts or images, whose inputs and outputs have the names that Optimum gives them.
func (g *Graph) bareNetwork(m Model) error {
	var x matrix
	name := "logits"
	if m.Images != nil {
		x = g.pixels(m.Images)
	} else if x = g.tokens(m.Texts); m.Texts.Embeds {
		name = "sentence_embedding"
	}
	y, _, err := g.network(m.Plan, m.Weights, x)
	if err != nil {
		return err
	}
	if g.output(name, y.value, typeFloat, y.width); len(m.Heads) > 0 && m.Heads[0].Classes != nil {
		labels, _ := json.Marshal(m.Heads[0].Classes)
		g.labels = string(labels)
	}
	return nil
}
