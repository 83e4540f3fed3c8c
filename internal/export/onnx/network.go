package onnx

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gyre/gyre/checkpoint"
	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/compute/dims"
)

// planVersion is that of the stored plans whose operations this package knows the meaning of.
const planVersion = 1

// A plan is what this package reads of the stored form, which model/internal/stored defines and has checked.
type plan struct {
	Version, Rows, Result int
	Inputs                []struct {
		Shape []int
		Type  string
	}
	Nodes   []node
	Outputs map[string]int
}

type node struct {
	Op, Name   string
	In         []int
	Shape      []dim
	Attributes map[string]dim
	Views      [][]dim
	Values     []byte
}

// A dim is perRow × rows + fixed.
type dim struct{ perRow, fixed int }

func (d dim) at(rows int) int { return d.perRow*rows + d.fixed }

func (d *dim) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, &d.fixed)
	}
	return json.Unmarshal(text, &[]*int{&d.perRow, &d.fixed})
}

// trialRows are the numbers of rows at which a node's sizes and views are tested.
var trialRows = []int{2, 3, 5}

var (
	errNoForm    = errors.New("has no ONNX form")
	errMixesRows = errors.New("does not treat each row alike and apart")
)

// network returns a plan's result and its named outputs. Every node's value is a matrix of its values in their flat
// order, so that a plan's reshapes cost nothing.
func (g *Graph) network(text []byte, weights []checkpoint.Tensor, x matrix) (matrix, map[string]matrix, error) {
	var p plan
	switch err := json.Unmarshal(text, &p); {
	case err != nil:
		return matrix{}, nil, err
	case p.Version != planVersion:
		return matrix{}, nil, fmt.Errorf("its plan has version %d, and the exporter knows %d", p.Version, planVersion)
	case p.Rows != 0:
		return matrix{}, nil, fault.Inputf("its graph changes with the number of rows")
	}
	values := make([]matrix, len(p.Nodes))
	for i, n := range p.Nodes {
		out, err := n.matrix()
		in := make([]matrix, len(n.In))
		for j, from := range n.In {
			in[j] = values[from]
		}
		switch {
		case err != nil:
		case n.Op == "Features" && len(p.Inputs) > 0:
			out.value = g.words(&p, g.flat(x))
		case n.Op == "Features":
			out.value, out.planes = x.value, x.planes
		case n.Op == "Parameter":
			at := slices.IndexFunc(weights, func(t checkpoint.Tensor) bool { return t.Name == n.Name })
			if at < 0 || len(weights[at].Data) != out.width {
				return matrix{}, nil, fault.Inputf("the checkpoint lacks the parameter %q", n.Name)
			}
			out.value = shaped(g, weights[at].Data, 1, out.width)
		case n.Op == "Constant":
			out.value, err = g.repeated(n.Values, out)
		case n.Op == "AddToRows" && g.mask != "" && p.Nodes[n.In[1]].Op == "Gather":
			first := p.Nodes[n.In[1]]
			out.value = g.addPositions(in[0], values[first.In[0]], first.Views[0][0].fixed)
		case takesPlanes(n, in):
			out.value, out.planes, err = g.onPlanes(n, in)
		default:
			for j := range in {
				in[j] = g.flat(in[j])
			}
			out.value, err = g.operation(n, out, in)
		}
		if values[i] = out; err != nil {
			return matrix{}, nil, fault.Inputf("the operation %s (node %d of its plan) %w", n.Op, i, err)
		}
	}
	named := map[string]matrix{}
	for name, i := range p.Outputs {
		named[name] = g.flat(values[i])
	}
	return g.flat(values[p.Result]), named, nil
}

// matrix returns the form of a node's result, with no value yet.
func (n node) matrix() (matrix, error) {
	size := func(rows int) int {
		product := 1
		for _, d := range n.Shape {
			product *= d.at(rows)
		}
		return product
	}
	m := matrix{width: size(1), fixed: size(1) == size(2)}
	for _, rows := range trialRows {
		if size(rows) != m.size(rows) {
			return m, errMixesRows
		}
	}
	return m, nil
}

func (m matrix) size(rows int) int {
	if m.fixed {
		return m.width
	}
	return rows * m.width
}

// words lays a row out as a plan's Features, in which an int64 takes two places. Integers stay float32 values.
func (g *Graph) words(p *plan, x matrix) value {
	var places []int
	next := 0
	for _, in := range p.Inputs {
		for range dims.Product(in.Shape) {
			if places = append(places, next); in.Type == "int64" {
				places = append(places, next)
			}
			next++
		}
	}
	if len(places) == next {
		return x.value
	}
	return g.columns(x.value, places)
}

// repeated fills a matrix with a run of little-endian float32 values.
func (g *Graph) repeated(raw []byte, out matrix) (value, error) {
	run := make([]float32, len(raw)/4)
	if _, err := binary.Decode(raw, binary.LittleEndian, run); err != nil || out.width%len(run) != 0 {
		return "", errMixesRows
	}
	v := shaped(g, slices.Repeat(run, out.width/len(run)), 1, out.width)
	if !out.fixed {
		v = g.perRow(v)
	}
	return v, nil
}
