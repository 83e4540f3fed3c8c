package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/model/internal/ops"
)

// outputSeparator joins the names of outputs in a plan's key.
const outputSeparator = ","

// Output gives x a name, by which [Model.PredictNamed] computes it, and later layers and the loss find it with
// [Builder.Value]. Its first axis must be the rows. The name does not depend on the enclosing layers.
func (b *Builder) Output(name string, x *gorgonia.Node) error {
	switch {
	case b.inLoss:
		return errors.New("only the network may name an output, and not the loss")
	case name == "" || strings.Contains(name, outputSeparator):
		return fmt.Errorf("an output cannot be named %q; a name is not empty and has no comma", name)
	case b.named[name] != nil:
		return fmt.Errorf("an input or another output is already named %q", name)
	}
	err := b.checkRows("Output", x)
	if err == nil {
		b.named[name], b.outputs[name] = x, ops.Size(x)/b.rows
	}
	return err
}

// joinOutputs puts some named outputs one after another, each with all its rows.
func (b *Builder) joinOutputs(names []string) (*gorgonia.Node, error) {
	var in gorgonia.Nodes
	var sizes []int
	for _, name := range names {
		if b.outputs[name] == 0 {
			return nil, fmt.Errorf("output %q is not named for every batch size and mode", name)
		}
		in, sizes = append(in, b.named[name]), append(sizes, ops.Size(b.named[name]))
	}
	views, size := concatenation(sizes)
	return ops.Apply(views, []int{size}, in...), nil
}

// NamedOutputs returns the number of values that each [Builder.Output] has for a row.
func (m *Model) NamedOutputs() map[string]int { return maps.Clone(m.namedOutputs) }

// PredictNamed returns some of the named outputs for the rows of x, or all if it is given no names. It computes only
// what those need, with dropout off.
func (m *Model) PredictNamed(x []float32, rows int, names ...string) (map[string][]float32, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.Sorted(maps.Keys(m.namedOutputs))
	switch {
	case m.closed:
		return nil, errClosed
	case len(all) == 0:
		return nil, fault.Inputf("the network names no output; call Builder.Output, or use Predict")
	case m.layout.Split:
		return nil, fault.Inputf("a model that is split has no named outputs; load its checkpoint in one process")
	case len(names) == 0:
		names = all
	}
	if err := checkLength("x", x, rows, m.config.Inputs); err != nil {
		return nil, err
	}
	names, outputs := slices.Compact(slices.Sorted(slices.Values(names))), map[string][]float32{}
	for _, name := range names {
		if m.namedOutputs[name] == 0 {
			return nil, unknown("output", name, all...)
		}
		outputs[name] = make([]float32, 0, rows*m.namedOutputs[name])
	}
	for lo := 0; lo < rows; {
		b, padded := m.predictionChunk(x, lo)
		m.frame, lo = m.inferenceFrame(), lo+b.Rows
		m.pack(b)
		key := m.keyFor(predicting, padded)
		key.outputs = strings.Join(names, outputSeparator)
		p, err := m.plan(key)
		if err != nil {
			return nil, err
		}
		out, err := m.forward(p, b, padded)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			width := m.namedOutputs[name]
			outputs[name], out = append(outputs[name], out[:b.Rows*width]...), out[key.rows*width:]
		}
	}
	return outputs, nil
}
