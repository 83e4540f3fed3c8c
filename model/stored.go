package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ir"
	"github.com/gyre/gyre/model/internal/ops"
	"github.com/gyre/gyre/model/internal/stored"
)

// builtIn has the architectures that every program has. Go runs the init functions of the files arch_*.go before this
// one, and those of other packages after it.
var builtIn map[string]Architecture

func init() { builtIn = maps.Clone(registry.byName) }

// IsBuiltIn reports whether every program can build the network, and not only one that has called [Register].
func (s Spec) IsBuiltIn() bool {
	a, _ := s.Architecture()
	return s.Arch == "" || builtIn[a.Name].Name != ""
}

// Settings returns the arguments of Llama or one of its relatives by their names, with the defaults filled in. Each is an
// int, a float64, a bool or a string. It returns nil for any other network.
func (s Spec) Settings() (values map[string]any) {
	n, _ := s.network()
	if n.settings != nil {
		values = map[string]any{}
	}
	for _, one := range n.settings {
		values[one.name] = reflect.ValueOf(one.value).Elem().Interface()
	}
	return values
}

// MarshalPlan returns the whole network's inference graph as JSON, with its named inputs and outputs but without its
// weights. [ParsePlan] reads it in a program that lacks the network's code. If an operation is not one of Gyre's, the
// error names it.
func (m *Model) MarshalPlan() ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.config.marshalPlan(m.retrace)
}

// MarshalPlan is [Model.MarshalPlan] for a network whose weights are not allocated.
func (c Config) MarshalPlan() ([]byte, error) {
	if err := cmp.Or(c.resolveInputs(), c.check()); err != nil {
		return nil, err
	}
	return c.marshalPlan(c.trace)
}

func (c *Config) marshalPlan(traceOf func(planKey) (*trace, error)) ([]byte, error) {
	var p *stored.Plan
	if err := ops.Guard(func() (err error) {
		p, err = stored.Capture(func(rows int) (stored.Traced, error) {
			t, err := traceOf(planKey{rows: rows, mode: predicting, keepNamed: true})
			if err != nil {
				return stored.Traced{}, err
			}
			return stored.Traced{Graph: t.graph, Outputs: t.named}, nil
		}, c.Inputs)
		return err
	}); err != nil {
		return nil, fault.Input(err)
	}
	for _, in := range c.NamedInputs {
		p.Inputs = append(p.Inputs, stored.Input(in))
	}
	text, err := json.Marshal(p)
	if len(text) > stored.MaxBytes {
		return nil, fault.Inputf("the graph takes %d bytes; the limit is %d", len(text), stored.MaxBytes)
	}
	return text, err
}

// ParsePlan returns the Config of a network that [Model.MarshalPlan] stored, for [Load]. The text need not be trusted.
func ParsePlan(text []byte) (Config, error) {
	p, err := stored.Parse(text)
	if err == nil {
		_, err = p.Graph(minRows)
	}
	if err != nil {
		return Config{}, fault.Inputf("the stored plan cannot be run: %w", err)
	}
	c := Config{Inputs: p.Width, stored: p}
	for _, in := range p.Inputs {
		c.NamedInputs = append(c.NamedInputs, Input(in))
	}
	err = c.resolveInputs()
	return c, err
}

// fixedRows returns the only number of rows that the network's graph takes, or 0 if it takes any.
func (c *Config) fixedRows() int {
	if c.stored == nil {
		return 0
	}
	return c.stored.Rows
}

// traceStored is traceOnce for a stored plan.
func (c *Config) traceStored(key planKey) (*trace, error) {
	rows := cmp.Or(c.fixedRows(), key.rows)
	g, err := c.stored.Graph(rows)
	if err != nil {
		return nil, fmt.Errorf("the stored plan cannot be run: %w", err)
	}
	t := &trace{
		graph: g.Graph, outputs: g.Result.Size() / rows, width: 1, named: g.Outputs, namedOutputs: map[string]int{},
	}
	if shape := g.Result.Shape; len(shape) > 1 {
		t.width = shape[len(shape)-1]
	}
	for name, n := range g.Outputs {
		t.namedOutputs[name] = n.Size() / rows
	}
	for _, n := range g.Params() {
		t.params = append(t.params, param{name: n.Source.Name, shape: n.Shape})
	}
	if key.outputs == "" {
		return t, nil
	}
	var in []*ir.Node
	var sizes []int
	for name := range strings.SplitSeq(key.outputs, outputSeparator) {
		if g.Outputs[name] == nil {
			return nil, unknown("output", name, slices.Sorted(maps.Keys(g.Outputs))...)
		}
		in, sizes = append(in, g.Outputs[name]), append(sizes, g.Outputs[name].Size())
	}
	join, size := concatenation(sizes)
	g.Result = g.Apply(join, []int{size}, in...)
	return t, nil
}

// concatenation returns the operation that puts inputs of these sizes one after another, and the size of its result.
func concatenation(sizes []int) (views ops.Scatter, total int) {
	for _, size := range sizes {
		views, total = append(views, ops.NewView(total, ops.Axis{N: size, Stride: 1})), total+size
	}
	return views, total
}

// OutputKind says what the loss makes of the network's outputs for a row. It is "logits" for a cross-entropy, with
// the number of classes, "values" for a squared error, and otherwise "".
func (m *Model) OutputKind() (kind string, classes int) {
	switch m.config.Loss.(type) {
	case *crossEntropy:
		return "logits", m.width
	case binaryCrossEntropy:
		if m.outputs == 1 {
			return "logits", 2
		}
	case squaredError:
		return "values", 0
	}
	return "", 0
}

// Inputs returns the network's named inputs or, if it has none, one named "x" that is the whole row.
func (m *Model) Inputs() []Input {
	if len(m.config.NamedInputs) == 0 {
		return []Input{{Name: "x", Shape: []int{m.config.Inputs}}}
	}
	return slices.Clone(m.config.NamedInputs)
}
