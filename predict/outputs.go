package predict

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/trainer"
	"github.com/gyre/gyre/internal/trainer/retrieval"
)

// Options say what a [Prediction] has besides its answer, and which columns a model of text reads.
type Options struct {
	// Outputs names some of [Predictor.Outputs], for [Prediction].Outputs.
	Outputs []string `json:"outputs,omitempty"`
	// Top is the length of [Prediction].Items, for retrieval. The default is 10. A small catalogue gives fewer.
	Top int `json:"top,omitempty"`
	// TextColumn, PairColumn and Label replace the columns of training. A published model has none, and finds its text.
	TextColumn string `json:"text_column,omitempty"`
	PairColumn string `json:"pair_column,omitempty"`
	Label      string `json:"label,omitempty"`
}

// With returns a predictor that has other options, and shares the model. It is cheap. Close only the original.
func (p *Predictor) With(o Options) (*Predictor, error) {
	widths := p.Outputs()
	for i, name := range o.Outputs {
		if widths[name] == 0 {
			return nil, fault.Inputf("the model has no output %q; it has %q", name, slices.Sorted(maps.Keys(widths)))
		} else if slices.Contains(o.Outputs[:i], name) {
			return nil, fault.Inputf("the output %q is asked for twice", name)
		}
	}
	if o.Top != 0 && !p.Retrieves() {
		return nil, fault.Inputf("top is for a model that retrieves items, such as two_tower")
	} else if o.Top < 0 || o.Top > mostTop {
		return nil, fault.Inputf("top is %d; it must be from 1 to %d", o.Top, mostTop)
	}
	view := *p
	view.options = o
	view.options.Outputs = slices.Clone(o.Outputs)
	schema, err := p.schema.WithColumns(o.TextColumn, o.PairColumn, o.Label)
	if err != nil {
		return nil, err
	} else if schema != p.schema {
		view.schema, view.instances = schema, new(sync.Pool)
	}
	return &view, nil
}

// Options returns those in force, with the Top that predictions have.
func (p *Predictor) Options() Options {
	o := p.options
	o.Outputs, o.Top = slices.Clone(o.Outputs), p.top()
	return o
}

func (p *Predictor) top() int {
	if !p.Retrieves() {
		return 0
	}
	return min(cmp.Or(p.options.Top, retrieval.DefaultTop), p.items.Len())
}

// Outputs returns the number of values in each output that the network names with model.Builder.Output.
func (p *Predictor) Outputs() map[string]int {
	if m, ok := p.model.(trainer.NamedOutputs); ok && !p.Generates() {
		return m.NamedOutputs()
	}
	return nil
}

// addOutputs gives the rows' predictions the named outputs. It skips a row for which one is not finite.
func (p *Predictor) addOutputs(predictions []Prediction, x []float32) error {
	if len(p.options.Outputs) == 0 {
		return nil
	}
	all, err := p.model.(trainer.NamedOutputs).PredictNamed(x, len(predictions), p.options.Outputs...)
	if err != nil {
		return err
	}
	for i := range predictions {
		answer := &predictions[i]
		if answer.Skipped != nil {
			continue
		}
		answer.Outputs = make(map[string][]float32, len(all))
		for name, values := range all {
			width := len(values) / len(predictions)
			if answer.Outputs[name] = values[i*width:][:width:width]; !finite(answer.Outputs[name]) {
				answer.skip(errOutput)
				break
			}
		}
	}
	return nil
}

// skip takes the answer away.
func (a *Prediction) skip(why error) {
	*a = Prediction{File: a.File, Copied: a.Copied, Part: a.Part, Skipped: why}
}
